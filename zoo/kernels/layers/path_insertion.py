"""Kernels that insert a packed field along any path: ψ_i(x) = Σ w_ilp S_l(x) F_p(x_l) S_l†(x), with p fastest.

x_l is the site after l steps of the path from x, and S_l the product of their links, which must be unitary. Unlike
in `insertion`, neighbouring paths share no line, so each site transports its own terms.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from wilsonzoo.equations.interpolators import mix_channels
from wilsonzoo.grid import Grid, Strides
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel, uses_fused_kernels
from wilsonzoo.kernels.compiler.tracing import Value, Variable, parallel_range, run_if, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, ScratchField, WeightArray, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_scratch, allocate_sums, iterate_chunks, reduce_sums
from wilsonzoo.kernels.layers.hermitian import (
    ADJOINT_GPU_PARTS,
    AdjointMatrix,
    compute_packed_reference,
    compute_unpacked_reference,
    load_components,
    store_components,
)
from wilsonzoo.kernels.layers.mixing import check_term_count, compute_channel_overlaps, mix_fields
from wilsonzoo.kernels.layers.tiles import add_overlaps, mix_terms, pack_weights
from wilsonzoo.kernels.layers.weight_groups import get_gradient_mask, get_group_table
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.kernels.operator import Operator


@dataclass(frozen=True, eq=False)
class InsertionPath:
    """The path from each of the sites `origins` of `grid`. A step k goes by `strides[k]`, on the links in channel k."""

    grid: Grid
    strides: Strides
    steps: tuple[int, ...]
    origins: Tensor

    @cached_property
    def sites(self) -> Tensor:
        """`[origin, position]`: the index of each x_l."""
        neighbours = self.grid.get_stride_table(self.strides)
        sites = [self.origins]
        for step in self.steps:
            sites.append(neighbours[sites[-1], 2 * step])
        return torch.stack(sites, 1)


class _PathInputs[FieldType, TableType](NamedTuple):
    """Consecutive arguments of the kernels: tensors in the caller, and views in a kernel body."""

    F: FieldType
    links: FieldType
    sites: TableType
    steps: TableType


def _compute_reference(
    weights: Tensor, F: Tensor, links: Tensor, /, *, path: InsertionPath, allowed: Tensor | None = None
) -> Tensor:
    fields = from_lanes(compute_unpacked_reference(F))
    U = from_lanes(links)
    sites = path.sites.to(F.device).T
    weights_by_position = weights.split([F.shape[2]] * len(sites), 1)
    psi = mix_channels(weights_by_position[-1], fields[:, sites[-1]])
    for position, step in reversed(list(enumerate(path.steps))):
        link = U[:, sites[position], step, None]
        psi = mix_channels(weights_by_position[position], fields[:, sites[position]]) + link @ psi @ link.mH
    return compute_packed_reference(to_lanes(psi))


def _transport_fields(item: Value, inputs: _PathInputs[Field, ScalarArray], terms: Field) -> None:
    """Store the `terms` of one origin in one block."""
    F, links = (field.get_view(item // inputs.sites.shape[0]) for field in (inputs.F, inputs.links))
    sites = inputs.sites.get_view(item % inputs.sites.shape[0])
    field_count = F.shape[1]
    for p in parallel_range(field_count):
        F.prefetch_item(sites[1], p)
        terms[p] = F[sites[0], p]
    line = Variable(links[sites[0], inputs.steps[0]])
    for position in serial_range(sites.shape[0], start=1):
        site = sites[position]
        is_inner = position < inputs.steps.shape[0]
        next_site = sites[(position + 1) % sites.shape[0]] + (~is_inner).to(site.element)
        adjoint = AdjointMatrix(line.value)
        for p in parallel_range(field_count):
            F.prefetch_item(next_site, p)
            store_components(terms.get_view(position * field_count + p), adjoint @ load_components(F.get_view(site, p)))
        with run_if(is_inner):
            line.value = line.value @ links[site, inputs.steps[position]]


@Kernel
def _apply_path_insertion(
    item: Value,
    weights: WeightArray,
    group_table: ScalarArray,
    out: Field,
    terms: ScratchField,
    F: Field,
    links: Field,
    sites: ScalarArray,
    steps: ScalarArray,
) -> None:
    _transport_fields(item, _PathInputs(F, links, sites, steps), terms)
    mix_terms(weights, group_table, terms, out.get_view(item))


@Kernel
def _sum_path_overlaps(
    item: Value,
    gradient: Field,
    gradient_groups: ScalarArray,
    sums: WorkerArray,
    terms: ScratchField,
    F: Field,
    links: Field,
    sites: ScalarArray,
    steps: ScalarArray,
) -> None:
    _transport_fields(item, _PathInputs(F, links, sites, steps), terms)
    add_overlaps(gradient.get_view(item), terms, gradient_groups, sums)


@Kernel
def _store_path_terms(
    item: Value, first_item: Value, terms: Field, F: Field, links: Field, sites: ScalarArray, steps: ScalarArray
) -> None:
    _transport_fields(first_item + item, _PathInputs(F, links, sites, steps), terms.get_view(item))


def _run_forward(
    weights: Tensor, F: Tensor, links: Tensor, /, *, path: InsertionPath, allowed: Tensor | None = None
) -> Tensor:
    term_count = (len(path.steps) + 1) * F.shape[2]
    check_term_count(weights, term_count)
    result = allocate_tensor(len(F), len(path.origins), len(weights), *F.shape[3:], device=F.device)
    out = result.flatten(0, 1)
    inputs = _PathInputs(F, links, path.sites, torch.tensor(path.steps))
    if uses_fused_kernels(F):
        _apply_path_insertion(len(out), *pack_weights(weights), out, allocate_scratch(F, len(out), term_count), *inputs)
        return result
    for items, terms in iterate_chunks(out, term_count):
        _store_path_terms(len(terms), items.start, terms, *inputs, parts=ADJOINT_GPU_PARTS)
        mix_fields(weights, terms, out[items])
    return result


def _run_backward(
    gradient: Tensor, weights: Tensor, F: Tensor, links: Tensor, *, path: InsertionPath, allowed: Tensor | None = None
) -> tuple[Tensor]:
    gradient = gradient.flatten(0, 1)
    item_count = len(gradient)
    mask = get_gradient_mask(weights, allowed)
    inputs = _PathInputs(F, links, path.sites, torch.tensor(path.steps))
    if uses_fused_kernels(F):
        sums = allocate_sums(F, item_count, *mask.shape, dtype=weights.dtype)
        terms = allocate_scratch(F, item_count, mask.shape[1])
        _sum_path_overlaps(item_count, gradient, get_group_table(mask), sums, terms, *inputs)
        return (reduce_sums(sums),)
    d_weights = torch.zeros_like(weights)
    for items, terms in iterate_chunks(gradient, mask.shape[1]):
        _store_path_terms(len(terms), items.start, terms, *inputs, parts=ADJOINT_GPU_PARTS)
        d_weights += compute_channel_overlaps(gradient[items], terms, weights.dtype, mask)
    return (d_weights,)


insert_along_path = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=1)
"""Return the packed ψ at the origins of `path`. Of the real `weights`, those outside `allowed` need no gradient."""
