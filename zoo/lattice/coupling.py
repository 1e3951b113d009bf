"""Exchange a spatial axis with time, for the test of the action on spatial links and for `time_axes=all`."""

import torch
from torch import Tensor

from wilsonzoo.grid import Grid


def swap_axis_with_time(links: Tensor, axis: int) -> Tensor:
    """Return `links` `[t, (z,) y, x, mu, row, col]` with the spatial `axis` (0 is x) and time exchanged."""
    time_axis = links.shape[-3] - 1
    directions = [{axis: time_axis, time_axis: axis}.get(mu, mu) for mu in range(time_axis + 1)]
    return links.transpose(0, time_axis - axis)[..., directions, :, :]


def swap_x_and_time(links: Tensor, grid: Grid) -> tuple[Tensor, Grid]:
    """Return `links` `[t, site, mu, row, col]` with the axes x and t exchanged, and the grid of the new slices."""
    time_axis = len(grid.extents)
    swapped = swap_axis_with_time(torch.unflatten(links, 1, grid.extents[::-1]), 0)
    return swapped.flatten(1, time_axis), Grid((len(links), *grid.extents[1:]))
