"""Test whether configurations come from the Wilson action at a stated β.

Integrating by parts over one link gives ⟨−∇²f⟩ = β ⟨∇f · ∇f_0⟩ for any function f, where f_0 is the sum of the
plaquettes (a Schwinger–Dyson identity). With f = f_0 it measures β; with other f it shows other terms in the action.
`lattice.action_moments` gives the sums that this needs. Those of several configurations add.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from wilsonzoo.analysis.jackknife import Array
from wilsonzoo.analysis.notation import Estimate
from wilsonzoo.errors import InputError

SIGNIFICANCE_LEVEL = 1e-5
"""The probability that an ensemble with the stated action fails one test."""

_VARIANCE_FACTOR = 1.8
"""The other identities spread over more links than the first, which raises their variance by up to this factor."""


def get_moments_shape(dimension_count: int) -> tuple[int, int]:
    """Return the shape of the moments, which have two entries for each identity."""
    size = 1 + 2 * (dimension_count + 2)
    return size, size


def _count_identities(moments: Array) -> int:
    return len(moments) // 2


def _compute_residuals(moments: Array, beta: float, colour_count: int) -> tuple[Array, Array]:
    """Return the identities' sums over links, which have mean zero, and their covariance.

    Links that share a plaquette are correlated. The factor for that was measured from β = 0.5 to 30, for both groups
    and dimensions.
    """
    combination = np.kron([1, -beta], np.eye(_count_identities(moments)))
    factor = 2 + 2 / (1 + (4 * beta / colour_count**2) ** 2)
    return combination @ moments[0, 1:], factor * combination @ moments[1:, 1:] @ combination.T


def sum_reweighted_moments(moments: Array, weights: Array) -> Array:
    """Return the weighted sum of `moments` `[configuration, row, column]`. Row 0 has sums, and the rest products."""
    total = np.tensordot(weights**2, moments, 1)
    total[0] = weights @ moments[:, 0]
    return total


def estimate_beta(moments: Array, colour_count: int) -> Estimate:
    """Return β = ⟨−∇²f_0⟩ / ⟨∇f_0 · ∇f_0⟩."""
    slope = max(moments[0, 1 + _count_identities(moments)], 1e-6 * moments[0, 0])
    beta = float(moments[0, 1] / slope)
    return Estimate(beta, math.sqrt(_compute_residuals(moments, beta, colour_count)[1][0, 0]) / slope)


def find_schwinger_dyson_mismatch(
    moments: Array, beta: float, colour_count: int, significance_level: float = SIGNIFICANCE_LEVEL
) -> str | None:
    """Return an error message if `moments` contradict the Wilson action at `beta`, and otherwise None.

    Each of the two tests has a false-positive rate of at most `significance_level`.
    """
    estimate = estimate_beta(moments, colour_count)
    sums, covariance = _compute_residuals(moments, estimate.value, colour_count)
    chi2 = sums @ np.linalg.pinv(covariance, hermitian=True) @ sums / _VARIANCE_FACTOR
    if chdtrc(_count_identities(moments) - 1, chi2) < significance_level:
        return f"the action is not Wilson's at any one coupling (the plaquettes alone suggest β = {estimate})"
    sums, covariance = _compute_residuals(moments, beta, colour_count)
    if chdtrc(1, sums[0] ** 2 / covariance[0, 0]) < significance_level:
        return f"the links suggest β = {estimate}, not β = {beta}"
    return None


@dataclass(frozen=True)
class SchwingerDysonStatistic:
    """The test of the action for deformed and multihit loops."""

    beta: float
    colour_count: int
    tests_every_batch = True

    def find_mismatch(self, moments: Array, significance_level: float) -> str | None:
        return find_schwinger_dyson_mismatch(moments, self.beta, self.colour_count, significance_level)

    def check_moments(self, moments: Array) -> None:
        if message := self.find_mismatch(moments, SIGNIFICANCE_LEVEL):
            raise InputError(f"{message}; deformed and multihit loops are right only with the ensemble's own action")
