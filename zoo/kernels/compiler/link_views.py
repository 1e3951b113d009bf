"""Views of links that are stored one matrix at a time. Each lane gathers the link of a different site."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.tracing import DOUBLE, Index, Value, get_builder, map_values, shuffle_vectors
from wilsonzoo.kernels.compiler.views import View


class MatrixArray(View[Matrix]):
    """Colour matrices `[…, row, column, re/im]` without a lane axis, as in gauge files."""

    item_rank = 3

    def load(self) -> Matrix:
        components = [self.load_scalar(k) for k in range(math.prod(self.item_shape))]
        return Matrix.from_components(components, self.item_shape[1])

    def store(self, item: Matrix) -> None:
        for k, component in enumerate(item.components):
            get_builder().store(component.ir, self.get_address(k))

    def gather(self, sites: list[Value], mu: Index) -> Matrix:
        """Return U_`mu` in float64. `sites` has one site for each lane that the thread holds."""
        if len(sites) == 1:
            return map_values(lambda value: value.to(DOUBLE), self[sites[0], mu])
        links = [self.get_view(site, mu) for site in sites]
        component_count = math.prod(self.item_shape)
        components: list[Value] = []
        for start in range(0, component_count, 4):
            offset = min(start, component_count - 4)  # The last load may overlap the previous one.
            components[offset:] = _load_transposed(links, offset)
        return Matrix.from_components([component.to(DOUBLE) for component in components], self.item_shape[1])


class PackedLinks(MatrixArray):
    """SU(Nc) links `[site, mu, Nc − 1, Nc, re/im]` without their last row.

    A link's size is a multiple of four floats. Loading such vectors and transposing them is faster than gather
    instructions.
    """

    def gather(self, sites: list[Value], mu: Index) -> Matrix:
        """Return U_`mu` with its last row. `sites` has one site for each lane that the thread holds."""
        components = _gather_components([self.get_view(site, mu) for site in sites])
        return Matrix.from_components(components, self.item_shape[1]).reconstruct_last_row()

    def scatter(self, sites: list[Value], mu: Index, matrix: Matrix) -> None:
        """Store `matrix` without its last row as U_`mu`. `sites` has one site for each lane that the thread holds."""
        leading_rows = Matrix(*matrix.rows[:-1])
        if len(sites) == 1:
            self[sites[0], mu] = leading_rows
            return
        links = [self.get_view(site, mu) for site in sites]
        components = leading_rows.components
        for offset in range(0, len(components), 4):
            vectors = _transpose_4x4_blocks([component.ir for component in components[offset : offset + 4]])
            for lane, link in enumerate(links):
                vector = vectors[lane % 4]
                start = lane - lane % 4
                link_vector = shuffle_vectors(vector, vector, list(range(start, start + 4)))
                get_builder().store(link_vector, link.get_address(offset, 4), align=4)


class ComponentArray(View[list[Value]]):
    """Floats `[site, channel, component]`, with a multiple of four components."""

    item_rank = 1

    def gather_components(self, sites: list[Value], channel: Index) -> list[Value]:
        """Return the components in `channel`. `sites` has one site for each lane that the thread holds."""
        return _gather_components([self.get_view(site, channel) for site in sites])


def _gather_components(items: Sequence[View[Any]]) -> list[Value]:
    """Return all components of `items`, with lane k loaded from `items[k]`."""
    components: list[Value] = []
    for offset in range(0, math.prod(items[0].item_shape), 4):
        components += items[0].load_aligned_vector(offset, 4) if len(items) == 1 else _load_transposed(items, offset)
    return components


def _load_transposed(links: Sequence[View[Any]], offset: int) -> list[Value]:
    """Return the four components from `offset` onward, with lane k loaded from `links[k]`."""
    vectors = [get_builder().load(link.get_address(offset, 4), align=4) for link in links]
    return [Value(vector) for vector in _transpose_4x4_blocks([_concatenate_vectors(vectors[k::4]) for k in range(4)])]


def _concatenate_vectors(vectors: list[Any]) -> Any:
    if len(vectors) == 1:
        return vectors[0]
    low = _concatenate_vectors(vectors[: len(vectors) // 2])
    high = _concatenate_vectors(vectors[len(vectors) // 2 :])
    return shuffle_vectors(low, high, list(range(2 * low.type.count)))


def _transpose_4x4_blocks(vectors: list[Any]) -> list[Any]:
    """Transpose the 4×4 block that the four LLVM `vectors` hold in each group of four lanes."""

    def shuffle_groups(first: Any, second: Any, pattern: tuple[int, ...]) -> Any:
        lane_count = first.type.count
        indices = [start + k % 4 + k // 4 * lane_count for start in range(0, lane_count, 4) for k in pattern]
        return shuffle_vectors(first, second, indices)

    pairs = [
        [shuffle_groups(vectors[k], vectors[k + 1], pattern) for k in (0, 2)]
        for pattern in ((0, 4, 1, 5), (2, 6, 3, 7))
    ]
    return [shuffle_groups(low, high, pattern) for low, high in pairs for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]
