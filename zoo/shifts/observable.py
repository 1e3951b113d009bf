"""The deformed observable Q of arXiv:2309.00600, which training and `apply` share."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.equations.deformation import (
    compute_corner_shifts,
    compute_deformed_observable,
    compute_link_factors,
    compute_side_shifts,
)
from wilsonzoo.kernels.observables.deformation import evaluate_deformed_loop
from wilsonzoo.kernels.observables.link_rows import orthonormalise_rows
from wilsonzoo.kernels.observables.placements import Placements
from wilsonzoo.kernels.operator import disable_tf32
from wilsonzoo.shifts.region import DeformationRegion

_MAX_REFERENCE_ENTRY_COUNT = 2**26
"""Bounds the memory of the PyTorch definition, which stores each plaquette of each placement."""


class Samples(NamedTuple):
    """The terms of the deformed observable, each of shape `[plane, origin, contour]`."""

    log_weight: Tensor
    """−S(Ũ) + S(U)."""
    deformed_loop: Tensor
    """O(Ũ): the (1,1) element of the loop of shifted links."""

    @property
    def Q(self) -> Tensor:
        """The real part of the deformed observable as `[plane, origin]`. The imaginary part has mean zero."""
        return compute_deformed_observable(self.deformed_loop, self.log_weight).real.mean(-1)


@dataclass(frozen=True)
class Contour:
    """A shift field in the form that the kernel takes; see `kernels.observables.deformation`."""

    region: DeformationRegion
    corners: Tensor
    factors: Tensor

    @classmethod
    @disable_tf32()
    def from_shifts(cls, shifts: Tensor, region: DeformationRegion) -> Self:
        """Convert `shifts` of shape `[i, mu, x, y, …]` on the box of `region`."""
        sides = compute_side_shifts(shifts.flatten(1))

        def select_shifts(link_indices: np.ndarray) -> list[Tensor]:
            indices = torch.from_numpy(link_indices.ravel()).to(shifts.device)
            return [side.index_select(0, indices).view(*link_indices.shape, -1) for side in sides]

        L, R = select_shifts(region.loop.link)
        factors = compute_link_factors(L, R, torch.from_numpy(region.loop.backward > 0).to(shifts.device))
        return cls(region, compute_corner_shifts(*select_shifts(region.plaquettes.T)), factors)

    def sample_observable(
        self, links: Tensor, placements: Placements, beta: float, generator: np.random.Generator
    ) -> Samples:
        """Evaluate the observable once at each of `placements` in `links`, for the Wilson action at `beta`.

        The root's colour frame is Haar-random. Without that, a gauge-fixed configuration would bias the mean.
        """
        plane_count = len(placements.planes)
        frames = generator.standard_normal((plane_count, len(placements.origins), links.shape[-1]))
        frames_by_origin = orthonormalise_rows(torch.from_numpy(frames)).to(links)
        batches = [placements]
        if not evaluate_deformed_loop.has_kernels_for(links):
            batches = placements.split(
                _MAX_REFERENCE_ENTRY_COUNT // (plane_count * links.shape[-1] * self.corners.numel())
            )
        frame_batches = frames_by_origin.split([len(batch.origins) for batch in batches], 1)
        parts = [
            evaluate_deformed_loop(
                self.corners, self.factors, links, batch_frames, placements=batch, window=self.region.tables
            )
            for batch, batch_frames in zip(batches, frame_batches, strict=True)
        ]
        components = torch.unflatten(torch.cat(parts, 1).double(), -1, (2, -1, 2))
        action_change, loop = torch.complex(*components.unbind(-1)).unbind(-2)
        return Samples(beta * action_change, loop)
