"""The posterior of an energy E, for m_eff(t) = E + excess(t) + noise with a flat prior on E.

The prior on the excess is a mixture of Gaussians, so each component is a generalised least-squares fit with a closed
form. Nothing is sampled or minimised.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from wilsonzoo.analysis.contamination import Mixture
from wilsonzoo.analysis.jackknife import Array

_COVERAGES = np.array([0.683, 0.93])
"""An error is the smallest for which the posterior has these probabilities within one and two errors of its mean."""

_RELATIVE_HALF_WIDTHS = np.array([0.05, 0.2, 0.4, 0.6, 0.8, 1.0, 1.3, 1.6, 1.9, 2.3, 3.8])
"""The intervals whose probability is computed, in standard deviations. The last has 93% by Chebyshev's inequality."""

_MAX_LOG_WEIGHT_RANGE = 8.0
"""Components whose log weight lies further below the largest are dropped."""

_RELATIVE_JITTER = 1e-6
"""The fraction added to the diagonal of a covariance, which keeps it invertible for data without noise."""


class Marginal(NamedTuple):
    """The posterior mean of a scalar, its error, and the derivative [t] of the mean by the effective masses."""

    value: float
    error: float
    gradient: Array


class Posterior(NamedTuple):
    """The fits of the `mixture`'s components, with one entry per component in each array.

    With V the covariance of the excess plus that of the noise, `estimators` are V⁻¹1 / (1ᵀV⁻¹1), `projections` are
    P = V⁻¹ − V⁻¹11ᵀV⁻¹ / (1ᵀV⁻¹1), and `residuals` are the effective masses less the prior mean of the excess.
    """

    mixture: Mixture
    weights: Array
    covariances: Array
    estimators: Array
    projections: Array
    residuals: Array

    @property
    def scores(self) -> Array:
        """P × `residuals`, which is minus the derivative of a component's log likelihood by the effective masses."""
        return np.asarray(np.matvec(self.projections, self.residuals))

    @property
    def chi2(self) -> Array:
        """Each component's χ², including the prior's term. It has one degree of freedom fewer than there are points."""
        return np.asarray(np.vecdot(self.residuals, self.scores))

    def compute_marginal(self, energy_factor: float = 1.0, log_f_factor: float = 0.0) -> Marginal:
        """Return the posterior of `energy_factor` × E + `log_f_factor` × ln f, with f at the first point."""
        cross_covariances = log_f_factor * self.mixture.covariances[:, :-1, -1]
        estimators = energy_factor * self.estimators + np.matvec(self.projections, cross_covariances)
        values = np.vecdot(estimators, self.residuals) + log_f_factor * self.mixture.means[:, -1]
        variances = np.vecdot(estimators, np.matvec(self.covariances, estimators) - 2 * cross_covariances)
        variances += log_f_factor**2 * self.mixture.covariances[:, -1, -1]
        mean = float(self.weights @ values)
        gradient = self.weights @ (estimators - (values - mean)[:, None] * self.scores)
        error = _compute_error(self.weights, values - mean, np.sqrt(np.maximum(variances, np.finfo(float).tiny)))
        return Marginal(mean, error, gradient)

    def compute_excess(self) -> Array:
        """Return the posterior mean of the excess at each point, followed by that of ln f at the first point."""
        return np.asarray(self.weights @ self._compute_component_excess())

    def compute_excess_covariance(self) -> Array:
        """Return the posterior covariance [t, t] of the excess."""
        K = self.mixture.covariances[:, :-1, :-1]
        offsets = (self._compute_component_excess() - self.compute_excess())[:, :-1]
        covariances = K - K @ self.projections @ K + offsets[:, :, None] * offsets[:, None]
        return np.tensordot(self.weights, covariances, 1)

    def _compute_component_excess(self) -> Array:
        return np.asarray(self.mixture.means + np.matvec(self.mixture.covariances[..., :-1], self.scores))


def compute_posterior(mixture: Mixture, masses: Array, noise_covariance: Array) -> Posterior:
    """Return the posterior for the effective `masses` [t] with `noise_covariance` [t, t], and the prior `mixture`."""
    covariances = noise_covariance + mixture.covariances[:, :-1, :-1]
    covariances *= 1 + _RELATIVE_JITTER * np.eye(len(masses))
    residuals = masses - mixture.means[:, :-1]
    log_weights = mixture.log_weights + _compute_log_likelihoods(covariances, residuals)
    is_kept = log_weights > log_weights.max() - _MAX_LOG_WEIGHT_RANGE
    weights = np.exp(log_weights[is_kept] - log_weights.max())
    precisions = np.linalg.inv(covariances[is_kept])
    row_sums = precisions.sum(axis=2)
    estimators = row_sums / row_sums.sum(axis=1, keepdims=True)
    return Posterior(
        mixture.select_components(is_kept),
        weights / weights.sum(),
        covariances[is_kept],
        estimators,
        projections=precisions - row_sums[:, :, None] * estimators[:, None],
        residuals=residuals[is_kept],
    )


def _compute_log_likelihoods(covariances: Array, residuals: Array) -> Array:
    """Return each component's log likelihood with E integrated out, which is that of the differences of `residuals`.

    This Gaussian elimination is vectorised over the components. One LAPACK call for each takes five times as long.
    """
    V = np.diff(np.diff(np.ascontiguousarray(covariances.transpose(1, 2, 0)), axis=0), axis=1)
    differences = np.diff(np.ascontiguousarray(residuals.T), axis=0)
    total = np.zeros(len(residuals))
    while len(V):
        total += differences[0] ** 2 / V[0, 0] + np.log(V[0, 0])
        regression = V[1:, 0] / V[0, 0]
        differences = differences[1:] - regression * differences[0]
        V = V[1:, 1:] - regression[:, None] * V[0, 1:]
    return -total / 2


def _compute_error(weights: Array, offsets: Array, widths: Array) -> float:
    """Return the error that has `_COVERAGES` for a mixture of Gaussians with means `offsets` from the value.

    The standard deviation would be dominated by a remote tail of small probability. The probabilities are
    interpolated as Gaussian quantiles, which are almost linear in the half width.
    """
    half_widths = np.sqrt(weights @ (offsets**2 + widths**2)) * _RELATIVE_HALF_WIDTHS[:, None]
    tails = (ndtr((offsets - half_widths) / widths) + ndtr((-offsets - half_widths) / widths)) @ weights
    quantiles = -ndtri(np.maximum(tails, np.finfo(float).tiny) / 2)
    return float(np.max(np.interp(ndtri((1 + _COVERAGES) / 2), quantiles, half_widths[:, 0]) / [1, 2]))
