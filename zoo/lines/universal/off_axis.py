"""The learned operators of a separation off the axes.

The line is one unitary path of *segments*: links, and diagonals of a face or a cube whose links are projected means
over their shortest paths. The trunk's fields are inserted where two segments meet, and at both ends.
"""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Displacement, Strides
from wilsonzoo.kernels.compiler.allocator import concatenate_chunks
from wilsonzoo.kernels.gauge.paths import PathProjection, PathSum, compute_path_sums
from wilsonzoo.kernels.layers.bilinear import apply_bilinear_kernel
from wilsonzoo.kernels.layers.hermitian import add_hermitian_parts
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.kernels.layers.path_insertion import InsertionPath, insert_along_path
from wilsonzoo.kernels.layers.product import multiply_by_line
from wilsonzoo.lattice.geometry import list_segments
from wilsonzoo.lattice.paths import build_straight_line, to_path_sum
from wilsonzoo.lines.encoder import InputLevels
from wilsonzoo.lines.off_axis import average_straightest_paths
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.universal.off_axis_head import OffAxisHead
from wilsonzoo.schemas.geometry import has_channel, to_separation


class _Paths(NamedTuple):
    """The path sums of one displacement. Each kind consists of the results of the one before."""

    strides: Strides
    """The distinct segments."""
    steps: tuple[int, ...]
    """The index in `strides` of each segment."""
    segment_links: tuple[PathSum, ...]
    """For each level, from the base level on, the link of each stride."""
    lines: tuple[PathSum, ...]
    """The line of each level."""


class OffAxisNetwork:
    """Evaluates `head` on `slab`, for displacements whose component along its normal is not negative."""

    def __init__(
        self,
        head: OffAxisHead,
        block: SmearedBlock,
        slab: SpatialSlab,
        *,
        levels: InputLevels,
        scale: float,
        channels: Collection[str],
    ) -> None:
        """The features of `block` must extend as far beyond `slab` as the displacements do."""
        assert block.feature_slab
        self._head = head
        self._slab = slab
        self._depths = levels.staples
        self._scale = scale
        self._channels = channels
        self._feature_slab = block.feature_slab
        self._fields = block.get_features(block.feature_slab).detach()
        self._wider = block.feature_slab.add_margin(max(levels.staples, default=0))
        links = [(level, mu) for level in (levels.base, *levels.lines) for mu in range(3)]
        self._links = block.select_links(links, self._wider)
        sides = tuple(to_path_sum(build_straight_line(axis, depth)) for depth in levels.staples for axis in range(3))
        self._sides = [compute_path_sums(self._links, grid=self._wider.grid, sums=sides)] if sides else []

    def compute_operators(self, displacement: Displacement) -> Tensor:
        """Return the operators of the selected channels that `displacement` has, in their order on an axis."""
        grid = self._wider.grid
        paths = _plan_paths(displacement, self._links.shape[2] // 3)
        channels = [channel for channel in self._channels if has_channel(to_separation(displacement), channel)]
        weights = self._head.compute_weights([paths.strides[step] for step in paths.steps], self._scale, channels)
        has_diagonal = any(sum(map(abs, stride)) > 1 for stride in paths.strides)
        finish: PathProjection = "project" if has_diagonal else None
        segment_links = compute_path_sums(self._links, grid=grid, sums=paths.segment_links, finish=finish)
        lines = compute_path_sums(segment_links, grid=grid, sums=paths.lines, strides=paths.strides)
        inserted = self._insert_fields(weights.path, segment_links, paths)
        start_paths = self._compute_start_paths(lines, displacement)
        output_count, factor_count, _ = weights.products.shape
        factors, psi = (
            add_hermitian_parts(combine_channels(start_paths, start_weights), inserted, first=first)
            for first, start_weights in zip((0, factor_count), weights.start.tensor_split([factor_count]), strict=True)
        )
        linear = torch.eye(output_count, output_count + 1).to(weights.products)
        psi = apply_bilinear_kernel(factors, psi, torch.cat([weights.products.flatten(1), linear], 1))
        return multiply_by_line(psi, self._slab.crop_field(lines[:, :, :1], self._wider))

    def _insert_fields(self, weights: Tensor, segment_links: Tensor, paths: _Paths) -> Tensor:
        """Return two packed channels for each row of `weights`: its Hermitian fields, and its anti-Hermitian ones."""
        region = self._feature_slab
        has_phase = self._head.trunk_phases == torch.arange(2)[:, None, None]
        return insert_along_path(
            (weights[:, None] * has_phase.to(weights.device)).flatten(0, 1).flatten(1),
            self._fields,
            region.crop_field(segment_links, self._wider),
            path=InsertionPath(region.grid, paths.strides, paths.steps, self._slab.get_indices_in(region)),
            allowed=has_phase.expand(len(weights), 2, *weights.shape[1:]).flatten(0, 1).flatten(1),
        )

    def _compute_start_paths(self, lines: Tensor, displacement: Displacement) -> Tensor:
        grid = self._wider.grid
        fields = [lines, *self._sides]
        sides = (grid.build_displacement(axis, depth) for depth in self._depths for axis in range(3))
        return compute_path_sums(
            concatenate_chunks(fields, sum(field.shape[2] for field in fields), 2),
            grid=grid,
            sums=_build_start_paths(lines.shape[2], 3 * len(self._depths)),
            strides=(displacement, *sides),
            at=self._slab.get_indices_in(self._wider),
        )


@lru_cache(maxsize=1024)
def _plan_paths(displacement: Displacement, level_count: int) -> _Paths:
    segments = list_segments(displacement)
    strides = tuple(dict.fromkeys(segments))
    steps = tuple(map(strides.index, segments))
    levels = range(level_count)
    return _Paths(
        strides,
        steps,
        tuple(average_straightest_paths(stride, 3 * level) for level in levels for stride in strides),
        tuple(to_path_sum(tuple((level * len(strides) + step, 2 * step) for step in steps)) for level in levels),
    )


@lru_cache(maxsize=16)
def _build_start_paths(level_count: int, side_count: int) -> tuple[PathSum, ...]:
    """Return the start paths of `OffAxisHead`, on the line of each level and then the straight side of each staple."""
    lines = [((level, 0),) for level in range(1, level_count)]
    sides = (
        (level_count + index, 2 + 2 * index + is_backward) for index in range(side_count) for is_backward in (0, 1)
    )
    staples = [((channel, hop), (0, 0), (channel, hop ^ 1)) for channel, hop in sides]
    return *(((1.0, (*steps, (0, 1))), (-1.0, ())) for steps in lines + staples), to_path_sum(())
