"""The inputs of a network, as far as they do not depend on its weights for one separation.

An input is a closed path inserted into the straight line. The encoder's *fields* are inserted at each of the r + 1
sites of the line, and all separations share them. Its *start paths* are inserted at the first site only; the last of
those is the empty path, which gives the bare line.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor, nn

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.compiler.allocator import concatenate_chunks
from wilsonzoo.kernels.gauge.paths import PathSum, compute_path_sums
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.kernels.layers.norm_clipping import clip_site_norms
from wilsonzoo.kernels.layout import ceil_div
from wilsonzoo.lattice.geometry import Geometry, build_frame
from wilsonzoo.lattice.paths import (
    build_path,
    build_plaquette,
    build_staple,
    build_straight_line,
    list_clover_leaves,
    list_directions,
    reverse_path,
    to_path_sum,
)
from wilsonzoo.lattice.smearing import Link
from wilsonzoo.lines.layers import EquivariantLinear, WilsonLine, build_layers, compute_wilson_line
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.symmetry import represent_loops, represent_scalars, represent_transverse_hops
from wilsonzoo.schemas.channels import Width, count_fields
from wilsonzoo.schemas.lines import SmearedInputs, count_convolutions, count_working_channels
from wilsonzoo.symmetry.point_groups import PointGroup
from wilsonzoo.symmetry.representations import SignedPermutationRepresentation

_MAX_CHUNK_COUNT = 16
_MIN_CHUNK_SITE_COUNT = 256

FIELD_BOUND = 3.0
"""The norm at which the trunk's first fields are clipped at each site. Their root mean square is about 1.

Smearing leaves rare defects, at which the small field strengths are of order one. Each bilinear layer would square
that, until one site dominated the lattice average.

