"""Kernels for the input layer, see `insert_along_line`: ψ_i(x) = Σ w_ilp S_l(x) F_p(x + l) S_l†(x) + Σ w_iq G_q(x).

S_l is the Wilson line of l = 0…r steps along `axis`, made of the unitary links in channel `axis` of `links`. The fields
F are inserted at every position of the line, and the fields G at its start only. Weights are `[i, term]`, with p
fastest and the G last. The kernels transform each whole line of sites to axial gauge, where this is a plain 1D
convolution. A *frame* is that gauge transformation at one position. F may be a packed Hermitian field with `phases`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from wilsonzoo.equations.interpolators import insert_along_line, mix_channels
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_field, allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel, uses_fused_kernels
from wilsonzoo.kernels.compiler.tracing import Value, Variable, parallel_range, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, ScratchField, WeightArray, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_scratch, allocate_sums, reduce_sums
from wilsonzoo.kernels.layers.hermitian import (
    AdjointMatrix,
    apply_phase,
    compute_unpacked_reference,
    expand_components,
    is_packed,
    load_components,
    pack_hermitian,
)
from wilsonzoo.kernels.layers.mixing import check_term_count, compute_channel_overlaps, mix_fields
from wilsonzoo.kernels.layers.tiles import add_overlaps, mix_terms, pack_weights
from wilsonzoo.kernels.layers.weight_groups import get_gradient_mask, get_group_table
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.kernels.operator import Operator

_NO_PHASES = torch.zeros(1, dtype=torch.int32)


class _LineGeometry[FieldType, TableType, IndexType](NamedTuple):
    """Consecutive arguments of the kernels: tensors in the caller, and views in a kernel body."""

    links: FieldType
    line_table: TableType
    axis: IndexType
    phases: TableType
    """Those of a packed field's channels."""


def _compute_reference(
    weights: Tensor,
    F: Tensor,
    G: Tensor,
    links: Tensor,
    /,
    *,
    grid: Grid,
    axis: int,
    r: int,
    phases: Tensor | None = None,
    allowed: Tensor | None = None,
) -> Tensor:
    F = compute_unpacked_reference(F, phases=phases) if is_packed(F) else F
    line_weights, start_weights = weights.split([(r + 1) * F.shape[2], G.shape[2]], 1)
    psi = insert_along_line(from_lanes(F), line_weights, from_lanes(links), grid=grid, axis=axis, r=r)
    return to_lanes(psi + mix_channels(start_weights, from_lanes(G)))


def _transform_line(
    item: Value, F: Field, geometry: _LineGeometry[Field, ScalarArray, Value], terms: Field, frames: Field
) -> None:
    """Store `F` on one line in axial gauge as `terms`, continued periodically to the length of `frames`."""
    links, line_table, axis, phases = geometry
    block = item // line_table.shape[0]
    sites = line_table.get_view(item % line_table.shape[0])
    channel_count = F.shape[2]
    frame = Variable(Matrix.from_scalar(1, links.colours))
    for position in serial_range(frames.shape[0]):
        site, next_site = (sites[(position + step) % sites.shape[0]] for step in (0, 1))
        links.prefetch_item(block, next_site, axis)
        for _ in parallel_range(1):
            frames[position] = frame.value
        adjoint = AdjointMatrix(frame.value) if is_packed(F) else None
        for p in parallel_range(channel_count):
            F.prefetch_item(block, next_site, p)
            term = terms.get_view(position * channel_count + p)
            if adjoint:
                term.store(
                    apply_phase(expand_components(adjoint @ load_components(F.get_view(block, site, p))), phases[p])
                )
            else:
                term.store_product(frame.value, F[block, site, p], frame.value.H)
        frame.value = frame.value @ links[block, site, axis]


def _iterate_windows(
    item: Value, line_table: ScalarArray, anchor: Value, frames: Field
) -> Iterator[tuple[Value, Value, Value, Matrix]]:
    """Yield the start position of each window on one line, and the block, site and frame `anchor` steps after it."""
    sites = line_table.get_view(item % line_table.shape[0])
    for position in parallel_range(sites.shape[0]):
        block = item // line_table.shape[0]
        yield position, block, sites[(position + anchor) % sites.shape[0]], frames[position + anchor]


