"""Kernels for `wilsonzoo.equations.deformation`: gauge fixing, the action change and the deformed loop, fused."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from wilsonzoo.equations.deformation import (
    compute_action_change,
    compute_loop_element,
    compute_term_exponents,
    compute_tree_transporters,
    count_contours,
    list_term_indices,
)
from wilsonzoo.kernels.compiler.algebra import Complex, Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.link_views import ComponentArray
from wilsonzoo.kernels.compiler.tracing import DOUBLE, FLOAT, Value, Variable, make_constant, map_values, serial_range
from wilsonzoo.kernels.compiler.views import LaneArray, LaneTable, ScalarArray, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_per_worker, sum_workers_and_lanes
from wilsonzoo.kernels.observables.link_rows import count_row_colours, pack_matrix, unpack_matrix, unpack_rows
from wilsonzoo.kernels.observables.placements import Placements, build_link_reader, pack_samples
from wilsonzoo.kernels.operator import Operator, disable_tf32

_TAIL_COLUMN = 0
_HEAD_COLUMN = 1
_DESCRIPTOR_COLUMN = 2


@dataclass(frozen=True, eq=False)
class WindowTables:
    """The index tables of a deformation window, in which a link is specified by a descriptor of `Placements`.

    Sites are numbered in the order of the tree's traversal, from the root, 0. Links outside the tree have the *slots*
    1, 2, …. Slot 0 holds the exact unit matrix for all links of the tree.
    """

    tree: Tensor
    """A row for each site but the root: its parent, the site itself, and the descriptor of the step between them."""
    links: Tensor
    """A row for each slot but 0: the sites at the tail and the head of its link, and the descriptor."""
    plaquettes: Tensor
    """`[plaquette, 4]`: the slots of U1, U2, U3 and U4 in P = U1 U2 U3† U4†."""
    loop: Tensor
    """`[step, 2]`: the slot of each step from the base point, and whether its link is traversed backward."""
    general_count: int
    """The `plaquettes` from this index on have U2 and U4 on the tree, which leaves few terms."""


def _compute_reference(
    corner_shifts: Tensor,
    factors: Tensor,
    links: Tensor,
    frames: Tensor,
    /,
    *,
    placements: Placements,
    window: WindowTables,
) -> Tensor:
    tree = window.tree.to(links.device)
    free_links = window.links.to(links.device)
    plaquettes = window.plaquettes.to(links.device)
    loop_slots, is_backward = window.loop.to(links.device).unbind(1)
    root = unpack_rows(frames)[:, :, None]
    tree_links = placements.gather_links(links, tree[:, _DESCRIPTOR_COLUMN:])
    g = root @ compute_tree_transporters(tree_links, tree[:, _TAIL_COLUMN])
    U = placements.gather_links(links, free_links[:, _DESCRIPTOR_COLUMN:])
    U = g[:, :, free_links[:, _TAIL_COLUMN]] @ U @ g[:, :, free_links[:, _HEAD_COLUMN]].mH
    unit = torch.eye(root.shape[-1], dtype=root.dtype, device=root.device).expand_as(root)
    fixed_links = torch.cat([unit, U], 2)

    def evaluate_contour(contour: int) -> Tensor:
        U = fixed_links.roll((-contour, -contour), (-2, -1))
        action_change = compute_action_change(U[:, :, plaquettes], corner_shifts)
        loop_links = torch.where(is_backward[:, None, None] > 0, U[:, :, loop_slots].mH, U[:, :, loop_slots])
        return torch.stack([action_change, compute_loop_element(loop_links * factors)], -1)

    values = torch.stack(list(map(evaluate_contour, range(count_contours(root.shape[-1])))), -1)
    return torch.view_as_real(values).flatten(-3)


def _fix_tree_gauge(
    read_link: Callable[..., Matrix],
    root: list[Value],
    tree: ScalarArray,
    free_links: ScalarArray,
    transporters: WorkerArray,
    fixed_links: WorkerArray,
) -> None:
    """Store the gauge transformation that is `root` at site 0 in `transporters`, and its result in `fixed_links`."""
    size = len(root)
    transporters[0] = root
    fixed_links[0] = pack_matrix(Matrix.from_scalar(1, count_row_colours(size)), size)
    for k in serial_range(tree.shape[0]):
        link = read_link(tree.get_view(k).get_view_from(_DESCRIPTOR_COLUMN))
        transporters[k + 1] = pack_matrix(unpack_matrix(transporters[tree[k, _TAIL_COLUMN]]) @ link, size)
    for k in serial_range(free_links.shape[0]):
        link = read_link(free_links.get_view(k).get_view_from(_DESCRIPTOR_COLUMN), is_forward=True)
        tail, head = (unpack_matrix(transporters[free_links[k, column]]) for column in (_TAIL_COLUMN, _HEAD_COLUMN))
        fixed_links[k + 1] = pack_matrix(tail @ link @ head.H, size)


class _Term(NamedTuple):
    """A term of a plaquette's trace: the colour index at each corner, T on each contour, cosh x − 1 and sinh x."""

    colour_indices: tuple[int, ...]
    values: list[Complex]
    cosh_minus_one: Value
    sinh: Value


