"""Maximal trees on a box of sites, which is a window or a whole periodic lattice.

Sites are numbered in C order over the axes, and the link from a site along `axis` is number axis · sites + site.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.schemas.shifts import AXIS_NAMES, Tree

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Box:
    """A rectangular set of sites that contains the loop."""

    shape: tuple[int, ...]
    corner: tuple[int, ...]
    """The coordinates of the loop's corner in the box."""
    periodic: bool

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def unit_vectors(self) -> Indices:
        return np.eye(self.dimensions, dtype=np.int64)

    @cached_property
    def offsets(self) -> Indices:
        """The coordinates `[site, axis]` relative to the loop's corner."""
        return np.asarray(np.indices(self.shape).reshape(self.dimensions, -1).T - self.corner)

    def get_site_indices(self, offsets: Indices) -> Indices:
        """Return the site at each of `offsets` `[…, axis]` from the loop's corner, or −1 outside a window."""
        coordinates = offsets + np.array(self.corner)
        inside = ((coordinates >= 0) & (coordinates < self.shape)).all(-1) | self.periodic
        return np.where(inside, np.ravel_multi_index(tuple(np.moveaxis(coordinates, -1, 0)), self.shape, "wrap"), -1)

    def get_neighbour_indices(self, sites: Indices, axis: int, sign: int = 1) -> Indices:
        """Return the site one step from each of `sites` in the direction `sign` along `axis`, or −1."""
        return self.get_site_indices(self.offsets[sites] + sign * self.unit_vectors[axis])


class Steps(NamedTuple):
    """Steps from the sites `start` to `end`, each along a link or, if `backward`, against it."""

    start: Indices
    end: Indices
    link: Indices
    backward: Indices

    @classmethod
    def from_sites(cls, box: Box, start: Indices, axis: int, sign: int) -> "Steps":
        end = box.get_neighbour_indices(start, axis, sign)
        return cls(start, end, axis * box.sites + (start if sign > 0 else end), np.full(len(start), int(sign < 0)))

    @classmethod
    def concatenate(cls, parts: list["Steps"]) -> "Steps":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select_steps(self, selection: NDArray[np.generic]) -> "Steps":
        """Return the steps that the index array or boolean mask `selection` selects."""
        return Steps(*(column[selection] for column in self))  # type: ignore[index]


def build_loop_steps(box: Box, r: int, t: int) -> Steps:
    """Return the steps around the loop from its corner: `r` along x, `t` along y, and back."""
    sides = []
    position = np.zeros(box.dimensions, np.int64)
    for axis, sign, length in ((0, 1, r), (1, 1, t), (0, -1, r), (1, -1, t)):
        direction = sign * box.unit_vectors[axis]
        sides.append(
            Steps.from_sites(box, box.get_site_indices(position + np.arange(length)[:, None] * direction), axis, sign)
        )
        position += length * direction
    return Steps.concatenate(sides)


def grow_tree(box: Box, layout: Tree, r: int, t: int) -> Steps:
    """Return one step to each site of `box` but the root, parents before children. The first step leaves the root."""
    root = box.get_site_indices(np.array([int(layout.root[0] * r), int(layout.root[1] * t)]) @ box.unit_vectors[:2])
    reached = np.zeros(box.sites + 1, bool)
    parts = []
    reached[root] = reached[-1] = True  # The last entry represents all sites outside a window.
    if layout.along_loop:
        loop = build_loop_steps(box, r, t)
        parts.append(loop.select_steps(np.roll(np.arange(len(loop.link)), -np.argmax(loop.start == root))[:-1]))
        reached[loop.end] = True
    for axes in layout.order:
        frontier = np.flatnonzero(reached[:-1])
        while len(frontier):
            layer = []
            for axis in axes:
                for sign in (1, -1) if layout.growth == "two-sided" else (1,):
                    steps = Steps.from_sites(box, frontier, AXIS_NAMES.index(axis), sign)
                    layer.append(steps.select_steps(~reached[steps.end]))
                    reached[layer[-1].end] = True
            parts += layer
            frontier = Steps.concatenate(layer).end
    return Steps.concatenate(parts)