@Kernel
def _apply_insertion(
    item: Value,
    weights: WeightArray,
    group_table: ScalarArray,
    out: Field,
    anchor: Value,
    F: Field,
    links: Field,
    line_table: ScalarArray,
    axis: Value,
    phases: ScalarArray,
    terms: ScratchField,
    frames: ScratchField,
) -> None:
    _transform_line(item, F, _LineGeometry(links, line_table, axis, phases), terms, frames)
    for position, block, site, frame in _iterate_windows(item, line_table, anchor, frames):
        psi = out.get_view(block, site)
        mix_terms(weights, group_table, terms.get_view_from(position * F.shape[2]), psi)
        for i in serial_range(psi.shape[0]):
            psi.prefetch_item(i + psi.shape[0])
            psi[i] = frame.H @ psi[i] @ frame


@Kernel
def _sum_insertion_overlaps(
    item: Value,
    gradient: Field,
    gradient_groups: ScalarArray,
    sums: WorkerArray,
    axial_gradient: ScratchField,
    F: Field,
    links: Field,
    line_table: ScalarArray,
    axis: Value,
    phases: ScalarArray,
    terms: ScratchField,
    frames: ScratchField,
) -> None:
    _transform_line(item, F, _LineGeometry(links, line_table, axis, phases), terms, frames)
    for position, block, site, frame in _iterate_windows(item, line_table, axis * 0, frames):
        for i in serial_range(axial_gradient.shape[0]):
            axial_gradient[i] = frame @ gradient[block, site, i] @ frame.H
        add_overlaps(axial_gradient, terms.get_view_from(position * F.shape[2]), gradient_groups, sums)


@Kernel
def _transform_to_axial_gauge(
    item: Value,
    F: Field,
    links: Field,
    line_table: ScalarArray,
    axis: Value,
    phases: ScalarArray,
    terms: Field,
    frames: Field,
) -> None:
    _transform_line(
        item, F, _LineGeometry(links, line_table, axis, phases), terms.get_view(item), frames.get_view(item)
    )


@Kernel
def _transform_from_axial_gauge(
    item: Value, axial_field: Field, frames: Field, line_table: ScalarArray, anchor: Value, out: Field
) -> None:
    for position, block, site, frame in _iterate_windows(item, line_table, anchor, frames.get_view(item)):
        for i in serial_range(out.shape[2]):
            out[block, site, i] = frame.H @ axial_field[item, position, i] @ frame


