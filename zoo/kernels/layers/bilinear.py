"""Kernels for `apply_bilinear_layer` on ψ = φ S†, for which S is 1: ψ'_i = Σ w_ijk f_j f_k + Σ w_ij ψ_j + w_i.

For packed Hermitian fields, with real weights, the product is the Hermitian part of (1 − i) f_j f_k. That is the
anticommutator plus the commutator over i, each halved, so the terms (j, k) and (k, j) together hold both.
"""

import torch
from torch import Tensor

from wilsonzoo.equations.interpolators import apply_bilinear_layer, build_unit_field
from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_field, allocate_like
from wilsonzoo.kernels.compiler.launch import Kernel, uses_fused_kernels
from wilsonzoo.kernels.compiler.tracing import Value, Variable, parallel_range, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, ScratchField, WeightArray, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_scratch, allocate_sums, iterate_chunks, reduce_sums
from wilsonzoo.kernels.layers.hermitian import (
    compute_packed_reference,
    compute_unpacked_reference,
    count_colours,
    expand_components,
    is_packed,
    load_components,
    multiply_by_i,
    project_to_components,
    store_components,
    store_unit_matrix,
)
from wilsonzoo.kernels.layers.mixing import check_term_count, compute_channel_overlaps, mix_fields
from wilsonzoo.kernels.layers.tiles import add_overlaps, mix_terms, pack_weights
from wilsonzoo.kernels.layers.weight_groups import get_gradient_mask, get_group_table
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.kernels.operator import Operator


def _compute_reference(factors: Tensor, psi: Tensor, weights: Tensor, /, *, allowed: Tensor | None = None) -> Tensor:
    if is_packed(psi):
        product_count = factors.shape[2] ** 2
        weights = torch.cat([(1 - 1j) * weights[:, :product_count], weights[:, product_count:]], 1)
        return compute_packed_reference(
            _compute_reference(compute_unpacked_reference(factors), compute_unpacked_reference(psi), weights)
        )
    fields = from_lanes(psi)
    return to_lanes(apply_bilinear_layer(fields, weights, build_unit_field(fields), factors=from_lanes(factors)))


def _load_hermitian(field: Field, index: Value) -> Matrix:
    return expand_components(load_components(field.get_view(index)))


def _store_matrix_products(f: Field, k: Value, terms: Field) -> None:
    right = f[k]
    for j in serial_range(f.shape[0]):
        for row in serial_range(f.colours):
            term = terms.get_view(j * f.shape[0] + k)
            term.store_row(row, (Matrix(f.get_view(j).load_row(row)) @ right).rows[0])


def _store_packed_products(f: Field, k: Value, terms: Field) -> None:
    """Store the terms (j, `k`) and (`k`, j) for j ≤ `k`, which share one matrix product."""
    right = _load_hermitian(f, k)
    for j in serial_range(k + 1):
        product = _load_hermitian(f, j) @ right
        pairs = list(zip(project_to_components(product), project_to_components(multiply_by_i(product)), strict=True))
        store_components(terms.get_view(j * f.shape[0] + k), [plain - rotated for plain, rotated in pairs])
        store_components(terms.get_view(k * f.shape[0] + j), [plain + rotated for plain, rotated in pairs])


def _build_terms(f: Field, psi: Field, terms: Field) -> None:
    """Store the `terms` of one site: f_j f_k with k fastest, then ψ_j, then the unit matrix."""
    factor_count = f.shape[0]
    channel_count = psi.shape[0]
    store_products = _store_packed_products if is_packed(f) else _store_matrix_products
    for k in parallel_range(factor_count):
        f.prefetch_item(factor_count + k)
        store_products(f, k, terms)
    for j in parallel_range(channel_count):
        psi.prefetch_item(channel_count + j)
        terms[factor_count * factor_count + j] = psi[j]
    for _ in parallel_range(1):
        store_unit_matrix(terms.get_view(factor_count * factor_count + channel_count))


def _backpropagate_matrix_products(d_terms: Field, f: Field, j: Value, d_f: Field) -> None:
    total = Variable(Matrix.from_scalar(0, f.colours))
    for k in serial_range(f.shape[0]):
        as_left, as_right = d_terms[j * f.shape[0] + k], d_terms[k * f.shape[0] + j]
        total.value = total.value.add_product(as_left, f[k].H).add_product(f[k].H, as_right)
    d_f[j] = total.value


def _backpropagate_packed_products(d_terms: Field, f: Field, j: Value, d_f: Field) -> None:
    total = Variable(Matrix.from_scalar(0, count_colours(f)))
    for k in serial_range(f.shape[0]):
        as_left, as_right = (_load_hermitian(d_terms, index) for index in (j * f.shape[0] + k, k * f.shape[0] + j))
        total.value = total.value.add_product(
            _load_hermitian(f, k), as_left + as_right + multiply_by_i(as_right - as_left)
        )
    store_components(d_f.get_view(j), project_to_components(total.value))


