"""Kernels that evaluate an insertion and one bilinear layer for many r at once, on whole lines of sites.

They compute φ_i = (Σ w_ijk f_j f_k + ψ_i) S, where f and ψ are outputs of `insert_fields` on packed fields, and have no
gradient. In axial gauge along the line nothing needs to be transported. A start path leaves the line by a *detour*,
runs parallel to it and returns, which is A(x) A†(x + r) for one matrix A at each position.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.algebra import Matrix, MatrixRow
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import Value, Variable, parallel_range, run_if, serial_range
from wilsonzoo.kernels.compiler.views import Field, LaneArray, ScalarArray, ScratchField, VectorArray, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_per_worker, allocate_scratch
from wilsonzoo.kernels.layers.hermitian import (
    ADJOINT_GPU_PARTS,
    AdjointMatrix,
    expand_components,
    load_components,
    multiply_by_i,
)
from wilsonzoo.kernels.layers.sparse import (
    SparseViews,
    SparseWeights,
    compress_rows,
    compress_tiles,
    mix_matrix_row,
    mix_tiles,
)


class HeadWeights(NamedTuple):
    """The weights for one r. The rows of `line` and `start` are the factors f, and then ψ."""

    line: Tensor
    """`[row, position, field]`."""
    start: Tensor
    """`[row, start path]`. Each path has the unit matrix subtracted, and the last column is that matrix's own."""
    products: Tensor
    """`[output, j, k]`."""
    allowed_fields: Tensor
    """`[row, field]`: the mask of the weights in `line` that the symmetry allows."""


class Detour(NamedTuple):
    """`depth` steps of `hop` away from the line. The path then follows the links in `channel`."""

    channel: int
    hop: int = 0
    depth: int = 0


class LineInputs(NamedTuple):
    """The inputs along `axis` on one block of time slices."""

    fields: Tensor
    """A packed lane field on some of the sites."""
    rows: Tensor
    """A lane field of links on all sites of the slice, without their last rows."""
    base_channel: int
    """The channel in `rows` of the links along x that make the line and the detours. Those along y and z follow."""
    detours: Tensor
    """A `Detour` in each row."""
    field_order: Tensor
    """The index in the weights of each channel of `fields`."""
    axis: int


@Kernel
def _transform_to_axial_gauge(
    line: Value,
    axial_fields: LaneArray,
    fields: Field,
    field_order: ScalarArray,
    field_sites: ScalarArray,
    ends: Field,
    rows: Field,
    channel: Value,
    link_sites: ScalarArray,
) -> None:
    """Store the fields in axial gauge, and as the last of the `ends` the gauge transformation."""
    extent = link_sites.shape[1]
    frame = Variable(Matrix.from_scalar(1, rows.colours))
    for position in serial_range(ends.shape[1]):
        rows.prefetch_item(link_sites[line, (position + 1) % extent], channel)
        for _ in parallel_range(1):
            ends[line, position, ends.shape[2] - 1] = frame.value
        adjoint = AdjointMatrix(frame.value)
        site, next_site = (field_sites[line, (position + step) % extent] for step in (0, 1))
        for p in parallel_range(fields.shape[1]):
            fields.prefetch_item(next_site, p)
            axial_fields[line, position, field_order[p]] = adjoint @ load_components(fields.get_view(site, p))
        frame.value = _extend_line(frame.value, rows[link_sites[line, position % extent], channel])


@Kernel
def _store_detours(
    line: Value,
    ends: Field,
    rows: Field,
    base_channel: Value,
    detours: ScalarArray,
    link_sites: ScalarArray,
    neighbours: ScalarArray,
) -> None:
    """Store the A of each detour in `ends`, which hold the gauge transformation."""
    extent = link_sites.shape[1]
    for k in parallel_range(detours.shape[0]):
        channel, hop, depth = (detours[k, column] for column in range(3))
        hop_channel = base_channel + (hop >> 1)
        is_backward = hop & 1 > 0
        parallel_frame = Variable(Matrix.from_scalar(1, rows.colours))
        for position in serial_range(ends.shape[1]):
            site = Variable(link_sites[line, position % extent])
            stride = link_sites[line, (position + 1) % extent] - site.value
            path = Variable(Matrix(*ends[line, position, detours.shape[0]].rows[:-1]))
            for _ in serial_range(depth):
                neighbour = neighbours[site.value, hop]
                link_site = neighbour.where(is_backward, site.value)
                rows.prefetch_item(link_site + stride, hop_channel)
                link = rows[link_site, hop_channel].reconstruct_last_row()
                path.value = path.value @ link.conjugate_if(is_backward)
                site.value = neighbour
            rows.prefetch_item(site.value + stride, channel)
            ends[line, position, k] = (path.value @ parallel_frame.value.H).reconstruct_last_row()
            parallel_frame.value = _extend_line(parallel_frame.value, rows[site.value, channel])


