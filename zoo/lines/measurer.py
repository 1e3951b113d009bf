"""Resolve the options of a run of lines, and measure C_ij(t) on a configuration."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.isotropy import ANISOTROPIC_TIME_AXES
from wilsonzoo.analysis.run_data import Arrays
from wilsonzoo.errors import InputError
from wilsonzoo.lattice.coupling import swap_axis_with_time, swap_x_and_time
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.multihit import compute_multihit_with_moments
from wilsonzoo.lines.action import create_link_statistic
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.lines.multilevel import compute_multilevel_correlators
from wilsonzoo.lines.separations import check_time_extent, list_default_separations
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.schemas.base import to_integer
from wilsonzoo.schemas.geometry import Separation, SeparationLike, to_separations
from wilsonzoo.schemas.lines import LinesSpec, TemporalLinks
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.run import EnsembleMetadata, FieldSlice, LinesMeasurement, TimeAxes

MAX_DEFAULT_TIME = 16
"""The upper limit of the default `t_max`, in spatial lattice spacings."""

_MAX_MEMORY_GB = 1000
"""A larger `memory=` is taken for a mistake in the unit."""


@dataclass(frozen=True, kw_only=True)
class LinesOptions:
    """The keywords of `apply` for lines. None selects the default."""

    r: SeparationLike | Iterable[SeparationLike] | None = None
    r_max: float | None = None
    off_axis: bool | None = None
    t_max: int | None = None
    temporal_links: TemporalLinks | None = None
    multilevel: int | None = None
    slab: int | None = None
    memory: float | None = None
    channels: str | Iterable[str] | None = None
    spacing: float | None = None
    time_axes: TimeAxes | None = None


def calibrate_for_run(
    model: Interpolator, options: LinesOptions, field: GaugeField, stored: ModelConfig | None
) -> Interpolator:
    """Return `model` with the calibration of the run that is resumed, or else its own, or else one from `field`."""
    model = model.select_channels(options.channels)
    if stored and isinstance(stored.spec, LinesSpec) and model.spec.is_calibratable and not model.spec.calibration:
        if calibration := stored.spec.calibration:
            _check_stored_option("spacing", options.spacing or calibration.spacing, calibration.spacing)
            if model.spec.selected_channels and stored.spec.selected_channels:
                _check_stored_option(
                    "channels", ",".join(model.spec.selected_channels), ",".join(stored.spec.selected_channels)
                )
            return model.apply_calibration(calibration)
        if model.spec.classical and not stored.spec.is_calibratable:  # The run has steps in lattice units.
            model = model.replace_inputs(spacing=None)
    if model.spec.calibration and options.spacing is None:
        return model
    return model.calibrate(field, spacing=options.spacing)


def _check_stored_option(name: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise InputError(f"the run has `{name}={expected}`, not {actual}: give that, or another directory")


def resolve_lines_options(
    model: Interpolator,
    options: LinesOptions,
    field: GaugeField,
    metadata: EnsembleMetadata,
    *,
    anisotropy: float = 1,
    stored: EnsembleMetadata | None = None,
) -> LinesMeasurement:
    """Return `options` with their defaults, validated for an ensemble with `metadata` and configurations like `field`.

    `anisotropy` is the stated or estimated a_s/a_t, and `stored` the measurement of the run that is resumed.
    """
    if options.memory is not None and not 0 < options.memory <= _MAX_MEMORY_GB:
        raise InputError(f"`memory=` is in GB: expected above 0 and at most {_MAX_MEMORY_GB}, got {options.memory}")
    time_extents = field.dims if options.time_axes == "all" else field.dims[-1:]
    if options.time_axes == "all" and anisotropy != 1:
        raise InputError(ANISOTROPIC_TIME_AXES)
    if options.t_max is None:
        t_max = _get_default_t_max(min(time_extents), anisotropy, getattr(stored, "t_max", 0))
    else:
        t_max = to_integer("t_max", options.t_max)
    check_time_extent(field.dims, t_max)
    separations = _resolve_separations(model, options, field)
    model.plan_passes(field, options.memory, separations)  # Refuses a lattice that cannot fit.
    slab = options.slab
    if options.multilevel is not None and slab is None:
        slab = next((size for size in (2, 3) if math.gcd(*time_extents) % size == 0 and size <= t_max), 1)
    resolved = {
        "separations": separations,
        "t_max": t_max,
        "temporal_links": "thin" if options.temporal_links is None else options.temporal_links,
        "multilevel": options.multilevel,
        "slab": slab,
        "time_axes": "t" if options.time_axes is None else options.time_axes,
    }
    return LinesMeasurement.parse(dict(metadata) | resolved, "apply")


def _resolve_separations(model: Interpolator, options: LinesOptions, field: GaugeField) -> tuple[Separation, ...]:
    if options.r_max is None and not options.off_axis:
        return model.select_separations(field, to_separations(options.r))
    if options.r is not None:
        raise InputError("`r=` lists the separations itself: omit it, or omit `r_max=` and `off_axis=`")
    defaults = list_default_separations(model.spec, field.dims, options.r_max, off_axis=bool(options.off_axis))
    return model.select_separations(field, defaults)


def _get_default_t_max(slice_count: int, anisotropy: float, stored_t_max: int) -> int:
    """Return the default `t_max`. An estimated `anisotropy` depends on the files sampled, so a run keeps its own."""
    half_extent = slice_count // 2
    if anisotropy != 1 and stored_t_max >= min(half_extent, MAX_DEFAULT_TIME):
        return stored_t_max
    return min(half_extent, MAX_DEFAULT_TIME * max(1, round(anisotropy)))


class LinesMeasurer:
    """Measures C_ij(t) with an interpolator."""

    def __init__(self, model: Interpolator, measurement: LinesMeasurement, options: LinesOptions) -> None:
        self.measurement = measurement
        self.action_statistic = create_link_statistic(measurement)
        self._model = model
        self._memory = options.memory

    def compute_field_slice(self) -> FieldSlice | None:
        """Return None: no plot of a run of lines shows the model."""
        return None

    def prepare_field(self, field: GaugeField) -> tuple[Array | None, Callable[[], Arrays]]:
        """Return the action's moments, if the measurement depends on the action, and a function that measures `field`.

        The moments test the temporal links, and those along x where the multilevel algorithm moves them.
        """
        moments, temporal = self._prepare_temporal_links(field)
        return moments, partial(self._measure_time_axes, field, temporal)

    def _prepare_temporal_links(self, field: GaugeField) -> tuple[Array | None, TemporalLines | TemporalLinks]:
        if self.action_statistic is None:
            return None, self.measurement.temporal_links
        links = self._model.prepare_slices(field).links
        beta = self.action_statistic.beta
        means, *moments = compute_multihit_with_moments(links, field.grid, beta)
        if self.measurement.time_step > 1:
            moments.append(compute_multihit_with_moments(*swap_x_and_time(links, field.grid), beta)[1])
        return torch.stack(moments).cpu().numpy(), TemporalLines.from_multihit_links(means, links)

    @torch.no_grad()
    def _measure_time_axes(self, field: GaugeField, temporal: TemporalLines | TemporalLinks) -> Arrays:
        matrices = [self._measure_correlators(field, temporal)]
        for axis in range(len(field.grid.extents) if self.measurement.time_axes == "all" else 0):
            swapped = GaugeField(swap_axis_with_time(field.links, axis).contiguous(), field.wilson_beta)
            matrices.append(self._measure_correlators(swapped, self._prepare_temporal_links(swapped)[1]))
        C = torch.stack(matrices).mean(0)
        return {"correlators": (torch.view_as_real(C) if C.is_complex() else C[..., None]).numpy()}

    def _measure_correlators(self, field: GaugeField, temporal: TemporalLines | TemporalLinks) -> Tensor:
        model = self._model
        measurement = self.measurement
        if measurement.multilevel:
            matrices = compute_multilevel_correlators(
                model, field, model.prepare_slices(field).links, measurement, self._memory
            )
        else:
            matrices = model.correlators(field, measurement.separations, measurement.t_max, temporal, self._memory)
        return torch.stack(list(matrices.values())).cpu()
