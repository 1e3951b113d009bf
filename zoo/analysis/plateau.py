"""From one level's correlator to its energy, or to the reason why the data give none."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from wilsonzoo.analysis.autocorrelation import MIN_BLOCK_COUNT
from wilsonzoo.analysis.averaging import average_constant_fits
from wilsonzoo.analysis.contamination import ContaminationPrior
from wilsonzoo.analysis.fit_parameter import FitParameter
from wilsonzoo.analysis.fits import MIN_ERROR, MIN_POINT_COUNT, compute_hartlap_factor, estimate_markov_covariance
from wilsonzoo.analysis.gevp import compute_effective_mass
from wilsonzoo.analysis.inflation import MAX_ENERGY_CORRELATION, compute_energy_inflation, compute_neighbour_correlation
from wilsonzoo.analysis.jackknife import Jackknife
from wilsonzoo.analysis.results import Fit, FitMethod
from wilsonzoo.analysis.spectral_fit import SpectralFit, bin_late_masses, fit_spectral_model
from wilsonzoo.analysis.windows import FitWindow

MIN_SIGNAL_TO_NOISE = 5.0
"""A correlator is significant when it exceeds this many standard errors."""


class Plateau(NamedTuple):
    """Either an `energy` with its fits, or the `reason` why there is none."""

    energy: FitParameter | None = None
    amplitude: FitParameter | None = None
    """ln Z in λ(t) → Z exp(−E t)."""
    onset_time: int = 0
    """A time after t0 from which m_eff agrees with the energy."""
    windows: tuple[Fit, ...] = ()
    reason: str | None = None
    correlation: float = 0.0
    """The correlation ρ between consecutive blocks."""
    spectral_fit: SpectralFit | None = None


def count_signal_points(correlator: Jackknife) -> int:
    """Return the number of effective masses before `correlator` [t] first ceases to be significant."""
    is_significant = correlator.value[1:] > MIN_SIGNAL_TO_NOISE * correlator.inflated_error[1:]
    return int(np.logical_and.accumulate(is_significant).sum())


def compute_window_masses(correlator: Jackknife, window: FitWindow, step: int) -> Jackknife:
    """Return the effective masses of `correlator` [t] at the measured times in `window`."""
    first_time, last_time = window
    return compute_effective_mass(correlator, step)[first_time : last_time + 1 : step]


def fit_plateau(
    correlator: Jackknife,
    t0: int,
    prior: ContaminationPrior,
    *,
    step: int = 1,
    method: FitMethod = "spectral",
    mass_bias: float = 0.0,
) -> Plateau:
    """Return the energy of `correlator` [t], from its effective masses at t ≥ `t0`.

    Only the t that are multiples of `step` were measured. `mass_bias` is the bias of m_eff(`t0`) from a GEVP that
    fits noise. Only the spectral fit uses it and the `prior`.
    """
    configuration_count = sum(correlator.sizes)
    if configuration_count < MIN_BLOCK_COUNT:
        return Plateau(reason=f"too few configurations ({configuration_count} < {MIN_BLOCK_COUNT})")
    if correlator.blocks < MIN_BLOCK_COUNT:
        return Plateau(reason=f"too few blocks ({correlator.blocks} < {MIN_BLOCK_COUNT})")
    t_max = len(correlator.value) - 1
    times = range(t0, t_max + 1, step)
    if len(times) <= MIN_POINT_COUNT:
        return Plateau(reason=f"too few time slices (t_max = {t_max} < {t0 + MIN_POINT_COUNT * step})")
    point_count = count_signal_points(correlator[t0::step])
    if point_count < MIN_POINT_COUNT:
        return Plateau(reason=f"signal lost at t = {times[point_count + 1]}")

    masses = compute_window_masses(correlator, (t0, times[point_count - 1]), step)
    # The early points dominate the fit, and are the ones that are sensitive to the chain's slow modes.
    rho = compute_neighbour_correlation(masses[:4], MIN_ERROR)
    if rho > MAX_ENERGY_CORRELATION:
        return Plateau(reason="autocorrelation too long", correlation=rho)
    masses = masses.inflate_errors(compute_energy_inflation(rho, masses.blocks, configuration_count))
    if method == "aic":
        plateau = _fit_akaike_average(correlator, masses, times)
    else:
        plateau = _fit_spectral_model(_subtract_noise_bias(masses, mass_bias), times, prior)
    return plateau._replace(correlation=rho)


def _subtract_noise_bias(masses: Jackknife, bias: float) -> Jackknife:
    """Return `masses` [t] less the `bias` of the first, which the later ones share as far as they share its noise."""
    deviations = masses.deviations
    covariances = deviations[:, 0] @ deviations
    return masses.with_values(masses.values - bias * covariances / (covariances[0] + MIN_ERROR**2))


def _fit_spectral_model(masses: Jackknife, times: range, prior: ContaminationPrior) -> Plateau:
    fit = fit_spectral_model(*bin_late_masses(masses, times), prior)
    if not fit.is_converged:
        return Plateau(reason="no plateau")
    energy = fit.compute_energy()
    onset_time = fit.find_onset_time(energy.estimate.error or 0)
    return Plateau(energy, fit.compute_log_amplitude(), onset_time, (fit.summarize_window(energy),), spectral_fit=fit)


def _fit_akaike_average(correlator: Jackknife, masses: Jackknife, times: range) -> Plateau:
    energy, fits = average_constant_fits(masses, times)
    first_time = max(fits, key=lambda fit: fit.weight).window[0]
    samples = masses.with_values(np.log(correlator.values[:, first_time]) + first_time * energy.samples.values)
    amplitude = FitParameter(samples, systematic=first_time * energy.systematic)
    return Plateau(energy, amplitude, max(first_time, times[1]), fits)


def fit_constant(correlator: Jackknife, t0: int, window: FitWindow, step: int = 1) -> Plateau:
    """Return the fit of a constant to the effective masses of `correlator` [t] in `window`.

    Weights that are fitted to the noise would hide some of it, so each jackknife sample estimates its own covariance.
    Too few blocks for that give an uncorrelated fit with the weights λ(t + 1)², since λ has similar errors at all t.
    """
    first_time, last_time = window
    if correlator.blocks == 1:
        return Plateau(reason="too few configurations (1 < 2)")
    is_positive = (correlator.values[:, first_time : last_time + step + 1 : step] > 0).all(axis=0)
    if not is_positive.all():
        return Plateau(reason=f"signal lost at t = {first_time + step * is_positive.argmin()}")
    masses = compute_window_masses(correlator, window, step)
    is_correlated = correlator.blocks >= MIN_BLOCK_COUNT
    if is_correlated:
        deviations = masses.inflated_deviations
        subsets = [deviations, *(np.delete(deviations, block, axis=0) for block in range(masses.blocks))]
        precisions = np.linalg.inv([estimate_markov_covariance(subset) for subset in subsets])
        weights = precisions.sum(axis=1)
    else:
        weights = correlator.value[None, first_time + step : last_time + step + 1 : step] ** 2
    energies = (masses.values * weights).sum(axis=1) / weights.sum(axis=1)
    energy = FitParameter(masses.with_values(energies))
    amplitude = FitParameter(masses.with_values(np.log(correlator.values[:, first_time]) + first_time * energies))

    residuals = masses.value - energies[0]
    dof = len(residuals) - 1
    chi2 = None
    p_value = None
    if is_correlated and dof:
        chi2 = float(compute_hartlap_factor(masses.blocks) * residuals @ precisions[0] @ residuals)
        p_value = float(chdtrc(dof, chi2))
    fit = Fit(window, gap=None, chi2=chi2, dof=dof, p_value=p_value, weight=1.0, energy=energy.estimate)
    return Plateau(energy, amplitude, max(first_time, t0 + step), (fit,))
