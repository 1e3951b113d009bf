"""The estimators that a deformation is compared with: the plain and the multihit loop, at every origin."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wilsonzoo.kernels.observables.placements import Plane, sum_paths_at_origins
from wilsonzoo.lattice.placed_paths import FORWARD, build_link_placements, build_path_rows, build_site_placements

_SIDE_DIRECTIONS = [(0, 1), (1, 1), (0, -1), (1, -1)]

type _Side = tuple[int, ...]
"""The index of the set of links for each step of one side of a loop."""


def compute_wilson_loops(links: Tensor, dims: tuple[int, ...], planes: tuple[Plane, ...], r: int, t: int) -> Tensor:
    """Return Re tr W / Nc of the `r`×`t` loop as `[plane, site]`."""
    return _multiply_sides(links, dims, planes, [(0,) * r, (0,) * t] * 2)


def compute_multihit_loops(
    thin_and_multihit_links: Tensor, dims: tuple[int, ...], planes: tuple[Plane, ...], r: int, t: int
) -> Tensor:
    """Return `compute_wilson_loops` with multihit links, no two of which share a plaquette.

    The longer sides are replaced entirely, the shorter ones without their ends. If two sides are one step apart,
    across the loop or around the lattice, only the first is replaced.
    """

    def select_link_sets(length: int, distance: int, axis: int, includes_ends: bool) -> tuple[_Side, _Side]:
        first = tuple(int(includes_ends or 0 < step < length - 1) for step in range(length))
        are_apart = all(1 < distance < dims[plane[axis]] - 1 for plane in planes)
        return first, first if are_apart else (0,) * length

    bottom, top = select_link_sets(r, t, 1, includes_ends=r > t)
    right, left = select_link_sets(t, r, 0, includes_ends=r <= t)
    return _multiply_sides(thin_and_multihit_links, dims, planes, [bottom, right, top, left])


def _multiply_sides(links: Tensor, dims: tuple[int, ...], planes: tuple[Plane, ...], sides: Sequence[_Side]) -> Tensor:
    """Return the loops with these four `sides`. Each side is multiplied out once, and all planes share it."""
    distinct_sides = list(dict.fromkeys(sides))
    lines = links.new_empty(len(links), len(distinct_sides), len(dims), links.shape[-1])
    for index, side in enumerate(distinct_sides):
        path = torch.tensor([build_path_rows(len(dims), [FORWARD] * len(side), side)])
        products = sum_paths_at_origins(links, placements=build_link_placements(dims), paths=path, size=links.shape[-1])
        lines[:, index] = products.transpose(0, 1)
    rows = build_path_rows(len(dims), _SIDE_DIRECTIONS, list(map(distinct_sides.index, sides)), list(map(len, sides)))
    placements = build_site_placements(dims, planes)
    return sum_paths_at_origins(lines.flatten(1, 2), placements=placements, paths=torch.tensor([rows]), size=1)[..., 0]
