"""The prior on a level's excited-state contamination, as a mixture of Gaussians.

With a positive transfer matrix λ(t) = Z exp(−E t) f(t), where f(t) = 1 + A Σ_k w_k exp(−Δ_k t) and A, w_k, Δ_k > 0.
The excess m_eff(t) − E is the logarithmic slope of f. Each component of the mixture fixes the amplitude A, the lowest
gap and a distribution of the fractions w_k. It has the mean and the covariance of the excess over that distribution.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from wilsonzoo.analysis.jackknife import Array
from wilsonzoo.analysis.scale import compute_string_gap
from wilsonzoo.analysis.sectors import Sector

_AMPLITUDE_RATIO = 2.0
_AMPLITUDES = np.r_[0, 2e-4 * _AMPLITUDE_RATIO ** np.arange(19)]
"""The values of A, which is the weight of all higher states in C(0) relative to that of the level."""

_GAP_RATIO = 1.35
_LOWEST_GAPS = 3.645 / _GAP_RATIO ** np.arange(24)
"""In units of 1/a_s."""

_MIN_GAP_RATIO = 0.12
_MAX_GAP_RATIO = 3.5
"""The range of the lowest gap, relative to the expected one."""

_RELATIVE_GAPS = np.array([1.0, 1.5, 2.3, 3.5, 5.0])
"""The gaps Δ_k relative to the lowest. The last one is raised to `_CUTOFF_GAP` if it is below that."""

_CUTOFF_GAP = 2.0
"""The gap of the states at the lattice cutoff, in units of 1/a_s."""

_TOWER_CONCENTRATIONS = [[5.0, 0.7, 0.3, 0.1, 0.1], [1.0, 1.0, 1.0, 1.0, 1.0], [0.3, 0.5, 1.0, 1.5, 3.0]]
"""The Dirichlet parameters of the w_k without a close state: mostly low states, all states, and mostly high states."""

_TOWER_WEIGHTS = np.array([2.0, 2.0, 1.0])
_TOWER_AMPLITUDE_FACTORS = np.array([2.0, 1.0, 6.0])
"""For each of these distributions, its relative weight and the factor on the level's `amplitudes[1]`."""

_CLOSE_STATE_CONCENTRATIONS = [[100, 0.3, 0.1, 0.1, 0.1], [6.0, 0.2, 0.3, 0.6, 0.8]]
"""The equally probable Dirichlet parameters with a close state: alone, and with high states.

Without the second, a steep drop of m_eff at early times would count as evidence against a close state.
"""

_CLOSE_STATE_AMPLITUDE = 0.55
_CLOSE_STATE_AMPLITUDE_LOG_WIDTH = 0.75

_SAMPLE_COUNT = 96
_MIN_WEIGHT = 1e-8

_NEGATIVE_NORM_GAPS = np.array([1.2, 2.0, 4.0])
"""The gaps of states of negative norm, in units of 1/a_t."""

_NEGATIVE_NORM_SCALES = np.array([1e-3, 8e-3, 6e-2])
"""The equally probable standard deviations of their term in m_eff(1)."""

_DEFAULT_SPACING_FM = 0.08
_DEFAULT_SPACING_LOG_WIDTH = 0.45
"""An unknown spacing is log-normal, between 0.033 and 0.2 fm within two standard deviations."""


class _CloseStatePrior(NamedTuple):
    """The probability of a close state, and the mean and the standard deviation of ln(its gap / string gap)."""

    probability: float
    log_gap_offset: float
    log_gap_width: float


class _LevelPrior(NamedTuple):
    """The hyperparameters for one kind of level. `tests/studies/coverage.py` measures the coverage that they give."""

    phonon_count: int
    """The excitation number N of the string state whose gap is expected."""
    log_gap_offset: float
    """The mean of ln(lowest gap / string gap) for a good operator, which suppresses the nearest states.

    It tends to zero for an A above `amplitudes`.
    """
    log_gap_width: float
    small_gap_density: float
    """The density of an exponential tail towards smaller gaps, relative to the peak's."""
    amplitudes: tuple[float, float]
    """The density in ln A is flat between these values. It is proportional to A below them, and to 1/A above."""
    close_state: _CloseStatePrior


