"""Kernels for `compute_correlation_matrix`: C_ij(t) = Σ_x,s tr[φ_i(x, s) T(x + r) φ_j†(x, s + t) T†(x)].

T is the line of `temporal_links` from s to s + t, which need not be unitary. It uses their first channel at x, and
their last channel at x + r. Smeared operators are nearly parallel, so products and sums are in float64.
"""

from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wilsonzoo.equations.interpolators import compute_correlation_matrix
from wilsonzoo.grid import Displacement, Grid
from wilsonzoo.kernels.compiler.algebra import Complex, Matrix, compute_dot, conjugate_row
from wilsonzoo.kernels.compiler.allocator import allocate_like
from wilsonzoo.kernels.compiler.launch import Kernel, get_device_copy
from wilsonzoo.kernels.compiler.time_series import RingBuffer, TimeSeries, allocate_ring_buffer
from wilsonzoo.kernels.compiler.tracing import (
    DOUBLE,
    FLOAT,
    Value,
    Variable,
    get_lane_count,
    get_lane_index,
    map_values,
    parallel_range,
    run_if,
    serial_range,
)
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, WeightArray, WorkerArray, to_weight_array
from wilsonzoo.kernels.compiler.workspace import allocate_sums, reduce_sums
from wilsonzoo.kernels.layout import from_lanes
from wilsonzoo.kernels.operator import Operator

_MAX_LINK_CHANNEL_COUNT = 2
"""The ring buffer holds this many channels of temporal links for each end, and then the operators."""


@dataclass(frozen=True)
class LoopShape:
    """The Wilson loops between x and x + `displacement`, and which elements of C are computed."""

    grid: Grid
    displacement: Displacement
    slices: int
    """The period of time."""
    t_max: int
    _: KW_ONLY
    imaginary: bool = False
    """Whether the result is complex. Otherwise it is Re C."""
    by_source: bool = False
    """Whether the result is `[s, t, i, j]`, not summed over s. The kernels then compute no gradient."""
    groups: tuple[int, ...] | None = None
    """A label for each operator. C is zero between different labels."""


class PairTables(NamedTuple):
    """The pairs (i, j) of operators with equal labels, in compressed sparse row form."""

    row_offsets: Tensor
    """The index of the first pair of each i, and then the pair count."""
    columns: Tensor
    """j for each pair."""
    flat_indices: Tensor
    """The index of each pair in the flattened matrix."""


def get_pair_tables(shape: LoopShape, operator_count: int) -> PairTables:
    """Return the pairs of `operator_count` operators for which `shape` requests C."""
    return _build_pair_tables(shape.groups or (0,) * operator_count)


@lru_cache(maxsize=64)
def _build_pair_tables(groups: tuple[int, ...]) -> PairTables:
    labels = torch.tensor(groups)
    i, j = (labels[:, None] == labels).nonzero().T
    row_offsets = torch.searchsorted(i.contiguous(), torch.arange(len(groups) + 1))
    return PairTables(row_offsets, j.contiguous(), i * len(groups) + j)


def scatter_pairs(values: Tensor, pairs: PairTables) -> Tensor:
    """Return `values` `[…, pair]` as matrices `[…, i, j]` that are zero outside `pairs`."""
    operator_count = len(pairs.row_offsets) - 1
    matrices = values.new_zeros(*values.shape[:-1], operator_count**2)
    matrices.index_copy_(-1, get_device_copy(pairs.flat_indices, values.device), values)
    return torch.unflatten(matrices, -1, (operator_count, operator_count))


def _compute_reference(phi: Tensor, temporal_links: Tensor, /, *, shape: LoopShape) -> Tensor:
    links = from_lanes(temporal_links)[: shape.slices]
    far_links = shape.grid.translate(links[:, :, -1:], shape.displacement)
    C = compute_correlation_matrix(from_lanes(phi)[: shape.slices], links[:, :, :1], far_links, shape.t_max)
    if not shape.by_source:
        C = C.sum(0)
    if shape.groups:
        labels = torch.tensor(shape.groups, device=C.device)
        C = C * (labels[:, None] == labels)
    return C if shape.imaginary else C.real


