"""The learned operators of a spec: one encoder, and a head for each separation."""

import torch
from torch import Tensor

from wilsonzoo.execution.plan import Footprint
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lattice.smearing import Link
from wilsonzoo.lines.encoder import Encoder, PlaquetteEncoder, Trunk
from wilsonzoo.lines.heads import SeparationHead
from wilsonzoo.lines.layers import compute_wilson_line
from wilsonzoo.lines.operators import OperatorFunction, Operators
from wilsonzoo.lines.segments import sum_segmented_paths
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.schemas.channels import count_fields
from wilsonzoo.schemas.lines import LinesSpec, SmearedInputs, count_convolutions, count_working_channels
from wilsonzoo.symmetry.point_groups import build_d4h


class Networks(Operators):
    """The encoder, named `insertions`, and the heads, named "r1", "r2", …. The names are keys of stored weights."""

    insertions: Encoder

    def __init__(self, spec: LinesSpec) -> None:
        super().__init__()
        assert spec.dims and spec.separations
        dtype = torch.complex64 if spec.weights == "complex" else torch.float32
        dimensions = len(spec.dims) - 1
        group = None if isinstance(spec.width, int) else build_d4h()
        encoder: Encoder
        if isinstance(spec.inputs, SmearedInputs):
            encoder = Trunk(spec.inputs, dimensions, dtype, group)
        else:
            encoder = PlaquetteEncoder(dimensions)
        self.insertions = encoder
        self.separations = spec.separations
        for separation in self.separations:
            self.add_module(f"r{separation}", SeparationHead(spec, encoder, separation, dtype, group))
        self.staple_weight = encoder.staple_weight
        margin = count_convolutions(spec.layers)
        head_channels = self.heads[0].inputs.start_path_count + count_working_channels(spec.inputs.width, spec.layers)
        self.footprint = Footprint(
            reach=margin + max(encoder.reach, encoder.start_reach),
            margin=margin,
            shared_channels=count_fields(encoder.width) + len(encoder.list_line_links(0)),
            hidden_channels=max(encoder.working_channels, head_channels),
            output_channels=count_fields(spec.width),
        )

    @property
    def heads(self) -> list[SeparationHead]:
        """The heads, in the order of `separations`."""
        return [self.get_head(separation) for separation in self.separations]

    def get_head(self, separation: int) -> SeparationHead:
        head = self.get_submodule(f"r{separation}")
        assert isinstance(head, SeparationHead)
        return head

    def list_links(self, axis: int, dimensions: int) -> list[Link]:
        return self.insertions.list_links(axis)

    def prepare_operators(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> OperatorFunction:
        encoder = self.insertions
        head_slab = slab.add_margin(self.footprint.margin)
        start_slab = head_slab.add_margin(encoder.start_reach)
        fields = encoder.compute_fields(axis, block, head_slab)
        links = block.select_links(encoder.list_line_links(axis), head_slab)

        def compute_operators(geometry: Geometry) -> Tensor:
            head = self.get_head(geometry.step_count)
            start_links = links
            if start_slab != head_slab:
                # On a thin slab these links are mostly margin, so they are not kept from one separation to the next.
                start_links = block.select_links(encoder.list_line_links(axis), start_slab)
            start_fields = sum_segmented_paths(start_links, start_slab, head_slab, head.inputs.start_paths[geometry])
            phi = head(fields, start_fields, compute_wilson_line(links, head_slab.grid, geometry))
            return slab.crop_field(phi, head_slab)

        return compute_operators
