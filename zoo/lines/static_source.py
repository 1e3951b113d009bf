"""The static quarks' lines, which join the operators of two time slices to a loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from wilsonzoo.errors import InputError
from wilsonzoo.grid import Displacement
from wilsonzoo.kernels.layout import regroup_lanes, to_lanes
from wilsonzoo.kernels.observables.correlation import LoopShape, correlate_operators
from wilsonzoo.kernels.observables.temporal_gauge import compute_temporal_frames, correlate_in_temporal_gauge
from wilsonzoo.schemas.lines import ADJOINT_MULTIHIT_ERROR


@dataclass(frozen=True)
class TemporalLines:
    """Products of one link from each time slice."""

    links: Tensor
    """A lane field of one channel."""
    thin: Tensor | None = None
    """The thin links, if `links` are multihit. At r = 1 the two lines share plaquettes, so the far line uses these."""
    far: Tensor | None = None
    """The links of the far line at the same sites, after `select_loops`."""

    @classmethod
    def from_multihit_links(cls, means: Tensor, links: Tensor) -> Self:
        """Build the lines from `links` `[t, site, mu, row, col]` and their `means` from `compute_multihit_links`."""
        return cls(means, to_lanes(links[:, :, -1:]))

    def select_sites(self, sites: Tensor) -> Self:
        """Return the lines on `sites`."""
        return self._map_fields(lambda field: field.index_select(1, sites.to(field.device)))

    def select_loops(self, sites: Tensor, far_sites: Tensor) -> Self:
        """Return the lines on `sites` and on `far_sites`, which are no neighbours, for a shape without displacement."""
        near, far = (replace(self, thin=None).select_sites(table) for table in (sites, far_sites))
        return replace(near, far=far.links)

    def regroup_lanes(self, slice_count: int, lane_count: int) -> Self:
        """Return the lines of `slice_count` slices in blocks of `lane_count`."""
        return self._map_fields(lambda field: regroup_lanes(field, slice_count, lane_count))

    def fix_gauge(self, slice_count: int, t_max: int, *, is_periodic: bool) -> "TemporalLines":
        """Return the lines in temporal gauge if that is accurate. Their correlators are real and have no gradient."""
        fields = [self.links] if self.thin is None else [self.links, self.thin]
        results = (compute_temporal_frames(field, slice_count, t_max, is_periodic=is_periodic) for field in fields)
        frames = [result for result in results if result is not None]
        return GaugeFixedLines(*frames) if len(frames) == len(fields) else self

    def _map_fields(self, function: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, links=function(self.links), thin=None if self.thin is None else function(self.thin))

    def get_far_links(self, displacement: Displacement) -> Tensor:
        """Return the links of the line at x + `displacement`."""
        if self.far is not None:
            return self.far
        if self.thin is not None and not any(displacement):
            raise InputError(ADJOINT_MULTIHIT_ERROR)
        are_neighbours = sum(map(abs, displacement)) == 1
        return self.thin if are_neighbours and self.thin is not None else self.links

    def compute_correlation(self, phi: Tensor, shape: LoopShape) -> Tensor:
        """Return the correlation matrix of the lane field `phi`, summed over the loops of `shape`."""
        far_links = self.get_far_links(shape.displacement)
        return correlate_operators(
            phi, far_links if far_links is self.links else torch.cat([self.links, far_links], 2), shape=shape
        )


@dataclass(frozen=True)
class GaugeFixedLines(TemporalLines):
    """Temporal lines whose fields are the results of `compute_temporal_frames`."""

    def compute_correlation(self, phi: Tensor, shape: LoopShape) -> Tensor:
        return correlate_in_temporal_gauge(phi, self.links, self.get_far_links(shape.displacement), shape)
