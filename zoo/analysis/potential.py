"""From the ground state's energies to the force, a Cornell fit, and the scales r0, r1 and √σ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wilsonzoo.analysis.anisotropy import validate_anisotropy
from wilsonzoo.analysis.cornell import PARAMETER_COUNT, CornellFit, ParameterFunction, fit_cornell
from wilsonzoo.analysis.fit_parameter import FitParameter, subtract_parameters
from wilsonzoo.analysis.notation import Estimate
from wilsonzoo.analysis.tree_level import Distances
from wilsonzoo.schemas.geometry import Separation, sort_separations
from wilsonzoo.schemas.lines import HYP_PARAMETERS

SCALE_DEFINITIONS = {"r0": 1.65, "r1": 1.0}
"""The value of r² F(r) that defines each scale."""

MIN_RELATIVE_SEPARATION = 0.4
MAX_RELATIVE_SEPARATION = 1.6
"""A scale is fitted to the separations between these two multiples of it."""

TARGET_P_VALUE = 0.01
"""A fit with a smaller p-value drops its smallest r, if it can."""

MIN_P_VALUE = 1e-4
"""A fit with a smaller p-value gives no result."""

_MIN_FORCE_INTERVAL = 0.5
_UNKNOWN_ANISOTROPY = "the lattice is anisotropic, and its anisotropy a_s/a_t is unknown (see --anisotropy)"


class Force(NamedTuple):
    """V(r) − V(r − 1), which is the force at `distance`."""

    r: int
    """The larger of the two separations, in lattice spacings."""
    distance: float
    force: Estimate
    """a²F."""


class Cornell(NamedTuple):
    """V(r) = constant + sigma r − e/r_I, fitted at `separations`."""

    separations: tuple[Separation, ...]
    constant: Estimate
    """aV0, which contains the static quarks' self-energy."""
    sigma: Estimate
    """The string tension a²σ."""
    e: Estimate
    """The coefficient of the Coulomb term."""
    chi2: float | None
    """The χ² of the fit, or None if it is uncorrelated."""
    dof: int
    """The number of degrees of freedom."""
    p_value: float | None
    """The probability of a larger χ², or None if the fit is uncorrelated."""


class Potential(NamedTuple):
    """The static potential in units of a_s. `reasons` maps the name of each quantity that is None to the cause."""

    improved: bool
    """Whether distances are tree-level improved."""
    distances: tuple[tuple[Separation, float], ...]
    """Pairs of r and the distance r_I of V(r)."""
    forces: tuple[Force, ...]
    """The force between each pair of consecutive separations along an axis that have energies."""
    cornell: Cornell | None
    """The Cornell fit at r ≥ 0.4 r0, or at all r if there is no r0."""
    r0: Estimate | None
    """The Sommer scale r0/a, at which r²F = 1.65."""
    r1: Estimate | None
    """The scale r1/a, at which r²F = 1."""
    sqrt_sigma: Estimate | None
    """a√σ from `cornell`, if the separations reach r0."""
    reasons: dict[str, str]
    samples: dict[str, FitParameter]
    """The jackknife samples of each scale, of "sigma", and of each force, as "force/r3" for V(3) − V(2)."""


class _NoResultError(Exception):
    """The data do not give a quantity, for the reason stated."""


