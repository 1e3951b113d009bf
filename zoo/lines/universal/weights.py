"""Equivariant weights that are linear combinations of basis functions of the scale and of r."""

import math
from functools import reduce
from operator import mul

import torch
from torch import Tensor, nn

from wilsonzoo.symmetry.projector import EquivariantProjector
from wilsonzoo.symmetry.representations import SignedPermutationRepresentation as Representation

SCALE_BASIS_SIZE = 3
HEAD_BASIS_SIZE = 7
GROUND_STATE_GAIN = 0.1
"""The first ground-state operator is the straight line plus this multiple of the network's output."""
PROFILE_PARITIES = (1, -1) * 5
"""The sign of each of `compute_profiles` under the exchange of the two sources."""

# The functions below are part of every stored universal network: changing one changes its results.


def compute_scale_basis(scale: float) -> list[float]:
    """Return the polynomials up to second order in ln `scale`."""
    x = math.log(scale)
    return [1, x, x * x - 0.25]


def compute_head_basis(r: float, scale: float) -> list[float]:
    """Return functions of `r` and `scale` that stay bounded as r grows, so that the weights have a limit."""
    x = math.log(scale)
    length = (r - 4 * scale) / (r + 4 * scale)
    return [1, 1.5 * length, 3 * length**2 - 0.5, x, 2 * x * length, x * x - 0.25, 1 / r - 0.25]


def compute_profiles(positions: Tensor, r: float, scale: float) -> Tensor:
    """Return `[profile, position]`: four Legendre polynomials along the line, and three pairs of exponentials.

    The `positions` lie symmetrically between 0 and `r`.
    """
    u = (2 * positions - r) / (r + 2 * scale)
    polynomials = [u**0, 1.7 * u, 3.3 * u**2 - 1.1, 6.6 * u**3 - 4 * u]
    profiles = [polynomial / math.sqrt((r + 2 * scale) * scale) for polynomial in polynomials]
    for decay_length in (0.25, 0.9 * scale, 2.5 * scale):
        decay = 0.7 * torch.exp(-positions / decay_length) / (1 + decay_length)
        profiles += [decay + decay.flip(0), decay - decay.flip(0)]
    return torch.stack(profiles)


class ConditionalWeights(nn.Module):
    """A tensor `[basis function, output, *terms]`. Each factor of the terms has its own axis, which SOAP rotates."""

    def __init__(self, basis_size: int, outputs: Representation, *terms: Representation) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(basis_size, outputs.dimension, *(part.dimension for part in terms)))
        self.projector = EquivariantProjector(outputs, reduce(mul, terms))
        self.allowed = self.projector.allowed

    def forward(self, basis: list[float]) -> Tensor:
        """Return the equivariant weights `[output, term]` for these values of the basis functions."""
        weights: Tensor = self.projector(self.weight.new_tensor(basis) @ self.weight.flatten(1))
        return weights.view(self.allowed.shape)

    @torch.no_grad()
    def add_noise(self, row_norm: float, generator: torch.Generator) -> None:
        """Add random equivariant weights with rows of `row_norm` to those of the constant basis function."""
        noise = self.projector(torch.randn(self.allowed.shape, generator=generator).to(self.weight))
        self.weight[0] += row_norm * nn.functional.normalize(noise).view_as(self.weight[0])
