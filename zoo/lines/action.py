"""Test whether links follow the Wilson action at a stated β, from the sums of `compute_multihit_with_moments`.

The sums of several configurations add. Given all other links a residual has mean zero, so only those of links on one
plaquette or rectangle are correlated, and the Markov chain's autocorrelation does not matter much.
"""

import math
from dataclasses import dataclass

import numpy as np

from wilsonzoo.analysis.chain import Array
from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.run import LinesMeasurement

SIGNIFICANCE_LEVEL = 1e-6
"""The probability that a whole run with the stated action fails the test."""

_VARIANCE_FACTOR = 2.0
"""Each plaquette is in the residuals of two links. That doubles their sum's variance at β = 0, and less above."""


def find_link_action_mismatch(moments: Array, beta: float, colour_count: int, significance_level: float) -> str | None:
    """Return an error message if `moments` contradict the Wilson action at `beta`, and otherwise None.

    Args:
        moments: `[direction, 3, 3]`, for the temporal links and, with the multilevel algorithm, those along x.
        beta: The stated coupling.
        colour_count: Nc.
        significance_level: The upper bound on the false-positive rate for each direction.
    """
    limit = -2 * math.log(significance_level) * _VARIANCE_FACTOR
    for prefix, matrix in zip(("", "along x, "), moments, strict=False):
        count = matrix[0, 0]
        sums = matrix[0, 1:]
        squares = matrix[1:, 1:]
        if sums @ np.linalg.pinv(squares, rtol=1e-6, hermitian=True) @ sums <= limit:
            continue
        if sums[0] ** 2 < squares[0, 0] * limit / 4:
            return f"{prefix}the rectangles show that the action is not Wilson's, though the plaquettes suit β = {beta}"
        # The mean residual changes with β by its variance over Nc.
        with np.errstate(divide="ignore"):
            shift = float(colour_count * sums[0] / (squares[0, 0] - sums[0] ** 2 / count))
        direction = "higher" if shift > 0 else "lower"
        nearest = f"β ≈ {beta + shift:.3g}" if abs(shift) < beta / 10 else f"a far {direction} β"
        return f"{prefix}the links suggest {nearest} or another action, not the Wilson action at β = {beta}"
    return None


@dataclass(frozen=True)
class LinkStatistic:
    """The test of the action for multihit and multilevel."""

    beta: float
    colour_count: int
    tests_every_batch = False
    """A batch keeps the multihit links of all its configurations, so only the first one is read ahead."""

    def find_mismatch(self, moments: Array, significance_level: float) -> str | None:
        return find_link_action_mismatch(moments, self.beta, self.colour_count, significance_level)

    def check_moments(self, moments: Array) -> None:
        if message := self.find_mismatch(moments, SIGNIFICANCE_LEVEL):
            raise InputError(f"{message}; multihit and multilevel are right only with the ensemble's own action")


def create_link_statistic(measurement: LinesMeasurement) -> LinkStatistic | None:
    """Return the test that `measurement` requires, or None if it is valid for any action."""
    if not measurement.needs_action:
        return None
    assert measurement.wilson_beta is not None
    return LinkStatistic(measurement.wilson_beta, COLOUR_COUNTS[measurement.group])
