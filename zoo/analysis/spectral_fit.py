"""The default fit: one Bayesian fit of a level and the states above it to all its effective masses from t0 on.

The size of the contamination is inferred from the data, and its decay is constrained by `ContaminationPrior`. An
operator with little contamination therefore gets the small error of its first points.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from wilsonzoo.analysis.contamination import ContaminationPrior
from wilsonzoo.analysis.fit_parameter import FitParameter
from wilsonzoo.analysis.fits import MARKOV_ORDER, MIN_P_VALUE, MIN_POINT_COUNT, estimate_markov_covariance
from wilsonzoo.analysis.jackknife import Array, Jackknife
from wilsonzoo.analysis.posterior import Marginal, Posterior, compute_posterior
from wilsonzoo.analysis.results import Fit

MAX_LATE_RESIDUAL = 2.0
"""A late point whose residual z, given the earlier points, exceeds this has its error multiplied by (z/this)²."""

NOISY_POINT_RATIO = 3.0
"""A point whose error exceeds this multiple of the third point's has it multiplied by this in the pilot fit."""

MAX_RATIO_NOISE = 0.7
"""A ratio of correlators is fitted only if it reduces the error of an early point to this fraction."""

MIN_GAP_RATIO = 0.3
"""A posterior gap below this fraction of the expected one is outside the range that the prior describes."""

MAX_FINAL_CONTAMINATION = 0.2
"""The largest ln f at the last point: the level must have 82% of the correlator there."""

MIN_EFFECTIVE_BLOCK_COUNT = 5
"""The lower bound on the number of independent blocks in Student's t, which limits its variance to 2."""


class SpectralFit(NamedTuple):
    """A fit to the effective `masses` between consecutive `times`."""

    masses: Jackknife
    times: tuple[int, ...]
    prior: ContaminationPrior
    posterior: Posterior

    @property
    def chi2(self) -> Array:
        """Each component's χ², without the part of Student's variance that is due to autocorrelation."""
        factor = _compute_effective_student_variance(self.masses) / _compute_student_variance(self.masses.blocks)
        return np.maximum(self.posterior.chi2, 0) * factor

    @property
    def is_converged(self) -> bool:
        """Whether the form fits the data, and the level dominates the correlator before its signal ends."""
        *excess, log_f = self.posterior.compute_excess()
        has_small_gap = self.posterior.mixture.gaps < MIN_GAP_RATIO * self.prior.expected_gap
        return bool(
            self.posterior.weights @ has_small_gap < 0.5
            and log_f - np.diff(self.times)[:-1] @ excess[:-1] < MAX_FINAL_CONTAMINATION
            and chdtrc(len(excess) - 1, self.chi2.min()) >= MIN_P_VALUE
        )

    def compute_energy(self) -> FitParameter:
        return self._build_parameter(self.posterior.compute_marginal())

    def compute_log_amplitude(self) -> FitParameter:
        """Return ln Z in λ(t) → Z exp(−E t), where λ is 1 at the first time."""
        return self._build_parameter(self.posterior.compute_marginal(self.times[0], -1))

    def find_onset_time(self, energy_error: float) -> int:
        """Return the time after the first point whose excess is within its own error or `energy_error`."""
        is_flat = abs(self.posterior.compute_excess()[:-1]) <= np.maximum(self.masses.inflated_error, energy_error)
        return self.times[int(is_flat.argmax()) + 1 if is_flat.any() else -1]

    def summarize_window(self, energy: FitParameter) -> Fit:
        """Return the window with the posterior's geometric mean of the lowest gap, and its best component's χ²."""
        weights = self.posterior.weights
        dof = len(self.masses.value) - 1
        chi2 = float(self.chi2[weights.argmax()])
        gap = float(f"{math.exp(weights @ np.log(self.posterior.mixture.gaps)):.2g}")
        window = (self.times[0], self.times[-1] - (self.times[1] - self.times[0]))
        return Fit(window, gap, chi2, dof, p_value=float(chdtrc(dof, chi2)), weight=1.0, energy=energy.estimate)

    def _build_parameter(self, marginal: Marginal) -> FitParameter:
        """Return `marginal` with the samples of its linear response to the noise. The remaining error is systematic."""
        deviations = _compute_deviations(self.masses) @ marginal.gradient
        systematic = math.sqrt(max(marginal.error**2 - deviations @ deviations, 0))
        return FitParameter(self.masses.with_deviations(marginal.value, deviations), systematic)


