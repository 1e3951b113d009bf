"""Resolve the options of a run of shift fields, and measure its loops on a configuration."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import count

import torch

from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.run_data import Arrays
from wilsonzoo.errors import InputError
from wilsonzoo.lattice.action_moments import compute_action_moments
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.run import EnsembleMetadata, FieldSlice, ShiftsMeasurement
from wilsonzoo.schemas.shifts import Target
from wilsonzoo.shifts.action import SchwingerDysonStatistic
from wilsonzoo.shifts.measurement import LoopMeasurer
from wilsonzoo.shifts.model import ShiftFields
from wilsonzoo.shifts.region import get_deformation_region

MAX_DEFAULT_PLAQUETTE_COUNT = 2**24
"""The default stride keeps the deformed plaquettes of one loop on one configuration below this number."""


@dataclass(frozen=True, kw_only=True)
class ShiftsOptions:
    """The keywords of `apply` for shift fields. None selects the default."""

    loops: str | Iterable[str | tuple[int, int]] | None = None
    stride: int | None = None
    frames: int | None = None


def resolve_shifts_options(
    model: ShiftFields,
    options: ShiftsOptions,
    field: GaugeField,
    metadata: EnsembleMetadata,
    *,
    anisotropy: float = 1,
    stored: EnsembleMetadata | None = None,
) -> ShiftsMeasurement:
    """Return `options` with their defaults, validated for an ensemble with `metadata` and configurations like `field`.

    No default depends on `anisotropy` or on `stored`, the measurement of the run that is resumed.
    """
    model.check_field_supported(field)
    if metadata.wilson_beta is None:
        raise InputError("shift fields need the action, and the files do not state it: give `wilson_beta=`")
    resolved = {
        "loops": model.loops_for(field.dims) if options.loops is None else options.loops,
        "strides": (),
        "frames": 1 if options.frames is None else options.frames,
    }
    measurement = ShiftsMeasurement.parse(dict(metadata) | resolved, "apply")
    targets = [model.select_target(loop, field.dims) for loop in measurement.loops]
    strides = [
        compute_default_stride(model, target, field.dims) if options.stride is None else options.stride
        for target in targets
    ]
    return ShiftsMeasurement.parse(dict(measurement) | {"strides": strides}, "apply")


def compute_default_stride(model: ShiftFields, target: Target, dims: tuple[int, ...]) -> int:
    """Return the smallest spacing of loop origins that deforms at most `MAX_DEFAULT_PLAQUETTE_COUNT` plaquettes."""
    plaquettes_per_origin = len(get_deformation_region(model.spec, target).plaquettes) * len(
        model.list_orientations(target, dims)
    )
    max_origin_count = max(1, MAX_DEFAULT_PLAQUETTE_COUNT // plaquettes_per_origin)
    return next(
        stride for stride in count(1) if math.prod(math.ceil(extent / stride) for extent in dims) <= max_origin_count
    )


class ShiftsMeasurer:
    """Measures plain, deformed and multihit loops with shift fields."""

    @torch.no_grad()
    def __init__(self, model: ShiftFields, measurement: ShiftsMeasurement, options: ShiftsOptions) -> None:
        self.measurement = measurement
        self.action_statistic = SchwingerDysonStatistic(measurement.wilson_beta, COLOUR_COUNTS[measurement.group])
        self._model = model
        self._loop_measurer = LoopMeasurer(model, measurement)

    @torch.no_grad()
    def compute_field_slice(self) -> FieldSlice:
        """Return the shift field of the largest loop, in the plane of that loop."""
        targets = [self._model.select_target(loop, self.measurement.dims) for loop in self.measurement.loops]
        largest = max(targets, key=lambda target: math.prod(target.size))
        x, y, *normals = get_deformation_region(self._model.spec, largest).box.corner
        shifts = self._model.shifts(largest)[:2, :2].double().round(decimals=4)
        for index in normals:
            shifts = shifts.select(4, index)
        return FieldSlice(loop=largest.size, corner=(x, y), shifts=shifts.tolist())

    def prepare_field(self, field: GaugeField) -> tuple[Array, Callable[[], Arrays]]:
        """Return the moments that test the action, and a function that measures `field`."""
        moments = compute_action_moments(self._model.prepare_links(field), self.measurement.dims).cpu().numpy()
        return moments, partial(self._loop_measurer.measure, field)
