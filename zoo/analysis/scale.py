"""The lattice spacing in fm, from the coupling or from the force, and the gaps that it implies."""

import math
from collections.abc import Mapping
from itertools import combinations

from wilsonzoo.analysis.notation import Estimate
from wilsonzoo.schemas.geometry import Separation

R0_IN_FM = 0.5
"""The conventional value of the Sommer scale r0."""

MIN_BETA = 5.7
MAX_BETA = 6.92

_COULOMB_COEFFICIENT = 0.3
_COULOMB_UNCERTAINTY = 0.1
_STRING_TENSION = 1.65 - _COULOMB_COEFFICIENT
"""σ r0², for the force σ + e/r² with e = `_COULOMB_COEFFICIENT`."""

_MAX_TENSION_ERROR = 0.3
"""A relative error of a²σ up to this value gives the spacing to 15%."""


def compute_lattice_spacing(group: str | None, dimension_count: int, beta: float | None) -> float | None:
    """Return the lattice spacing in fm at the Wilson coupling `beta`, from the Necco–Sommer fit of ln(a/r0).

    Return None outside the range of the fit (hep-lat/0108008): SU(3) in four dimensions, with
    `MIN_BETA` ≤ `beta` ≤ `MAX_BETA`.
    """
    if group != "SU(3)" or dimension_count != 4 or beta is None or not MIN_BETA <= beta <= MAX_BETA:
        return None
    x = beta - 6
    return R0_IN_FM * math.exp(-1.6804 - 1.7331 * x + 0.7849 * x**2 - 0.4428 * x**3)


def estimate_spacing_from_force(energies: Mapping[Separation, Estimate], anisotropy: float = 1.0) -> float | None:
    """Return a rough a_s in fm from the ground state's `energies` a_t V(r), or None if they do not resolve σ.

    It comes from the pair of separations r ≥ 2 whose slope, less the Coulomb term, has the smallest relative error.
    """
    candidates = []
    for inner_r, outer_r in combinations(sorted(r for r in energies if r >= 2), 2):
        if outer_r < inner_r + 1:
            continue
        inner, outer = energies[inner_r], energies[outer_r]
        factor = anisotropy / (outer_r - inner_r)
        tension = factor * (outer.value - inner.value) - _COULOMB_COEFFICIENT / (inner_r * outer_r)
        error = math.hypot(
            factor * (inner.error or 0), factor * (outer.error or 0), _COULOMB_UNCERTAINTY / (inner_r * outer_r)
        )
        if error < _MAX_TENSION_ERROR * tension:
            candidates.append((error / tension, R0_IN_FM * math.sqrt(tension / _STRING_TENSION)))
    return min(candidates)[1] if candidates else None


def compute_string_gap(r: float, spacing: float, phonon_count: int) -> float:
    """Return a (E_{N+2} − E_N) for N = `phonon_count`, at `r` in units of the `spacing` a, which is in fm.

    E_N² = (σ r)² + 2π σ N are the levels of a string, and N + 2 is the next with the same quantum numbers. The gap
    tends to 2π/r at large r. At r = 0 it is 4.1/r0 for N = 0, close to the lightest glueball, and 2.1/r0 for N = 1.
    """
    tension = _STRING_TENSION * (spacing / R0_IN_FM) ** 2
    lower, upper = (math.sqrt((tension * r) ** 2 + 2 * math.pi * tension * N) for N in (phonon_count, phonon_count + 2))
    return upper - lower
