"""Kernels for `apply_convolution_layer` on ψ = φ S†.

ψ'_i(x) = Σ w_iμj U_μ(x) ψ_j(x + μ) R_μ(x) + w_i, with R_μ(x) = S(x + μ) U_μ†(x + r) S†(x). `line` is the unitary Wilson
line S from x to x + r, where r is `displacement`. With empty `axes` this is the linear layer. If `at` is a table of
site indices, the output has those sites only. With a `hop_length` above 1, `links` are straight lines of that length.
At r = 0 and with real weights, ψ may be a packed Hermitian field. It needs no `line`.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from wilsonzoo.equations.interpolators import apply_convolution_layer, build_unit_field
from wilsonzoo.grid import Displacement, Grid
from wilsonzoo.kernels.compiler.allocator import allocate_field
from wilsonzoo.kernels.compiler.launch import Kernel, uses_fused_kernels
from wilsonzoo.kernels.compiler.tracing import Value, parallel_range, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, ScratchField, WeightArray, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_scratch, allocate_sums, iterate_chunks, reduce_sums
from wilsonzoo.kernels.gauge.paths import load_hop_link
from wilsonzoo.kernels.layers.hermitian import (
    AdjointMatrix,
    compute_packed_reference,
    compute_unpacked_reference,
    count_colours,
    is_packed,
    load_components,
    store_components,
    store_unit_matrix,
)
from wilsonzoo.kernels.layers.mixing import check_term_count, compute_channel_overlaps, mix_fields
from wilsonzoo.kernels.layers.tiles import add_overlaps, mix_terms, pack_weights
from wilsonzoo.kernels.layers.weight_groups import get_gradient_mask, get_group_table
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.kernels.operator import Operator

type Axes = tuple[int, ...]


class _Stencil[FieldType, TableType](NamedTuple):
    """The last arguments of the kernels: tensors in the caller, and views in a kernel body."""

    links: FieldType
    line: FieldType
    origins: TableType
    """The site of each output."""
    neighbours: TableType
    far_sites: TableType
    """x + r for each site x."""
    hops: TableType


def _compute_reference(
    psi: Tensor,
    weights: Tensor,
    links: Tensor,
    line: Tensor | None = None,
    /,
    *,
    grid: Grid,
    displacement: Displacement,
    axes: Axes,
    hop_length: int = 1,
    allowed: Tensor | None = None,
    at: Tensor | None = None,
) -> Tensor:
    S = build_unit_field(from_lanes(links)) if line is None else from_lanes(line)
    phi = from_lanes(compute_unpacked_reference(psi) if is_packed(psi) else psi) @ S
    U = from_lanes(links)
    out = apply_convolution_layer(phi, weights, S, U, grid=grid, r=displacement, axes=axes, hop_length=hop_length)
    out = out @ S.mH
    out = to_lanes(out if at is None else out[:, at.to(out.device)])
    return compute_packed_reference(out) if is_packed(psi) else out


def _build_terms(item: Value, psi: Field, stencil: _Stencil[Field, ScalarArray], terms: Field) -> None:
    """Store the `terms` of one site: ψ_j, then ψ_j transported along each hop, then the unit matrix."""
    links, line, origins, neighbours, far_sites, hops = stencil
    block = item // origins.shape[0]
    site = origins[item % origins.shape[0]]
    channel_count = psi.shape[2]
    for j in parallel_range(channel_count):
        psi.prefetch_item(block, site + 1, j)
        terms[j] = psi[block, site, j]
    for hop_index in parallel_range(hops.shape[0]):
        hop = hops[hop_index]
        neighbour = neighbours[site, hop]
        far_site = far_sites[site]
        near_link = load_hop_link(links.get_view(block), neighbours, site, hop >> 1, hop)
        if is_packed(psi):
            adjoint = AdjointMatrix(near_link)
            for j in serial_range(channel_count):
                psi.prefetch_item(block, neighbour + 1, j)
                transported = adjoint @ load_components(psi.get_view(block, neighbour, j))
                store_components(terms.get_view((hop_index + 1) * channel_count + j), transported)
            continue
        far_link = load_hop_link(links.get_view(block), neighbours, far_site, hop >> 1, hop)
        line.prefetch_item(block, neighbour + 1, 0)
        R = line[block, neighbour, 0] @ far_link.H @ line[block, site, 0].H
        for j in serial_range(channel_count):
            psi.prefetch_item(block, neighbour + 1, j)
            terms.get_view((hop_index + 1) * channel_count + j).store_product(near_link, psi[block, neighbour, j], R)
    for _ in parallel_range(1):
        store_unit_matrix(terms.get_view((hops.shape[0] + 1) * channel_count))


@Kernel
def _apply_convolution(
    item: Value,
    weights: WeightArray,
    group_table: ScalarArray,
    out: Field,
    overlap_field: Field,
    gradient_groups: ScalarArray,
    sums: WorkerArray,
    terms: ScratchField,
    psi: Field,
    links: Field,
    line: Field,
    origins: ScalarArray,
    neighbours: ScalarArray,
    far_sites: ScalarArray,
    hops: ScalarArray,
) -> None:
    _build_terms(item, psi, _Stencil(links, line, origins, neighbours, far_sites, hops), terms)
    mix_terms(weights, group_table, terms, out.get_view(item))
    add_overlaps(overlap_field.get_view(item), terms, gradient_groups, sums)


@Kernel
def _store_transported_terms(
    item: Value,
    chunk_start: Value,
    terms: Field,
    psi: Field,
    links: Field,
    line: Field,
    origins: ScalarArray,
    neighbours: ScalarArray,
    far_sites: ScalarArray,
    hops: ScalarArray,
) -> None:
    stencil = _Stencil(links, line, origins, neighbours, far_sites, hops)
    _build_terms(chunk_start + item, psi, stencil, terms.get_view(item))


@cache
def _build_hop_table(axes: Axes, *, reverse: bool) -> Tensor:
    """Return the forward and backward hop along each of `axes`. With `reverse`, each is replaced by its opposite."""
    directions = (1, 0) if reverse else (0, 1)
    return torch.tensor([2 * mu + direction for mu in axes for direction in directions], dtype=torch.int32)


def _build_stencil(
    links: Tensor,
    line: Tensor | None,
    origins: Tensor,
    grid: Grid,
    displacement: Displacement,
    hop_length: int,
    hops: Tensor,
) -> _Stencil[Tensor, Tensor]:
    tables = (origins, grid.get_neighbour_table(hop_length), grid.get_shift_table(displacement), hops)
    return _Stencil(links, links[:, :0] if line is None else line, *tables)


def _convolve_field(
    psi: Tensor, weights: Tensor, stencil: _Stencil[Tensor, Tensor], overlap_field: Tensor, gradient_mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the mixed terms, and the overlaps of `overlap_field` with the terms where `gradient_mask` is True."""
    result = allocate_field(psi[:, : len(stencil.origins)], len(weights))
    term_count = (len(stencil.hops) + 1) * psi.shape[2] + 1
    out = result.flatten(0, 1)
    overlap_field = overlap_field.flatten(0, 1)
    if uses_fused_kernels(psi):
        sums = allocate_sums(psi, len(out), *gradient_mask.shape, dtype=weights.dtype)
        terms = allocate_scratch(psi, len(out), term_count)
        gradient_groups = get_group_table(gradient_mask)
        _apply_convolution(
            len(out), *pack_weights(weights), out, overlap_field, gradient_groups, sums, terms, psi, *stencil
        )
        return result, reduce_sums(sums)
    sums = weights.new_zeros(gradient_mask.shape)
    for sites, terms in iterate_chunks(out, term_count):
        _store_transported_terms(len(terms), sites.start, terms, psi, *stencil, parts=len(stencil.hops) or psi.shape[2])
        mix_fields(weights, terms, out[sites])
        if gradient_mask.any():
            sums += compute_channel_overlaps(overlap_field[sites], terms, weights.dtype, gradient_mask)
    return result, sums


