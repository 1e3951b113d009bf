"""The real correlation matrix of `correlation`, in temporal gauge, where no t needs a matrix product of its own.

With P(s) the product of the temporal links before the slice s, the line from s to s + t is P(s)⁻¹ P(s + t). So C_ij(t)
sums tr[source_i(s) sink_j†(s + t)], where a sink is P φ P† and a source is Q φ Q†, with Q = (P†)⁻¹. The left factor is
that at x, and the right one that at x + r. The links need not be unitary, but P must be well conditioned.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.cpu import has_avx512
from wilsonzoo.kernels.compiler.launch import Kernel, get_device_copy, uses_fused_kernels
from wilsonzoo.kernels.compiler.tracing import (
    DOUBLE,
    Value,
    Variable,
    get_lane_count,
    get_lane_index,
    make_constant,
    parallel_range,
    run_if,
    serial_range,
)
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, View, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_per_worker, allocate_sums, count_chunk_items, reduce_sums
from wilsonzoo.kernels.layout import ceil_div, from_lanes, to_lanes
from wilsonzoo.kernels.observables.correlation import LoopShape, check_time_extent

_MAX_MEAN_SQUARED_CONDITION = 100
"""The mean over the sites of (‖P‖ ‖Q‖ / Nc)², which is 1 for unitary links, and multiplies the rounding errors."""
_MAX_NORM = 1e9
"""A larger P or Q might take the operators out of the range of float32."""
_CPU_CHUNK_LINK_COUNT = 2**14

_SOURCE_FRAME, _SINK_FRAME, _WRAPPED_SINK_FRAME = range(3)


def compute_temporal_frames(links: Tensor, slice_count: int, t_max: int, *, is_periodic: bool) -> Tensor | None:
    """Return a lane field of Q(s), P(s) and P(s + `slice_count`), or None if P is too ill conditioned for float32.

    `links` is a lane field of one channel. Unless time `is_periodic`, its last slice is taken to be the unit matrix.
    """
    block_count, site_count, _, colours = links.shape[:4]
    frames = allocate_tensor(block_count, site_count, 3, *links.shape[3:], device=links.device)
    chunk_size = ceil_div(_CPU_CHUNK_LINK_COUNT, slice_count) if links.is_cpu else site_count
    for start in range(0, site_count, chunk_size):
        U = from_lanes(links[:, start : start + chunk_size])[:slice_count, :, 0].to(torch.complex128)
        if not is_periodic:
            U[-1] = torch.eye(colours)
        P = U.new_empty(slice_count + t_max, *U.shape[1:])
        P[0] = torch.eye(colours)
        for s in range(1, len(P)):
            torch.bmm(P[s - 1], U[(s - 1) % slice_count], out=P[s])
        P *= _compute_squared_norms(P[-1:])[..., None, None] ** -0.25  # A factor cancels between P and Q.
        Q = torch.linalg.inv_ex(P[:slice_count]).inverse.mH
        P_norms, Q_norms = _compute_squared_norms(P), _compute_squared_norms(Q)
        mean_condition = (P_norms[:slice_count] * Q_norms).mean(1).max()
        if not (mean_condition <= _MAX_MEAN_SQUARED_CONDITION and max(P_norms.max(), Q_norms.max()) <= _MAX_NORM**2):
            return None
        wrapped = torch.cat([P[slice_count:], P[t_max:slice_count]])
        chunk = torch.stack([frame.to(torch.complex64) for frame in (Q, P[:slice_count], wrapped)], 2)
        frames[:, start : start + chunk_size] = to_lanes(chunk, links.shape[-1])
    return frames


def _compute_squared_norms(matrices: Tensor) -> Tensor:
    """Return the squared norms, relative to that of a unitary matrix."""
    return torch.view_as_real(matrices.resolve_conj()).square().flatten(-3).sum(-1) / matrices.shape[-1]


class _Series(View[Value]):
    """`[item, operator, source/sink, matrix component, time]`, in the precision of the traces."""


class _WorkerSeries(_Series):
    """The series of the one item that a worker is computing."""

    is_per_worker = True


class _Loops[FieldType, TableType](NamedTuple):
    """Consecutive arguments of the kernels: tensors in the caller, and views in a kernel body."""

    phi: FieldType
    near_frames: FieldType
    far_frames: FieldType
    far_sites: TableType
    groups: TableType
    """`[group, member]`: the operators that correlate with each other. An item is one group at one site."""
    segments: TableType
    """A block, its frame, the time at which its lanes are stored, and the number of its valid lanes."""


def _store_series(item: Value, loops: _Loops[Field, ScalarArray], series: View[Value]) -> None:
    """Store the sources and the sinks of one group at one site. The sinks continue into the next period."""
    phi, near_frames, far_frames, far_sites, groups, segments = loops
    site = item // groups.shape[0]
    for member in parallel_range(groups.shape[1]):
        operator = groups[item % groups.shape[0], member]
        for segment in serial_range(segments.shape[0]):
            block, frame, time, valid_count = (segments[segment, column] for column in range(4))
            phi.prefetch_item(block, site + 1, operator)
            is_valid = get_lane_index() < valid_count
            target = series.get_view(member, (frame > _SOURCE_FRAME).to(frame.element))
            # On a CPU a later segment overwrites the invalid lanes. GPU threads have no order, so theirs store nothing.
            with run_if(~(~is_valid).all()):
                for row in serial_range(phi.colours):
                    entries = near_frames.get_view(block, site, frame).load_row(row)
                    entries = phi.get_view(block, site, operator).multiply_row(entries)
                    entries = far_frames.get_view(block, far_sites[site], frame).multiply_row(entries, dagger=True)
                    for k, component in enumerate(Matrix(entries).components):
                        value = component.where(is_valid, 0).to(series.element)
                        target.get_view(row * 2 * phi.colours + k).store_lanes(time, value)


def _add_traces(
    series: View[Value], tiles: ScalarArray, block_count: Value, sums: WorkerArray, tile_shape: tuple[int, int]
) -> None:
    """Add the traces of one group to `sums` `[block, i, j, t]`. If its first extent is 1, it is summed over blocks."""
    height, width = tile_shape
    blocks_per_sum = block_count // sums.shape[0]
    zero = make_constant(0, series.element).broadcast_to_lanes()
    for tile in parallel_range(tiles.shape[0]):
        first_i, j, first_t = (tiles[tile, column] for column in range(3))
        for index in serial_range(sums.shape[0]):
            totals = Variable([[zero] * width] * height)
            for block in serial_range((index + 1) * blocks_per_sum, start=index * blocks_per_sum):
                time = block * get_lane_count()
                for k in serial_range(series.shape[2]):
                    sources = [series.get_view(first_i + i, 0, k).load_lanes(time) for i in range(height)]
                    sinks = [series.get_view(j, 1, k).load_lanes(time + first_t + t) for t in range(width)]
                    totals.value = [
                        [total + source * sink for total, sink in zip(row, sinks, strict=True)]
                        for row, source in zip(totals.value, sources, strict=True)
                    ]
            for i, t in product(range(height), range(width)):
                target = sums.get_view(index, first_i + i, j, first_t + t)
                target.store([target.load()[0] + totals.value[i][t].to(DOUBLE)])


@Kernel
def _correlate_groups(
    item: Value,
    sums: WorkerArray,
    tiles: ScalarArray,
    series: _WorkerSeries,
    phi: Field,
    near_frames: Field,
    far_frames: Field,
    far_sites: ScalarArray,
    groups: ScalarArray,
    segments: ScalarArray,
    *,
    tile_shape: tuple[int, int],
) -> None:
    _store_series(item, _Loops(phi, near_frames, far_frames, far_sites, groups, segments), series)
    _add_traces(series, tiles, phi.shape[0], sums.get_view(item % groups.shape[0]), tile_shape)


@Kernel
def _transform_groups(
    item: Value,
    chunk_start: Value,
    series: _Series,
    phi: Field,
    near_frames: Field,
    far_frames: Field,
    far_sites: ScalarArray,
    groups: ScalarArray,
    segments: ScalarArray,
) -> None:
    loops = _Loops(phi, near_frames, far_frames, far_sites, groups, segments)
    _store_series(chunk_start + item, loops, series.get_view(item))


@Kernel
def _sum_group_traces(
    item: Value,
    chunk_start: Value,
    sums: WorkerArray,
    tiles: ScalarArray,
    series: _Series,
    block_count: Value,
    *,
    tile_shape: tuple[int, int],
) -> None:
    group_sums = sums.get_view((chunk_start + item) % sums.shape[0])
    _add_traces(series.get_view(item), tiles, block_count, group_sums, tile_shape)


@lru_cache(maxsize=64)
def _build_group_tables(labels: tuple[int, ...]) -> list[Tensor]:
    """Return `[group, member]` for each size that the groups of operators with equal `labels` have."""
    groups = [[index for index, label in enumerate(labels) if label == value] for value in sorted(set(labels))]
    sizes = sorted(set(map(len, groups)))
    return [torch.tensor([group for group in groups if len(group) == size]) for size in sizes]


@lru_cache(maxsize=64)
def _build_segment_table(slice_count: int, t_max: int, lane_count: int) -> Tensor:
    frames = ((_SOURCE_FRAME, 0, slice_count), (_SINK_FRAME, 0, slice_count), (_WRAPPED_SINK_FRAME, slice_count, t_max))
    return torch.tensor(
        [
            (start // lane_count, frame, offset + start, count - start)
            for frame, offset, count in frames
            for start in range(0, count, lane_count)
        ]
    )


@lru_cache(maxsize=64)
def _build_tile_table(size: int, time_count: int, tile_shape: tuple[int, int]) -> Tensor:
    """Return the first i, the j and the first t of each tile."""
    return torch.tensor(list(product(range(0, size, tile_shape[0]), range(size), range(0, time_count, tile_shape[1]))))


def _correlate_equal_groups(loops: _Loops[Tensor, Tensor], shape: LoopShape) -> Tensor:
    """Return C as `[source, t, group, i, j]`, with one source unless `shape.by_source`.

    Smeared operators are nearly parallel, so products are in float64 unless an operator is paired only with itself.
    """
    phi = loops.phi
    block_count, site_count, _, colours, _, _, lane_count = phi.shape
    group_count, size = loops.groups.shape
    item_count = site_count * group_count
    is_fused = uses_fused_kernels(phi)
    dtype = torch.float32 if size == 1 else torch.float64
    tile_shape = (1, 9) if size == 1 else (2, 2 if is_fused and not has_avx512() else 4)
    source_count, time_count = (
        step * ceil_div(n, step) for n, step in zip((size, shape.t_max + 1), tile_shape, strict=True)
    )
    tiles = _build_tile_table(size, time_count, tile_shape)
    sums_shape = (group_count, block_count if shape.by_source else 1, source_count, size, time_count)
    sums = allocate_sums(phi, item_count, *sums_shape, dtype=torch.float64, parts=len(tiles))
    series_shape = (source_count, 2, 2 * colours**2, lane_count * (block_count + ceil_div(time_count, lane_count)))
    if is_fused:
        series = allocate_per_worker(phi, item_count, *series_shape, dtype=dtype, zero=True)
        _correlate_groups(item_count, sums, tiles, series, *loops, tile_shape=tile_shape)
    else:
        chunk_size = count_chunk_items(phi.device, item_count, torch.Size(series_shape).numel() * dtype.itemsize)
        series = phi.new_zeros(chunk_size, *series_shape, dtype=dtype)
        for start in range(0, item_count, chunk_size):
            count = min(chunk_size, item_count - start)
            _transform_groups(count, start, series, *loops, parts=size)
            _sum_group_traces(count, start, sums, tiles, series, block_count, parts=len(tiles), tile_shape=tile_shape)
    if shape.by_source:
        sums = sums.movedim(-1, 3).flatten(2, 3).contiguous()[..., None]
    return reduce_sums(sums)[:, : shape.slices, :size, :, : shape.t_max + 1].permute(1, 4, 0, 2, 3)


def correlate_in_temporal_gauge(phi: Tensor, near_frames: Tensor, far_frames: Tensor, shape: LoopShape) -> Tensor:
    """Return the real `correlate_operators`, from the `compute_temporal_frames` of both lines, without gradient."""
    check_time_extent(phi, shape)
    operator_count = phi.shape[2]
    source_count = shape.slices if shape.by_source else 1
    C = phi.new_zeros(source_count, shape.t_max + 1, operator_count, operator_count, dtype=torch.float64)
    far_sites = shape.grid.get_shift_table(shape.displacement)
    segments = _build_segment_table(shape.slices, shape.t_max, phi.shape[-1])
    for groups in _build_group_tables(shape.groups or (0,) * operator_count):
        loops = _Loops(phi.contiguous(), near_frames, far_frames, far_sites, groups, segments)
        members = get_device_copy(groups, phi.device)
        C[:, :, members[:, :, None], members[:, None]] = _correlate_equal_groups(loops, shape)
    return C if shape.by_source else C[0]
