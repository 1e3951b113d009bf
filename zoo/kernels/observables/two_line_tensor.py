"""Kernels for the correlation matrix with each time step averaged over samples of its two temporal lines.

A step maps a source φ to ⟨T†(x) φ T(x + r)⟩. This linear map is the two-line tensor: a lane field whose channel
a·Nc + b is the image of the matrix with a single 1 in row a and column b. It is computed once and reused for every t.
"""

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import Complex, Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_field
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.time_series import RingBuffer, TimeSeries, allocate_ring_buffer
from wilsonzoo.kernels.compiler.tracing import (
    FLOAT,
    Value,
    Variable,
    get_lane_count,
    parallel_range,
    run_if,
    serial_range,
)
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_sums, reduce_sums
from wilsonzoo.kernels.layout import from_lanes
from wilsonzoo.kernels.observables.correlation import (
    LoopShape,
    add_traces,
    check_time_extent,
    get_pair_tables,
    mask_padding,
    scatter_pairs,
)
from wilsonzoo.kernels.operator import Operator


def _compute_reference(phi: Tensor, near_lines: Tensor, far_lines: Tensor, /, *, shape: LoopShape) -> Tensor:
    sources, near_lines, far_lines = (from_lanes(field)[: shape.slices] for field in (phi, near_lines, far_lines))
    sample_count = near_lines.shape[2]
    far_lines = shape.grid.translate(far_lines, shape.displacement)
    tensor = torch.einsum("sxkac,sxkbd->sxabcd", near_lines.conj(), far_lines)
    sinks = sources.to(torch.complex128).conj()
    matrices = []
    for _ in range(shape.t_max + 1):
        matrices.append(torch.einsum("sxiab,sxjab->ij", sources.to(sinks.dtype), sinks))
        sources = torch.einsum("sxiab,sxabcd->sxicd", sources, tensor).roll(1, 0) / sample_count
    labels = torch.tensor(shape.groups or (0,), device=phi.device)
    C = torch.stack(matrices) * (labels[:, None] == labels)
    return C if shape.imaginary else C.real


@Kernel
def _build_two_line_tensor(
    item: Value, near_lines: Field, far_lines: Field, far_sites: ScalarArray, out: Field
) -> None:
    _, site_count, sample_count = near_lines.shape
    colours = near_lines.colours
    block = item // site_count
    site = item % site_count
    near_lines = near_lines.get_view(block, site)
    far_lines = far_lines.get_view(block, far_sites[site])
    for channel in parallel_range(colours**2):
        image = Variable(Matrix.from_scalar(0, colours))
        for sample in serial_range(sample_count):
            near_row = Matrix(near_lines.get_view(sample).load_row(channel // colours))
            far_row = Matrix(far_lines.get_view(sample).load_row(channel % colours))
            image.value = image.value.add_product(near_row.H, far_row)
        out[block, site, channel] = image.value * (1 / sample_count.to(FLOAT))


@Kernel
def _sum_averaged_correlation(
    site: Value,
    sums: WorkerArray,
    phi: Field,
    tensor: Field,
    slice_count: Value,
    ring_buffer: RingBuffer,
    row_offsets: ScalarArray,
    columns: ScalarArray,
) -> None:
    tensors = TimeSeries(tensor, site, slice_count, ring_buffer)
    operators = TimeSeries(phi, site, slice_count, ring_buffer.get_view_from(phi.colours**2))
    for block in serial_range(phi.shape[0]):
        for i in parallel_range(phi.shape[2]):
            source = Variable(mask_padding(phi[block, site, i], block, slice_count))
            for t in serial_range(sums.shape[0]):
                time = block * get_lane_count() + t
                with run_if(t > 0):
                    image = Matrix.from_scalar(0, phi.colours)
                    for channel, entry in enumerate(source.value.entries):
                        image = _add_multiple(image, tensors.load(channel, time - 1), entry)
                    source.value = image
                add_traces(
                    source.value,
                    operators,
                    time,
                    start=row_offsets[i],
                    stop=row_offsets[i + 1],
                    columns=columns,
                    sums=sums.get_view(t),
                )


def _add_multiple(total: Matrix, term: Matrix, factor: Complex) -> Matrix:
    """Return `total` + `factor` `term`, using fused multiply-adds only."""
    row_pairs = zip(total, term, strict=True)
    return Matrix(*([a.add_product(b, factor) for a, b in zip(*rows, strict=True)] for rows in row_pairs))


def _run_forward(phi: Tensor, near_lines: Tensor, far_lines: Tensor, /, *, shape: LoopShape) -> Tensor:
    block_count, site_count, operator_count, colours = phi.shape[:4]
    check_time_extent(phi, shape)
    if shape.by_source:
        raise ValueError("averaged correlators require by_source=False, got by_source=True")
    if near_lines.shape[:2] != phi.shape[:2]:
        raise ValueError(
            f"expected lines with (blocks, sites) = {(block_count, site_count)}, got {tuple(near_lines.shape[:2])}"
        )
    tensor = allocate_field(phi, colours**2)
    far_sites = shape.grid.get_shift_table(shape.displacement)
    _build_two_line_tensor(block_count * site_count, near_lines, far_lines, far_sites, tensor, parts=colours**2)
    dtype = torch.complex128 if shape.imaginary else torch.float64
    pairs = get_pair_tables(shape, operator_count)
    sums = allocate_sums(phi, site_count, shape.t_max + 1, len(pairs.columns), dtype=dtype, parts=operator_count)
    ring_buffer = allocate_ring_buffer(phi, operator_count + colours**2, parts=operator_count)
    arguments = (sums, phi, tensor, shape.slices, ring_buffer, pairs.row_offsets, pairs.columns)
    _sum_averaged_correlation(site_count, *arguments, parts=operator_count)
    return scatter_pairs(reduce_sums(sums), pairs)


compute_averaged_correlation = Operator(_compute_reference, _run_forward)
"""Return C as `[t, i, j]` for the operators `phi`.

`near_lines` and `far_lines` are the temporal lines to use at x and at x + r, with one channel for each sample.
"""
