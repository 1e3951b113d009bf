"""Detection of a_s ≠ a_t from the difference between the temporal and the spatial plaquette.

For a mean plaquette P the difference is (1.3 to 2) P (1 − P) ln(a_s/a_t), from weak to strong coupling. Short
extents, background fields and noise also cause a difference, so it counts only above the sum of their upper bounds.
"""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from wilsonzoo.errors import InputError

MAX_ANISOTROPY = 100

_MIN_RELATIVE_DIFFERENCE = 0.01
"""In units of P (1 − P). It covers the effect of time boundaries on the central slices."""

_FINITE_SIZE_BOUND = 0.05
"""In units of P (1 − P), for an extent of 4 sites; it falls as extent^−d. Pure gauge chains give at most 0.01 at
4 sites and 0.17 at 2. The margin is for the thermal contribution of sea quarks."""

_BACKGROUND_BOUND = 2.5
"""A Schrödinger-functional background field lowers the temporal plaquette by c/(L T)², with c = 1.1 to 1.2 for the
standard boundary values of SU(3) and SU(2). This bounds c."""

_NOISE_THRESHOLD = 7.0
"""In standard deviations of a whole configuration. It is 5 for a mean over half of the time slices."""

_MIN_ACTION = 0.1
"""The lower limit of 1 − P in the bounds. Smearing reduces 1 − P faster than it does finite-size effects and noise."""

_LOGIT_SLOPE = 1.45
"""(logit P_t − logit P_s) / ln(a_s/a_t) at the usual couplings."""


def validate_anisotropy(anisotropy: float) -> None:
    """Raise `InputError` unless `anisotropy` is a number between 1/`MAX_ANISOTROPY` and `MAX_ANISOTROPY`."""
    if not isinstance(anisotropy, Real) or not 1 / MAX_ANISOTROPY <= anisotropy <= MAX_ANISOTROPY:
        raise InputError(
            f"`anisotropy=` (a_s/a_t) must be a number from {1 / MAX_ANISOTROPY} to {MAX_ANISOTROPY}, "
            f"got {anisotropy!r}"
        )


def detect_anisotropy(spatial: ArrayLike, temporal: ArrayLike, dims: Sequence[int], colour_count: int) -> bool:
    """Return whether the plaquettes differ by more than an isotropic action can explain.

    Args:
        spatial: The mean spatial plaquette Re tr U / Nc of each configuration, in any order. With boundaries in time
            it is the mean over the central half of the slices.
        temporal: The mean temporal plaquette of the same configurations and slices.
        dims: The extents x, y, (z,) t.
        colour_count: Nc.
    """
    differences = np.subtract(temporal, spatial)
    if differences.size == 0:
        return False
    difference = float(differences.mean())
    plaquette = float(np.add(temporal, spatial).mean()) / 2
    action = max(1 - plaquette, _MIN_ACTION)
    threshold = abs(plaquette) * action * (_MIN_RELATIVE_DIFFERENCE + _compute_finite_size_bound(dims))
    if difference < 0:
        threshold += _BACKGROUND_BOUND / (min(dims[:-1]) * dims[-1]) ** 2
    # A short chain cannot measure its autocorrelation, so n configurations are assumed to have 2 τ_int = n^(1/3).
    independent_count = differences.size ** (2 / 3)
    threshold += _NOISE_THRESHOLD * _compute_noise(action, dims, colour_count) / math.sqrt(independent_count)
    return abs(difference) > threshold


def estimate_anisotropy(spatial: ArrayLike, temporal: ArrayLike) -> float:
    """Estimate a_s/a_t from the plaquettes `spatial` and `temporal` for `spectrum`. It is too rough for a scale."""
    plaquettes = np.clip([np.mean(np.asarray(spatial)), np.mean(np.asarray(temporal))], 1e-3, 1 - 1e-3)
    spatial_odds, temporal_odds = plaquettes / (1 - plaquettes)
    return float(np.clip((temporal_odds / spatial_odds) ** (1 / _LOGIT_SLOPE), 1 / MAX_ANISOTROPY, MAX_ANISOTROPY))


def _compute_finite_size_bound(dims: Sequence[int]) -> float:
    """Return the bound on the difference from a finite temperature or a small volume, in units of P (1 − P)."""
    bounds = _FINITE_SIZE_BOUND * (4 / np.asarray(dims)) ** len(dims)
    return float(max(bounds[:-1].mean(), bounds[-1]))


def _compute_noise(action: float, dims: Sequence[int], colour_count: int) -> float:
    """Return the standard deviation of one configuration's difference, at `action` = 1 − P.

    At weak coupling one plaquette's action is χ²-distributed with Nc² − 1 degrees of freedom, and its variance never
    exceeds that of the Haar measure. Correlations between plaquettes cancel in the difference.
    """
    haar_variance = 1 / 4 if colour_count == 2 else 1 / (2 * colour_count**2)
    variance = min(2 * action**2 / (colour_count**2 - 1), haar_variance)
    spatial_dimension = len(dims) - 1
    return math.sqrt(variance * (1 / spatial_dimension + 1 / math.comb(spatial_dimension, 2)) / math.prod(dims))
