"""The steps of gauge fixing on each time slice. A *frame* g is a gauge transformation: a lane field of one channel.

It transforms the links to g(x) U_μ(x) g†(x + μ). Their divergence Δ(x) is the traceless anti-Hermitian part of
g(x) K(x), with K(x) = Σ_±μ U_μ(x) g†(x + μ), and vanishes where Σ Re tr g K is stationary. The kernels that compute K
are limited by memory bandwidth, and do not read the last row of a link, which may therefore be omitted.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.algebra import Matrix, compute_squared_norm
from wilsonzoo.kernels.compiler.allocator import allocate_like
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import Value, map_values, run_if, serial_range
from wilsonzoo.kernels.compiler.views import Field, LaneArray, ScalarArray
from wilsonzoo.kernels.gauge.colouring import compute_site_colouring


@Kernel
def _transport_frame(item: Value, frame: Field, links: Field, line_table: ScalarArray, axis: Value) -> None:
    block = item // line_table.shape[0]
    sites = line_table.get_view(item % line_table.shape[0])
    for k in serial_range(sites.shape[0] - 1):
        frame[block, sites[k + 1], 0] = (frame[block, sites[k], 0] @ links[block, sites[k], axis]).reunitarise_rows()


@lru_cache(maxsize=16)
def _get_tree_lines(grid: Grid, axis: int) -> Tensor:
    """Return `[line, position]`: the sites of the lines along `axis` on which all later coordinates are zero."""
    return grid.get_line_table(axis)[: math.prod(grid.extents[:axis])]


def compute_tree_frame(links: Tensor, grid: Grid, root: Tensor) -> Tensor:
    """Return the frame that equals `root` at site 0 and transforms the `links` of a maximal tree to unit matrices.

    The tree extends along x, then y, then z.
    """
    frame = allocate_like(links[:, :, :1])
    frame[:, :1] = root
    for axis in range(len(grid.extents)):
        line_table = _get_tree_lines(grid, axis)
        _transport_frame(len(links) * len(line_table), frame, links, line_table, axis)
    return frame


def _compute_neighbour_sum(frame: Field, links: Field, neighbours: ScalarArray, site: Value, axis_count: int) -> Matrix:
    """Return K at `site`. On a CPU, also prefetch the uncached data of the next site of the same colour."""
    total = None
    for hop in range(2 * axis_count):
        axis, is_backward = divmod(hop, 2)
        neighbour = neighbours[site, hop]
        link_site = neighbour if is_backward else site
        links.prefetch_item(link_site + 2, axis)
        if hop in (1, 2 * axis_count - 2):
            frame.prefetch_item((site if hop == 1 else neighbour) + 2, 0)
        link = links[link_site, axis].reconstruct_last_row()
        if is_backward:
            link = link.H
        inverse_frame = frame[neighbour, 0].H
        total = link @ inverse_frame if total is None else total.add_product(link, inverse_frame)
    assert total is not None
    return total


def _project_to_algebra(W: Matrix) -> Matrix:
    """Return the traceless part of W − W†."""
    A = W - W.H
    diagonal = [row[i] for i, row in enumerate(A)]
    mean = sum(diagonal[1:], diagonal[0]).im * (1 / len(diagonal))
    for entry in diagonal:
        entry.im = entry.im - mean
    return A


def _compute_newton_step(W: Matrix) -> Matrix:
    """Return the A that approximately maximises Re tr e^A W, and never overshoots the maximum.

    It solves {H, A} = −2Δ for W = H + Δ, to first order in the deviation of H from a multiple of the unit matrix.
    SU(2) subgroups are unsuitable: overrelaxing the three in turn leaves one diagonal generator almost unchanged.
    """
    inverse_scale = 1 / (compute_squared_norm(W.entries) * (1 / len(W.rows))).sqrt()
    step = _project_to_algebra(W) * -inverse_scale
    return step - _project_to_algebra((W + W.H) @ step) * (inverse_scale * 0.125)


@Kernel
def _relax_sites(
    item: Value,
    frame: Field,
    links: Field,
    neighbours: ScalarArray,
    sites: ScalarArray,
    omegas: LaneArray,
    *,
    axis_count: int,
) -> None:
    block = item // sites.shape[0]
    site = sites[item % sites.shape[0]]
    [omega] = omegas[block]
    frame = frame.get_view(block)

    with run_if(~(omega <= 0).all()):
        K = _compute_neighbour_sum(frame, links.get_view(block), neighbours, site, axis_count)
        g = frame[site, 0]
        updated_g = g.add_product(_compute_newton_step(g @ K) * omega, g).reunitarise_rows()
        frame[site, 0] = map_values(lambda new, old: new.where(omega > 0, old), updated_g, g)


def overrelax_frame(frame: Tensor, links: Tensor, grid: Grid, omegas: Tensor) -> None:
    """Update `frame` in place by one overrelaxation sweep. `omegas` is `[block, lane]`; ω = 0 skips a slice."""
    neighbours = grid.get_neighbour_table()
    for sites in compute_site_colouring(grid):
        arguments = (frame, links, neighbours, sites, omegas[:, None])
        _relax_sites(len(links) * len(sites), *arguments, grain_size=256, axis_count=len(grid.extents))


@Kernel
def _compute_divergence_norms(
    item: Value, frame: Field, links: Field, neighbours: ScalarArray, out: LaneArray, *, axis_count: int
) -> None:
    block = item // links.shape[1]
    site = item % links.shape[1]
    g = frame[block, site, 0]
    K = _compute_neighbour_sum(frame.get_view(block), links.get_view(block), neighbours, site, axis_count)
    out[block, site] = [compute_squared_norm(_project_to_algebra(g @ K).entries) * (0.25 / links.colours)]


def compute_gauge_violation(frame: Tensor, links: Tensor, grid: Grid) -> Tensor:
    """Return θ = ⟨tr Δ Δ†⟩ / Nc, as GLU defines it, of `links` in the gauge `frame`, as `[block, lane]`."""
    out = links.new_empty(len(links), grid.sites, 1, links.shape[-1])
    arguments = (frame, links, grid.get_neighbour_table(), out)
    _compute_divergence_norms(len(links) * grid.sites, *arguments, grain_size=256, axis_count=len(grid.extents))
    return out.mean((1, 2), dtype=torch.float64)


@Kernel
def _store_pure_gauge_links(item: Value, frame: Field, neighbours: ScalarArray, out: Field) -> None:
    block = item // frame.shape[1]
    site = item % frame.shape[1]
    for axis in serial_range(out.shape[2]):
        out[block, site, axis] = frame[block, site, 0].H @ frame[block, neighbours[site, axis * 2], 0]


def build_pure_gauge_links(frame: Tensor, grid: Grid) -> Tensor:
    """Return the lane field of links g†(x) g(x + μ), which `frame` transforms to unit matrices."""
    out = allocate_like(frame.expand(-1, -1, len(grid.extents), -1, -1, -1, -1))
    _store_pure_gauge_links(frame.shape[:2].numel(), frame, grid.get_neighbour_table(), out)
    return out
