"""Kernels whose lanes are the lattice positions of one *shape*: a path or a deformation window.

Links are `[site, channel, component]`, as in `link_rows`. A shape specifies a link by a *descriptor*: its channel,
whether it is traversed backward, and its offset along each of the shape's D axes. Channel D·k + a is the link along
the shape's axis a, in the k-th set of links that the tensor holds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.link_views import ComponentArray
from wilsonzoo.kernels.compiler.tracing import (
    INDEX,
    LANES,
    WORD,
    Value,
    Variable,
    make_constant,
    serial_range,
)
from wilsonzoo.kernels.compiler.views import LaneArray, LaneTable, ScalarArray
from wilsonzoo.kernels.gauge.link_integral import compute_traced_mean, prepare_integration
from wilsonzoo.kernels.layout import select_lane_count
from wilsonzoo.kernels.observables.link_rows import (
    SUM_SIZES,
    count_row_colours,
    pack_matrix,
    pack_rows,
    unpack_matrix,
    unpack_rows,
)
from wilsonzoo.kernels.operator import Operator

Plane = tuple[int, ...]
"""The lattice axis that corresponds to each axis of a shape."""

_CHANNEL_COLUMN = 0
_BACKWARD_COLUMN = 1
_OFFSET_COLUMN = 2

_MIN_LINKS_PER_WORKER = 8000


class PlacementTables(NamedTuple):
    """The arguments of `build_link_reader` that describe `Placements`."""

    origins: Tensor
    """`[group, coordinate, lane]`, padded with zeros."""
    planes: Tensor
    """`[plane, axis]`."""
    extents_and_strides: Tensor
    """`[2, axis]`: the extent and the site stride of each lattice axis."""

    @property
    def item_count(self) -> int:
        """The number of kernel items: one for each plane and each group of origins."""
        return len(self.planes) * len(self.origins)

    @property
    def lane_count(self) -> int:
        return self.origins.shape[-1]


@dataclass(frozen=True, eq=False)
class Placements:
    """Each of `planes` at each of `origins` `[origin, coordinate]`, on a lattice of extents `dims`."""

    dims: tuple[int, ...]
    planes: tuple[Plane, ...]
    origins: Tensor
    _tables: dict[int, PlacementTables] = field(default_factory=dict, init=False)

    def split(self, max_count: int) -> list[Self]:
        """Divide the origins into consecutive batches of at most `max_count`, or of one if that is zero."""
        if len(self.origins) <= max_count:
            return [self]
        return [replace(self, origins=origins) for origins in self.origins.split(max(1, max_count))]

    def get_tables(self, device: torch.device) -> PlacementTables:
        """Return the cached tables with the number of lanes that is fastest on `device`."""
        lane_count = select_lane_count(LANES, device)
        if lane_count not in self._tables:
            geometry = torch.tensor([self.dims, self._list_site_strides()])
            origins = pack_samples(self.origins.int(), lane_count)
            self._tables[lane_count] = PlacementTables(origins, torch.tensor(self.planes), geometry)
        return self._tables[lane_count]

    def unpack_samples(self, packed_samples: Tensor) -> Tensor:
        """Return a kernel's output `packed_samples` `[item, component, lane]` as `[plane, origin, component]`."""
        return packed_samples.mT.reshape(len(self.planes), -1, packed_samples.shape[1])[:, : len(self.origins)]

    def gather_links(self, links: Tensor, descriptors: Tensor) -> Tensor:
        """Return complex `[plane, origin, descriptor, Nc, Nc]`, as `build_link_reader` does in a kernel."""
        tables = (self.planes, self.dims, self._list_site_strides())
        planes, extents, strides = (torch.tensor(table, device=links.device) for table in tables)
        descriptors = descriptors.to(links.device)
        offsets = descriptors[:, _OFFSET_COLUMN:][:, planes.argsort(1)].movedim(1, 0)[:, None]
        sites = ((self.origins.to(planes)[:, None] + offsets) % extents * strides).sum(-1)
        shape_channels = descriptors[:, _CHANNEL_COLUMN]
        shape_axes = shape_channels % len(self.dims)
        U = unpack_rows(links[sites, (planes[:, shape_axes] + shape_channels - shape_axes)[:, None]])
        return torch.where(descriptors[:, _BACKWARD_COLUMN, None, None] > 0, U.mH, U)

    def _list_site_strides(self) -> list[int]:
        return [math.prod(self.dims[:axis]) for axis in range(len(self.dims))]


def pack_samples(samples: Tensor, lane_count: int) -> Tensor:
    """Return `samples` `[…, origin, component]` as `[item, component, lane]`, padded with zeros."""
    padded = torch.nn.functional.pad(samples, (0, 0, 0, -samples.shape[-2] % lane_count))
    return padded.reshape(-1, lane_count, samples.shape[-1]).mT.contiguous()