def compute_static_potential(
    energies: Mapping[Separation, FitParameter],
    distances: Distances,
    anisotropy: float | None = 1.0,
    fit_range: tuple[int, int] | None = None,
) -> Potential:
    """Compute the forces, the Cornell fit and the scales.

    Args:
        energies: The ground state's energy a_t V(r) at each r that has one.
        distances: The tree-level distances, which do not depend on the anisotropy.
        anisotropy: The renormalised ξ = a_s/a_t, taken as exact. None means an anisotropic lattice of unknown ξ,
            which gives no forces, fit or scales.
        fit_range: The first and last r of one Cornell fit that gives all scales. By default each has its own range.
    """
    distance_pairs = tuple((r, distances.compute_potential_distance(r)) for r in sorted(energies))
    scales: dict[str, Estimate | None] = dict.fromkeys((*SCALE_DEFINITIONS, "sqrt_sigma"))
    if anisotropy is None:
        reasons = dict.fromkeys((*scales, "cornell", "forces"), _UNKNOWN_ANISOTROPY)
        return Potential(
            distances.improved, distance_pairs, forces=(), cornell=None, reasons=reasons, samples={}, **scales
        )
    validate_anisotropy(anisotropy)
    energies = {r: energy.multiply_by(anisotropy) for r, energy in energies.items()}
    fitter = _Fitter(energies, distances, fit_range)
    samples = {}
    reasons = {}
    for name, target in SCALE_DEFINITIONS.items():
        try:
            samples[name] = fitter.estimate_scale(target)
        except _NoResultError as reason:
            reasons[name] = str(reason)

    r0 = samples["r0"].estimate if "r0" in samples else None
    cornell = None
    try:
        min_separation = MIN_RELATIVE_SEPARATION * r0.value if r0 else 0
        fit = fitter.find_acceptable_fit(fitter.select_separations(min_separation, math.inf))
        V0, sigma, e = (fitter.estimate_function(fit, _select_parameter(index)) for index in range(PARAMETER_COUNT))
        samples["sigma"] = sigma
        cornell = Cornell(fit.separations, V0.estimate, sigma.estimate, e.estimate, fit.chi2, fit.dof, fit.p_value)
        fitted_r0 = _compute_central_value(fit, _build_scale_function(SCALE_DEFINITIONS["r0"]))
        if fitter.compute_force_range(fit.separations)[1] < fitted_r0:
            raise _NoResultError("the separations do not reach r0, so the slope is not yet the string's")
        samples["sqrt_sigma"] = fitter.estimate_function(fit, lambda V0, sigma, e: np.sqrt(sigma))
    except _NoResultError as reason:
        if cornell is None:
            reasons["cornell"] = str(reason)
        reasons["sqrt_sigma"] = str(reason)
    on_axis = sorted(r for r in energies if isinstance(r, int))
    differences = {r: subtract_parameters(energies[r], energies[r - 1]) for r in on_axis if r - 1 in on_axis}
    min_r = distances.min_fit_separation
    if distances.temporal_links in HYP_PARAMETERS and any(r <= min_r for r in differences):
        differences = {r: difference for r, difference in differences.items() if r > min_r}
        reasons["forces"] = f"the HYP-smeared lines overlap below r = {min_r}, so no force uses those energies"
    forces = tuple(Force(r, distances.compute_force_distance(r), force.estimate) for r, force in differences.items())
    samples |= {f"force/r{r}": force for r, force in differences.items()}
    scales |= {name: samples[name].estimate for name in scales if name in samples}
    return Potential(distances.improved, distance_pairs, forces, cornell, reasons=reasons, samples=samples, **scales)


def _select_parameter(index: int) -> ParameterFunction:
    return lambda *parameters: parameters[index]


def _build_scale_function(target: float) -> ParameterFunction:
    """Return the function that gives the r at which r² F(r) = σ r² + e equals `target`."""
    return lambda V0, sigma, e: np.sqrt((target - e) / sigma)


def _evaluate_finite(fit: CornellFit, function: ParameterFunction) -> FitParameter:
    """Return `function` of the parameters of `fit`, or raise `_NoResultError` if it is not finite on every sample."""
    with np.errstate(invalid="ignore", divide="ignore"):
        result = fit.evaluate_function(function)
    if not np.isfinite([*result.samples.values, result.systematic]).all():
        raise _NoResultError("the energies do not resolve a rising potential")
    return result


def _compute_central_value(fit: CornellFit, function: ParameterFunction) -> float:
    return _evaluate_finite(fit, function).estimate.value


