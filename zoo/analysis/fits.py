"""The covariance of effective masses, and the thresholds that all fits to them share."""

import numpy as np

from wilsonzoo.analysis.jackknife import Array

MIN_POINT_COUNT = 3
MIN_P_VALUE = 1e-4

MARKOV_ORDER = 2
"""The number of earlier points on which the noise of a point depends directly."""

MIN_ERROR = 1e-10
"""The error assigned to an effective mass that does not fluctuate at all."""


def estimate_markov_covariance(deviations: Array) -> Array:
    """Return the covariance of `deviations` [block, t]: measured for near points, and a Markov process's for far ones.

    The inverse of the full sample covariance of 15 points from 30 blocks is mostly noise, and a fit would exploit
    it. This estimate needs as few blocks for a long window as for a short one.
    """
    covariance = deviations.T @ deviations
    covariance += np.diag(1e-6 * covariance.diagonal() + MIN_ERROR**2)
    for t in range(MARKOV_ORDER + 1, len(covariance)):
        near = slice(t - MARKOV_ORDER, t)
        far = slice(t - MARKOV_ORDER)
        regression = np.linalg.solve(covariance[near, near], covariance[near, t])
        covariance[t, far] = covariance[far, t] = regression @ covariance[near, far]
    return np.asarray(covariance)


def compute_hartlap_factor(block_count: int) -> float:
    """Return the factor that removes the upward bias of a χ² whose Markov covariance is estimated from the data."""
    return (block_count - MARKOV_ORDER - 3) / (block_count - 1)