class _LineConvolution:
    """The convolution over windows of `r` + 1 positions, on all lines of sites along `axis`."""

    def __init__(self, links: Tensor, grid: Grid, axis: int, r: int, phases: Tensor | None) -> None:
        self._geometry = _LineGeometry(links, grid.get_line_table(axis), axis, _NO_PHASES if phases is None else phases)
        self._r = r
        self._extent = grid.extents[axis]
        self._line_count = len(links) * grid.sites // self._extent

    def convolve_field(self, weights: Tensor, F: Tensor, anchor: int) -> Tensor:
        """Return the weighted sum of `F` over each window, stored at the site `anchor` steps after its start."""
        out = allocate_field(self._geometry.links, len(weights))
        if uses_fused_kernels(F):
            scratch = self._allocate_scratch(F)
            _apply_insertion(
                self._line_count, *pack_weights(weights), out, anchor, F, *self._geometry, *scratch, grain_size=2
            )
            return out
        terms, frames = self._transform_field(F)
        axial_out = allocate_tensor(*terms.shape[:2], *out.shape[2:], device=out.device)
        mix_fields(weights, terms.flatten(0, 1), self._get_window_starts(axial_out))
        line_table = self._geometry.line_table
        _transform_from_axial_gauge(self._line_count, axial_out, frames, line_table, anchor, out, parts=self._extent)
        return out

    def compute_weight_gradient(self, gradient: Tensor, F: Tensor, dtype: torch.dtype, gradient_mask: Tensor) -> Tensor:
        """Return the overlaps `[i, (l, p)]` of `gradient` with the transported `F` where `gradient_mask` is True."""
        if uses_fused_kernels(F):
            sums = allocate_sums(F, self._line_count, *gradient_mask.shape, dtype=dtype)
            gradient_groups = get_group_table(gradient_mask)
            axial_gradient = allocate_scratch(gradient, self._line_count, len(gradient_mask))
            scratch = self._allocate_scratch(F)
            _sum_insertion_overlaps(
                self._line_count,
                gradient,
                gradient_groups,
                sums,
                axial_gradient,
                F,
                *self._geometry,
                *scratch,
                grain_size=2,
            )
            return reduce_sums(sums)
        axial_gradient = self._transform_field(gradient)[0]
        axial_gradient[:, self._extent :] = 0
        terms = self._transform_field(F)[0]
        return compute_channel_overlaps(
            self._get_window_starts(axial_gradient), terms.flatten(0, 1), dtype, gradient_mask
        )

    def _allocate_scratch(self, F: Tensor) -> tuple[Tensor, Tensor]:
        """Return the arguments `terms` and `frames` of a fused kernel."""
        position_count = self._extent + self._r
        terms = allocate_scratch(self._geometry.links, self._line_count, position_count * F.shape[2])
        frames = allocate_scratch(self._geometry.links, self._line_count, position_count)
        return terms, frames

    def _transform_field(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """Return `field` in axial gauge as `[line, position, channel, …]`, and the frames `[line, position, …]`."""
        leading_shape = (self._line_count, self._extent + self._r)
        terms = allocate_tensor(*leading_shape, field.shape[2], *self._geometry.links.shape[3:], device=field.device)
        frames = allocate_tensor(*leading_shape, *self._geometry.links.shape[3:], device=field.device)
        _transform_to_axial_gauge(
            self._line_count, field, *self._geometry, terms.flatten(1, 2), frames, parts=field.shape[2]
        )
        return terms, frames

    def _get_window_starts(self, axial_field: Tensor) -> Tensor:
        """Return `axial_field` with its lines concatenated, without the last r positions, which start no window."""
        return axial_field.flatten(0, 1)[: axial_field.shape[:2].numel() - self._r]


def _run_forward(
    weights: Tensor,
    F: Tensor,
    G: Tensor,
    links: Tensor,
    /,
    *,
    grid: Grid,
    axis: int,
    r: int,
    phases: Tensor | None = None,
    allowed: Tensor | None = None,
) -> Tensor:
    line_term_count = (r + 1) * F.shape[2]
    check_term_count(weights, line_term_count + G.shape[2])
    out = _LineConvolution(links, grid, axis, r, phases).convolve_field(weights[:, :line_term_count], F, 0)
    mix_fields(weights[:, line_term_count:], G.flatten(0, 1), out.flatten(0, 1), add=True)
    return out


def _run_backward(
    gradient: Tensor,
    weights: Tensor,
    F: Tensor,
    G: Tensor,
    links: Tensor,
    *,
    grid: Grid,
    axis: int,
    r: int,
    phases: Tensor | None = None,
    allowed: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Return the gradients of `weights` and `F`. That of `F` is a convolution over the windows that end at its site."""
    line_convolution = _LineConvolution(links, grid, axis, r, phases)
    d_F = None
    if F.requires_grad:
        weights_by_position = weights[:, : -G.shape[2]].reshape(len(weights), r + 1, -1)
        adjoint_weights = weights_by_position.flip(1).permute(2, 1, 0).flatten(1).conj()
        d_F = line_convolution.convolve_field(adjoint_weights, gradient, r)
        d_F = d_F if phases is None else pack_hermitian(d_F, phases=phases)
    line_mask, start_mask = get_gradient_mask(weights, allowed).tensor_split([-G.shape[2]], 1)
    d_start_weights = compute_channel_overlaps(gradient.flatten(0, 1), G.flatten(0, 1), weights.dtype, start_mask)
    d_line_weights = line_convolution.compute_weight_gradient(gradient, F, weights.dtype, line_mask)
    return torch.cat([d_line_weights, d_start_weights], 1), d_F


insert_fields = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=2)
"""Return the lane field ψ for `weights`, `F`, `G` and `links`. Weights outside the mask `allowed` need no gradient."""
