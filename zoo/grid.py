"""A periodic lattice and its index tables. Sites are numbered with x fastest."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

Displacement = tuple[int, ...]
"""A lattice vector, with one component for each axis of a `Grid`."""
Strides = tuple[Displacement, ...]
"""The displacement of each forward hop."""


@dataclass(frozen=True)
class Grid:
    """A periodic lattice. A *hop* is the index of a step to a neighbour: 2·axis forward, 2·axis + 1 backward."""

    extents: tuple[int, ...]

    @property
    def sites(self) -> int:
        return math.prod(self.extents)

    def get_site_indices(self) -> Tensor:
        """Return `[site]`: 0, 1, 2, …, the table that selects every site."""
        return self.get_shift_table((0,) * len(self.extents))

    def get_shift_table(self, displacement: Displacement) -> Tensor:
        """Return `[site]`: the index of x + `displacement`."""
        return _build_shift_table(self.extents, displacement)

    def get_neighbour_table(self, distance: int = 1) -> Tensor:
        """Return `[site, hop]`: the index of the site `distance` steps from each site along each hop."""
        return self.get_stride_table(
            tuple(self.build_displacement(axis, distance) for axis in range(len(self.extents)))
        )

    def build_displacement(self, axis: int, distance: int) -> Displacement:
        return tuple(distance if mu == axis else 0 for mu in range(len(self.extents)))

    def get_stride_table(self, strides: Strides) -> Tensor:
        """Return `[site, hop]`: the index of the site that is each of `strides` ahead, and then as far behind."""
        return _build_stride_table(self.extents, strides)

    def get_line_table(self, axis: int) -> Tensor:
        """Return `[line, position]`: the sites of each straight line along `axis`."""
        return _build_line_table(self.extents, axis)

    def shift(self, field: Tensor, axis: int, distance: int) -> Tensor:
        """Return f(x + distance·e_axis) for the `field` f of shape `[slice, site, …]`."""
        by_coordinate = torch.unflatten(field, 1, self.extents[::-1])
        return by_coordinate.roll(-distance, len(self.extents) - axis).flatten(1, len(self.extents))

    def translate(self, field: Tensor, displacement: Displacement) -> Tensor:
        """Return f(x + `displacement`) for the `field` f of shape `[slice, site, …]`."""
        for axis, distance in enumerate(displacement):
            if distance:
                field = self.shift(field, axis, distance)
        return field


def _build_site_indices(extents: tuple[int, ...]) -> Tensor:
    return torch.arange(math.prod(extents), dtype=torch.int32).view(extents[::-1])


@lru_cache(maxsize=128)
def _build_shift_table(extents: tuple[int, ...], displacement: Displacement) -> Tensor:
    return Grid(extents).translate(_build_site_indices(extents).view(1, -1), displacement).flatten()


@lru_cache(maxsize=16)
def _build_line_table(extents: tuple[int, ...], axis: int) -> Tensor:
    return _build_site_indices(extents).movedim(-1 - axis, -1).reshape(-1, extents[axis]).contiguous()


@lru_cache(maxsize=64)
def _build_stride_table(extents: tuple[int, ...], strides: Strides) -> Tensor:
    indices = _build_site_indices(extents)
    dims = tuple(reversed(range(len(extents))))
    columns = [indices.roll([sign * step for step in stride], dims).flatten() for stride in strides for sign in (-1, 1)]
    return torch.stack(columns, 1)
