"""The memory planner: pure functions from sizes and a budget to the passes and slabs of a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass

from wilsonzoo.execution.slabs import SpatialSlab, get_normal_axis
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.layout import ceil_div, compute_channel_bytes

_MIN_LINK_SAVING = 1.2
"""Smearing is repeated for each axis only if that divides the number of stored links by at least this factor."""

_MAX_DEFAULT_SLICE_BYTES = 6.5e9
"""Slabs compute the features that all axes share twice. By default they are avoided up to this size of the fields."""
_MIN_CARRYING_THICKNESS = 3
"""A thinner slab would spend much of its time on copying the planes that it carries."""

_FRAME_CHANNELS = 3
"""The channels of the transformation to temporal gauge."""
_COMPLEX64_BYTES = 8
_PROCESS_BYTES = 0.45e9
"""The resident memory of Python, torch and the compiled kernels."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """The spatial range of a set of operators, and the number of channels that their evaluation stores per site."""

    reach: int
    """The transverse distance, in steps, up to which an operator depends on the smeared links."""
    margin: int = 0
    """The part of `reach` on which the shared channels are stored."""
    min_thickness: int = 1
    """The number of planes below which a slab would spend most of its time on its margins."""
    shared_channels: int
    """Stored on all time slices, for all separations."""
    hidden_channels: int
    """The maximum stored in addition, for one block of time slices at a time."""
    output_channels: int
    carried_planes: int = 0
    """The channels times the planes that a slab leaves to the next one on all time slices, in place of its margins."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The sizes of one configuration, and of its smeared links."""

    grid: Grid
    slice_count: int
    lane_count: int
    """The number of time slices in a block."""
    colours: int
    itemsize: int
    """The size in bytes of a real number."""
    all_axes_link_count: int
    """The number of smeared link fields that the operators along all axes need together."""
    one_axis_link_count: int

    @property
    def block_count(self) -> int:
        return ceil_div(self.slice_count, self.lane_count)

    @property
    def channel_bytes(self) -> int:
        """The size of one channel of one block on the whole slice."""
        return compute_channel_bytes(self.grid, self.colours, self.itemsize, self.lane_count)

    @property
    def configuration_bytes(self) -> int:
        """The size of the configuration in single precision."""
        return self.slice_count * self.grid.sites * (len(self.grid.extents) + 1) * self.colours**2 * _COMPLEX64_BYTES

    def count_link_bytes(self, link_count: int) -> float:
        """Return the size of `link_count` smeared link fields, which are stored without their last row."""
        return self.channel_bytes * self.block_count * link_count * (1 - 1 / self.colours)


@dataclass(frozen=True)
class ExecutionPass:
    """The work that shares one smearing of the links."""

    slabs_by_axis: dict[int, list[SpatialSlab]]

    def group_axes_by_sweep(self) -> dict[tuple[SpatialSlab, ...], list[int]]:
        """Return the axes that have the same slabs, and so can share the fields on them."""
        axes_by_sweep: dict[tuple[SpatialSlab, ...], list[int]] = {}
        for axis, slabs in self.slabs_by_axis.items():
            axes_by_sweep.setdefault(tuple(slabs), []).append(axis)
        return axes_by_sweep


def plan_execution(
    footprint: Footprint, workload: Workload, memory_budget_bytes: float, *, is_default_budget: bool = False
) -> list[ExecutionPass]:
    """Return the fewest passes and slabs that cover each site once for each axis, within `memory_budget_bytes`.

    The budget applies to the smeared links and to the fields of a slab separately. A slab may always take as much
    memory as the configuration itself does in single precision.
    """
    grid = workload.grid
    slabs_by_axis = {}
    for axis in range(len(grid.extents)):
        extent = grid.extents[get_normal_axis(axis)]
        sizes = {
            thickness: _count_slab_bytes(footprint, workload, extent, thickness) for thickness in range(1, extent + 1)
        }
        budget = max(memory_budget_bytes, workload.configuration_bytes)
        if is_default_budget and footprint.carried_planes and sizes[extent] <= _MAX_DEFAULT_SLICE_BYTES:
            budget = sizes[extent]
        thickness = max((thickness for thickness, size in sizes.items() if size <= budget), default=1)
        if footprint.carried_planes:
            thickness = max(thickness, _MIN_CARRYING_THICKNESS)
            is_cut = thickness < extent and sizes[thickness] < sizes[extent]
            slabs_by_axis[axis] = SpatialSlab.partition(grid, axis, thickness if is_cut else extent)
        else:
            slabs_by_axis[axis] = plan_slabs(footprint, grid, axis, thickness)

    saves_little = _MIN_LINK_SAVING * workload.one_axis_link_count > workload.all_axes_link_count
    if workload.count_link_bytes(workload.all_axes_link_count) <= memory_budget_bytes or saves_little:
        return [ExecutionPass(slabs_by_axis)]
    return [ExecutionPass({axis: slabs}) for axis, slabs in slabs_by_axis.items()]


def plan_slabs(footprint: Footprint, grid: Grid, axis: int, thickness: int) -> list[SpatialSlab]:
    """Divide `grid` into slabs of about `thickness` planes that contain whole lines along `axis`, and have margins.

    Slabs are made thicker if they would be nearly all margin. The slice stays whole if the margins would cover it.
    """
    extent = grid.extents[get_normal_axis(axis)]
    thickness = max(thickness, 2 * footprint.margin, min(footprint.reach, 3), footprint.min_thickness)
    if thickness + 2 * footprint.reach >= extent:
        thickness = extent
    return SpatialSlab.partition(grid, axis, thickness)


def estimate_peak_bytes(footprint: Footprint, workload: Workload, passes: Sequence[ExecutionPass]) -> float:
    """Return the size of the process, the configuration, its smeared links, and the fields of the largest slab."""
    slabs = (slab for execution_pass in passes for slabs in execution_pass.slabs_by_axis.values() for slab in slabs)
    slab_bytes = max(
        _count_slab_bytes(footprint, workload, slab.slice_grid.extents[slab.normal], slab.grid.extents[slab.normal])
        for slab in slabs
    )
    link_count = workload.all_axes_link_count if len(passes) == 1 else workload.one_axis_link_count
    temporal_bytes = workload.channel_bytes * workload.block_count
    return (
        _PROCESS_BYTES
        + workload.configuration_bytes
        + temporal_bytes
        + workload.count_link_bytes(link_count)
        + slab_bytes
    )


def _count_slab_bytes(footprint: Footprint, workload: Workload, extent: int, thickness: int) -> float:
    """Return the size of the fields on `thickness` of the `extent` planes of a slice. A whole slice has no margins."""
    stored_channels = (
        footprint.shared_channels + 2 * footprint.output_channels + _FRAME_CHANNELS
    ) * workload.block_count
    plane_count = thickness * (stored_channels + footprint.hidden_channels)
    if thickness < extent:
        plane_count += 2 * (footprint.margin * stored_channels + footprint.reach * footprint.hidden_channels)
        plane_count += footprint.carried_planes * workload.block_count
    return workload.channel_bytes * plane_count / extent
