"""Correlated fits of V(r) = V0 + σ r − e/r to the ground state's energies."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from wilsonzoo.analysis.autocorrelation import MIN_BLOCK_COUNT
from wilsonzoo.analysis.fit_parameter import FitParameter, propagate_errors
from wilsonzoo.analysis.fits import MIN_ERROR, compute_hartlap_factor, estimate_markov_covariance
from wilsonzoo.analysis.jackknife import Array
from wilsonzoo.analysis.tree_level import Distances
from wilsonzoo.schemas.geometry import Separation, get_direction

PARAMETER_COUNT = 3

_ROTATION_BREAKING_AMPLITUDES = np.geomspace(0.001, 0.1, 14)
"""The largest is about three times the whole tree-level correction at r = 2. It bounds what χ² can hide."""

ParameterFunction = Callable[[Array, Array, Array], Array]
"""A function of V0, σ and e."""


class CornellFit(NamedTuple):
    """A fit whose `estimators` [sample, parameter, r] map the energies to V0, σ and e.

    An uncorrelated fit has no χ².
    """

    separations: tuple[Separation, ...]
    energies: tuple[FitParameter, ...]
    estimators: Array
    chi2: float | None

    @property
    def dof(self) -> int:
        return len(self.separations) - PARAMETER_COUNT

    @property
    def p_value(self) -> float | None:
        return None if self.chi2 is None else float(chdtrc(self.dof, self.chi2))

    def evaluate_function(self, function: ParameterFunction) -> FitParameter:
        """Return `function` of the fit parameters, with the errors of the energies propagated."""
        estimators = np.concatenate([self.estimators, np.repeat(self.estimators[:1], len(self.energies), axis=0)])
        return propagate_errors(lambda V: function(*np.einsum("spr,sr->ps", estimators, V)), self.energies)


def fit_cornell(
    energies: Mapping[Separation, FitParameter], separations: Sequence[Separation], distances: Distances
) -> CornellFit:
    """Return the fit to the `energies` at `separations`.

    Only the Coulomb term takes the improved distance, which makes this the fit of σ + e/r_I² to the force.
    It does not restore rotational symmetry fully. So with several directions, each energy gets an independent error
    c/r², with the smallest c for which χ² is at most the number of degrees of freedom.
    """
    fit = _fit_energies(tuple(energies[r] for r in separations), separations, distances)
    if len(set(map(get_direction, separations))) == 1:
        return fit
    for amplitude in _ROTATION_BREAKING_AMPLITUDES:
        if fit.chi2 is None or fit.chi2 <= fit.dof:
            break
        errors = (math.hypot(energies[r].systematic, amplitude / r**2) for r in separations)
        widened = (replace(energies[r], systematic=error) for r, error in zip(separations, errors, strict=True))
        fit = _fit_energies(tuple(widened), separations, distances)
    return fit


def _fit_energies(
    selected: tuple[FitParameter, ...], separations: Sequence[Separation], distances: Distances
) -> CornellFit:
    """Each jackknife sample estimates its own covariance, or weights fitted to the noise would hide some of it."""
    design = np.array([[1, r, -1 / distances.compute_potential_distance(r)] for r in separations])
    deviations = np.transpose([energy.samples.inflated_deviations for energy in selected])
    block_count = len(deviations)
    systematic = np.diag([energy.systematic**2 for energy in selected])
    if block_count >= MIN_BLOCK_COUNT:
        subsets = [deviations, *(np.delete(deviations, block, axis=0) for block in range(block_count))]
        covariances = [estimate_markov_covariance(subset) + systematic for subset in subsets]
    else:
        covariances = [np.diag((deviations**2).sum(axis=0) + MIN_ERROR**2) + systematic] * (block_count + 1)
    whitening = np.linalg.inv(np.linalg.cholesky(covariances))
    estimators = np.linalg.pinv(whitening @ design) @ whitening
    V = np.array([energy.samples.value for energy in selected])
    residuals = whitening[0] @ (V - design @ estimators[0] @ V)
    has_chi2 = block_count >= MIN_BLOCK_COUNT and len(selected) > PARAMETER_COUNT
    chi2 = compute_hartlap_factor(block_count) * float(residuals @ residuals) if has_chi2 else None
    return CornellFit(tuple(separations), selected, estimators, chi2)
