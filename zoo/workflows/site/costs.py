"""Estimate the time and the memory of `apply` on one CPU thread, from a stored timing and the memory planner."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from wilsonzoo.cards.formatting import MISSING, format_dimensions, format_duration, format_ranges, format_significant
from wilsonzoo.cards.gains import compute_assessed_spacing
from wilsonzoo.cards.kinds import create_view
from wilsonzoo.execution.plan import ExecutionPass, Footprint, Workload, estimate_peak_bytes, plan_execution
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.compiler.allocator import CPU_MEMORY_BUDGET_BYTES
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.quality import LinesQuality, Timing
from wilsonzoo.schemas.universal import Calibration

COST_COLUMNS = ("r", "time", "memory")
COST_LEGEND = (
    "Time and memory are estimates for one configuration on one CPU thread, with default options. They scale a timing "
    "of a small SU(3) lattice with the memory planner's slabs; SU(2) needs less."
)

_LANE_COUNT = 8
"""That of a CPU with AVX2, so that an estimate does not depend on the machine that makes it."""
_TRUNK_COST = 20
"""The time of a network's smearing and trunk, in units of the time of one separation along one axis."""
_UNIVERSAL_TRUNK_COST = 22
"""The same for the trunk of a universal network, which serves all axes of a slab."""
_UNIVERSAL_SMEARING_COST = 4
"""The same for its smearing, for each axis."""
_SMEARING_COST = 1
"""The same for operators without a trunk."""
_EVALUATED_MARGIN_FRACTION = 0.5
"""The mean fraction of a slab's margin on which a trunk's layers run, since each convolution consumes a part of it."""


class Cost(NamedTuple):
    """The estimate for one configuration, with all `separations` that the model has on its lattice."""

    separations: list[int]
    seconds: float
    peak_bytes: float

    def format_cells(self) -> list[str]:
        """Return the value for each of `COST_COLUMNS`."""
        gigabytes = format_significant(self.peak_bytes / 1e9)
        return [format_ranges(self.separations), f"≈ {format_duration(self.seconds)}", f"≈ {gigabytes} GB"]


def format_cost_cells(cost: Cost | None) -> list[str]:
    return cost.format_cells() if cost else [MISSING] * len(COST_COLUMNS)


@dataclass(frozen=True)
class CostEstimator:
    """Scales the `reference_seconds` that a model took in the assessment `reference`, at `spacing` fm."""

    config: ModelConfig
    reference: LinesQuality
    reference_seconds: float
    spacing: float | None

    @property
    def key(self) -> str:
        """Identifies the estimator among those of one catalogue."""
        return f"{self.config.name} {format_dimensions(self.reference.dims)} {self.spacing}"

    def estimate_cost(self, dims: Sequence[int]) -> Cost | None:
        """Return the cost on a lattice of `dims`, or None if none of the model's separations fits."""
        max_r = min(dims[:-1]) // 2
        separations = [r for r in self._spec.separations or range(1, max_r + 1) if r <= max_r]
        if not separations:
            return None
        reference_work = self._count_work(self.reference.dims, len(self.reference.separations))
        seconds = self.reference_seconds * self._count_work(dims, len(separations)) / reference_work
        return Cost(separations, seconds, estimate_peak_bytes(self._footprint, *self._plan_passes(dims)))

    @cached_property
    def _model(self) -> Interpolator:
        model = Interpolator(self.config)
        if inputs := model.spec.universal:
            return model.apply_calibration(Calibration(spacing=self.spacing or inputs.spacings[0]))
        return model

    @property
    def _spec(self) -> LinesSpec:
        return self._model.spec

    @cached_property
    def _footprint(self) -> Footprint:
        return self._model.operators.get_footprint()

    def _plan_passes(self, dims: Sequence[int]) -> tuple[Workload, list[ExecutionPass]]:
        workload = self._model.describe_workload(dims, COLOUR_COUNTS[self._spec.group or "SU(3)"], _LANE_COUNT)
        return workload, plan_execution(self._footprint, workload, CPU_MEMORY_BUDGET_BYTES, is_default_budget=True)

    def _count_work(self, dims: Sequence[int], separation_count: int) -> float:
        """Return a number that is proportional to the time. It includes the padding of time, and the slabs' margins."""
        workload, passes = self._plan_passes(dims)
        work = 0.0
        for execution_pass in passes:
            for slabs, axes in execution_pass.group_axes_by_sweep().items():
                work += self._count_shared_work(slabs, len(axes))
                head_site_count = sum(slab.add_margin(self._footprint.margin).grid.sites for slab in slabs)
                work += separation_count * len(axes) * head_site_count
        return work * workload.block_count * workload.lane_count

    def _count_shared_work(self, slabs: Sequence[SpatialSlab], axis_count: int) -> float:
        """Return the work that all separations share on the `slabs` of a slice, which serve `axis_count` axes."""
        site_count = slabs[0].slice_grid.sites
        margin_site_count = slabs[0].add_margin(self._footprint.reach).grid.sites - slabs[0].grid.sites
        evaluated_margin_count = _EVALUATED_MARGIN_FRACTION * margin_site_count
        if self._spec.universal:  # Only the first slab has a margin.
            smearing = _UNIVERSAL_SMEARING_COST * site_count * axis_count
            return smearing + _UNIVERSAL_TRUNK_COST * (site_count + evaluated_margin_count)
        cost = _TRUNK_COST if self._spec.trunk else _SMEARING_COST
        return axis_count * cost * (site_count + len(slabs) * evaluated_margin_count)


def create_estimator(name: str, configs: Mapping[str, ModelConfig], spacing: float | None) -> CostEstimator | None:
    """Return the estimator of the model `name` in `configs`, or None if it has no timing on one CPU thread.

    A classical operator is timed in the assessments of the networks. The timing of the largest lattice is used, or for
    a model that adapts to the lattice spacing the one nearest to `spacing` fm.
    """
    config = configs.get(name)
    if config is None:
        return None
    view = create_view(config)
    operator = name if view.is_classical else "model"
    estimators = [
        CostEstimator(config, quality, seconds, compute_assessed_spacing(source, quality))
        for source in (configs.values() if view.is_classical else [config])
        for quality, timing in _list_timings(source)
        if "CPU" in timing.hardware and timing.threads == 1
        for timed_operator, seconds in timing.seconds.items()
        if timed_operator == operator
    ]

    def get_sort_key(estimator: CostEstimator) -> tuple[float, int]:
        distance = abs((estimator.spacing or 0) - spacing) if view.spacing_range and spacing else 0
        return distance, -math.prod(estimator.reference.dims)

    return min(estimators, key=get_sort_key, default=None)


def describe_estimates(configs: Mapping[str, ModelConfig]) -> str:
    """Return `COST_LEGEND`, and which of `configs` have a measured GPU time."""
    names = [
        name
        for name, config in configs.items()
        if any("CPU" not in timing.hardware for _, timing in _list_timings(config))
    ]
    if names:
        return f"{COST_LEGEND} Measured GPU times are on the cards of {', '.join(names)}."
    return f"{COST_LEGEND} No GPU time has been measured for these models."


def _list_timings(config: ModelConfig) -> list[tuple[LinesQuality, Timing]]:
    assessments = [quality for quality in config.quality if isinstance(quality, LinesQuality)]
    return [(quality, timing) for quality in assessments for timing in quality.timings]