class _LoopSides:
    """The operators at `site` and the temporal links at `site` and `far_site`, as functions of time."""

    def __init__(
        self,
        phi: Field,
        temporal_links: Field,
        *,
        site: Value,
        far_site: Value,
        slice_count: Value,
        ring_buffer: RingBuffer,
    ) -> None:
        sources = ((temporal_links, site), (temporal_links, far_site), (phi, site))
        self._near_links, self._far_links, self.operators = (
            TimeSeries(field, x, slice_count, ring_buffer.get_view_from(_MAX_LINK_CHANNEL_COUNT * k))
            for k, (field, x) in enumerate(sources)
        )
        self._far_channel = temporal_links.shape[2] - 1

    def load_links(self, time: Value) -> tuple[Matrix, Matrix]:
        """Return the temporal links at x and at x + r, at `time` + k in lane k."""
        return self._near_links.load(0, time), self._far_links.load(self._far_channel, time)


def mask_padding(matrix: Matrix, block: Value, slice_count: Value) -> Matrix:
    """Return `matrix` with zero in the lanes of `block` that are beyond `slice_count`."""
    is_valid = get_lane_index() + block * get_lane_count() < slice_count
    return map_values(lambda value: value.where(is_valid, 0), matrix)


def add_traces(
    source: Matrix,
    sinks: TimeSeries,
    time: Value,
    *,
    start: Value,
    stop: Value,
    columns: ScalarArray,
    sums: WorkerArray,
) -> None:
    """Add tr(`source` sink†) at `time` to `sums`, for the pairs from `start` to `stop`, which form one row of C.

    An operator that is paired only with itself needs no float64 products.
    """
    for element, is_selected in ((FLOAT, stop - start < 2), (DOUBLE, stop - start > 1)):
        with run_if(is_selected):
            source_rows = _convert_matrix(source, element)
            for pair in serial_range(stop, start=start):
                sink_rows = _convert_matrix(sinks.load(columns[pair], time), element)
                trace = reduce(Complex.__add__, map(compute_dot, source_rows, map(conjugate_row, sink_rows)))
                sums[pair] = [total + component.to(DOUBLE) for total, component in zip(sums[pair], trace, strict=False)]


def _convert_matrix(matrix: Matrix, element: Any) -> Matrix:
    return map_values(lambda value: value.to(element), matrix)


@Kernel
def _sum_correlation(
    site: Value,
    sums: WorkerArray,
    phi: Field,
    temporal_links: Field,
    far_sites: ScalarArray,
    slice_count: Value,
    ring_buffer: RingBuffer,
    row_offsets: ScalarArray,
    columns: ScalarArray,
) -> None:
    """Accumulate `sums` `[block, t, pair]`. If its first extent is 1, it is summed over the blocks."""
    sides = _LoopSides(
        phi, temporal_links, site=site, far_site=far_sites[site], slice_count=slice_count, ring_buffer=ring_buffer
    )
    for block in serial_range(phi.shape[0]):
        for i in parallel_range(phi.shape[2]):
            source = Variable(mask_padding(phi[block, site, i], block, slice_count))
            for t in serial_range(sums.shape[1]):
                time = block * get_lane_count() + t
                pair_sums = sums.get_view(block % sums.shape[0], t)
                with run_if(t > 0):
                    near_link, far_link = sides.load_links(time - 1)
                    source.value = near_link.H @ source.value @ far_link
                add_traces(
                    source.value,
                    sides.operators,
                    time,
                    start=row_offsets[i],
                    stop=row_offsets[i + 1],
                    columns=columns,
                    sums=pair_sums,
                )