def _extend_line(line: Matrix, link_rows: Matrix) -> Matrix:
    return (line @ link_rows.reconstruct_last_row()).reunitarise_rows()


def _store_start_paths(near: Field, far: Field, paths: Field) -> None:
    unit = Matrix.from_scalar(1, paths.colours)
    detour_count = paths.shape[0] - 1
    for k in serial_range(detour_count):
        rows = (
            far.get_view(k).multiply_row(near.get_view(k).load_row(i), dagger=True) for i in range(paths.colours - 1)
        )
        paths[k] = Matrix(*rows).reconstruct_last_row() - unit
    paths[detour_count] = unit


def _store_hidden_fields(weights: SparseViews, first: Value, inserted: LaneArray, paths: Field, hidden: Field) -> None:
    """Store f and ψ, from the rows from `first` on of `weights` and of the Hermitian and anti-Hermitian insertions."""
    for i in serial_range(hidden.shape[0]):
        for row in range(hidden.colours):
            hermitian, other = (expand_components(inserted[(first + i) * 2 + phase]) for phase in range(2))
            start = (hermitian + multiply_by_i(other)).rows[row]
            hidden.get_view(i).store_row(row, mix_matrix_row(weights, first + i, paths, row, start))


def _add_products(
    weights: SparseViews, first: Value, factor_count: Value, factors: Field, start: Field, row: Value
) -> MatrixRow:
    """Return one `row` of `start` + Σ_k (Σ_j w_kj f_j) f_k. The rows of w are those of `weights` from `first` on."""
    zero = Matrix.from_scalar(0, factors.colours).rows[0]
    total = Variable(start.load_row(row))
    for k in serial_range(factor_count):
        with run_if(weights.offsets[first + k] < weights.offsets[first + k + 1]):
            left = mix_matrix_row(weights, first + k, factors, row, zero)
            total.value = factors.get_view(k).multiply_row(left, start=total.value)
    return total.value


@Kernel
def _evaluate_head(
    item: Value,
    out: Field,
    block: Value,
    separations: ScalarArray,
    axial_fields: LaneArray,
    ends: Field,
    tiles: ScalarArray,
    line_offsets: ScalarArray,
    line_terms: ScalarArray,
    line_values: VectorArray,
    start_offsets: ScalarArray,
    start_terms: ScalarArray,
    start_values: VectorArray,
    product_offsets: ScalarArray,
    product_terms: ScalarArray,
    product_values: VectorArray,
    inserted: WorkerArray,
    paths: ScratchField,
    hidden: ScratchField,
) -> None:
    """Store `out` `[r, block, site, output]` at the site `item`. The sites of one line are consecutive."""
    extent = out.shape[2] // ends.shape[0]
    line = item // extent
    position = item % extent
    output_count = out.shape[3]
    factor_count = hidden.shape[0] - output_count
    frame_index = ends.shape[2] - 1
    start_weights = SparseWeights(start_offsets, start_terms, start_values)
    product_weights = SparseWeights(product_offsets, product_terms, product_values)
    line_weights = SparseWeights(line_offsets, line_terms, line_values)
    mix_tiles(tiles, line_weights, axial_fields.get_view(line, position), inserted)
    near = ends.get_view(line, position)
    for index in serial_range(separations.shape[0]):
        far = ends.get_view(line, position + separations[index])
        _store_start_paths(near, far, paths)
        _store_hidden_fields(start_weights, index * hidden.shape[0], inserted, paths, hidden)
        for i in serial_range(output_count):
            psi = hidden.get_view(factor_count + i)
            phi = out.get_view(index, block, item, i)
            phi.prefetch_item()
            for row in serial_range(out.colours):
                first = (index * output_count + i) * factor_count
                total = _add_products(product_weights, first, factor_count, hidden, psi, row)
                psi.store_row(row, far.get_view(frame_index).multiply_row(total))
            for row in serial_range(out.colours):
                phi.store_row(row, psi.multiply_row(near.get_view(frame_index).load_conjugate_column(row)))