type _Plaquettes = Iterator[tuple[Value, Iterator[_Term]]]


def _iterate_plaquettes(
    plaquettes: ScalarArray, fixed_links: WorkerArray, general: ScalarArray, reduced: ScalarArray
) -> _Plaquettes:
    """Yield the index and the terms of each plaquette. `general` and `reduced` are `[plaquette, term, 2]`."""
    colours = count_row_colours(fixed_links.item_shape[0])
    contours = range(count_contours(colours))

    def iterate_terms(slots: ScalarArray, hyperbolic: ScalarArray, *, has_unit_sides: bool) -> Iterator[_Term]:
        U1, U2, U3, U4 = (unpack_matrix(fixed_links[slots[side]]).rows for side in range(4))

        def multiply_entries(i: int, j: int, k: int, m: int) -> Complex:
            upper, lower = (U1[i][j], U3[m][k]) if has_unit_sides else (U1[i][j] * U2[j][k], U3[m][k] * U4[i][m])
            return upper * lower.conj()

        indices = list_term_indices(colours, has_unit_sides=has_unit_sides)
        # The contours permute the terms, so each cycle is computed once. Consecutive cycles share their factors.
        for first in sorted((term for term in indices if term[0] == 0), key=lambda term: term[2]):
            cycle = [tuple((colour + contour) % colours for colour in first) for contour in contours]
            values = [multiply_entries(*term) for term in cycle]
            for position, term in enumerate(cycle):
                factors = hyperbolic.get_view(indices.index(term))
                yield _Term(term, values[position:] + values[:position], factors[0], factors[1])

    for p in serial_range(general.shape[0]):
        yield p, iterate_terms(plaquettes.get_view(p), general.get_view(p), has_unit_sides=False)
    for index in serial_range(reduced.shape[0]):
        p = general.shape[0] + index
        yield p, iterate_terms(plaquettes.get_view(p), reduced.get_view(index), has_unit_sides=True)


def _sum_action_changes(plaquettes: _Plaquettes, contour_count: int) -> list[Complex]:
    """Return the action change on each contour. Plaquettes are added in float64."""
    zero = make_constant(0).broadcast_to_lanes()
    totals = Variable([Complex(zero.to(DOUBLE), zero.to(DOUBLE))] * contour_count)
    for _, terms in plaquettes:
        changes = [Complex(zero, zero)] * contour_count
        for term in terms:
            changes = [
                Complex(change.re + T.re * term.cosh_minus_one, change.im + T.im * term.sinh)
                for change, T in zip(changes, term.values, strict=True)
            ]
        totals.value = map_values(lambda total, change: total + change.to(DOUBLE), totals.value, changes)
    return map_values(lambda total: total.to(FLOAT) * (1 / contour_count), totals.value)


