"""The input of a measurement of the correlation matrix, and its reduction from fields to operators."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.compiler.launch import get_device_copy
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.schemas.channels import SPLIT_CHANNEL, count_components, list_field_labels
from wilsonzoo.schemas.geometry import Separation, has_channel
from wilsonzoo.schemas.lines import locate_blocks


@dataclass(frozen=True)
class MeasurementRegion:
    """The Wilson loops along `axis` that start on `slab`, on `slice_count` time slices that are taken as periodic."""

    blocks: list[SmearedBlock]
    temporal: TemporalLines
    slice_count: int
    axis: int
    slab: SpatialSlab


class ChannelLayout:
    """The relation between the fields at one `separation` and the operators, among which a multiplet counts once."""

    def __init__(self, outputs: Mapping[str | None, int], separation: Separation = 1) -> None:
        """`outputs` is a result of `LinesSpec.get_outputs`."""
        width = {channel: count for channel, count in outputs.items() if has_channel(separation, channel)}
        is_split = width.pop(SPLIT_CHANNEL, None) is not None
        labels = list_field_labels(width)
        components = list(dict.fromkeys((channel, component) for channel, _, component in labels))
        self.groups = tuple(components.index((channel, component)) for channel, _, component in labels)
        """A label for each field. Only fields with the same channel and component correlate."""
        blocks = locate_blocks(outputs)
        self._projection = torch.zeros(len(labels), sum(outputs.values()), dtype=torch.float64)
        for row, (channel, copy, component) in enumerate(labels):
            if is_split and channel == "Pi_u":
                self._projection[row, blocks[SPLIT_CHANNEL if component else channel].start + copy] = 1
            else:
                self._projection[row, blocks[channel].start + copy] = 1 / count_components(channel) ** 0.5

    def average_components(self, C: Tensor) -> Tensor:
        """Reduce `C` `[…, field, field]` to `[…, operator, operator]`. Fields that it lacks at the end are zero."""
        projection = get_device_copy(self._projection, C.device)[: C.shape[-1]].to(C.dtype)
        return projection.T @ C @ projection