class LineHead:
    """The weights of `separations`, in the tables that the kernels read."""

    def __init__(self, weights: Sequence[HeadWeights], separations: Sequence[int], phases: Tensor) -> None:
        """`phases` has the phase of each packed field, in the order of the weights."""
        self.separations = separations
        self.output_count = len(weights[0].products)
        self._hidden_count = len(weights[0].line)
        self._separation_table = torch.tensor(separations)
        has_phase = phases.numpy() == np.arange(2)[:, None, None]
        line = np.zeros((len(separations), self._hidden_count, 2, max(separations) + 1, len(phases)), np.float32)
        allowed = np.zeros(line.shape, bool)
        for index, (r, r_weights) in enumerate(zip(separations, weights, strict=True)):
            line[index, :, :, : r + 1] = r_weights.line.numpy(force=True)[:, None] * has_phase
            allowed[index, :, :, : r + 1] = r_weights.allowed_fields.numpy()[:, None, None] & has_phase
        row_count = 2 * len(separations) * self._hidden_count
        tiles, line_weights = compress_tiles(line.reshape(row_count, -1), allowed.reshape(row_count, -1))
        start = torch.cat([r_weights.start for r_weights in weights])
        products = torch.cat([r_weights.products.mT.flatten(0, 1) for r_weights in weights])
        start_weights, product_weights = (compress_rows(matrix.numpy(force=True)) for matrix in (start, products))
        self._tables = (tiles, *line_weights, *start_weights, *product_weights)

    def compute_operators(
        self, blocks: Sequence[LineInputs], grid: Grid, field_sites: Tensor, link_sites: Tensor
    ) -> Tensor:
        """Return the lane field φ of each separation, on the sites of some lines, one line after another.

        `field_sites` and `link_sites` are `[line, position]`, and index the inputs' fields and the slice `grid`.
        """
        rows = blocks[0].rows
        colours, _, lane_count = rows.shape[-3:]
        line_count, extent = link_sites.shape
        site_count = line_count * extent
        field_count = len(blocks[0].field_order)
        path_count = len(blocks[0].detours) + 1
        matrix_shape = (colours, colours, 2, lane_count)
        line_shape = (line_count, extent + max(self.separations))
        device = rows.device
        out = allocate_tensor(
            len(self.separations), len(blocks), site_count, self.output_count, *matrix_shape, device=device
        )
        axial_fields = allocate_tensor(*line_shape, field_count, colours**2, lane_count, device=device)
        ends = allocate_tensor(*line_shape, path_count, *matrix_shape, device=device)
        scratch = (
            allocate_per_worker(
                out, site_count, 2 * len(self.separations) * self._hidden_count, colours**2, lane_count
            ),
            allocate_scratch(out, site_count, path_count),
            allocate_scratch(out, site_count, self._hidden_count),
        )
        for block, inputs in enumerate(blocks):
            field_arguments = (axial_fields, inputs.fields[0], inputs.field_order, field_sites)
            link_arguments = (ends, inputs.rows[0], inputs.base_channel + inputs.axis, link_sites)
            _transform_to_axial_gauge(
                line_count, *field_arguments, *link_arguments, grain_size=1, parts=ADJOINT_GPU_PARTS
            )
            detour_arguments = (inputs.base_channel, inputs.detours, link_sites, grid.get_neighbour_table())
            _store_detours(line_count, ends, inputs.rows[0], *detour_arguments, grain_size=1, parts=path_count)
            _evaluate_head(
                site_count,
                out,
                block,
                self._separation_table,
                axial_fields,
                ends,
                *self._tables,
                *scratch,
                grain_size=2,
            )
        return out
