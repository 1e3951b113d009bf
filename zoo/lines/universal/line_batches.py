"""Evaluate the head for all separations at once, on as many lines of sites at a time as fit in a cache."""

from collections.abc import Collection, Iterator, Sequence

import torch
from torch import Tensor

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.compiler.allocator import get_memory_budget_bytes
from wilsonzoo.kernels.compiler.cpu import get_kernel_thread_count
from wilsonzoo.kernels.layers.line_head import Detour, LineHead, LineInputs
from wilsonzoo.kernels.layout import ceil_div
from wilsonzoo.lattice.geometry import build_frame
from wilsonzoo.lattice.paths import build_path, list_directions
from wilsonzoo.lines.encoder import GluonEncoder
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.universal.head import ConditionalHead
from wilsonzoo.schemas.channels import Channel

_BATCH_BYTES_PER_THREAD = 2**25
"""The size of the operators of one batch on a CPU."""


class BatchedHead:
    """A `LineEvaluator` with the present weights of `head`."""

    def __init__(
        self,
        head: ConditionalHead,
        encoder: GluonEncoder,
        separations: Sequence[int],
        scale: float,
        channels: Collection[Channel],
    ) -> None:
        self._head = head
        self._encoder = encoder
        weights = [head.compute_weights(r, scale, channels).weights for r in separations]
        self._line_head = LineHead(weights, separations, head.trunk_phases)

    def __call__(self, axis: int, blocks: Sequence[SmearedBlock], slab: SpatialSlab) -> Iterator[tuple[Tensor, Tensor]]:
        stored = blocks[0].stored
        base_channel = stored.index(self._encoder.base_links[0])
        detours = torch.tensor(self._list_detours(axis, blocks[0]), dtype=torch.int64).view(-1, len(Detour._fields))
        field_order = self._head.rotated_fields[axis]
        inputs = [
            LineInputs(block.get_features(slab), block.rows, base_channel, detours, field_order, axis)
            for block in blocks
        ]
        lines = slab.grid.get_line_table(axis)
        slice_sites = slab.get_site_indices()
        batch_count = ceil_div(self._count_operator_bytes(blocks) * lines.numel(), _get_batch_bytes(blocks[0].rows))
        for sites in lines.tensor_split(min(batch_count, len(lines))):
            yield sites, self._line_head.compute_operators(inputs, slab.slice_grid, sites, slice_sites[sites])

    def _list_detours(self, axis: int, block: SmearedBlock) -> list[Detour]:
        """Return the detours of `GluonEncoder.build_start_paths`."""
        levels = self._encoder.levels
        hops = [hop for _, hop in build_path(*list_directions(build_frame(axis, 3)[1:]))]
        base_channel = block.stored.index((levels.base, axis))
        lines = [Detour(block.stored.index((level, axis))) for level in levels.lines]
        return lines + [Detour(base_channel, hop, depth) for depth in levels.staples for hop in hops]

    def _count_operator_bytes(self, blocks: Sequence[SmearedBlock]) -> int:
        """Return the size of the operators of all separations at one site."""
        matrix_count = len(self._line_head.separations) * self._line_head.output_count * len(blocks)
        return matrix_count * blocks[0].rows[0, 0, 0, 0].nbytes * blocks[0].thin.shape[-1]


def _get_batch_bytes(like: Tensor) -> int:
    if like.is_cpu:
        return _BATCH_BYTES_PER_THREAD * get_kernel_thread_count()
    return int(get_memory_budget_bytes(like.device) / 4)
