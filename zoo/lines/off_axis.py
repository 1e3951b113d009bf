"""The classical operators of a separation off the axes.

A displacement is a multiple of a shortest vector, its *direction*. The line along it is a product of *long links*, each
the mean over the straightest lattice paths along that direction. These paths have all the symmetries of the separation.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, permutations
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Displacement, Strides
from wilsonzoo.kernels.compiler.allocator import concatenate_chunks
from wilsonzoo.kernels.gauge.paths import PathSteps, PathSum, compute_path_sums
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.lattice.geometry import build_normals, list_segments
from wilsonzoo.lattice.paths import build_clover, build_path, list_directions, reverse_path, to_path_sum
from wilsonzoo.lines.slices import SmearedBlock

_PLANES = tuple(combinations(range(3), 2))
_SIDES = list_directions(range(3))


class _Basis(NamedTuple):
    """The smearing levels in the order of a link field's channels, and what is built at each."""

    dimensions: int
    levels: tuple[int, ...]
    lines: tuple[int, ...]
    hybrids: tuple[tuple[int, int], ...]
    """Pairs of a level and the depth of its staples."""


def average_straightest_paths(direction: Displacement, offset: int = 0) -> PathSum:
    """Return the mean of the shortest paths that stay nearest to the line along `direction`, from channel `offset`."""
    segments = list_segments(direction)
    axis_orders = {
        tuple(axis for segment in segments for axis in priority if segment[axis])
        for priority in permutations(range(len(direction)))
    }
    paths = (build_path(*((axis, direction[axis]) for axis in axes), offset=offset) for axes in sorted(axis_orders))
    return tuple((1 / len(axis_orders), path) for path in paths)


class OffAxisLines:
    """Straight lines at the levels `lines`, and at the `hybrids` levels staples and lines with a field strength."""

    def __init__(
        self,
        block: SmearedBlock,
        slab: SpatialSlab,
        reach: int,
        lines: Sequence[int],
        hybrids: Sequence[tuple[int, int]],
    ) -> None:
        """`reach` is the largest component of the displacements that follow."""
        dimensions = len(slab.grid.extents)
        levels = tuple(sorted({*lines, *(level for level, _ in hybrids)}))
        self._basis = _Basis(dimensions, levels, tuple(lines), tuple(hybrids))
        self._slab = slab
        self._wider = slab.add_margin(reach + max((depth for _, depth in hybrids), default=0))
        self._fields = [block.select_links([(level, mu) for level in levels for mu in range(dimensions)], self._wider)]
        if hybrids:
            clovers = tuple(build_clover(*plane, 3 * levels.index(level)) for level, _ in hybrids for plane in _PLANES)
            self._fields.append(
                compute_path_sums(self._fields[0], grid=self._wider.grid, sums=clovers, finish="antihermitian")
            )

    def compute_operators(self, displacement: Displacement) -> Tensor:
        """Return the operators of Σg⁺, and along a diagonal those of Πu and Σu⁻, in their order on an axis."""
        grid = self._wider.grid
        long_links, sums, strides, weights = _plan_operators(self._basis, displacement)
        fields = [*self._fields, compute_path_sums(self._fields[0], grid=grid, sums=long_links)]
        links = concatenate_chunks(fields, sum(field.shape[2] for field in fields), 2)
        paths = compute_path_sums(
            links, grid=grid, sums=sums, strides=strides, at=self._slab.get_indices_in(self._wider)
        )
        return combine_channels(paths, weights.to(paths)) if self._basis.hybrids else paths


@lru_cache(maxsize=1024)
def _plan_operators(
    basis: _Basis, displacement: Displacement
) -> tuple[tuple[PathSum, ...], tuple[PathSum, ...], Strides, Tensor]:
    """Return the long links, the paths on them with their strides, and the weights `[operator, path]`.

    The paths refer to the links of each level, then the field strengths of each hybrid level, then the long links.
    """
    dimensions, levels, lines, hybrids = basis
    count = math.gcd(*displacement)
    direction = tuple(component // count for component in displacement)
    long_links = tuple(average_straightest_paths(direction, dimensions * index) for index in range(len(levels)))
    strides = (*map(tuple, np.eye(dimensions, dtype=int).tolist()), direction, (0,) * dimensions)
    first_strength = dimensions * len(levels)

    def build_line(level: int, length: int = count) -> PathSteps:
        return ((first_strength + len(_PLANES) * len(hybrids) + levels.index(level), 2 * dimensions),) * length

    def build_staple(level: int, side: tuple[int, int], depth: int) -> PathSum:
        outward = build_path(*[side] * depth, offset=dimensions * levels.index(level))
        return to_path_sum(outward + build_line(level) + reverse_path(outward))

    def build_insertion(level: int, channel: int) -> PathSum:
        """Return the field strength in `channel`, in the lowest mode of a string that extends one long link further."""
        insertion = ((channel, 2 * dimensions + 2),)
        return tuple(
            (math.sin(math.pi * (k + 1) / (count + 2)), build_line(level, k) + insertion + build_line(level, count - k))
            for k in range(count + 1)
        )

    sums = [to_path_sum(build_line(level)) for level in lines]
    sums += [build_staple(level, side, depth) for level, depth in hybrids for side in _SIDES]
    normals = list(build_normals(direction)) if hybrids and max(map(abs, direction)) == 1 else []
    for index, (level, _) in enumerate(hybrids if normals else ()):
        sums += [build_insertion(level, first_strength + len(_PLANES) * index + k) for k in range(len(_PLANES))]
    return long_links, tuple(sums), strides, _build_weights(len(lines), len(hybrids), direction, normals)


def _build_weights(line_count: int, level_count: int, direction: Displacement, normals: list[Tensor]) -> Tensor:
    """Return the weights of the lines, of the staples of each hybrid level, and of its insertions."""
    by_level = torch.eye(level_count, dtype=torch.float64)
    lines = torch.eye(line_count, dtype=torch.float64)
    even = torch.kron(by_level, torch.full((1, len(_SIDES)), 1 / len(_SIDES), dtype=torch.float64))
    if not normals:
        return cast(Tensor, torch.block_diag(lines, even))

    def project_plane(first: Tensor, second: Tensor) -> Tensor:
        return torch.stack([first[mu] * second[nu] - first[nu] * second[mu] for mu, nu in _PLANES])

    along = torch.nn.functional.normalize(torch.tensor(direction, dtype=torch.float64), dim=0)
    odd = torch.stack([torch.stack([sign * normal[axis] / 2 for axis, sign in _SIDES]) for normal in normals])
    transverse = torch.stack([project_plane(along, normal) for normal in normals])
    insertions = [torch.kron(by_level, transverse), torch.kron(by_level, project_plane(*normals)[None])]
    return cast(Tensor, torch.block_diag(lines, torch.cat([even, torch.kron(by_level, odd)]), torch.cat(insertions)))