def _backpropagate_terms(d_terms: Field, f: Field, d_f: Field, d_psi: Field) -> None:
    """Store the gradients `d_f` and `d_psi` of one site, given the gradient `d_terms` of its terms."""
    factor_count = f.shape[0]
    backpropagate_products = _backpropagate_packed_products if is_packed(f) else _backpropagate_matrix_products
    for j in parallel_range(factor_count):
        backpropagate_products(d_terms, f, j, d_f)
    for j in parallel_range(d_psi.shape[0]):
        d_psi[j] = d_terms[factor_count * factor_count + j]


@Kernel
def _apply_bilinear(
    site: Value, f: Field, psi: Field, weights: WeightArray, group_table: ScalarArray, out: Field, terms: ScratchField
) -> None:
    _build_terms(f.get_view(site), psi.get_view(site), terms)
    mix_terms(weights, group_table, terms, out.get_view(site))


@Kernel
def _backpropagate_bilinear(
    site: Value,
    gradient: Field,
    f: Field,
    psi: Field,
    adjoint_weights: WeightArray,
    adjoint_groups: ScalarArray,
    d_f: Field,
    d_psi: Field,
    gradient_groups: ScalarArray,
    d_weights: WorkerArray,
    terms: ScratchField,
) -> None:
    _build_terms(f.get_view(site), psi.get_view(site), terms)
    add_overlaps(gradient.get_view(site), terms, gradient_groups, d_weights)
    d_terms = terms  # The terms are no longer needed, so their gradient reuses the buffer.
    mix_terms(adjoint_weights, adjoint_groups, gradient.get_view(site), d_terms)
    _backpropagate_terms(d_terms, f.get_view(site), d_f.get_view(site), d_psi.get_view(site))


@Kernel
def _store_products(site: Value, f: Field, psi: Field, terms: Field) -> None:
    _build_terms(f.get_view(site), psi.get_view(site), terms.get_view(site))


@Kernel
def _backpropagate_products(site: Value, d_terms: Field, f: Field, d_f: Field, d_psi: Field) -> None:
    _backpropagate_terms(d_terms.get_view(site), f.get_view(site), d_f.get_view(site), d_psi.get_view(site))


def _run_forward(factors: Tensor, psi: Tensor, weights: Tensor, /, *, allowed: Tensor | None = None) -> Tensor:
    factor_count = factors.shape[2]
    term_count = factor_count**2 + psi.shape[2] + 1
    check_term_count(weights, term_count)
    result = allocate_field(psi, len(weights))
    f, psi, out = (field.flatten(0, 1) for field in (factors, psi, result))
    if uses_fused_kernels(psi):
        _apply_bilinear(len(psi), f, psi, *pack_weights(weights), out, allocate_scratch(psi, len(psi), term_count))
        return result
    for sites, terms in iterate_chunks(psi, term_count):
        _store_products(len(terms), f[sites], psi[sites], terms, parts=factor_count)
        mix_fields(weights, terms, out[sites])
    return result


def _run_backward(
    gradient: Tensor, factors: Tensor, psi: Tensor, weights: Tensor, allowed: Tensor | None = None
) -> tuple[Tensor, ...]:
    factor_count = factors.shape[2]
    term_count = weights.shape[1]
    gradient_mask = get_gradient_mask(weights, allowed)
    input_gradients = (allocate_like(factors), allocate_like(psi))
    gradient, f, psi, d_f, d_psi = (field.flatten(0, 1) for field in (gradient, factors, psi, *input_gradients))
    if uses_fused_kernels(psi):
        sums = allocate_sums(psi, len(psi), *weights.shape, dtype=weights.dtype)
        terms = allocate_scratch(psi, len(psi), term_count)
        gradient_groups = get_group_table(gradient_mask)
        _backpropagate_bilinear(
            len(psi), gradient, f, psi, *pack_weights(weights.mH), d_f, d_psi, gradient_groups, sums, terms
        )
        return *input_gradients, reduce_sums(sums)
    d_weights = torch.zeros_like(weights)
    for sites, terms in iterate_chunks(psi, term_count):
        _store_products(len(terms), f[sites], psi[sites], terms, parts=factor_count)
        d_weights += compute_channel_overlaps(gradient[sites], terms, weights.dtype, gradient_mask)
        mix_fields(weights.mH, gradient[sites], terms)
        _backpropagate_products(len(terms), terms, f[sites], d_f[sites], d_psi[sites], parts=factor_count)
    return *input_gradients, d_weights


apply_bilinear_kernel = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=3)
"""Return the lane field ψ' for `factors`, `psi` and `weights`. Weights outside the mask `allowed` need no gradient."""
