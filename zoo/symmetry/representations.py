"""Representations of a point group by signed permutations."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.symmetry.point_groups import PointGroup


@dataclass(frozen=True, eq=False)
class SignedPermutationRepresentation:
    """Element g of `group` maps basis vector k to `sign[g, k]` times basis vector `image[g, k]`."""

    group: PointGroup
    image: NDArray[Any]
    sign: NDArray[Any]

    @classmethod
    def from_matrices(cls, group: PointGroup, matrices: NDArray[Any]) -> Self:
        """Convert `matrices` of shape `[element, i, j]`, each with a single entry ±1 in every column."""
        if (np.count_nonzero(matrices, axis=1) != 1).any():
            raise ValueError("expected signed permutation matrices, with one non-zero entry in each column")
        return cls(group, np.abs(matrices).argmax(1), matrices.sum(1))

    @classmethod
    def from_permutations(cls, group: PointGroup, image: NDArray[Any]) -> Self:
        return cls(group, image, np.ones_like(image))

    @classmethod
    def build_trivial(cls, group: PointGroup, dimension: int) -> Self:
        """Return `dimension` copies of the trivial representation."""
        return cls.from_permutations(group, np.tile(np.arange(dimension), (group.order, 1)))

    @property
    def dimension(self) -> int:
        return int(self.image.shape[1])

    def __add__(self, other: Self) -> Self:
        """Return the direct sum, with the basis of `other` last."""
        image = np.hstack([self.image, other.image + self.dimension])
        return type(self)(self.group, image, np.hstack([self.sign, other.sign]))

    def __mul__(self, other: Self) -> Self:
        """Return the tensor product, with the index of `other` fastest."""
        image = self.image[:, :, None] * other.dimension + other.image[:, None]
        sign = self.sign[:, :, None] * other.sign[:, None]
        return type(self)(self.group, image.reshape(self.group.order, -1), sign.reshape(self.group.order, -1))