_GROUND_STATE = _LevelPrior(
    phonon_count=0,
    log_gap_offset=0.15,
    log_gap_width=0.35,
    small_gap_density=0.15,
    amplitudes=(0.04, 0.3),
    close_state=_CloseStatePrior(probability=0.4, log_gap_offset=-0.35, log_gap_width=0.2),
)
_LOWEST_HYBRID = _LevelPrior(
    phonon_count=1,
    log_gap_offset=0.3,
    log_gap_width=0.22,
    small_gap_density=0.04,
    amplitudes=(0.02, 0.7),
    close_state=_CloseStatePrior(probability=0.09, log_gap_offset=-0.4, log_gap_width=0.45),
)
_HIGHER_LEVEL = _LevelPrior(
    phonon_count=1,
    log_gap_offset=0.3,
    log_gap_width=0.33,
    small_gap_density=0.04,
    amplitudes=(0.04, 0.2),
    close_state=_CloseStatePrior(probability=0.36, log_gap_offset=-0.55, log_gap_width=0.22),
)
_UNKNOWN_SPACING_CLOSE_STATE = _HIGHER_LEVEL.close_state._replace(probability=0.5)

_LOWEST_HYBRID_CHANNELS = ("Pi_u", "Sigma_u-")
"""The channels of the lightest gluelump, which is far below the next. The spectrum is denser in the other channels."""


class PriorSettings(NamedTuple):
    """The properties of an ensemble on which the prior depends."""

    spacing: float | None = None
    """a_s in fm, or None if it is unknown."""
    anisotropy: float = 1.0
    """a_s/a_t."""
    is_positive: bool = False
    """Whether the transfer matrix is positive, so that every m_eff(t) is an upper bound on E."""


class Mixture(NamedTuple):
    """Gaussian components [component, …] for the excess at each fitted point, followed by ln f at the first point."""

    log_weights: Array
    gaps: Array
    """The lowest gap, in units of 1/a_t."""
    means: Array
    covariances: Array

    def select_components(self, indices: Array) -> "Mixture":
        return Mixture(*(array[indices] for array in self))


class ContaminationPrior(NamedTuple):
    """The prior for level `n` of `sector`."""

    settings: PriorSettings
    sector: Sector
    n: int = 0

    @property
    def expected_gap(self) -> float:
        """The string's gap to the next state with the same quantum numbers, in units of 1/a_t."""
        spacing = self.settings.spacing or _DEFAULT_SPACING_FM
        return compute_string_gap(self.sector.r, spacing, self._level_prior.phonon_count) / self.settings.anisotropy

    @property
    def _level_prior(self) -> _LevelPrior:
        if self.n == 0 and self.sector.has_ground_state and self.sector.r:
            return _GROUND_STATE
        if self.n == 0 and self.sector.channel in _LOWEST_HYBRID_CHANNELS:
            return _LOWEST_HYBRID
        return _HIGHER_LEVEL

    def build_mixture(self, times: tuple[int, ...]) -> Mixture:
        """Return the prior for the effective masses between consecutive `times`."""
        anisotropy = self.settings.anisotropy
        expected_gap = np.clip(self.expected_gap * anisotropy, _LOWEST_GAPS[-1], _LOWEST_GAPS[0])
        ratios = _LOWEST_GAPS / expected_gap
        is_in_range = (ratios > _MIN_GAP_RATIO) & (ratios < _MAX_GAP_RATIO)
        gaps = _LOWEST_GAPS[is_in_range] / anisotropy
        weights = self._compute_weights(np.log(ratios[is_in_range]))
        moments = [_compute_moments(gap, anisotropy, times) for gap in gaps]
        mixture = Mixture(
            log_weights=np.log(weights.ravel()),
            gaps=np.repeat(gaps, weights[0].size),
            means=np.concatenate([means for means, _ in moments]),
            covariances=np.concatenate([covariances for _, covariances in moments]),
        ).select_components(weights.ravel() > _MIN_WEIGHT)
        return mixture if self.settings.is_positive else _add_negative_norm_states(mixture, times)

    def _compute_weights(self, log_ratios: Array) -> Array:
        """Return the probabilities [gap, amplitude, distribution], where `log_ratios` are ln(gap / `expected_gap`)."""
        level = self._level_prior
        spacing_width = 0.0 if self.settings.spacing else _DEFAULT_SPACING_LOG_WIDTH
        close_state = level.close_state if self.settings.spacing else _UNKNOWN_SPACING_CLOSE_STATE
        A = np.maximum(_AMPLITUDES, _AMPLITUDES[1] / _AMPLITUDE_RATIO)

        lower, upper = level.amplitudes
        falloff = 1 / (1 + A[:, None] / (upper * _TOWER_AMPLITUDE_FACTORS))
        x = log_ratios[:, None, None] - level.log_gap_offset * falloff
        gap_density = _compute_gaussian(x, math.hypot(level.log_gap_width, spacing_width))
        gap_density += np.where(x < 0, level.small_gap_density * np.exp(x), 0)
        tower = gap_density * (A / (A + lower))[:, None] * falloff * _TOWER_WEIGHTS

        close_gap_width = math.hypot(close_state.log_gap_width, spacing_width)
        close = np.outer(
            _compute_gaussian(log_ratios - close_state.log_gap_offset, close_gap_width),
            _compute_gaussian(np.log(A / _CLOSE_STATE_AMPLITUDE), _CLOSE_STATE_AMPLITUDE_LOG_WIDTH),
        )
        close = np.dstack([close] * len(_CLOSE_STATE_CONCENTRATIONS))
        probability = close_state.probability
        return np.dstack([(1 - probability) * tower / tower.sum(), probability * close / close.sum()])


