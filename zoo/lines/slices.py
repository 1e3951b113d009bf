"""The time slices of a configuration, and their smeared spatial and temporal links."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from wilsonzoo.errors import InputError
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.layers.selection import select_sites_and_channels
from wilsonzoo.kernels.layout import DEFAULT_LANE_COUNT, list_block_slices, to_lanes
from wilsonzoo.lattice.smearing import Link, compute_hyp_temporal_links
from wilsonzoo.schemas.lines import HYP_PARAMETERS, TemporalLinks


def select_stored_links(requested: Sequence[Link]) -> Sequence[Link]:
    """Return the smeared links among `requested`. Thin links are copied only if there are no others."""
    return [link for link in requested if link[0]] or requested


@dataclass(frozen=True)
class SmearedBlock:
    """Smeared spatial links of one block of time slices."""

    rows: Tensor
    """A lane field with a channel for each link in `stored`, without the last row of the matrices."""
    stored: Sequence[Link]
    thin: Tensor
    """The unsmeared links `[t, site, mu, row, col]`. They are not copied into `rows` if that has smeared links."""
    features: Tensor | None = None
    """The lane field that `Operators.iterate_features` has computed for one slab, and that all axes share."""
    feature_slab: SpatialSlab | None = None

    def attach_features(self, features: Tensor, slab: SpatialSlab) -> Self:
        return replace(self, features=features, feature_slab=slab)

    def get_features(self, slab: SpatialSlab) -> Tensor:
        """Return the features on `slab`, which is part of `feature_slab`."""
        assert self.features is not None, "expected a block from `Operators.iterate_features`"
        return slab.crop_field(self.features, self.feature_slab or slab)

    def select_links(self, requested: Sequence[Link], slab: SpatialSlab) -> Tensor:
        """Return a lane field on `slab` with a channel for each of the `requested` links."""
        sites = slab.get_site_indices()
        channels = [self.stored.index(link) if link in self.stored else 0 for link in requested]
        links = select_sites_and_channels(self.rows, sites=sites, channels=torch.tensor(channels))
        for channel, link in enumerate(requested):
            if link not in self.stored:
                thin = self.thin[:, :, link[1], None].index_select(1, sites.to(links.device))
                links[:, :, channel, None] = to_lanes(thin, links.shape[-1])
        return links


@dataclass(frozen=True)
class Slices:
    """Consecutive time slices, in the dtype and on the device of the model."""

    links: Tensor
    """The links, of shape `[t, site, mu, row, col]`."""
    grid: Grid
    lane_count: int = DEFAULT_LANE_COUNT
    """The number of slices in a smeared block."""

    def smear_blocks(
        self, smear_links: Callable[[Tensor, Grid, Sequence[Link]], Tensor], requested: Sequence[Link]
    ) -> list[SmearedBlock]:
        """Apply `smear_links` to each block of slices. The blocks hold `select_stored_links` of `requested`."""
        stored = select_stored_links(requested)
        blocks = [self.links[times, :, :-1] for times in list_block_slices(len(self.links), self.lane_count)]
        rows = (smear_links(to_lanes(block, self.lane_count), self.grid, stored) for block in blocks)
        return [SmearedBlock(block_rows, stored, block) for block_rows, block in zip(rows, blocks, strict=True)]

    def compute_temporal_links(self, kind: TemporalLinks = "thin") -> Tensor:
        """Return the thin or HYP-smeared temporal links, according to `kind`, as a lane field of one channel."""
        if kind == "thin":
            return to_lanes(self.links[:, :, -1:])
        if kind == "multihit":
            raise InputError("multihit links require a test of the action: pass `temporal_links=multihit` to `apply`")
        if len(self.grid.extents) != 3:
            raise InputError(f"HYP links are defined in four dimensions only, got {len(self.grid.extents) + 1}")
        return compute_hyp_temporal_links(self.links, self.grid, HYP_PARAMETERS[kind])
