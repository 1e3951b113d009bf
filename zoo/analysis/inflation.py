"""The inflation of jackknife errors for autocorrelation: both estimates of the factor, and where each applies.

1. `compute_blocking_inflation` follows from τ_int. `choose_blocks` applies it to a whole run whose chain is too short.
2. `compute_neighbour_inflation` follows from the correlation ρ between consecutive blocks of one quantity. It sees
   slow modes that the series behind τ_int miss. The constants below state how each kind of quantity uses it.

Both estimate the same effect, so `Jackknife.inflate_errors` keeps the larger factor and does not multiply them.
"""

import math

import numpy as np

from wilsonzoo.analysis.jackknife import Jackknife

ENERGY_SHRINKAGE = 0.5
"""The standard errors that are subtracted from ρ of long blocks before it inflates an energy's error.

There is no significance threshold, since with few blocks it would miss most real correlations.
"""

MIN_LOOP_SIGNIFICANCE = 2.0
"""The errors of Wilson loops are compared between methods, so noise in ρ must not inflate one of them."""

MIN_NOTE_SIGNIFICANCE = 2.5
"""ρ is tested for a note in every sector of a run, so false positives must be rare."""

MAX_ENERGY_CORRELATION = 0.75
"""A larger ρ leaves only a handful of independent blocks, so the level gets no energy."""

MAX_CORRELATION = 0.95
"""The estimate of ρ can reach 1, where the factor diverges, so it is clipped to this value."""


def compute_blocking_inflation(tau: float, configuration_count: int, block_count: int) -> float:
    """Return the true error over the jackknife error, for an exponential autocorrelation with τ_int = `tau`."""
    rho = (2 * tau - 1) / (2 * tau + 1)

    def compute_variance(n: float) -> float:
        """Return the variance of the mean of `n` consecutive configurations of unit variance."""
        return float(2 * tau - 2 * rho * (1 - rho**n) / (n * (1 - rho) ** 2)) / n

    true_variance = compute_variance(configuration_count)
    block_variance = compute_variance(configuration_count / block_count)
    return math.sqrt(true_variance * (block_count - 1) / (block_variance - true_variance))


def compute_neighbour_correlation(quantity: Jackknife, min_error: float = 0.0) -> float:
    """Return the correlation ρ between consecutive blocks of a stream.

    It is averaged over the entries of `quantity` whose error exceeds `min_error`. Subtracting the mean of n blocks
    lowers the plain estimate by (1 + 4ρ)/n, which is added back.
    """
    deviations = quantity.deviations
    variance = quantity.variance
    is_varying = variance > min_error**2
    products = np.delete(deviations[1:] * deviations[:-1], [block - 1 for block in quantity.breaks], axis=0)
    if not is_varying.any() or not len(products):
        return 0.0
    rho = float(np.mean(products.sum(axis=0)[is_varying] / variance[is_varying]))
    rho *= (quantity.blocks - 1) / len(products)
    return rho + (1 + 4 * rho) / quantity.blocks


def compute_neighbour_inflation(rho: float, block_count: int, *, min_significance: float) -> float:
    """Return √(2 τ_int) for blocks whose correlation at distance d is `rho`^d.

    The result is 1 unless `rho` exceeds `min_significance` times 1/√`block_count`, which is its standard deviation
    for independent blocks.
    """
    if rho > min_significance / math.sqrt(block_count):
        rho = min(rho, MAX_CORRELATION)
        return math.sqrt((1 + rho) / (1 - rho))
    return 1.0


def compute_energy_inflation(rho: float, block_count: int, configuration_count: int) -> float:
    """Return the inflation of an energy's error for the correlation `rho` between consecutive blocks.

    Long blocks are less likely to be correlated, so `rho` is shrunk towards 0. It is not for single configurations.
    """
    shrinkage = ENERGY_SHRINKAGE * (1 - block_count / configuration_count) / math.sqrt(block_count)
    return compute_neighbour_inflation(rho - shrinkage, block_count, min_significance=0)
