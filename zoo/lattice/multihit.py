"""Temporal links replaced by their means at fixed staples, under the Wilson action.

A loop keeps its mean as long as no two of its replaced links share a plaquette. Those of one temporal line never do.
Two lines do if they are neighbours, so at r = 1 one of them has to stay thin.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from wilsonzoo.errors import InputError
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.gauge.link_integral import compute_link_means
from wilsonzoo.kernels.gauge.paths import PathSum, compute_path_sums
from wilsonzoo.kernels.layout import compute_real_traces, list_block_slices, to_lanes
from wilsonzoo.lattice.paths import build_path, list_directions, reverse_direction


def compute_multihit_links(links: Tensor, grid: Grid, beta: float) -> Tensor:
    """Return the means of the temporal links under the Wilson action at `beta`, as a lane field of one channel.

    `links` is a whole lattice `[t, site, mu, row, col]`. The zero links of an open boundary stay zero.
    """
    sums = (_build_staple_sum(grid),)
    return torch.cat([_compute_link_means(U, S, grid, beta) for U, S, _ in _iterate_link_blocks(links, grid, sums)])


def compute_multihit_with_moments(links: Tensor, grid: Grid, beta: float) -> tuple[Tensor, Tensor]:
    """Return `compute_multihit_links`, and the 3×3 sums with which `lines.action` tests the action.

    With the correct action Re tr (U − Ū) S† has mean zero for any S that does not contain U. The residuals r are those
    for the staples and for the staples of double width. The sums are those of the matrix (1, r)ᵀ (1, r) over the links.
    """
    unit_staples = _build_staple_sum(grid)
    means = list[Tensor]()
    moments = torch.zeros(3, 3, dtype=torch.float64, device=links.device)
    sums = (unit_staples, _build_staple_sum(grid, 2) or unit_staples)
    for U, S, slice_count in _iterate_link_blocks(links, grid, sums):
        means.append(_compute_link_means(U, S[:, :, :1], grid, beta))
        residuals = compute_real_traces(U - means[-1], S, slice_count).flatten(1).double()
        residuals = torch.cat([torch.ones_like(residuals[:1]), residuals])
        moments += residuals @ residuals.T
    return torch.cat(means), moments


def _compute_link_means(U: Tensor, staples: Tensor, grid: Grid, beta: float) -> Tensor:
    if min(grid.extents) < 2:
        raise InputError(
            f"multihit needs spatial extents of at least 2, got {grid.extents}:"
            " otherwise a link is part of its own staple"
        )
    return compute_link_means(U, staples, beta, 2 * len(grid.extents))


def _build_staple_sum(grid: Grid, width: int = 1) -> PathSum:
    """Return the paths of `width` steps sideways, one in time, and back, on the channels of `_iterate_link_blocks`."""
    time_axis = len(grid.extents)
    sides = list_directions(axis for axis in range(time_axis) if grid.extents[axis] > width)
    terms = []
    for side in sides:
        outward_path = build_path(*[side] * width, (time_axis, 1))
        return_path = build_path(*[reverse_direction(side)] * width, offset=time_axis + 1)
        terms.append((1.0, outward_path + return_path))
    return tuple(terms)


def _iterate_link_blocks(links: Tensor, grid: Grid, sums: tuple[PathSum, ...]) -> Iterator[tuple[Tensor, Tensor, int]]:
    """Yield for each block of time slices its temporal links, the `sums` of paths beside them, and its slice count.

    Time is an axis of extent 1 here, and the spatial links one slice later are separate channels.
    """
    time_axis = len(grid.extents)
    for times in list_block_slices(len(links)):
        block = links[times]
        next_links = torch.cat([block[1:, :, :time_axis], links[times.stop % len(links), None, :, :time_axis]])
        U = to_lanes(torch.cat([block, next_links], 2))
        yield U[:, :, time_axis, None], compute_path_sums(U, grid=Grid((*grid.extents, 1)), sums=sums), len(block)