def build_link_reader(
    item: Value,
    links: ComponentArray,
    origins: LaneTable,
    planes: ScalarArray,
    extents_and_strides: ScalarArray,
    dimensions: int,
) -> Callable[..., Matrix]:
    """Return a function that loads the link of a descriptor at each origin of `item`.

    No offset in a descriptor may exceed the lattice extent.
    """
    plane = planes.get_view(item // origins.shape[0])
    origin = origins.get_view(item % origins.shape[0])
    axes = [
        (
            origin.get_view(plane[k]).load_words(),
            extents_and_strides[0, plane[k]].to(WORD),
            extents_and_strides[1, plane[k]].to(WORD),
        )
        for k in range(dimensions)
    ]

    def read_link(descriptor: ScalarArray, *, is_forward: bool = False) -> Matrix:
        site = make_constant(0, WORD)
        for k, (start, extent, stride) in enumerate(axes):
            offset = descriptor[_OFFSET_COLUMN + k].to(WORD)
            coordinate = start + (offset + extent).where(offset < 0, offset)
            site = site + (coordinate - extent).where(coordinate >= extent, coordinate) * stride
        shape_axis = descriptor[_CHANNEL_COLUMN] % dimensions
        channel = plane[shape_axis] + descriptor[_CHANNEL_COLUMN] - shape_axis
        U = unpack_matrix(links.gather_components([lane.to(INDEX) for lane in site.extract_lanes()], channel))
        return U if is_forward else U.conjugate_if(descriptor[_BACKWARD_COLUMN] > 0)

    return read_link


def _compute_reference(links: Tensor, /, *, placements: Placements, paths: Tensor, size: int | None = None) -> Tensor:
    product = placements.gather_links(links, paths[:, 0])
    for step in range(1, paths.shape[1]):
        product = product @ placements.gather_links(links, paths[:, step])
    total = product.sum(2)
    if size == 1:
        return total.diagonal(0, -2, -1).real.mean(-1, keepdim=True)
    return pack_rows(total, size or SUM_SIZES[total.shape[-1]])


def _sum_traced_paths(read_link: Callable[..., Matrix], paths: ScalarArray, link_size: int) -> Matrix:
    total = Variable(Matrix.from_scalar(0, count_row_colours(link_size)))
    for path in serial_range(paths.shape[0]):
        product = Variable(pack_matrix(read_link(paths.get_view(path, 0)), link_size))
        for step in serial_range(paths.shape[1], start=1):
            product.value = pack_matrix(unpack_matrix(product.value) @ read_link(paths.get_view(path, step)), link_size)
        total.value = total.value + unpack_matrix(product.value)
    return total.value


@Kernel
def _sum_placed_paths(
    item: Value,
    links: ComponentArray,
    origins: LaneTable,
    planes: ScalarArray,
    extents_and_strides: ScalarArray,
    paths: ScalarArray,
    out: LaneArray,
    *,
    dimensions: int,
) -> None:
    read_link = build_link_reader(item, links, origins, planes, extents_and_strides, dimensions)
    total = _sum_traced_paths(read_link, paths, links.item_shape[0])
    size = out.item_shape[0]
    out[item] = [total.compute_real_trace() * (1 / len(total.rows))] if size == 1 else pack_matrix(total, size)


def _run_forward(links: Tensor, /, *, placements: Placements, paths: Tensor, size: int | None = None) -> Tensor:
    tables = placements.get_tables(links.device)
    size = size or SUM_SIZES[count_row_colours(links.shape[-1])]
    out = allocate_tensor(tables.item_count, size, tables.lane_count, device=links.device)
    grain_size = max(1, _MIN_LINKS_PER_WORKER // paths.shape[:2].numel())
    _sum_placed_paths(len(out), links, *tables, paths, out, grain_size=grain_size, dimensions=len(placements.dims))
    return placements.unpack_samples(out)


sum_paths_at_origins = Operator(_compute_reference, _run_forward)
"""Return the sum of the products of `links` along `paths` `[path, step, descriptor]`, as `[plane, origin, component]`.

`size` is the number of components, by default that of any sum. A `size` of 1 selects Re tr / Nc.
"""


@Kernel
def _integrate_placed_links(
    item: Value,
    links: ComponentArray,
    origins: LaneTable,
    planes: ScalarArray,
    extents_and_strides: ScalarArray,
    link: ScalarArray,
    staples: ScalarArray,
    scale: Value,
    nodes: ScalarArray,
    out: LaneArray,
    *,
    dimensions: int,
) -> None:
    read_link = build_link_reader(item, links, origins, planes, extents_and_strides, dimensions)
    U = read_link(link)
    mean = compute_traced_mean(U, _sum_traced_paths(read_link, staples, links.item_shape[0]), scale, nodes)
    out[item] = [component for matrix in (U, mean) for component in pack_matrix(matrix, out.item_shape[0] // 2)]


def integrate_placed_links(links: Tensor, placements: Placements, link: Tensor, staples: Tensor, beta: float) -> Tensor:
    """Return the link of the descriptor `link` and its mean, as sums `[plane, origin, 2, component]` in float32.

    The mean is under the Wilson action at `beta`, with the paths `staples` fixed.
    """
    tables = placements.get_tables(links.device)
    colours = count_row_colours(links.shape[-1])
    out = allocate_tensor(tables.item_count, 2 * SUM_SIZES[colours], tables.lane_count, device=links.device)
    arguments = (links.float(), *tables, link, staples, *prepare_integration(beta, colours, len(staples)), out)
    _integrate_placed_links(len(out), *arguments, dimensions=len(placements.dims))
    return torch.unflatten(placements.unpack_samples(out), -1, (2, -1))
