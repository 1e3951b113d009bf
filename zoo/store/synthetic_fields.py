"""The small gauge fields on which a test vector is evaluated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.lattice.field import GaugeField

DISTINCT_LINK_COUNT = 127
"""A prime, so that neighbouring links differ on every lattice."""


@dataclass(frozen=True)
class FieldFactory:
    """Builds fields whose links repeat `matrices` `[n, row, col]`, with a random gauge transformation if requested."""

    matrices: Tensor
    transformed: bool
    max_site_count: int
    """The volume above which a model's outputs must be computed without a field."""

    def build_field(self, dims: Sequence[int], fixed_sites: np.ndarray | None = None) -> GaugeField:
        """Return a field with extents `dims`. The gauge transformation is 1 at the `fixed_sites` `[site, axis]`."""
        U = _tile_matrices(self.matrices, (*dims[::-1], len(dims)))
        if self.transformed:
            colour_count = U.shape[-1]
            g = _tile_matrices(draw_group_elements(DISTINCT_LINK_COUNT + 4, colour_count, 10), dims[::-1])
            if fixed_sites is not None:
                g[tuple(torch.from_numpy(fixed_sites % dims).T.flip(0))] = torch.eye(colour_count, dtype=g.dtype)
            U = torch.stack([g @ U[..., mu, :, :] @ g.roll(-1, -3 - mu).mH for mu in range(len(dims))], -3)
        return GaugeField(U)


def draw_group_elements(count: int, colour_count: int, scale: float) -> Tensor:
    """Return SU(Nc) matrices exp(`scale` X) `[count, row, col]` for Gaussian X in the algebra, seeded by `count`."""
    generator = torch.Generator().manual_seed(count)
    gaussian = torch.randn(count, colour_count, colour_count, dtype=torch.complex128, generator=generator)
    X = (gaussian - gaussian.mH) / 2
    X = X - torch.eye(colour_count) * X.diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
    return torch.matrix_exp(scale * X).contiguous()


def _tile_matrices(matrices: Tensor, shape: Sequence[int]) -> Tensor:
    return matrices[torch.arange(math.prod(shape)).view(*shape) % len(matrices)]
