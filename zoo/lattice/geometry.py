"""The orientation of a pair of static sources on the lattice."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import permutations, product
from typing import Self

import torch
from torch import Tensor

from wilsonzoo.grid import Displacement
from wilsonzoo.kernels.gauge.paths import PathSteps
from wilsonzoo.lattice.paths import build_straight_line
from wilsonzoo.schemas.geometry import Separation, get_vector


def build_frame(axis: int, dimensions: int) -> tuple[int, ...]:
    """Return the lattice axes in the order in which operators number them: `axis` first, then in cyclic order."""
    return tuple((axis + k) % dimensions for k in range(dimensions))


def list_orientations(separation: Separation, dimensions: int) -> list[Displacement]:
    """Return the rotations and reflections of `separation`. Of two opposite ones, which give equal loops, only one."""
    displacements = {
        tuple(sign * component for sign, component in zip(signs, components, strict=True))
        for components in permutations(get_vector(separation)[:dimensions])
        for signs in product((1, -1), repeat=dimensions)
    }
    return sorted(displacement for displacement in displacements if displacement >= (0,) * dimensions)


def list_segments(displacement: Displacement) -> list[Displacement]:
    """Return the steps of the path that stays nearest to the line along `displacement`.

    Links that the line reaches at the same point are one diagonal step, so the path has all symmetries of the line.
    """
    segments: dict[Fraction, list[int]] = {}
    for axis, length in enumerate(displacement):
        for step in range(abs(length)):
            midpoint = Fraction(2 * step + 1, 2 * abs(length))
            segments.setdefault(midpoint, [0] * len(displacement))[axis] = length // abs(length)
    return [tuple(segments[midpoint]) for midpoint in sorted(segments)]


def build_normals(displacement: Displacement) -> Tensor:
    """Return two orthonormal vectors across `displacement`. On a face diagonal the first lies in that face."""
    along = torch.tensor(displacement, dtype=torch.float64)
    first = torch.linalg.cross(along, torch.eye(3, dtype=torch.float64)[along.abs().argmin()])
    return torch.nn.functional.normalize(torch.stack([first, torch.linalg.cross(along, first)]))


@dataclass(frozen=True)
class Geometry:
    """One orientation of a separation on an axis."""

    displacement: Displacement
    """From the first source to the second."""
    frame: tuple[int, ...]
    """The lattice axis that corresponds to each axis of the separation's point group."""
    reference_path: PathSteps
    """The path of the Wilson line S between the sources."""

    @classmethod
    def along_axis(cls, axis: int, r: int, dimensions: int) -> Self:
        """Return the straight line of `r` steps along `axis`, in `dimensions` spatial dimensions."""
        displacement = tuple(r if mu == axis else 0 for mu in range(dimensions))
        return cls(displacement, build_frame(axis, dimensions), build_straight_line(axis, r))

    @property
    def axis(self) -> int:
        return self.frame[0]

    @property
    def step_count(self) -> int:
        return len(self.reference_path)
