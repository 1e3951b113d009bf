"""Point groups of static sources, with their irreducible representations."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.schemas.channels import CHANNELS, Channel

E_BASIS = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])
"""x² − y² and x² + y² − 2z², normalised."""


@dataclass(frozen=True, eq=False)
class PointGroup:
    """The rotations and reflections that map a set of static sources to itself. Axes follow `Geometry.frame`."""

    elements: NDArray[Any]
    """`[element, 3, 3]`: the matrix that acts on a vector."""
    reverses_paths: NDArray[np.bool_]
    """`[element]`: whether it exchanges quark and antiquark, and so is combined with charge conjugation."""
    irreps: Mapping[str, NDArray[Any]]
    """The matrices `[element, i, j]` of each irreducible representation, by channel label."""

    @property
    def order(self) -> int:
        return len(self.elements)


@cache
def build_d4h() -> PointGroup:
    """Return D4h, the group of a quark and an antiquark on axis 0."""
    orders = [0, 1, 2], [0, 2, 1]
    elements = np.array([np.diag(signs)[order] for order in orders for signs in product((1, -1), repeat=3)])
    irreps: dict[str, NDArray[Any]] = {channel: _build_d4h_irrep(elements, channel) for channel in CHANNELS}
    return PointGroup(elements, elements[:, 0, 0] < 0, irreps)


@cache
def build_cubic_group() -> PointGroup:
    """Return O_h × C, the group of a single site. `build_cubic_matrices` gives its representations."""
    matrices = [np.diag(signs)[list(order)] for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
    return PointGroup(np.array(2 * matrices), np.repeat([False, True], len(matrices)), {})


def build_cubic_matrices(group: PointGroup, name: str) -> NDArray[Any]:
    """Return the matrices `[element, i, j]` of a `CubicRepresentation` or `GluelumpChannel`, restricted to `group`."""
    determinants = np.linalg.det(group.elements).round().astype(int)[:, None, None]
    permutation_signs = np.linalg.det(np.abs(group.elements)).round().astype(int)[:, None, None]
    matrices = {
        "A1": np.ones_like(determinants),
        "A2": permutation_signs,
        "E": E_BASIS @ np.abs(group.elements) @ E_BASIS.T,
        "P": np.abs(group.elements),
        "T1": determinants * group.elements,
        "T2": permutation_signs * determinants * group.elements,
    }[name[:-2]]
    if name[-2] == "-":
        matrices = matrices * determinants
    if name[-1] == "-":
        matrices = matrices * np.where(group.reverses_paths, -1, 1)[:, None, None]
    return np.asarray(matrices)


def _build_d4h_irrep(elements: NDArray[Any], channel: Channel) -> NDArray[Any]:
    """Each element is one of C4v, which fixes both sources, times the inversion if it exchanges them."""
    parity = elements[:, :1, :1]
    transverse = elements[:, 1:, 1:] * parity
    axis_exchange_sign = np.where(transverse[:, :1, :1] != 0, 1, -1)
    determinant = transverse[:, :1, :1] * transverse[:, 1:, 1:] - transverse[:, :1, 1:] * transverse[:, 1:, :1]
    matrices = {"Sigma": np.ones_like(parity), "Pi": transverse, "Delta": axis_exchange_sign}[channel.split("_")[0]]
    if channel.endswith(("-", "'")):
        matrices = matrices * determinant
    if "_u" in channel:
        matrices = matrices * parity
    return np.asarray(matrices)