@Kernel
def _backpropagate_correlation(
    site: Value,
    gradients: WeightArray,
    d_phi: Field,
    phi: Field,
    temporal_links: Field,
    far_sites: ScalarArray,
    slice_count: Value,
    ring_buffer: RingBuffer,
    row_offsets: ScalarArray,
    columns: ScalarArray,
) -> None:
    """Store `d_phi`, given the gradient of C and its Hermitian conjugate as `gradients` `[source/sink, t, pair]`.

    An operator is the source for later slices and the sink for earlier ones. Each sum is a Horner scheme in t.
    """
    sides = _LoopSides(
        phi, temporal_links, site=site, far_site=far_sites[site], slice_count=slice_count, ring_buffer=ring_buffer
    )
    t_max = gradients.shape[1] - 1
    for block in serial_range(phi.shape[0]):
        for i in parallel_range(phi.shape[2]):
            for is_sink in (False, True):
                total = Variable(Matrix.from_scalar(0, phi.colours))
                for step in serial_range(t_max + 1):
                    t = t_max - step
                    time = block * get_lane_count() + (slice_count - t if is_sink else t)
                    with run_if(step > 0):
                        near_link, far_link = sides.load_links(time - 1 if is_sink else time)
                        if is_sink:
                            total.value = near_link.H @ total.value @ far_link
                        else:
                            total.value = near_link @ total.value @ far_link.H
                    for pair in serial_range(row_offsets[i + 1], start=row_offsets[i]):
                        phi_j = sides.operators.load(columns[pair], time)
                        total.value = total.value + phi_j * gradients[int(is_sink), t, pair]
                contribution = mask_padding(total.value, block, slice_count)
                d_phi[block, site, i] = d_phi[block, site, i] + contribution if is_sink else contribution


def _launch_kernel(
    kernel: Kernel, leading_arguments: list[Tensor], phi: Tensor, temporal_links: Tensor, shape: LoopShape
) -> None:
    """Run `kernel` on all sites, with `leading_arguments` followed by the arguments that both kernels share."""
    site_count, operator_count = phi.shape[1:3]
    ring_buffer = allocate_ring_buffer(phi, operator_count + 2 * _MAX_LINK_CHANNEL_COUNT, parts=operator_count)
    far_sites = shape.grid.get_shift_table(shape.displacement)
    pairs = get_pair_tables(shape, operator_count)
    arguments = (phi, temporal_links, far_sites, shape.slices, ring_buffer, pairs.row_offsets, pairs.columns)
    kernel(site_count, *leading_arguments, *arguments, parts=operator_count)


def check_time_extent(phi: Tensor, shape: LoopShape) -> None:
    """Raise `ValueError` unless `shape.t_max` < `shape.slices` ≤ the number of lanes in all blocks of `phi`."""
    lane_count = len(phi) * phi.shape[-1]
    if not shape.t_max < shape.slices <= lane_count:
        raise ValueError(f"expected t_max < slices ≤ {lane_count}, got t_max={shape.t_max} and slices={shape.slices}")


def _run_forward(phi: Tensor, temporal_links: Tensor, /, *, shape: LoopShape) -> Tensor:
    check_time_extent(phi, shape)
    block_count, _, operator_count = phi.shape[:3]
    dtype = torch.complex128 if shape.imaginary else torch.float64
    pairs = get_pair_tables(shape, operator_count)
    sums_shape = (block_count if shape.by_source else 1, shape.t_max + 1, len(pairs.columns))
    sums = allocate_sums(phi, shape.grid.sites, *sums_shape, dtype=dtype, parts=operator_count)
    _launch_kernel(_sum_correlation, [sums], phi, temporal_links, shape)
    if shape.by_source:
        sums_by_source = sums.movedim(-1, 2).flatten(1, 2).contiguous()[..., None]
        return scatter_pairs(reduce_sums(sums_by_source)[: shape.slices], pairs)
    return scatter_pairs(reduce_sums(sums)[0], pairs)


def _run_backward(gradient: Tensor, phi: Tensor, temporal_links: Tensor, shape: LoopShape) -> tuple[Tensor]:
    if shape.by_source:
        raise ValueError("the gradient of correlators requires by_source=False, got by_source=True")
    flat_indices = get_device_copy(get_pair_tables(shape, phi.shape[2]).flat_indices, phi.device)
    pair_gradients = torch.stack([gradient, gradient.mH]).flatten(2).index_select(2, flat_indices)
    d_phi = allocate_like(phi)
    leading_arguments = [to_weight_array(pair_gradients).float(), d_phi]
    _launch_kernel(_backpropagate_correlation, leading_arguments, phi, temporal_links, shape)
    return (d_phi,)


correlate_operators = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=1)
"""Return C as `[t, i, j]` in double precision, for the lane fields `phi` and `temporal_links`; see `LoopShape`."""
