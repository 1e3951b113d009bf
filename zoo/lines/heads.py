"""The part of a network that belongs to one separation: from the encoder's fields to the operators φ_i."""

import torch
from torch import Tensor, nn

from wilsonzoo.kernels.layers.insertion import insert_fields
from wilsonzoo.kernels.layers.product import multiply_by_line
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lines.encoder import Encoder
from wilsonzoo.lines.layers import EquivariantLinear, WilsonLine, build_layers
from wilsonzoo.lines.symmetry import represent_fields, represent_positions
from wilsonzoo.schemas.channels import OutputWidth, count_fields
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.symmetry.point_groups import PointGroup


class InputLayer(EquivariantLinear):
    """The weights of `insert_along_line`, followed by those of the encoder's start paths."""

    def __init__(
        self, encoder: Encoder, r: int, width: OutputWidth, dtype: torch.dtype, group: PointGroup | None
    ) -> None:
        geometries = [Geometry.along_axis(axis, r, encoder.dimensions) for axis in range(encoder.dimensions)]
        self.start_paths = {geometry: encoder.build_start_paths(geometry) for geometry in geometries}
        self.start_path_count = len(self.start_paths[geometries[0]])
        terms = None
        if group:
            inserted = represent_positions(group, r) * represent_fields(group, encoder.width)
            terms = inserted + encoder.represent_start_paths(group)
        super().__init__(width, (r + 1) * count_fields(encoder.width) + self.start_path_count, dtype, terms)

    def forward(self, fields: Tensor, start_fields: Tensor, line: WilsonLine) -> Tensor:
        return insert_fields(
            self.project_weights(),
            fields,
            start_fields,
            line.links,
            grid=line.grid,
            axis=line.geometry.axis,
            r=line.geometry.step_count,
            allowed=self.allowed,
        )


class SeparationHead(nn.Module):
    """The input layer and the hidden layers of one separation `r`. Heads share no weights."""

    def __init__(self, spec: LinesSpec, encoder: Encoder, r: int, dtype: torch.dtype, group: PointGroup | None) -> None:
        super().__init__()
        self.inputs = InputLayer(encoder, r, spec.inputs.width, dtype, group)
        self.layers = build_layers(spec.inputs.width, spec.layers, encoder.dimensions, dtype, group)

    def forward(self, fields: Tensor, start_fields: Tensor, line: WilsonLine) -> Tensor:
        psi = self.inputs(fields, start_fields, line)
        for layer in self.layers:
            psi = layer(psi, line)
        return multiply_by_line(psi, line.S)