def _add_corner_gradient(gradients: list[Complex], plaquettes: _Plaquettes, sums: WorkerArray) -> None:
    """Add the gradient of the corner shifts to `sums`, given the `gradients` of `_sum_action_changes`."""
    colours = sums.item_shape[0] // 4
    gradients = [gradient * (1 / len(gradients)) for gradient in gradients]
    for p, terms in plaquettes:
        totals = sums[p]
        for term in terms:
            d_cosh, d_sinh = reduce(Complex.__add__, map_values(Value.__mul__, gradients, term.values))
            d_x = d_sinh + d_sinh * term.cosh_minus_one + d_cosh * term.sinh
            for corner, colour in enumerate(term.colour_indices):
                totals[corner * colours + colour] += d_x
        sums[p] = totals


@dataclass(frozen=True)
class _Loop:
    """The gauge-fixed links of the loop on one `contour`. `steps` is `WindowTables.loop`."""

    steps: ScalarArray
    fixed_links: WorkerArray
    factors: ScalarArray
    contour: int

    def load_link(self, step: Value) -> tuple[Matrix, Matrix]:
        """Return the link U of `step`, and the deformed link Ũ."""
        rows = unpack_matrix(self.fixed_links[self.steps[step, 0]]).conjugate_if(self.steps[step, 1] > 0).rows
        order = [(colour + self.contour) % len(rows) for colour in range(len(rows))]
        U = Matrix(*([rows[i][j] for j in order] for i in order))
        return U, Matrix(
            *([entry * self.factors[step, i, j] for j, entry in enumerate(row)] for i, row in enumerate(U))
        )

    def compute_element(self, prefixes: WorkerArray) -> Complex:
        """Return the (1,1) element of the deformed loop. Store its first row up to each step in `prefixes`."""
        row = Variable(self._build_unit_row())
        for step in serial_range(self.steps.shape[0]):
            prefixes[step] = row.value.components
            row.value = row.value @ self.load_link(step)[1]
        return row.value.rows[0][0]

    def add_factor_gradient(self, gradient: Complex, prefixes: WorkerArray, sums: WorkerArray) -> None:
        """Add the gradient of the link factors to `sums`, given the `gradient` of `compute_element`."""
        self.compute_element(prefixes)
        step_count = self.steps.shape[0]
        column = Variable((self._build_unit_row() * gradient).H)
        for reverse_step in serial_range(step_count):
            step = step_count - 1 - reverse_step
            U, deformed_U = self.load_link(step)
            others = column.value @ Matrix.from_components(prefixes[step], len(U.rows))
            derivatives = [(entry * others.rows[j][i]).re for i, row in enumerate(U) for j, entry in enumerate(row)]
            sums[step] = [total + derivative for total, derivative in zip(sums[step], derivatives, strict=True)]
            column.value = deformed_U @ column.value

    def _build_unit_row(self) -> Matrix:
        return Matrix(Matrix.from_scalar(1, count_row_colours(self.fixed_links.item_shape[0])).rows[0])


@Kernel
def _evaluate_deformation(
    item: Value,
    links: ComponentArray,
    origins: LaneTable,
    planes: ScalarArray,
    extents_and_strides: ScalarArray,
    frames: LaneArray,
    tree: ScalarArray,
    free_links: ScalarArray,
    plaquette_slots: ScalarArray,
    loop_steps: ScalarArray,
    general_factors: ScalarArray,
    reduced_factors: ScalarArray,
    link_factors: ScalarArray,
    result: LaneArray,
    transporters: WorkerArray,
    fixed_links: WorkerArray,
    prefixes: WorkerArray,
    d_corner_shifts: WorkerArray,
    d_factors: WorkerArray,
    *,
    dimensions: int,
    backward: bool,
) -> None:
    """Store `result`, or with `backward` read its gradient from there and accumulate the two input gradients."""
    read_link = build_link_reader(item, links, origins, planes, extents_and_strides, dimensions)
    _fix_tree_gauge(read_link, frames[item], tree, free_links, transporters, fixed_links)
    plaquettes = _iterate_plaquettes(plaquette_slots, fixed_links, general_factors, reduced_factors)
    colours = count_row_colours(links.item_shape[0])
    loops = [_Loop(loop_steps, fixed_links, link_factors, contour) for contour in range(count_contours(colours))]
    if backward:
        d_changes, d_elements = Matrix.from_components(result[item], len(loops))
        for loop, d_element in zip(loops, d_elements, strict=True):
            loop.add_factor_gradient(d_element, prefixes, d_factors)
        _add_corner_gradient(d_changes, plaquettes, d_corner_shifts)
    else:
        changes = _sum_action_changes(plaquettes, len(loops))
        result[item] = Matrix(changes, [loop.compute_element(prefixes) for loop in loops]).components


