"""The sub-updates of Lüscher and Weisz's multilevel algorithm, under the Wilson action.

The spatial links of every `thickness`-th time slice stay fixed. The slabs between those slices are then independent,
and the part of an observable that lies in one slab may be averaged over that slab's links alone.
"""

from collections.abc import Iterator
from functools import reduce

import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.gauge.heat_bath import pack_links, sweep_links, unpack_links
from wilsonzoo.kernels.operator import disable_tf32

OVERRELAXATION_SWEEP_COUNT = 1
"""The number of overrelaxation sweeps after each heat-bath sweep."""


def iterate_sub_updates(
    links: Tensor, grid: Grid, beta: float, thickness: int, update_count: int, *, key: int
) -> Iterator[Tensor]:
    """Yield `links` `[t, site, mu, row, col]` unchanged, and then after each of `update_count` sub-updates."""
    lattice_grid = Grid((*grid.extents, len(links)))
    rows = pack_links(links.flatten(0, 1))
    yield links
    for update_index in range(update_count):
        sweep_links(rows, lattice_grid, heat_bath=True, beta=beta, key=key, number=update_index, fixed=thickness)
        for _ in range(OVERRELAXATION_SWEEP_COUNT):
            sweep_links(rows, lattice_grid, heat_bath=False, fixed=thickness)
        yield unpack_links(rows).view(links.shape).to(links.dtype)


def multiply_across_slabs(temporal_links: Tensor, thickness: int) -> Tensor:
    """Return the products of `thickness` consecutive `temporal_links` `[t, …, row, col]`, one for each slab."""
    with disable_tf32():
        return reduce(torch.matmul, (temporal_links[k::thickness] for k in range(thickness)))
