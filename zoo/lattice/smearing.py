"""Spatial APE smearing and temporal HYP smearing, on lane fields."""

from collections.abc import Sequence
from itertools import permutations

import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.allocator import allocate_like, use_memory_pool
from wilsonzoo.kernels.gauge.ape import smear_links
from wilsonzoo.kernels.gauge.paths import PathSum, compute_path_sums
from wilsonzoo.kernels.layout import get_next_slices, map_adjacent_slices
from wilsonzoo.lattice.paths import build_straight_line

Link = tuple[int, int]
"""A number of APE steps, and a spatial direction."""

_TIME_AXIS = 3


def apply_ape_step(links: Tensor, grid: Grid, weight: float) -> Tensor:
    """Return project(U + `weight` · sum of spatial staples). The projection maximises the trace, as in MILC."""
    return smear_links(links, grid=grid, weight=weight)


def compute_ape_rows(links: Tensor, grid: Grid, weight: float, requested: Sequence[Link]) -> Tensor:
    """Return the `requested` links as channels, without their last rows, which `kernels.layers.selection` restores."""
    rows = allocate_like(links[:, :, :1, :-1].expand(-1, -1, len(requested), -1, -1, -1, -1))
    with use_memory_pool():
        for step in range(max(requested)[0] + 1):
            links = apply_ape_step(links, grid, weight) if step else links
            for channel, (steps, direction) in enumerate(requested):
                if steps == step:
                    rows[:, :, channel] = links[:, :, direction, :-1]
    return rows


def compute_hyp_temporal_links(links: Tensor, grid: Grid, alphas: tuple[float, float, float]) -> Tensor:
    """Return the temporal HYP links of hep-lat/0103029 as a lane field, from `links` `[t, site, mu, row, col]`."""
    return map_adjacent_slices(lambda block: _smear_hyp_block(block, grid, alphas), links)


def _smear_hyp_block(U: Tensor, grid: Grid, alphas: tuple[float, float, float]) -> Tensor:
    """Return the temporal HYP links of one block of `map_adjacent_slices`.

    A link's key is its direction and the directions excluded from its staples; thin links exclude all others.
    Time is an axis of extent 1 here, and a staple's spatial link one slice later is a separate channel.
    """
    grid = Grid((*grid.extents, 1))
    directions = list(range(4))
    link_keys = [(mu, frozenset(directions) - {mu}) for mu in directions]
    level_links = U
    for depth, alpha in zip((2, 1, 0), reversed(alphas), strict=True):
        # Spatial links with staples in time are never needed.
        pairs = {
            (mu, frozenset(rest)) for mu, *rest in permutations(directions, depth + 1) if _TIME_AXIS in (mu, *rest)
        }
        smeared_keys = sorted(pairs, key=lambda key: (key[0], sorted(key[1])))
        sums = tuple(_build_hyp_sum(mu, excluded, link_keys, alpha) for mu, excluded in smeared_keys)
        level_links = compute_path_sums(
            torch.cat([U, level_links, get_next_slices(level_links)], 2), grid=grid, sums=sums, finish="project"
        )
        link_keys = smeared_keys
    return level_links


def _build_hyp_sum(
    mu: int, excluded: frozenset[int], link_keys: list[tuple[int, frozenset[int]]], alpha: float
) -> PathSum:
    """Return (1 − α) U_μ + α × the mean staple, without staples along the `excluded` directions.

    The channels are the 4 thin links, the links in `link_keys`, and the same links one slice later.
    """
    staple_directions = sorted({0, 1, 2} - excluded - {mu})
    terms = [(1 - alpha, build_straight_line(mu, 1))]
    for nu in staple_directions:
        side = 4 + link_keys.index((nu, excluded | {mu}))
        top = 4 + link_keys.index((mu, excluded | {nu}))
        back = side + len(link_keys) if mu == _TIME_AXIS else side
        for hop in (2 * nu, 2 * nu + 1):
            terms.append((alpha / (2 * len(staple_directions)), ((side, hop), (top, 2 * mu), (back, hop ^ 1))))
    return tuple(terms)