def _compute_gaussian(x: Array, width: float) -> Array:
    return np.asarray(np.exp(-((x / width) ** 2) / 2))


def _add_negative_norm_states(mixture: Mixture, times: tuple[int, ...]) -> Mixture:
    """Return each component once for each size of an additional term of either sign, which decays at the cutoff."""
    gaps = _NEGATIVE_NORM_GAPS[:, None]
    log_f = np.exp(-gaps * (np.array(times) - times[0])) / -np.expm1(-gaps)
    shapes = _compute_excess(log_f, times)
    scales = _NEGATIVE_NORM_SCALES * math.exp(-_CUTOFF_GAP * (times[0] - 1))
    terms = scales[:, None, None] ** 2 * (shapes.T @ shapes) / len(shapes)
    log_weights, gaps, means, covariances = (np.repeat(array, len(scales), axis=0) for array in mixture)
    return Mixture(log_weights, gaps, means, covariances + np.tile(terms, (len(mixture.gaps), 1, 1)))


def _compute_excess(log_f: Array, times: tuple[int, ...]) -> Array:
    """Return the slopes of −`log_f` […, t] between consecutive `times`, followed by `log_f` at the first."""
    return np.concatenate([-np.diff(log_f) / np.diff(times), log_f[..., :1]], axis=-1)


@lru_cache(maxsize=1)
def _sample_spectra() -> tuple[Array, Array, Array]:
    """Return the fractions w_k [distribution, sample, k], and factors on the gaps [sample, k] and amplitude [sample].

    The factors fill the intervals between the grid points. The samples are a Kronecker sequence, so no seed enters.
    """
    primes = np.array([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31])
    uniform = (np.outer(np.arange(1, _SAMPLE_COUNT + 1), np.sqrt(primes))) % 1
    fraction_quantiles, gap_quantiles, amplitude_quantiles = np.split(uniform, [5, 10], axis=1)
    concentrations = np.array(_TOWER_CONCENTRATIONS + _CLOSE_STATE_CONCENTRATIONS)
    fractions = gammaincinv(concentrations[:, None], fraction_quantiles)
    return (
        fractions / fractions.sum(axis=-1, keepdims=True),
        _GAP_RATIO ** (gap_quantiles - 0.5),
        _AMPLITUDE_RATIO ** (amplitude_quantiles[:, 0] - 0.5),
    )


@lru_cache(maxsize=128)
def _compute_moments(lowest_gap: float, anisotropy: float, times: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the means and covariances of the components with `lowest_gap`, for each amplitude and distribution."""
    fractions, gap_factors, amplitude_factors = _sample_spectra()
    gaps = lowest_gap * _RELATIVE_GAPS
    gaps[-1] = max(gaps[-1], _CUTOFF_GAP / anisotropy)
    decays = np.einsum("dsk,skt->dst", fractions, np.exp(-(gaps * gap_factors)[..., None] * times))
    log_f = np.log1p(_AMPLITUDES[:, None, None, None] * amplitude_factors[:, None] * decays)
    samples = _compute_excess(log_f, times).reshape(-1, _SAMPLE_COUNT, len(times))
    means = samples.mean(axis=1)
    residuals = samples - means[:, None]
    return means, residuals.swapaxes(1, 2) @ residuals / _SAMPLE_COUNT
