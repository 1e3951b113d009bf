"""Compare a model's outputs with expected ones."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

TOLERANCE = 1e-3
"""The largest relative deviation that passes. Rounding in single precision stays well below it."""


class Check(NamedTuple):
    """The result of one comparison. `worst` is the key of the output with the largest relative `deviation`.

    `deviation` is relative to that output's largest magnitude, and None if the model gives NaN or infinity.
    """

    name: str
    deviation: float | None
    worst: str

    @property
    def passed(self) -> bool:
        return self.deviation is not None and self.deviation <= TOLERANCE


def compare_outputs(name: str, actual: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> Check:
    """Return the check called `name`, with the output of `actual` that deviates most from `expected`."""

    def compute_deviation(key: str) -> float:
        scale = expected[key].abs().max().item() or 1
        return ((actual[key] - expected[key]).abs() / scale).nan_to_num(math.inf, math.inf).max().item()

    worst_key = max(sorted(expected), key=compute_deviation)
    deviation = compute_deviation(worst_key)
    return Check(name, deviation if math.isfinite(deviation) else None, worst_key)
