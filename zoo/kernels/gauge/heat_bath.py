"""Heat bath and overrelaxation for plaquette and rectangle actions, in the SU(2) subgroups of Cabibbo and Marinari.

Lanes are sites of one colour, whose links in one direction share no loop of the action. Each random number is a
function of the key, the sweep, the link, the subgroup and the attempt, so neither threads nor restarts change a Markov
chain.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.algebra import Complex, Matrix, compute_squared_norm
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.link_views import MatrixArray, PackedLinks
from wilsonzoo.kernels.compiler.tracing import (
    FLOAT,
    INDEX,
    LANES,
    WORD,
    Index,
    Value,
    Variable,
    get_lane_index,
    make_constant,
    run_if,
    serial_range,
)
from wilsonzoo.kernels.compiler.views import LaneTable
from wilsonzoo.kernels.gauge.colouring import compute_rectangle_colouring, compute_site_colouring
from wilsonzoo.kernels.gauge.random import compute_log, compute_phase, compute_philox, to_uniform
from wilsonzoo.kernels.gauge.staples import compute_improved_staple_sum, compute_wilson_staple_sum

type UniformSampler = Callable[[Index], list[Value]]
"""Maps the index of an attempt to four uniform random numbers."""

_MAX_ATTEMPT_COUNT = 256
"""An attempt is accepted with a probability of at least 38%, so only NaN reaches this limit."""

_MIN_KENNEDY_PENDLETON_ALPHA = 0.7
"""Below this α, a uniform proposal has a higher acceptance rate than that of Kennedy and Pendleton."""

_TILE_EXTENT = 8
"""The extent in y and z of a tile. A sweep covers all x and t of one tile at a time, so adjacent slices stay cached."""


def _sample_one_minus_cosine(alpha: Value, draw_uniforms: UniformSampler) -> Value:
    """Return a random δ = 1 − x0, where x0 has the density √(1 − x0²) exp(α x0)."""
    uses_uniform_proposal = alpha < _MIN_KENNEDY_PENDLETON_ALPHA
    result = Variable(alpha)
    is_done = Variable(alpha < 0)
    for attempt in serial_range(_MAX_ATTEMPT_COUNT, start=1, until=is_done):
        u1, u2, u3, u4 = draw_uniforms(attempt)
        cosine = compute_phase(u2).re
        delta = Variable((compute_log(u1) + cosine * cosine * compute_log(u3)) / -alpha)
        is_accepted = Variable(u4 * u4 <= 1 - delta.value * 0.5)
        with run_if(~(~uses_uniform_proposal).all()):
            proposal = u1 * 2
            delta.value = proposal.where(uses_uniform_proposal, delta.value)
            is_proposal_accepted = compute_log(u4 * u4 / (proposal * (2 - proposal))) <= alpha * proposal * -2
            is_accepted.value = is_proposal_accepted.where(uses_uniform_proposal, is_accepted.value)
        result.value = result.value.where(is_done.value, delta.value)
        is_done.value = is_done.value | is_accepted.value
    return result.value


def sample_su2_element(alpha: Value, draw_uniforms: UniformSampler) -> Matrix:
    """Return a random SU(2) matrix X with the density exp(α Re tr X / 2)."""
    delta = _sample_one_minus_cosine(alpha, draw_uniforms)
    u1, u2, _, _ = draw_uniforms(0)
    radius = (delta * (2 - delta)).maximum(0).sqrt()
    z = u1 * 2 - 1
    first_row = [Complex(1 - delta, radius * z), compute_phase(u2) * (radius * (1 - z * z).sqrt())]
    return Matrix(first_row).reconstruct_last_row()


@Kernel
def _update_links(
    site_group: Value,
    links: PackedLinks,
    site_table: LaneTable,
    site_count: Value,
    mu: Value,
    beta: Value,
    c1: Value,
    key: Value,
    sweep_index: Value,
    *,
    heat_bath: bool,
    has_rectangles: bool,
) -> None:
    site_table = site_table.get_view(site_group)
    colours = links.item_shape[1]
    if has_rectangles:
        staples = compute_improved_staple_sum(links, site_table, mu, c1.to(FLOAT))
    else:
        staples = compute_wilson_staple_sum(links, site_table, mu)
    U = links.gather(site_table[0], mu)
    W = U @ staples
    for subgroup, (i, j) in enumerate(combinations(range(colours), 2)):

        def draw_uniforms(attempt: Index, subgroup: int = subgroup) -> list[Value]:
            sites = site_table.get_view(0).load_words()
            counter = (sites, sweep_index, mu * 3 + subgroup, make_constant(attempt, INDEX))
            words = compute_philox([word.to(WORD) for word in counter], [key.to(WORD), (key >> 32).to(WORD)])
            return [to_uniform(word) for word in words]

        su2_row = [W.rows[i][i] + W.rows[j][j].conj(), W.rows[i][j] - W.rows[j][i].conj()]
        norm = compute_squared_norm(su2_row).sqrt()
        inverse = (Matrix(su2_row) * (1 / norm)).reconstruct_last_row().H
        X = sample_su2_element(norm * beta.to(FLOAT) * (1 / colours), draw_uniforms) if heat_bath else inverse
        rotation = (X @ inverse).reconstruct_last_row()
        for M in (U, W):
            M.rows[i], M.rows[j] = rotation @ Matrix(M.rows[i], M.rows[j])
    # A padding lane repeats a site. On a GPU it is a separate thread, which could update the link a second time.
    with run_if(~(get_lane_index() + site_group * LANES >= site_count).all()):
        links.scatter(site_table[0], mu, U.reunitarise_rows())


def _order_sites_by_tile(grid: Grid, sites: Tensor, fixed_period: int) -> Tensor:
    """Return `sites` sorted by tile. A nonzero `fixed_period` omits the times that it divides."""
    time, *tiled_coordinates, _ = torch.unravel_index(sites, grid.extents[::-1])
    tile_indices = torch.zeros_like(time)
    for coordinate in tiled_coordinates:
        tile_indices = tile_indices * max(grid.extents) + coordinate // _TILE_EXTENT
    order = torch.argsort(tile_indices, stable=True)
    if fixed_period:
        order = order[time[order] % fixed_period > 0]
    return sites[order]


@lru_cache(maxsize=32)
def build_site_tables(grid: Grid, fixed_period: int = 0, rectangle_mu: int | None = None) -> list[tuple[int, Tensor]]:
    """Return the site count and the site table `[site group, entry, lane]` of each colour.

    The colouring is for the plaquettes, or for the rectangles of the links along `rectangle_mu`. The last group is
    padded by repeating a site. A nonzero `fixed_period` omits the times that it divides.
    """
    colouring = (
        compute_site_colouring(grid) if rectangle_mu is None else compute_rectangle_colouring(grid, rectangle_mu)
    )
    neighbours = grid.get_neighbour_table()
    tables = []
    for colour_sites in colouring:
        sites = _order_sites_by_tile(grid, colour_sites, fixed_period)
        padded_sites = torch.cat([sites, sites[-1:].repeat(-len(sites) % LANES)])
        columns = [padded_sites[:, None], neighbours[padded_sites]]
        if rectangle_mu is not None:
            columns.append(neighbours[columns[-1], torch.arange(neighbours.shape[1])])
        rows = torch.cat(columns, 1)
        tables.append((len(sites), rows.view(len(rows) // LANES, LANES, rows.shape[1]).mT.contiguous()))
    return tables


def sweep_links(
    links: Tensor,
    grid: Grid,
    *,
    heat_bath: bool,
    beta: float = 0.0,
    c1: float = 0.0,
    key: int = 0,
    number: int = 0,
    fixed: int = 0,
) -> None:
    """Update each of `links` once, in place, by the heat bath or else by overrelaxation.

    `links` is float32 in the layout of `PackedLinks`. The action weights each 1×2 rectangle with `c1` and each
    plaquette with 1 − 8 `c1`. The 63-bit `key` and the sweep's `number` determine the random numbers. If `fixed` is
    nonzero, the spatial links of the time slices that it divides are not updated.
    """
    time_axis = len(grid.extents) - 1
    has_rectangles = c1 != 0
    for mu in range(time_axis + 1):
        fixed_period = fixed if mu < time_axis else 0
        for site_count, site_table in build_site_tables(grid, fixed_period, mu if has_rectangles else None):
            arguments = (links, site_table, site_count, mu, float(beta), float(c1), key, number)
            grain_size = 32 if has_rectangles else 128
            _update_links(
                len(site_table), *arguments, grain_size=grain_size, heat_bath=heat_bath, has_rectangles=has_rectangles
            )


def pack_links(links: Tensor) -> Tensor:
    """Return a float32 copy of complex `links` `[site, mu, row, column]` in the layout of `PackedLinks`."""
    rows = links[:, :, :-1]
    return torch.view_as_real(allocate_tensor(*rows.shape, dtype=torch.complex64, device=links.device).copy_(rows))


@Kernel
def _reconstruct_links(link: Value, packed_links: MatrixArray, out: MatrixArray) -> None:
    out[link] = packed_links[link].reconstruct_last_row()


def unpack_links(packed_links: Tensor) -> Tensor:
    """Return `packed_links`, in the layout of `PackedLinks`, as complex matrices `[site, mu, row, column]`."""
    site_count, axis_count, _, colours, _ = packed_links.shape
    out = allocate_tensor(site_count, axis_count, colours, colours, 2, device=packed_links.device)
    _reconstruct_links(site_count * axis_count, packed_links.flatten(0, 1), out.flatten(0, 1), grain_size=20_000)
    return torch.view_as_complex(out)
