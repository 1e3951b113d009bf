"""Path sums whose straight segments are multiplied out once, and then shared by all paths and sites."""

from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from torch import Tensor

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.gauge.paths import PathSteps, PathSum, compute_path_sums
from wilsonzoo.lattice.paths import to_path_sum


class _Segment(NamedTuple):
    """`length` forward steps along `axis`, on the links in `channel`."""

    channel: int
    axis: int
    length: int


def sum_segmented_paths(links: Tensor, wider: SpatialSlab, slab: SpatialSlab, sums: tuple[PathSum, ...]) -> Tensor:
    """Return `slab.sum_paths(links, wider, sums)`, with one matrix product for each straight segment of a path."""
    segments, segmented_sums = _split_into_segments(sums)
    if not segments:
        return slab.sum_paths(links, wider, sums)
    lines = tuple(to_path_sum(((channel, 2 * axis),) * length) for channel, axis, length in segments)
    return compute_path_sums(
        compute_path_sums(links, grid=wider.grid, sums=lines),
        grid=wider.grid,
        sums=segmented_sums,
        strides=tuple(wider.grid.build_displacement(axis, length) for _, axis, length in segments),
        at=slab.get_indices_in(wider),
    )


@lru_cache(maxsize=256)
def _split_into_segments(sums: tuple[PathSum, ...]) -> tuple[list[_Segment], tuple[PathSum, ...]]:
    """Return the distinct segments of `sums`, and `sums` in steps whose channel and stride is a segment's index."""
    indices: dict[_Segment, int] = {}

    def merge_steps(steps: PathSteps) -> PathSteps:
        merged = []
        for (channel, hop), run in groupby(steps):
            index = indices.setdefault(_Segment(channel, hop // 2, len(list(run))), len(indices))
            merged.append((index, 2 * index + hop % 2))
        return tuple(merged)

    segmented_sums = tuple(tuple((weight, merge_steps(steps)) for weight, steps in path_sum) for path_sum in sums)
    return list(indices), segmented_sums
