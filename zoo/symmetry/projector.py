"""The projection of a weight matrix onto the linear maps that commute with a point group."""

import numpy as np
import torch
from torch import Tensor, nn

from wilsonzoo.errors import InputError
from wilsonzoo.symmetry.representations import SignedPermutationRepresentation


class EquivariantProjector(nn.Module):
    """Averages weights `[output, term]` over the group, so that for any weights the result transforms as `outputs`."""

    _orbit: Tensor
    _sign: Tensor
    _averaging_factor: Tensor

    def __init__(self, outputs: SignedPermutationRepresentation, terms: SignedPermutationRepresentation) -> None:
        super().__init__()
        pairs = outputs * terms
        orbit = pairs.image.min(0)
        # Where elements map a weight to the first member of its orbit with both signs, the weight is zero.
        sign = np.sign((pairs.sign * (pairs.image == orbit)).sum(0))
        averaging_factor = sign / np.bincount(orbit)[orbit]
        self.allowed = torch.from_numpy(sign != 0).view(outputs.dimension, terms.dimension)
        """`[output, term]`: False for the weights that the symmetry sets to zero."""
        self.register_buffer("_orbit", torch.from_numpy(orbit), persistent=False)
        self.register_buffer("_sign", torch.from_numpy(sign).float(), persistent=False)
        self.register_buffer("_averaging_factor", torch.from_numpy(averaging_factor).float(), persistent=False)

    def forward(self, weights: Tensor) -> Tensor:
        contributions = weights.flatten() * self._averaging_factor
        means = torch.zeros_like(contributions).index_add(0, self._orbit, contributions)
        return (means.index_select(0, self._orbit) * self._sign).view_as(weights)

    def extract_independent(self, weights: Tensor) -> Tensor:
        """Return the entries of the projected `weights` from which the symmetry fixes all others."""
        projected: Tensor = self(weights)
        return projected.flatten()[self._find_independent()]

    def expand_independent(self, entries: Tensor) -> Tensor:
        """Return the weights `[output, term]` whose `extract_independent` is `entries`."""
        independent = self._find_independent()
        if len(entries) != len(independent):
            raise InputError(f"expected {len(independent)} independent entries of a matrix, got {len(entries)}")
        weights = entries.new_zeros(len(self._orbit)).index_copy(0, independent, entries)
        return (weights[self._orbit] * self._sign).view(self.allowed.shape)

    def _find_independent(self) -> Tensor:
        indices: Tensor = self._orbit[self._sign != 0].unique()
        return indices
