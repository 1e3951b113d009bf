"""The timed measurement of each loop of a run on one configuration: plain, deformed and with multihit."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.placed_paths import build_site_placements, compute_thin_and_multihit_links
from wilsonzoo.schemas.run import ShiftsMeasurement
from wilsonzoo.schemas.shifts import Target
from wilsonzoo.shifts.baselines import compute_multihit_loops, compute_wilson_loops
from wilsonzoo.shifts.model import ShiftFields, create_field_generator


def _time_call(function: Callable[[], Tensor]) -> tuple[Tensor, float]:
    """Return the result of `function`, and the elapsed time in seconds."""
    start = time.perf_counter()
    result = function()
    result.flatten()[0].item()  # Synchronises with a GPU.
    return result, time.perf_counter() - start


class LoopMeasurer:
    """Measures the loops of a `ShiftsMeasurement` with the shift fields of a model."""

    def __init__(self, model: ShiftFields, measurement: ShiftsMeasurement) -> None:
        self._model = model
        self._measurement = measurement
        self._targets = [model.select_target(loop, measurement.dims) for loop in measurement.loops]
        self._contours = {target: model.build_contour(target) for target in self._targets}

    @torch.no_grad()
    def measure(self, field: GaugeField) -> dict[str, NDArray[Any]]:
        """Return, for each loop on `field`, the `moments` (the fields of `Moments`) and the `seconds` of each method.

        The time of each method is that of running it alone.
        """
        links = self._model.prepare_links(field)
        dims = field.dims
        moments = []
        seconds = []
        thin_and_multihit_links, integration_seconds = _time_call(
            partial(compute_thin_and_multihit_links, links, dims, self._measurement.wilson_beta)
        )
        for target, stride in zip(self._targets, self._measurement.strides, strict=True):
            planes = self._model.list_orientations(target, dims)
            plain, plain_seconds = _time_call(partial(compute_wilson_loops, links, dims, planes, *target.size))
            Q, deformed_seconds = _time_call(partial(self._sample_deformed_loop, field, links, target, stride))
            multihit, multihit_seconds = _time_call(
                partial(compute_multihit_loops, thin_and_multihit_links, dims, planes, *target.size)
            )
            estimates = (plain.double(), Q.mean(0), multihit.double())
            squares = Q * Q
            means = [x.mean() for x in (*estimates, *(x * x for x in estimates), squares, squares * squares)]
            moments.append([*torch.stack([*means, squares.max()]).tolist(), Q.numel()])
            seconds.append([plain_seconds, deformed_seconds, multihit_seconds + integration_seconds])
        return {"moments": np.array(moments), "seconds": np.array(seconds)}

    def _sample_deformed_loop(self, field: GaugeField, links: Tensor, target: Target, stride: int) -> Tensor:
        """Return Q of `target` as `[frame, plane, origin]`, at origins that are `stride` sites apart."""
        placements = build_site_placements(field.dims, self._model.list_orientations(target, field.dims), stride)
        contour = self._contours[target]
        generator = create_field_generator(field, *target.size)
        beta = self._measurement.wilson_beta
        return torch.stack(
            [contour.sample_observable(links, placements, beta, generator).Q for _ in range(self._measurement.frames)]
        )