def _run_forward(
    psi: Tensor,
    weights: Tensor,
    links: Tensor,
    line: Tensor | None = None,
    /,
    *,
    grid: Grid,
    displacement: Displacement,
    axes: Axes,
    hop_length: int = 1,
    allowed: Tensor | None = None,
    at: Tensor | None = None,
) -> Tensor:
    check_term_count(weights, (2 * len(axes) + 1) * psi.shape[2] + 1)
    origins = grid.get_site_indices() if at is None else at
    hops = _build_hop_table(axes, reverse=False)
    stencil = _build_stencil(links, line, origins, grid, displacement, hop_length, hops)
    out, _ = _convolve_field(psi, weights, stencil, psi, torch.zeros(1, 1, dtype=torch.bool))
    return out


def _run_backward(
    gradient: Tensor,
    psi: Tensor,
    weights: Tensor,
    links: Tensor,
    line: Tensor | None = None,
    *,
    grid: Grid,
    displacement: Displacement,
    axes: Axes,
    hop_length: int = 1,
    allowed: Tensor | None = None,
    at: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `psi` and `weights`.

    The adjoint of a hop is the opposite hop, so both follow from one set of terms, which is built from `gradient`.
    """

    def compute_adjoint(matrix: Tensor) -> Tensor:
        """Map `[i, (μ, j)]` to its complex conjugate `[j, (μ, i)]`."""
        return matrix.reshape(len(matrix), 2 * len(axes) + 1, -1).permute(2, 1, 0).flatten(1).conj()

    if at is not None:
        gradient = allocate_field(psi, len(weights)).zero_().index_copy_(1, at.to(psi.device).long(), gradient)
    hops = _build_hop_table(axes, reverse=True)
    stencil = _build_stencil(links, line, grid.get_site_indices(), grid, displacement, hop_length, hops)
    adjoint_mask = compute_adjoint(get_gradient_mask(weights, allowed)[:, :-1])
    d_psi, d_adjoint_weights = _convolve_field(gradient, compute_adjoint(weights[:, :-1]), stencil, psi, adjoint_mask)
    if is_packed(gradient):
        traces = gradient.flatten(0, 1).flatten(2, 4)[:, :, : count_colours(gradient)].sum(0).sum((1, 2))[:, None]
    else:
        traces = gradient.flatten(0, 1).diagonal(0, 2, 3).sum(0).sum((2, 3))
    d_bias = torch.view_as_complex(traces) if weights.is_complex() else traces[:, 0]
    return d_psi, torch.cat([compute_adjoint(d_adjoint_weights), d_bias[:, None]], 1)


apply_convolution_kernel = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=2)
"""Return the lane field ψ' for `psi`, `weights`, `links` and `line`. Weights outside `allowed` need no gradient."""
