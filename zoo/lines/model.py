"""The interpolator model, and the measurement of correlation matrices that training and `apply` share."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from wilsonzoo.errors import InputError
from wilsonzoo.execution.plan import ExecutionPass, Workload, estimate_peak_bytes, plan_execution
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.allocator import concatenate_chunks, get_device_limit_bytes, get_memory_budget_bytes
from wilsonzoo.kernels.compiler.launch import BACKENDS
from wilsonzoo.kernels.layout import from_lanes, select_lane_count
from wilsonzoo.kernels.operator import Operator
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lattice.smearing import Link
from wilsonzoo.lines.classical import CoulombGauge, SmearedLines
from wilsonzoo.lines.correlators import MeasurementRegion
from wilsonzoo.lines.gluelumps import SmearedLoops
from wilsonzoo.lines.measurement import CorrelatorMeasurement, Orbits
from wilsonzoo.lines.network import Networks
from wilsonzoo.lines.operators import Operators, get_lookahead
from wilsonzoo.lines.separations import check_theory, check_time_extent, resolve_distances, resolve_separations
from wilsonzoo.lines.slices import Slices, SmearedBlock, select_stored_links
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.lines.universal.calibration import (
    get_calibration_times,
    measure_calibration,
    parse_channels,
    resolve_classical_spacing,
    resolve_spacing,
    select_planes,
)
from wilsonzoo.lines.universal.gluelumps import GluelumpOperators
from wilsonzoo.lines.universal.operators import TrunkOperators, UniversalOperators
from wilsonzoo.runtime.memory import check_memory
from wilsonzoo.schemas.channels import list_field_labels
from wilsonzoo.schemas.classical import ApeLines, CoulombLines, GluelumpLoops
from wilsonzoo.schemas.geometry import Separation, SeparationLike
from wilsonzoo.schemas.lines import LinesSpec, TemporalLinks
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.universal import Calibration

_COVARIANCE_SITE_COUNT = 4096
_REFERENCE_MEMORY_FACTOR = 8
"""The approximate ratio of the memory of the PyTorch definitions, which store all terms, to that of the kernels."""


def _build_operators(spec: LinesSpec) -> Operators:
    if isinstance(spec.inputs, ApeLines):
        return SmearedLines(spec.inputs)
    if isinstance(spec.inputs, CoulombLines):
        return CoulombGauge(spec.inputs)
    if isinstance(spec.inputs, GluelumpLoops):
        return SmearedLoops(spec.inputs)
    if spec.universal:
        return GluelumpOperators(spec) if spec.has_adjoint_source else UniversalOperators(spec)
    return Networks(spec)


class Interpolator(nn.Module):
    """Operators that replace the spatial lines of a Wilson loop, built from their spec."""

    _prototype: Tensor
    verify_device: Callable[[torch.device], None] | None = None
    """Called with the model's device before each measurement. The loader sets it."""

    def __init__(self, config: ModelConfig, operators: Operators | None = None) -> None:
        super().__init__()
        self.config = config
        """The content of the model's `config.json`."""
        self.spec = LinesSpec.model_validate(config.spec)
        """The architecture, as in `config.spec`."""
        self.operators = operators or _build_operators(self.spec)
        self.channels: list[str | None] = [channel for channel, _, _ in list_field_labels(self.spec.width)]
        """The channel of each of the `lines`. A doublet has two in a row, along the next two axes in cyclic order."""
        # An empty tensor that carries the model's device and dtype, since classical operators have no weights.
        self.register_buffer("_prototype", torch.empty(0), persistent=False)

    def lines(self, field: GaugeField, r: int, axis: int = 0) -> Tensor:
        """Return the operators from each site x to x + `r` along `axis` (0 is x) of `field`.

        The result has the shape `[operator, t, (z,) y, x, row, col]`.
        """
        [(_, _, operators)] = self.iterate_lines(field, [r], [axis])
        return operators

    def iterate_lines(
        self, field: GaugeField, separations: Iterable[int] | None = None, axes: Iterable[int] | None = None
    ) -> Iterator[tuple[int, int, Tensor]]:
        """Yield r, the axis and their `lines`, for each of `axes` and `separations`. Both default to all.

        The links are smeared once, and a trunk is evaluated once for all r, or in a universal model for all axes too.
        """
        separations = self.select_distances(field, separations)
        axis_count = len(field.grid.extents)
        axes = list(range(axis_count) if axes is None else axes)
        for axis in axes:
            if axis not in range(axis_count):
                raise InputError(f"`axis={axis}` is not a spatial axis: expected 0 to {axis_count - 1}")
        slab = SpatialSlab(field.grid)
        blocks = self.smear_blocks(self.prepare_slices(field), axes)
        blocks = [next(self.operators.iterate_features(block, [slab])) for block in blocks]
        for axis in axes:
            functions = [self.operators.prepare_operators(axis, block, slab) for block in blocks]
            for r in separations:
                geometry = Geometry.along_axis(axis, r, axis_count)
                phi = from_lanes(concatenate_chunks((function(geometry) for function in functions), len(blocks)))
                yield r, axis, torch.unflatten(phi[: field.dims[-1]].movedim(2, 0), 2, field.grid.extents[::-1])

    def calibrate(
        self, field: GaugeField, *, spacing: float | None = None, channels: str | Iterable[str] | None = None
    ) -> "Interpolator":
        """Return a copy that is adapted to the ensemble of `field`. A model for one coupling is returned unchanged.

        Call this once, and use the result on all configurations: their operators must be the same.

        Args:
            field: Any one thermalised configuration.
            spacing: The spatial lattice spacing in fm. By default it is measured from the links.
            channels: For a universal model or gluelumps, the channels to compute, as a list or "all".
        """
        model = self.select_channels(channels)
        model.select_separations(field)
        if not self.spec.is_calibratable or len(field.dims) != 4:
            if spacing is not None:
                raise InputError(f"{self.config.name} does not adapt to this lattice's spacing: omit `spacing=`")
            return model
        slices = self.prepare_slices(field, get_calibration_times(field))
        if self.spec.universal is None:
            return model.apply_calibration(Calibration(spacing=resolve_classical_spacing(slices, spacing)))
        spacing = resolve_spacing(self.config.name, self.spec.universal.spacings, slices, spacing)
        model = model.apply_calibration(Calibration.parse({"spacing": spacing}, "calibrate"))
        assert isinstance(model.operators, TrunkOperators)
        [block] = model.smear_blocks(slices, [0])
        planes = select_planes(SpatialSlab(field.grid), _COVARIANCE_SITE_COUNT)
        return copy.deepcopy(model.apply_calibration(measure_calibration(model.operators, block, planes)))

    def select_channels(self, channels: str | Iterable[str] | None) -> "Interpolator":
        """Return a model that shares these weights, and computes only `channels`. None changes nothing."""
        if channels is None:
            return self
        if self.spec.selected_channels is None:
            raise InputError(f"{self.config.name} always measures all its channels: omit `channels=`")
        return self.replace_inputs(channels=parse_channels(channels, self.spec.available_channels))

    def apply_calibration(self, calibration: Calibration) -> "Interpolator":
        """Return a model that shares these weights, and has `calibration`."""
        return self.replace_inputs(calibration=calibration)

    def replace_inputs(self, **changes: object) -> "Interpolator":
        """Return a classical or universal model that shares these weights, with other keys of the spec's inputs."""
        spec = self.spec.replace_inputs(**changes)
        operators = None
        if isinstance(self.operators, TrunkOperators):
            operators = type(self.operators)(spec, self.operators.network)
        model = Interpolator(self.config.model_copy(update={"spec": spec}), operators)
        model._prototype = self._prototype
        model.verify_device = self.verify_device
        return model

    def correlators(
        self,
        field: GaugeField,
        separations: Iterable[SeparationLike] | None,
        t_max: int,
        temporal: TemporalLines | TemporalLinks = "thin",
        memory: float | None = None,
    ) -> dict[Separation, Tensor]:
        """Return the correlation matrix C_ij(t) = ⟨tr W_ij⟩ / Nc for each r, averaged over the lattice.

        C is `[t, i, j]` in double precision. It is zero between channels, and the mean over a doublet's components:
        see `spec.blocks`. With a face diagonal among the `separations`, the block of Πu' follows those.
        If time has boundaries it is `[source, t, i, j]`, and zero for loops that would cross them.

        Args:
            field: The gauge configuration.
            separations: Integers r or vectors such as "2:2:1", or None for all r that the model has on this lattice.
            t_max: The largest time extent of a loop.
            temporal: The kind of temporal links, or precomputed temporal lines.
            memory: The memory budget for intermediate fields in GB. Defaults to a value based on the free memory.
        """
        separations = self.select_separations(field, separations)
        check_time_extent(field.dims, t_max)
        slice_count = field.dims[-1]
        by_source = field.boundary != "periodic"
        slices = self.prepare_slices(field)
        measurement = self._create_measurement(slices.links, separations, slice_count, t_max, by_source=by_source)
        passes = self.plan_passes(field, memory, separations)
        if isinstance(temporal, str):
            temporal = TemporalLines(slices.compute_temporal_links(temporal))
        if measurement.is_inference:
            slices = replace(slices, lane_count=select_lane_count(slice_count, slices.links.device))
            temporal = temporal.regroup_lanes(slice_count, slices.lane_count)
        sums = dict.fromkeys(separations, torch.zeros(()))
        for step in passes:
            for r, C in measurement.measure_pass(step, self.smear_blocks(slices, step.slabs_by_axis), temporal):
                sums[r] = sums[r] + C
        if not by_source:
            return {r: C / slice_count for r, C in sums.items()}
        crosses_boundary = torch.arange(slice_count)[:, None] + torch.arange(t_max + 1) >= slice_count
        return {r: C.masked_fill(crosses_boundary.to(C.device)[..., None, None], 0) for r, C in sums.items()}

    def plan_passes(
        self, field: GaugeField, memory: float | None = None, separations: Sequence[Separation] = ()
    ) -> list[ExecutionPass]:
        """Return the passes that measure `field` within `memory` GB, by default based on the free memory.

        Raises:
            InputError: If even the thinnest slabs do not fit on the model's device.
        """
        device = self._prototype.device
        memory_budget_bytes = memory * 1e9 if memory else get_memory_budget_bytes(device)
        if device.type not in BACKENDS:
            memory_budget_bytes /= _REFERENCE_MEMORY_FACTOR
        footprint = self.operators.get_footprint()
        workload = self.describe_workload(field.dims, field.colours, select_lane_count(field.dims[-1], device))
        if lookahead := get_lookahead(separations):
            footprint = replace(
                footprint,
                margin=lookahead + (footprint.reach if self.spec.classical else 0),
                shared_channels=footprint.shared_channels + workload.all_axes_link_count,
            )
            workload = replace(workload, one_axis_link_count=workload.all_axes_link_count)
        passes = plan_execution(
            footprint, workload, memory_budget_bytes, is_default_budget=not memory and device.type == "cpu"
        )
        limit_bytes = get_device_limit_bytes(device)
        if estimate_peak_bytes(footprint, workload, passes) > limit_bytes:
            passes = plan_execution(footprint, workload, 0)
            task = f"{self.config.name} on {'x'.join(map(str, field.dims))}"
            check_memory(task, estimate_peak_bytes(footprint, workload, passes), limit_bytes)
        return passes

    def describe_workload(self, dims: Sequence[int], colours: int, lane_count: int) -> Workload:
        """Return the sizes of a configuration of `dims`, and of the links that this model smears."""
        grid = Grid(tuple(dims[:-1]))
        return Workload(
            grid=grid,
            slice_count=dims[-1],
            lane_count=lane_count,
            colours=colours,
            itemsize=self._prototype.itemsize,
            all_axes_link_count=len(select_stored_links(self._list_links(range(len(grid.extents)), grid))),
            one_axis_link_count=len(select_stored_links(self._list_links([0], grid))),
        )

    def prepare_slices(self, field: GaugeField, times: slice = slice(None)) -> Slices:
        """Return the time slices `times` of `field`, on the model's device and in its precision."""
        prototype = self._prototype
        if self.verify_device:
            self.verify_device(prototype.device)
        return Slices(field.by_site()[times].to(prototype.device, prototype.dtype.to_complex()), field.grid)

    def smear_blocks(self, slices: Slices, axes: Iterable[int]) -> list[SmearedBlock]:
        """Return, for each block of `slices`, the smeared links that the operators along `axes` need."""
        return slices.smear_blocks(self.operators.smear_links, self._list_links(axes, slices.grid))

    def measure_region(
        self,
        region: MeasurementRegion,
        separations: Sequence[int],
        t_max: int,
        *,
        by_source: bool = False,
        recompute: bool = False,
    ) -> Tensor:
        """Return `CorrelatorMeasurement.measure_region`, for a `region` whose temporal lines cover the whole slice."""
        measurement = self._create_measurement(
            region.blocks[0].thin, separations, region.slice_count, t_max, by_source=by_source
        )
        blocks = [next(self.operators.iterate_features(block, [region.slab])) for block in region.blocks]
        lines = measurement.prepare_lines(region.temporal, region.slab)
        return measurement.measure_region(replace(region, blocks=blocks, temporal=lines), recompute=recompute)

    def measure_orbits(self, region: MeasurementRegion, orbits: Orbits, t_max: int) -> dict[Separation, Tensor]:
        """Return `CorrelatorMeasurement.measure_orbits` on the slab of `region`, whose normal must be x."""
        thin_links = region.blocks[0].thin
        measurement = self._create_measurement(thin_links, list(orbits), region.slice_count, t_max, by_source=False)
        streams = (
            self.operators.iterate_features(block, [region.slab], get_lookahead(orbits)) for block in region.blocks
        )
        return measurement.measure_orbits(orbits, list(map(next, streams)), region.temporal, region.slab)

    def _create_measurement(
        self, links: Tensor, separations: Sequence[Separation], slice_count: int, t_max: int, *, by_source: bool
    ) -> CorrelatorMeasurement:
        needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (links, *self.parameters()))
        return CorrelatorMeasurement(
            operators=self.operators,
            outputs=self.spec.get_outputs(separations),
            separations=separations,
            slice_count=slice_count,
            t_max=t_max,
            is_complex=self.spec.weights == "complex",
            by_source=by_source,
            is_inference=Operator.has_kernels_for(links) and not needs_gradient,
        )

    def _list_links(self, axes: Iterable[int], grid: Grid) -> list[Link]:
        return sorted({link for axis in axes for link in self.operators.list_links(axis, len(grid.extents))})

    def select_separations(
        self, field: GaugeField, requested: Iterable[SeparationLike] | None = None
    ) -> tuple[Separation, ...]:
        """Check that the model supports `field`, and return `resolve_separations` of `requested` on its lattice."""
        check_theory(self.spec, field.group, len(field.dims))
        return resolve_separations(self.spec, field.dims, requested)

    def select_distances(self, field: GaugeField, requested: Iterable[int] | None = None) -> tuple[int, ...]:
        """Return `select_separations`, for a task that takes only separations along an axis."""
        check_theory(self.spec, field.group, len(field.dims))
        return resolve_distances(self.spec, field.dims, requested)