This value is part of the function of every stored network, but not of its spec: changing it changes their results.
"""


class Encoder(nn.Module):
    """The base class of the input kinds of a network."""

    width: Width
    """The width of the fields that are inserted along the line."""
    staple_weight = 0.0
    start_reach = 0
    """The maximum distance of a start path from the line, in steps."""
    reach = 1
    """The maximum distance, in steps, of the links on which a field depends from its site."""
    working_channels: int
    """The maximum number of channels that `compute_fields` stores at a time."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.dimensions = dimensions

    def list_links(self, axis: int) -> list[Link]:
        """Return all smeared links that the inputs along `axis` need."""
        return self.list_line_links(axis)

    def list_line_links(self, axis: int) -> list[Link]:
        """Return the link in each channel that the start paths refer to. The first ones make the straight line."""
        return [(0, direction) for direction in range(self.dimensions)]

    def compute_fields(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> Tensor:
        """Return the lane field on `slab` that is inserted into lines along `axis`."""
        raise NotImplementedError

    def build_start_paths(self, geometry: Geometry) -> tuple[PathSum, ...]:
        """Return the closed paths that are inserted at the first site of the line of `geometry`."""
        raise NotImplementedError

    def represent_start_paths(self, group: PointGroup) -> SignedPermutationRepresentation:
        """Return how the start paths transform. Only an encoder whose fields have quantum numbers defines this."""
        raise NotImplementedError


class PlaquetteEncoder(Encoder):
    """The inputs of Eq. 8 of arXiv:2604.07226: the oriented spatial plaquettes.

    A plaquette behind a site of the line traces the same path as one ahead of the preceding site, so those are start
    paths. That leaves 24 + 16 r inputs, and the bare line.
    """

    start_reach = 1

    def __init__(self, dimensions: int) -> None:
        super().__init__(dimensions)
        self.working_channels = len(self.build_field_paths(0))
        self.width = self.working_channels

    def build_field_paths(self, axis: int) -> tuple[PathSum, ...]:
        """Return the plaquettes that are inserted at every site of a line along `axis`."""
        return self._build_plaquettes(axis, behind=False)

    def compute_fields(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> Tensor:
        wider = slab.add_margin(1)
        return slab.sum_paths(block.select_links(self.list_links(axis), wider), wider, self.build_field_paths(axis))

    def build_start_paths(self, geometry: Geometry) -> tuple[PathSum, ...]:
        return *self._build_plaquettes(geometry.axis, behind=True), to_path_sum(())

    def _build_plaquettes(self, axis: int, *, behind: bool) -> tuple[PathSum, ...]:
        directions = list_directions(build_frame(axis, self.dimensions))
        pairs = [(i, j) for i in directions for j in directions if i[0] != j[0]]
        return tuple(to_path_sum(build_plaquette(*pair)) for pair in pairs if ((axis, -1) in pair) == behind)


@dataclass(frozen=True, kw_only=True)
class InputLevels:
    """The numbers of APE steps of each kind of input, and the depths of the staples, as in `SmearedInputs`."""

    base: int
    lines: tuple[int, ...]
    links: tuple[int, ...]
    clovers: tuple[int, ...]
    staples: tuple[int, ...]


class GluonEncoder(Encoder):
    """The loops around a site that enter a trunk, and the start paths. It has no weights."""

    def __init__(self, levels: InputLevels, dimensions: int) -> None:
        super().__init__(dimensions)
        self.levels = levels
        self.start_reach = max(levels.staples, default=0)
        self._trunk_levels = list(dict.fromkeys([levels.base, *levels.links, *levels.clovers]))
        self._level_links = [(level, mu) for level in self._trunk_levels for mu in range(dimensions)]
        self.base_links = self._level_links[:dimensions]
        self.loops = [self._build_gluon_loops(axis) for axis in range(dimensions)]

    def list_links(self, axis: int) -> list[Link]:
        return list(dict.fromkeys([*self._level_links, *self.list_line_links(axis)]))

    def list_line_links(self, axis: int) -> list[Link]:
        return [*self.base_links, *((level, axis) for level in self.levels.lines)]

    def iterate_gluon_fields(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> Iterator[Tensor]:
        """Yield the trunk's inputs on consecutive chunks of the sites of `slab`, which limits their memory."""
        wider = slab.add_margin(1)
        links = block.select_links(self._level_links, wider)
        sites = slab.get_indices_in(wider)
        for chunk in sites.split(max(_MIN_CHUNK_SITE_COUNT, ceil_div(len(sites), _MAX_CHUNK_COUNT))):
            yield compute_path_sums(links, grid=wider.grid, sums=self.loops[axis], finish="antihermitian", at=chunk)

    def build_start_paths(self, geometry: Geometry) -> tuple[PathSum, ...]:
        """Return the line of each other level and each staple, less the base level's line, and the empty path."""
        axis = geometry.axis
        r = geometry.step_count
        line_channels = range(self.dimensions, len(self.list_line_links(axis)))
        lines = (build_straight_line(axis, r, channel - axis) for channel in line_channels)
        sides = list_directions(geometry.frame[1:])
        staples = (build_staple(axis, side, r, depth) for depth in self.levels.staples for side in sides)
        return_path = reverse_path(geometry.reference_path)
        return *(((1.0, steps + return_path), (-1.0, ())) for steps in (*lines, *staples)), to_path_sum(())

    def represent_start_paths(self, group: PointGroup) -> SignedPermutationRepresentation:
        staples = represent_scalars(group, len(self.levels.staples)) * represent_transverse_hops(group)
        return represent_scalars(group, len(self.levels.lines)) + staples + represent_scalars(group, 1)

    def _build_gluon_loops(self, axis: int) -> tuple[PathSum, ...]:
        """Return the plaquettes around a site, and each link out along another level and back along the base level."""
        frame = build_frame(axis, self.dimensions)
        offsets = {level: index * self.dimensions for index, level in enumerate(self._trunk_levels)}
        plaquettes = [
            leaf
            for level in self.levels.clovers
            for plane in combinations(frame, 2)
            for leaf in list_clover_leaves(*plane, offsets[level])
        ]
        link_loops = [
            build_path(step, offset=offsets[level]) + reverse_path(build_path(step))
            for level in self.levels.links
            for step in list_directions(frame)
        ]
        return tuple(map(to_path_sum, plaquettes + link_loops))


class Trunk(GluonEncoder):
    """A network on the gluon fields around one site: the paper's layers at r = 0, with the base level's links.

    Fields from neighbouring smearing levels are nearly parallel, so the first weights refer to the orthonormal
    combinations in the rows of `whitening`.
    """

    whitening: Tensor

    def __init__(self, spec: SmearedInputs, dimensions: int, dtype: torch.dtype, group: PointGroup | None) -> None:
        levels = InputLevels(
            base=spec.base, lines=spec.lines, links=spec.links, clovers=spec.clovers, staples=spec.staples
        )
        super().__init__(levels, dimensions)
        self.spec = spec
        self.staple_weight = spec.staple_weight
        self.width = spec.trunk[-1].width
        loop_count = len(self.loops[0])
        first_width = spec.trunk[0].width
        self.loop_representation = represent_loops(group, self.loops[0]) if group else None
        self.first = EquivariantLinear(first_width, loop_count, dtype, self.loop_representation)
        self.layers = build_layers(first_width, spec.trunk[1:], dimensions, dtype, group)
        self.register_buffer("whitening", torch.eye(loop_count))
        self.reach = 1 + count_convolutions(spec.trunk)
        input_channels = 2 * count_fields(first_width) + len(self._level_links) + loop_count // _MAX_CHUNK_COUNT
        self.working_channels = max(input_channels, count_working_channels(first_width, spec.trunk[1:]))

    def compute_fields(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> Tensor:
        """Return the trunk's outputs on `slab`. Each convolution removes one plane from the margins."""
        margin = self.reach - 1
        wider = slab.add_margin(margin)
        weights = self._compute_first_weights()
        chunks = (
            clip_site_norms(combine_channels(chunk, weights, allowed=self.first.allowed), limit=FIELD_BOUND)
            for chunk in self.iterate_gluon_fields(axis, block, wider)
        )
        psi = concatenate_chunks(chunks, wider.grid.sites, 1)
        line = self._compute_empty_line(axis, block, wider)
        for spec, layer in zip(self.spec.trunk[1:], self.layers, strict=True):
            margin -= count_convolutions([spec])
            narrower = slab.add_margin(margin)
            if narrower == wider:
                psi = layer(psi, line)
            else:
                psi = layer(psi, line, narrower.get_indices_in(wider))
                line = self._compute_empty_line(axis, block, narrower)
                wider = narrower
        return psi

    def _compute_first_weights(self) -> Tensor:
        """Return the weights of the first layer on the gluon fields before whitening."""
        weight = self.first.weight
        precise_dtype = torch.promote_types(weight.dtype, torch.float64)
        product = weight.to(precise_dtype) @ self.whitening.to(precise_dtype)
        weights: Tensor = self.first.projector(product.to(weight.dtype))
        return weights

    def _compute_empty_line(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> WilsonLine:
        geometry = Geometry.along_axis(axis, 0, self.dimensions)
        return compute_wilson_line(block.select_links(self.base_links, slab), slab.grid, geometry)
