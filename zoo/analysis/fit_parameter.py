"""A fit parameter with its statistical and systematic errors, and functions of several such parameters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wilsonzoo.analysis.jackknife import Array, Jackknife
from wilsonzoo.analysis.notation import Estimate


@dataclass(frozen=True)
class FitParameter:
    """A fit parameter: its jackknife `samples`, and the `systematic` error from the choice of the fit."""

    samples: Jackknife
    systematic: float = 0.0

    @property
    def estimate(self) -> Estimate:
        """The value, with the inflated statistical error and the systematic error added in quadrature."""
        error = math.hypot(float(self.samples.inflated_error), self.systematic)
        return Estimate(float(self.samples.value), error)

    def multiply_by(self, factor: float) -> "FitParameter":
        """Return the parameter times the exact positive `factor`, with both errors scaled."""
        return FitParameter(self.samples.with_values(factor * self.samples.values), systematic=factor * self.systematic)


def propagate_errors(function: Callable[[Array], Array], inputs: Sequence[FitParameter]) -> FitParameter:
    """Return `function` of `inputs` that were measured on the same blocks, with their correlation propagated.

    `function` maps an array [row, input] to an array [row]. The rows are the full sample, the inflated jackknife
    samples, and then the full sample with each input in turn shifted by its systematic error. The effects of those
    shifts add in quadrature. The result's samples already include the inflation, so their `inflation` is 1.
    """
    jackknives = [parameter.samples for parameter in inputs]
    central = np.array([x.value for x in jackknives])
    samples = central + np.transpose([x.inflation * (x.values - x.value) for x in jackknives])
    shifted = central + np.diag([parameter.systematic for parameter in inputs])
    values, shifted_values = np.split(function(np.vstack([samples, shifted])), [len(samples)])
    systematic = float(np.linalg.norm(shifted_values - values[0]))
    return FitParameter(replace(jackknives[0], values=values, inflation=1.0), systematic=systematic)


def subtract_parameters(first: FitParameter, second: FitParameter) -> FitParameter:
    """Return `first` − `second` with a paired error."""
    return propagate_errors(lambda x: x[:, 0] - x[:, 1], [first, second])
