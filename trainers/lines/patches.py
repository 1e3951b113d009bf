"""The parts of configurations on which the loss of an interpolator is evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.errors import InputError
from wilsonzoo.execution.plan import plan_slabs
from wilsonzoo.execution.slabs import get_normal_axis
from wilsonzoo.kernels.layout import round_down_to_blocks, round_up_to_blocks, zero_time_slice
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.multihit import compute_multihit_links
from wilsonzoo.lines.correlators import MeasurementRegion
from wilsonzoo.lines.measurement import Orbits
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.lines.static_source import TemporalLines


@dataclass(frozen=True)
class TrainingPatch:
    """A slab of consecutive time slices. The links are smeared on whole slices, so the cut changes no operator."""

    region: MeasurementRegion
    is_periodic: bool

    def compute_correlators(
        self, model: Interpolator, separations: Sequence[int], t_max: int, *, recompute: bool = False
    ) -> Tensor:
        """Return C as `[r, t, i, j]`, averaged over the source times whose loops lie inside the patch."""
        return self._average_sources(model.measure_region(self.region, separations, t_max, recompute=recompute))

    def compute_orbit_correlators(self, model: Interpolator, orbits: Orbits, t_max: int) -> Tensor:
        """Return `compute_correlators` for separations off the axes."""
        return self._average_sources(torch.stack(list(model.measure_orbits(self.region, orbits, t_max).values())))

    def _average_sources(self, sums: Tensor) -> Tensor:
        source_counts = torch.full(sums.shape[1:2], self.region.slice_count, device=sums.device)
        if not self.is_periodic:
            source_counts -= torch.arange(sums.shape[1], device=sums.device)
        return sums / source_counts[:, None, None]


@dataclass(frozen=True)
class PatchSampler:
    """Draws patches for loops up to `t_max`, at least `cut` slices from any boundary in time."""

    model: Interpolator
    t_max: int
    cut: int
    multihit_beta: float | None = None
    """The Wilson coupling for multihit temporal links, or None for thin ones."""

    def draw_patch(
        self, field: GaugeField, axis: int, site_count: int, generator: np.random.Generator
    ) -> TrainingPatch:
        """Return a patch of about `site_count` sites at a random position in `field`, for lines along `axis`."""
        grid = field.grid
        usable_count = field.dims[-1] - 2 * self.cut
        if usable_count <= self.t_max:
            raise InputError(
                f"a cut of {self.cut} leaves {max(usable_count, 0)} time slices, too few for t_max = {self.t_max}"
            )
        slice_count = usable_count
        if site_count < usable_count * grid.sites:
            min_count = round_up_to_blocks(2 * (self.t_max + 1))
            slice_count = min(usable_count, max(round_down_to_blocks(site_count // grid.sites), min_count))
        first_slice = self.cut + int(generator.integers(usable_count - slice_count + 1))
        thickness = site_count * grid.extents[get_normal_axis(axis)] // (slice_count * grid.sites)
        slabs = plan_slabs(self.model.operators.get_footprint(), grid, axis, thickness)
        slab = slabs[generator.integers(len(slabs))]

        slices = self.model.prepare_slices(field, slice(first_slice, first_slice + slice_count))
        if self.multihit_beta:
            temporal = TemporalLines.from_multihit_links(
                compute_multihit_links(slices.links, grid, self.multihit_beta), slices.links
            )
        else:
            temporal = TemporalLines(slices.compute_temporal_links())
        is_periodic = field.boundary == "periodic" and slice_count == field.dims[-1]
        if not is_periodic:  # Zero links on the last slice remove every loop that would wrap around the patch.
            zero_time_slice(temporal.links, slice_count - 1)
        blocks = self.model.smear_blocks(slices, [axis])
        return TrainingPatch(MeasurementRegion(blocks, temporal, slice_count, axis, slab), is_periodic)
