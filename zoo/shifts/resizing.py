"""The shift field of a window, transferred to another loop size. Along a long side it hardly varies."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from wilsonzoo.shifts.region import DeformationRegion

type Size = tuple[int, int]


def measure_size_distance(first: Size, second: Size) -> float:
    """Return the sum of the squared logarithms of the ratios of two loops' sides."""
    return sum(math.log(a / b) ** 2 for a, b in zip(first, second, strict=True))


def find_nearest_size(size: Size, candidates: Iterable[Size]) -> Size:
    return min(candidates, key=lambda candidate: measure_size_distance(size, candidate))


def resize_shifts(shifts: Tensor, source: Size, region: DeformationRegion) -> Tensor:
    """Return `shifts` of the loop `source` for that of `region`. The middle of each side is repeated or removed."""
    for axis, (old_length, length) in enumerate(zip(source, region.size, strict=True)):
        margin = region.box.corner[axis]
        offsets = torch.arange(region.box.shape[axis], device=shifts.device) - margin
        middle = min(old_length, length) // 2
        old_offsets = torch.where(offsets < middle, offsets, (offsets + old_length - length).clamp(min=middle))
        shifts = shifts.index_select(2 + axis, old_offsets + margin)
    return shifts * region.convert_link_mask(region.shiftable, shifts)
