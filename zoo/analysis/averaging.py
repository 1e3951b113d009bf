"""Model averaging over fits with the Akaike information criterion (Jay and Neil, arXiv:2008.01069)."""

import math

import numpy as np
from scipy.special import chdtrc

from wilsonzoo.analysis.fit_parameter import FitParameter
from wilsonzoo.analysis.fits import compute_hartlap_factor, estimate_markov_covariance
from wilsonzoo.analysis.jackknife import Array, Jackknife
from wilsonzoo.analysis.results import Fit


def compute_akaike_weights(criterion: Array) -> Array:
    """Return the probability of each fit, which is proportional to exp(−`criterion`/2)."""
    weights = np.exp(-(criterion - criterion.min()) / 2)
    return np.asarray(weights / weights.sum())


def compute_average_variance(weights: Array, values: Array, variances: Array) -> float:
    """Return the variance of the weighted average: the mean of the fits' `variances` plus that between `values`."""
    return float(weights @ (variances + (values - weights @ values) ** 2))


def average_constant_fits(masses: Jackknife, times: range) -> tuple[FitParameter, tuple[Fit, ...]]:
    """Return the average of correlated constant fits to the effective `masses` at the first of `times`, and the fits.

    Each window ends at the last point and has at least two. AIC = χ² + 2 × parameters + 2 × omitted points.
    """
    point_count = len(masses.value)
    starts = np.arange(point_count - 1)
    covariance = estimate_markov_covariance(masses.inflated_deviations)
    estimators = np.zeros((len(starts), point_count))
    chi2 = np.zeros(len(starts))
    for start in starts:
        precision = np.linalg.inv(covariance[start:, start:])
        estimators[start, start:] = precision.sum(axis=0) / precision.sum()
        residuals = masses.value[start:] - estimators[start] @ masses.value
        chi2[start] = compute_hartlap_factor(masses.blocks) * residuals @ precision @ residuals
    weights = compute_akaike_weights(chi2 + 2 + 2 * starts)
    energies = masses.with_values(masses.values @ estimators.T)
    average = energies.with_values(energies.values @ weights)
    variance = compute_average_variance(weights, energies.value, energies.inflated_error**2)
    fits = tuple(
        Fit(
            window=(times[start], times[point_count - 1]),
            gap=None,
            chi2=float(chi2[start]),
            dof=point_count - start - 1,
            p_value=float(chdtrc(point_count - start - 1, chi2[start])),
            weight=float(weights[start]),
            energy=FitParameter(energies[start]).estimate,
        )
        for start in starts.tolist()
    )
    return FitParameter(average, math.sqrt(max(variance - float(average.inflated_error) ** 2, 0))), fits
