"""Graph colourings of the lattice. Sites of one colour are not coupled, and can be updated in parallel."""

from functools import lru_cache

import torch
from torch import Tensor

from wilsonzoo.grid import Grid


@lru_cache(maxsize=4)
def compute_site_colouring(grid: Grid) -> list[Tensor]:
    """Return the site indices of each colour. There are two colours, or three if an extent of `grid` is odd.

    Along an odd extent the labels are 0, 1, 0, 1, …, 2. Neighbours then differ in the sum over axes modulo 3.
    """
    colour_count = 3 if any(extent % 2 for extent in grid.extents) else 2
    label_sums = torch.zeros((), dtype=torch.uint8)
    for extent in reversed(grid.extents):
        labels = [0, 1] * (extent // 2)
        if extent % 2:
            labels.append(2)
        label_sums = label_sums[..., None] + torch.tensor(labels, dtype=torch.uint8)
    site_colours = label_sums.flatten() % colour_count
    return [(site_colours == colour).nonzero()[:, 0].int() for colour in range(colour_count)]


def compute_rectangle_colouring(grid: Grid, mu: int) -> list[Tensor]:
    """Return the site indices of each colour, such that the links along `mu` of one colour share no 1×2 rectangle.

    Such links are μ, ν, 2ν or μ ± ν apart, for an axis ν ≠ μ. The colour is a sum over axes of labels modulo K. A step
    along μ adds K/2, and a step along ν adds 1 if K = 4, and 1 or 2 if K = 6, so none of these displacements adds a
    multiple of K. K is 4 if that divides every extent along ν. If the extent along μ is odd, its last layer has K
    colours of its own.

    Raises:
        ValueError: If an extent is less than 3, so that a rectangle contains a link twice.
    """
    if min(grid.extents) < 3:
        raise ValueError(f"rectangles need extents of at least 3, got {grid.extents}")
    modulus = 4 if all(extent % 4 == 0 for nu, extent in enumerate(grid.extents) if nu != mu) else 6
    label_sums = torch.zeros((), dtype=torch.uint8)
    for axis, extent in reversed(list(enumerate(grid.extents))):
        # The steps along ν are spread evenly and total a multiple of K, so they also hold across the boundary.
        step_total = extent * modulus // 2 if axis == mu else extent + -extent % modulus
        labels = torch.arange(extent) * step_total // extent % modulus
        label_sums = label_sums[..., None] + labels.to(torch.uint8)
    site_colours = label_sums % modulus
    if grid.extents[mu] % 2:
        site_colours.select(-1 - mu, -1).add_(modulus)
    return [(site_colours.flatten() == colour).nonzero()[:, 0].int() for colour in site_colours.unique()]
