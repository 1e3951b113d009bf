"""The learned operators of gluelumps: further layers on the trunk, whose traceless outputs are the operators."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.layers.hermitian import expand_traceless
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.lines.operators import OperatorFunction
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.universal.operators import TrunkOperators
from wilsonzoo.lines.universal.trunk import TrunkLayer, list_cubic_labels
from wilsonzoo.schemas.channels import list_field_labels
from wilsonzoo.schemas.universal import GluelumpInputs, get_cubic_representation
from wilsonzoo.symmetry.point_groups import E_BASIS


class GluelumpOperators(TrunkOperators[GluelumpInputs]):
    def build_head(self) -> nn.ModuleList:
        layers = (self.inputs.trunk[-1], *self.inputs.head)
        return nn.ModuleList(TrunkLayer(previous.width, layer) for previous, layer in pairwise(layers))

    def list_site_layers(self) -> list[nn.Module]:
        return [*super().list_site_layers(), *self.network.head.children()]

    def count_output_channels(self) -> int:
        return len(list_field_labels(self.inputs.width))

    def prepare_operators(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> OperatorFunction:
        features = block.get_features(slab)
        return lambda _geometry: expand_traceless(combine_channels(features, self._build_selection().to(features)))

    def _build_selection(self) -> Tensor:
        """Return the weights `[operator, output]` of the selected channels. An E doublet is part of a P triplet."""
        outputs = list_cubic_labels(self.inputs.head[-1].width)
        labels = list_field_labels(self.inputs.width)
        weights = torch.zeros(len(labels), len(outputs), dtype=torch.float64)
        for row, (channel, copy, component) in enumerate(labels):
            assert channel
            first = outputs.index((get_cubic_representation(channel), copy, 0))
            if channel.startswith("E"):
                weights[row, first : first + 3] = torch.from_numpy(E_BASIS[component])
            else:
                weights[row, first + component] = 1
        return weights
