"""Correlators by the multilevel algorithm: operators on the fixed slices, joined by lines averaged over each slab."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.kernels.observables.correlation import LoopShape
from wilsonzoo.kernels.observables.two_line_tensor import compute_averaged_correlation
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.multihit import compute_multihit_links
from wilsonzoo.lattice.multilevel import iterate_sub_updates, multiply_across_slabs
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.schemas.geometry import Separation
from wilsonzoo.schemas.run import LinesMeasurement


@dataclass(frozen=True)
class SampledLines(TemporalLines):
    """Temporal lines whose links each cross a whole slab, with one channel for each sub-update.

    A loop averages the product of its two lines over the sub-updates.
    """

    def fix_gauge(self, slice_count: int, t_max: int, *, is_periodic: bool) -> TemporalLines:
        return self

    def compute_correlation(self, phi: Tensor, shape: LoopShape) -> Tensor:
        return compute_averaged_correlation(phi, self.links, self.get_far_links(shape.displacement), shape=shape)


def compute_multilevel_correlators(
    model: Interpolator, field: GaugeField, links: Tensor, measurement: LinesMeasurement, memory: float | None = None
) -> dict[Separation, Tensor]:
    """Return the result of `Interpolator.correlators`, with zeros where t is no multiple of the slab thickness.

    `links` are those of `field` as `[t, site, mu, row, col]`, in the model's precision and on its device.
    """
    time_step = measurement.time_step
    coarse_field = _build_coarse_field(field, links, measurement.time_step)
    lines = _sample_temporal_lines(field, links, measurement)
    matrices = model.correlators(coarse_field, measurement.separations, measurement.t_max // time_step, lines, memory)
    padded = {r: C.new_zeros(measurement.t_max + 1, *C.shape[1:]) for r, C in matrices.items()}
    for r, C in matrices.items():
        padded[r][::time_step] = C
    return padded


def _build_coarse_field(field: GaugeField, links: Tensor, thickness: int) -> GaugeField:
    """Return the lattice of every `thickness`-th time slice of `links`, on which the network is evaluated."""
    coarse_links = torch.cat([links[::thickness, :, :-1], multiply_across_slabs(links[:, :, -1:], thickness)], 2)
    return GaugeField(torch.unflatten(coarse_links, 1, field.grid.extents[::-1]))


def _sample_temporal_lines(field: GaugeField, links: Tensor, measurement: LinesMeasurement) -> SampledLines:
    """Return the lines across each slab for `links` and each sub-update, keyed on the fingerprint of `field`."""
    assert measurement.wilson_beta is not None
    assert measurement.multilevel is not None
    beta = measurement.wilson_beta
    grid = field.grid
    key = int(field.fingerprint[:16], 16) >> 1
    multihit_flags = _list_multihit_flags(measurement.temporal_links == "multihit", measurement.separations)
    line_samples: list[Tensor] = []
    samples = iterate_sub_updates(links, grid, beta, measurement.time_step, measurement.multilevel, key=key)
    for sample_index, sample in enumerate(samples):
        for flag_index, multihit in enumerate(multihit_flags):
            temporal = (
                from_lanes(compute_multihit_links(sample, grid, beta))[: len(links)] if multihit else sample[:, :, -1:]
            )
            lines = to_lanes(multiply_across_slabs(temporal, measurement.time_step))
            if sample_index == 0:
                shape = *lines.shape[:2], measurement.multilevel + 1, *lines.shape[3:]
                line_samples.append(allocate_tensor(*shape, dtype=lines.dtype, device=lines.device))
            line_samples[flag_index][:, :, sample_index] = lines[:, :, 0]
    return SampledLines(*line_samples)


def _list_multihit_flags(multihit: bool, separations: Sequence[Separation]) -> list[bool]:
    """Return, for each required field of `SampledLines`, whether it consists of multihit links."""
    return [True, False] if multihit and 1 in separations else [multihit]