@dataclass(frozen=True)
class _Fitter:
    """Cornell fits to subsets of the `energies`. Methods raise `_NoResultError` where the data give no result."""

    energies: Mapping[Separation, FitParameter]
    distances: Distances
    fit_range: tuple[int, int] | None = None
    """The separations of every fit, if the user has chosen them."""

    def estimate_scale(self, target: float) -> FitParameter:
        """Return the r at which r² F(r) equals `target`.

        The Cornell form only interpolates: it is fitted near the scale, which measured forces must bracket.
        """
        function = _build_scale_function(target)
        initial_scale = _compute_central_value(self._fit_separations(self.select_separations(0, math.inf)), function)
        separations = self.select_separations(
            MIN_RELATIVE_SEPARATION * initial_scale, MAX_RELATIVE_SEPARATION * initial_scale
        )
        fit = self.find_acceptable_fit(separations, bracketed_distance=initial_scale)
        first, last = self.compute_force_range(fit.separations)
        scale = _compute_central_value(fit, function)
        if not first <= scale <= last:
            side = "above" if scale > last else "below"
            raise _NoResultError(f"not bracketed: it lies {side} the forces fitted, at r = {first:.2f} to {last:.2f}")
        return self.estimate_function(fit, function)

    def select_separations(self, lower_bound: float, upper_bound: float) -> list[Separation]:
        """Return the separations between the bounds, extended to the three nearest if there are fewer."""
        if self.fit_range:
            first, last = self.fit_range
            if len(chosen := sorted(r for r in self.energies if first <= r <= last)) < PARAMETER_COUNT:
                raise _NoResultError(
                    f"a fit needs energies at {PARAMETER_COUNT} separations from r = {first} to {last}"
                )
            return chosen
        min_r = self.distances.min_fit_separation
        usable = [r for r in self.energies if r >= min_r]
        if len(usable) < PARAMETER_COUNT:
            raise _NoResultError(f"a fit needs energies at {PARAMETER_COUNT} separations from r = {min_r} on")
        nearest = sorted(usable, key=lambda r: max(lower_bound - r, r - upper_bound))[:PARAMETER_COUNT]
        return list(sort_separations({*nearest, *(r for r in usable if lower_bound <= r <= upper_bound)}))

    def compute_force_range(self, separations: Sequence[Separation]) -> tuple[float, float]:
        """Return the distances of the forces at the two ends of `separations`, each over at least half a spacing."""
        first, last = separations[0], separations[-1]
        if last < first + 2 * _MIN_FORCE_INTERVAL:
            raise _NoResultError("the separations of a fit must span at least one lattice spacing")
        second = next(r for r in separations if r >= first + _MIN_FORCE_INTERVAL)
        second_last = next(r for r in reversed(separations) if r <= last - _MIN_FORCE_INTERVAL)
        return self._compute_slope_distance(first, second), self._compute_slope_distance(second_last, last)

    def find_acceptable_fit(
        self, separations: Sequence[Separation], bracketed_distance: float = math.inf
    ) -> CornellFit:
        """Return the fit to `separations`, without the smallest ones while its p-value is below `TARGET_P_VALUE`.

        Lattice artefacts and the running coupling affect the smallest r most. It is dropped only while a degree of
        freedom remains for the χ² test, and while the fitted forces start at or below `bracketed_distance`.
        """
        fit = self._fit_separations(separations)
        while not self.fit_range and fit.p_value is not None and fit.p_value < TARGET_P_VALUE and fit.dof > 1:
            if self.compute_force_range(fit.separations[1:])[0] > bracketed_distance:
                break
            fit = self._fit_separations(fit.separations[1:])
        if fit.p_value is not None and fit.p_value < MIN_P_VALUE:
            raise _NoResultError(f"the Cornell form does not fit (χ²/dof = {fit.chi2:.0f}/{fit.dof})")
        return fit

    def estimate_function(self, fit: CornellFit, function: ParameterFunction) -> FitParameter:
        """Return `function` of the parameters of `fit`.

        The error includes the change on omitting the smallest r, as far as noise does not explain it.
        """
        result = _evaluate_finite(fit, function)
        excess_variance = 0.0
        if fit.dof:
            with np.errstate(invalid="ignore", divide="ignore"):
                reduced_result = self._fit_separations(fit.separations[1:]).evaluate_function(function)
                change = reduced_result.samples - result.samples
                noise_variance = change.variance + max(reduced_result.systematic**2 - result.systematic**2, 0)
            excess_variance = float(np.fmax(change.value**2 - noise_variance, 0))
        return replace(result, systematic=math.sqrt(result.systematic**2 + excess_variance))

    def _compute_slope_distance(self, inner_r: Separation, outer_r: Separation) -> float:
        """Return the distance at which the fitted force equals the slope of V between `inner_r` and `outer_r`."""
        inner_distance, outer_distance = map(self.distances.compute_potential_distance, (inner_r, outer_r))
        return math.sqrt((outer_r - inner_r) / (1 / inner_distance - 1 / outer_distance))

    def _fit_separations(self, separations: Sequence[Separation]) -> CornellFit:
        return fit_cornell(self.energies, separations, self.distances)
