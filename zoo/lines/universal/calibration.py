"""Adapt a universal spec to an ensemble, from one of its configurations."""

from collections.abc import Iterable
from typing import Any

from wilsonzoo.errors import InputError
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.layout import round_up_to_blocks
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.scale import estimate_spacing
from wilsonzoo.lines.slices import Slices, SmearedBlock
from wilsonzoo.lines.universal.operators import TrunkOperators
from wilsonzoo.schemas.base import format_suggestion
from wilsonzoo.schemas.universal import Calibration

SPACING_TOLERANCE = 1.12
"""The factor by which a measured spacing may lie outside the trained range. One small configuration scatters by 7%."""
CLASSICAL_SPACINGS = (0.03, 0.2)
"""The spacings in fm to which classical smearing is scaled. Beyond them it stays that of the nearest."""
_MIN_CLASSICAL_EXTENT_FM = 0.6
"""A smaller lattice gets the smearing of one of this size. More would wrap around it, and make the operators equal."""


def get_calibration_times(field: GaugeField) -> slice:
    """Return one block of time slices in the middle of `field`, within its central half if time has boundaries."""
    extent = field.dims[-1]
    count = min(extent if field.boundary == "periodic" else max(1, extent // 2), round_up_to_blocks(1))
    return slice((extent - count) // 2, (extent + count) // 2)


def measure_spacing(slices: Slices, min_spacing: float) -> float | None:
    """Return the spatial lattice spacing in fm to three digits, or None if it is below `min_spacing`."""
    spacing = estimate_spacing(slices.links[:, :, :-1], slices.grid, min_spacing)
    return spacing and float(f"{spacing:.3g}")


def resolve_spacing(name: str, trained_range: tuple[float, float], slices: Slices, stated: float | None) -> float:
    """Return the `stated` or else the measured spacing, if it is within the `trained_range` of the model `name`."""
    lowest = trained_range[0] / SPACING_TOLERANCE
    highest = trained_range[1] * SPACING_TOLERANCE
    spacing = measure_spacing(slices, lowest) if stated is None else stated
    if spacing is not None and lowest <= spacing <= highest:
        return spacing
    remedy = "use the model `ape`, or fine-tune this one on the ensemble with `wilsonzoo train --from`"
    if stated is None:
        actual = f"the links suggest {f'{spacing} fm' if spacing else f'less than {lowest:.3f} fm'}"
        remedy += ". If you know better, state `spacing=`"
    else:
        actual = f"`spacing={stated}` was stated"
    raise InputError(f"{name} is trained for {trained_range[0]} to {trained_range[1]} fm, but {actual}: {remedy}")


def resolve_classical_spacing(slices: Slices, stated: float | None) -> float:
    """Return the `stated` or else the measured spacing, limited to `CLASSICAL_SPACINGS`."""
    lowest, highest = CLASSICAL_SPACINGS
    if stated is not None:
        return Calibration.parse({"spacing": stated}, "calibrate").spacing
    lowest = max(lowest, round(_MIN_CLASSICAL_EXTENT_FM / min(slices.grid.extents), 3))
    return min(max(measure_spacing(slices, lowest) or 0, lowest), highest)


def measure_calibration(operators: TrunkOperators[Any], block: SmearedBlock, slab: SpatialSlab) -> Calibration:
    """Return the calibration of `operators` with the covariance of the trunk's inputs on `slab` of `block`."""
    calibration = operators.calibration
    covariance = operators.network.trunk.measure_covariance(block, slab, calibration.scale)
    return Calibration(spacing=calibration.spacing, covariance=covariance)


def select_planes(slab: SpatialSlab, site_count: int) -> SpatialSlab:
    """Return the first planes of `slab`, with at least `site_count` sites if it has so many."""
    planes = slab.planes or range(slab.slice_grid.extents[slab.normal])
    plane_count = 1 + site_count * len(planes) // slab.grid.sites
    return slab if plane_count >= len(planes) else SpatialSlab(slab.slice_grid, slab.normal, planes[:plane_count])


def parse_channels(channels: str | Iterable[str], available: Iterable[str | None]) -> tuple[str, ...]:
    """Return those of the `available` channels that `channels` names: "all", a list, or names joined by commas."""
    choices = [channel for channel in available if channel]
    names = [name.strip() for name in (channels.split(",") if isinstance(channels, str) else map(str, channels))]
    if names == ["all"]:
        return tuple(choices)
    for name in names or [""]:
        if name not in choices:
            raise InputError(f"`channels=` has the unknown channel {name!r}; {format_suggestion(name, list(choices))}")
    return tuple(channel for channel in choices if channel in names)
