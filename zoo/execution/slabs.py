"""Parts of a time slice, so that a large lattice need not be processed whole."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.allocator import allocate_like, concatenate_chunks
from wilsonzoo.kernels.gauge.paths import PathProjection, PathSum, compute_path_sums
from wilsonzoo.kernels.layout import ceil_div


def get_normal_axis(line_axis: int) -> int:
    """Return the axis across which a slice is cut into slabs that contain whole lines along `line_axis`."""
    return 1 if line_axis == 0 else 0


@dataclass(frozen=True)
class SpatialSlab:
    """The sites of `slice_grid` whose coordinate along `normal` is in `planes`, modulo the extent.

    The slab's `grid` is periodic, which is wrong across the cut. A quantity that depends on sites n planes away is
    therefore computed on `add_margin(n)`, and then cropped. A slab that is the whole slice needs neither.
    """

    slice_grid: Grid
    normal: int = 0
    planes: range | None = None
    """None for the whole slice."""

    @classmethod
    def partition(cls, slice_grid: Grid, axis: int, thickness: int) -> list[Self]:
        """Divide `slice_grid` into slabs of at most `thickness` planes that contain whole lines along `axis`."""
        normal = get_normal_axis(axis)
        slab_count = ceil_div(slice_grid.extents[normal], thickness)
        if slab_count == 1:
            return [cls(slice_grid)]
        edges = [slice_grid.extents[normal] * k // slab_count for k in range(slab_count + 1)]
        return [cls(slice_grid, normal, range(start, stop)) for start, stop in pairwise(edges)]

    @property
    def grid(self) -> Grid:
        extents = list(self.slice_grid.extents)
        extents[self.normal] = len(self.planes or range(extents[self.normal]))
        return Grid(tuple(extents))

    def get_site_indices(self) -> Tensor:
        """Return the index in `slice_grid` of each site of this slab."""
        extent = self.slice_grid.extents[self.normal]
        indices = torch.arange(self.slice_grid.sites).view(self.slice_grid.extents[::-1])
        return indices.index_select(-1 - self.normal, torch.tensor(self.planes or range(extent)) % extent).flatten()

    def add_margin(self, margin: int) -> Self:
        """Return this slab with `margin` more planes on each side."""
        if self.planes is None:
            return self
        return replace(self, planes=range(self.planes.start - margin, self.planes.stop + margin))

    def append_planes(self, plane_count: int) -> Self:
        """Return this slab with `plane_count` more planes after its last."""
        if self.planes is None:
            return self
        return replace(self, planes=range(self.planes.start, self.planes.stop + plane_count))

    def advance_planes(self, distance: int) -> Self:
        """Return this slab, moved by `distance` planes along its normal."""
        assert self.planes
        return replace(self, planes=range(self.planes.start + distance, self.planes.stop + distance))

    def prepend_planes(self, field: Tensor, previous: Tensor) -> tuple[Tensor, Self]:
        """Return a lane `field` on this slab joined to that of the `previous` planes, and the slab of both."""
        assert self.planes
        plane_count = previous.shape[1] * len(self.planes) // field.shape[1]
        joined = replace(self, planes=range(self.planes.start - plane_count, self.planes.stop))
        shape = [-1 if axis == self.normal else extent for axis, extent in enumerate(self.grid.extents)][::-1]
        parts = (torch.unflatten(part, 1, shape) for part in (previous, field))
        dimension = len(shape) - self.normal
        return concatenate_chunks(parts, plane_count + len(self.planes), dimension).flatten(1, len(shape)), joined

    def crop_last_planes(self, field: Tensor, plane_count: int) -> Tensor:
        """Return the last `plane_count` planes of a lane `field` on this slab."""
        assert self.planes
        return replace(self, planes=self.planes[-plane_count:]).crop_field(field, self)

    def get_indices_in(self, wider: Self) -> Tensor:
        """Return the index in the slab `wider` of each site of this slab."""
        if self.planes is None or wider.planes is None:
            return self.grid.get_site_indices()
        first = self.planes.start - wider.planes.start
        return _build_index_table(SpatialSlab(wider.grid, self.normal, range(first, first + len(self.planes))))

    def sum_paths(self, links: Tensor, wider: Self, sums: tuple[PathSum, ...], finish: PathProjection = None) -> Tensor:
        """Evaluate `compute_path_sums` at the sites of this slab, from the `links` of the slab `wider`."""
        at = None if self.planes is None else self.get_indices_in(wider)
        return compute_path_sums(links, grid=wider.grid, sums=sums, finish=finish, at=at)

    def crop_field(self, field: Tensor, wider: Self) -> Tensor:
        """Return this slab's part of a lane `field` on the slab `wider`."""
        if self.planes is None or wider.planes is None or self == wider:
            return field
        extents = wider.grid.extents
        first = self.planes.start - wider.planes.start
        part = torch.unflatten(field, 1, extents[::-1]).narrow(len(extents) - self.normal, first, len(self.planes))
        return allocate_like(part).copy_(part).flatten(1, len(extents))


@lru_cache(maxsize=16)
def _build_index_table(slab: SpatialSlab) -> Tensor:
    return slab.get_site_indices().int()