def bin_late_masses(masses: Jackknife, times: range) -> tuple[Jackknife, tuple[int, ...]]:
    """Return the means of the effective `masses` at the first of `times` over bins, and the times that bound the bins.

    The first six points stay single. Later bins are a third as wide as their distance from the first point, since
    the states that survive there decay slowly.
    """
    edges = [0]
    while edges[-1] < len(masses.value):
        edges.append(min(edges[-1] + max(edges[-1] // 3, 1), len(masses.value)))
    means = np.add.reduceat(masses.values, edges[:-1], axis=1) / np.diff(edges)
    return masses.with_values(means), tuple(times[edge] for edge in edges)


def fit_spectral_model(
    masses: Jackknife, times: tuple[int, ...], prior: ContaminationPrior, extra_covariance: Array | float = 0.0
) -> SpectralFit:
    """Fit the effective `masses` between consecutive `times`. `extra_covariance` is added to that of their noise."""
    covariance = estimate_markov_covariance(_compute_deviations(masses))
    mixture = prior.build_mixture(times)
    # A point's variance given the earlier points loses one degree of freedom for each that it is regressed on.
    regressor_counts = np.minimum(np.arange(len(covariance)), MARKOV_ORDER)
    cholesky = np.linalg.cholesky(covariance) * np.sqrt((masses.blocks - 3) / (masses.blocks - 3 - regressor_counts))

    def fit_with_inflation(factors: Array) -> Posterior:
        """Return the posterior where each point's error, given the earlier points, is multiplied by `factors`."""
        return compute_posterior(mixture, masses.value, (cholesky * factors**2) @ cholesky.T + extra_covariance)

    # Noise at late times has heavy tails and a poorly known covariance. A pilot fit, which they cannot dominate,
    # identifies the outliers among them.
    errors = masses.error
    pilot_factors = np.where(errors > NOISY_POINT_RATIO * errors[:MIN_POINT_COUNT].max(), NOISY_POINT_RATIO, 1.0)
    posterior = fit_with_inflation(pilot_factors)
    energy = posterior.weights @ np.vecdot(posterior.estimators, posterior.residuals)
    innovations = np.linalg.solve(cholesky, masses.value - energy - posterior.compute_excess()[:-1])
    factors = np.maximum((innovations / MAX_LATE_RESIDUAL) ** 2, 1)
    factors[:MIN_POINT_COUNT] = 1
    if not np.array_equal(factors, pilot_factors):
        posterior = fit_with_inflation(factors)
    return SpectralFit(masses, times, prior, posterior)


def fit_gap_from_ratio(level: SpectralFit, ground: SpectralFit) -> FitParameter | None:
    """Return E − E_ground from the ratio of the two correlators, or None if it cancels little noise or does not fit.

    The noise that both share cancels at each t. The ground state's excess is removed with its posterior.
    """
    times = tuple(t for t, ground_t in zip(level.times, ground.times, strict=False) if t == ground_t)
    points = slice(len(times) - 1)
    masses = level.masses[points] - ground.masses[points]
    if not (masses.inflated_error < MAX_RATIO_NOISE * level.masses[points].inflated_error)[:MIN_POINT_COUNT].any():
        return None
    masses = masses.with_values(masses.values + ground.posterior.compute_excess()[points])
    covariance = ground.posterior.compute_excess_covariance()[points, points]
    fit = fit_spectral_model(masses, times, level.prior, covariance)
    return fit.compute_energy() if fit.is_converged else None


def _compute_deviations(masses: Jackknife) -> Array:
    """Return the inflated deviations [block, t], with the variance of Student's t."""
    return masses.inflated_deviations * math.sqrt(_compute_effective_student_variance(masses))


def _compute_effective_student_variance(masses: Jackknife) -> float:
    """Return the variance of Student's t for the number of independent blocks, which autocorrelation reduces."""
    return _compute_student_variance(max(masses.blocks / masses.inflation**2, MIN_EFFECTIVE_BLOCK_COUNT))


def _compute_student_variance(block_count: float) -> float:
    return (block_count - 1) / (block_count - 3)
