"""The operators of a universal spec: its weights, with one calibration and one selection of channels."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from wilsonzoo.errors import InputError
from wilsonzoo.execution.plan import Footprint
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Displacement
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lattice.smearing import Link
from wilsonzoo.lines.layers import compute_wilson_line
from wilsonzoo.lines.operators import LineEvaluator, OperatorFunction, Operators
from wilsonzoo.lines.segments import sum_segmented_paths
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.universal.head import ConditionalHead
from wilsonzoo.lines.universal.line_batches import BatchedHead
from wilsonzoo.lines.universal.off_axis import OffAxisNetwork
from wilsonzoo.lines.universal.off_axis_head import OffAxisHead
from wilsonzoo.lines.universal.resolution import compute_reach, resolve_encoder, resolve_hop_length
from wilsonzoo.lines.universal.trunk import CubicTrunk, TrunkLayer
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.geometry import Separation
from wilsonzoo.schemas.lines import LinesSpec, count_working_channels
from wilsonzoo.schemas.universal import Calibration, TrunkInputs, UniversalInputs, count_cubic_fields


class UniversalNetwork(nn.Module):
    """The weights, which depend on neither the calibration nor the selected channels."""

    def __init__(self, trunk: CubicTrunk, head: nn.Module, off_axis_head: OffAxisHead | None) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = head
        self.off_axis_head = off_axis_head


class TrunkOperators[Inputs: TrunkInputs](Operators):
    """Operators that are a head on the fields of a `CubicTrunk`. With a `network`, they share its weights."""

    def __init__(self, spec: LinesSpec, network: UniversalNetwork | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.inputs = cast(Inputs, spec.inputs)
        self.network = network or UniversalNetwork(
            CubicTrunk(self.inputs), self.build_head(), self.build_off_axis_head()
        )
        self.staple_weight = self.inputs.staple_weight

    @property
    def calibration(self) -> Calibration:
        """An operator that was calibrated on each configuration would differ between them, and so have no spectrum."""
        if self.inputs.calibration is None:
            raise InputError("the model is not calibrated: use `model.calibrate(field)` once, on any one configuration")
        return self.inputs.calibration

    def build_head(self) -> nn.Module:
        raise NotImplementedError

    def build_off_axis_head(self) -> OffAxisHead | None:
        return None

    def list_site_layers(self) -> list[nn.Module]:
        """Return the modules of `TrunkInputs.site_layers` after the first."""
        return list(self.network.trunk.layers)

    def count_output_channels(self) -> int:
        """Return the number of operators that are stored on a whole slab."""
        return 0

    def get_footprint(self) -> Footprint:
        scale = self.calibration.scale
        layers = self.inputs.site_layers
        hidden_count = max(
            2 * (count_cubic_fields(layer.width) + count_cubic_fields(layer.factors)) for layer in layers
        )
        reach = compute_reach(layers, scale)
        return Footprint(
            reach=max(reach, resolve_encoder(self.inputs, scale).start_reach),
            min_thickness=reach,
            shared_channels=self._count_packed_channels(count_cubic_fields(layers[-1].width)),
            hidden_channels=max(
                self._count_packed_channels(hidden_count),
                count_working_channels(self.spec.inputs.width, self.spec.layers),
            ),
            output_channels=self.count_output_channels(),
            carried_planes=sum(
                2 * resolve_hop_length(layer, scale) * self._count_packed_channels(count_cubic_fields(previous.width))
                for previous, layer in pairwise(layers)
            ),
        )

    def _count_packed_channels(self, field_count: int) -> int:
        """Return how many channels of matrices take the memory of `field_count` packed fields."""
        entry_count = COLOUR_COUNTS[self.spec.group or "SU(3)"] ** 2
        return math.ceil(field_count * math.ceil(entry_count / 2) / entry_count)

    def list_links(self, axis: int, dimensions: int) -> list[Link]:
        return resolve_encoder(self.inputs, self.calibration.scale).list_links(axis)

    def iterate_features(
        self, block: SmearedBlock, slabs: Sequence[SpatialSlab], lookahead: int = 0
    ) -> Iterator[SmearedBlock]:
        """Each plane is computed once: the planes beyond a slab are kept for the next."""
        lookahead = lookahead if slabs[0].planes else 0
        regions = [slabs[0].append_planes(lookahead), *(slab.advance_planes(lookahead) for slab in slabs[1:])]
        layers = cast(list[TrunkLayer], self.list_site_layers())
        stream = self.network.trunk.iterate_fields(block, regions, self.calibration, layers)
        kept: Tensor | None = None

        def attach_next_features(region: SpatialSlab) -> SmearedBlock:
            nonlocal kept
            features = next(stream)
            if kept is not None:
                features, region = region.prepend_planes(features, kept)
            kept = region.crop_last_planes(features, lookahead) if lookahead else None
            return block.attach_features(features, region)

        return map(attach_next_features, regions)


class UniversalOperators(TrunkOperators[UniversalInputs]):
    """Wilson lines along an axis, and with a second head off the axes."""

    def build_head(self) -> ConditionalHead:
        return ConditionalHead(self.inputs, self.spec.layers[0])

    def build_off_axis_head(self) -> OffAxisHead | None:
        width = self.spec.layers[0].width
        assert not isinstance(width, int)
        return OffAxisHead(self.inputs, width) if self.spec.has_off_axis_head else None

    def list_links(self, axis: int, dimensions: int) -> list[Link]:
        axes = range(dimensions) if self.spec.has_off_axis_head else [axis]
        list_axis_links = super().list_links
        return list(dict.fromkeys(link for line_axis in axes for link in list_axis_links(line_axis, dimensions)))

    def prepare_orbits(
        self, block: SmearedBlock, slab: SpatialSlab, separations: Sequence[Separation]
    ) -> Callable[[Displacement], Tensor]:
        head = self.network.off_axis_head
        assert head
        scale = self.calibration.scale
        levels = resolve_encoder(self.inputs, scale).levels
        network = OffAxisNetwork(head, block, slab, levels=levels, scale=scale, channels=self.inputs.channels)
        return network.compute_operators

    def create_line_evaluator(self, separations: Sequence[int]) -> LineEvaluator | None:
        scale = self.calibration.scale
        encoder = resolve_encoder(self.inputs, scale)
        if not all(steps for steps, _ in encoder.list_line_links(0)):  # Thin links are not among the smeared rows.
            return None
        return BatchedHead(cast(ConditionalHead, self.network.head), encoder, separations, scale, self.inputs.channels)

    def prepare_operators(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> OperatorFunction:
        scale = self.calibration.scale
        encoder = resolve_encoder(self.inputs, scale)
        fields = block.get_features(slab)
        start_slab = slab.add_margin(encoder.start_reach)
        links = block.select_links(encoder.list_line_links(axis), slab)

        def compute_operators(geometry: Geometry) -> Tensor:
            # On a thin slab the wider links are mostly margin, so they are not kept from one separation to the next.
            start_links = links if start_slab == slab else block.select_links(encoder.list_line_links(axis), start_slab)
            start_fields = sum_segmented_paths(start_links, start_slab, slab, encoder.build_start_paths(geometry))
            line = compute_wilson_line(links, slab.grid, geometry)
            phi: Tensor = self.network.head(fields, start_fields, line, scale, self.inputs.channels)
            return phi

        return compute_operators