@disable_tf32()
def _compute_hyperbolic_factors(corner_shifts: Tensor, *, has_unit_sides: bool) -> Tensor:
    """Return cosh x − 1 and sinh x as `[plaquette, term, 2]`."""
    x = compute_term_exponents(corner_shifts, list_term_indices(corner_shifts.shape[-1], has_unit_sides=has_unit_sides))
    sinh = x.sinh()
    square = sinh * sinh
    return torch.stack([square / (1 + (1 + square).sqrt()), sinh], -1)


def _launch_kernel(
    result: Tensor, inputs: tuple[Tensor, ...], placements: Placements, window: WindowTables, *, backward: bool
) -> list[Tensor]:
    """Return the per-worker gradients of the corner shifts and the factors, which are empty without `backward`."""
    corner_shifts, factors, links, frames = inputs
    tables = placements.get_tables(links.device)
    general, reduced = corner_shifts.tensor_split([window.general_count])

    def allocate_buffer(count: int, size: int, *, zero: bool = False) -> Tensor:
        return allocate_per_worker(links, tables.item_count, count, size, tables.lane_count, zero=zero)

    gradients = [allocate_buffer(len(x) if backward else 0, x[0].numel(), zero=True) for x in (corner_shifts, factors)]
    _evaluate_deformation(
        tables.item_count,
        links,
        *tables,
        pack_samples(frames, tables.lane_count),
        window.tree,
        window.links,
        window.plaquettes,
        window.loop,
        _compute_hyperbolic_factors(general, has_unit_sides=False),
        _compute_hyperbolic_factors(reduced, has_unit_sides=True),
        factors,
        result,
        allocate_buffer(len(window.tree) + 1, links.shape[-1]),
        allocate_buffer(len(window.links) + 1, links.shape[-1]),
        allocate_buffer(len(factors), 2 * factors.shape[-1]),
        *gradients,
        grain_size=2,
        dimensions=len(placements.dims),
        backward=backward,
    )
    return gradients


def _run_forward(
    corner_shifts: Tensor,
    factors: Tensor,
    links: Tensor,
    frames: Tensor,
    /,
    *,
    placements: Placements,
    window: WindowTables,
) -> Tensor:
    tables = placements.get_tables(links.device)
    component_count = 4 * count_contours(factors.shape[-1])
    result = allocate_tensor(tables.item_count, component_count, tables.lane_count, device=links.device)
    _launch_kernel(result, (corner_shifts, factors, links, frames), placements, window, backward=False)
    return placements.unpack_samples(result)


def _run_backward(
    gradient: Tensor, *inputs: Tensor, placements: Placements, window: WindowTables
) -> tuple[Tensor, ...]:
    packed_gradient = pack_samples(gradient, placements.get_tables(gradient.device).lane_count)
    gradients = _launch_kernel(packed_gradient, inputs, placements, window, backward=True)
    return tuple(sum_workers_and_lanes(sums).view_as(x) for sums, x in zip(gradients, inputs, strict=False))


evaluate_deformed_loop = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=2)
"""Return `[plane, origin, component]`: Re and Im of the action change on each contour, and then those of O(Ũ).

`corner_shifts` and `factors` are the results of `compute_corner_shifts` and `compute_link_factors`. `links` are group
elements, and so are `frames` `[plane, origin, component]`, the gauge transformations at the root of the tree.
"""
