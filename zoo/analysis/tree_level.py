"""One-gluon exchange between static charges on the lattice, and the distances that it improves.

With improved distances the lattice's tree-level force is exactly the continuum's (Necco and Sommer, hep-lat/0108008).
A static source couples only to A_0 at k_0 = 0, so the distances in units of a_s hold for any anisotropy a_s/a_t.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np

from wilsonzoo.analysis.jackknife import Array
from wilsonzoo.schemas.chain import RECTANGLE_COEFFICIENTS, GaugeAction
from wilsonzoo.schemas.geometry import Separation, get_vector
from wilsonzoo.schemas.lines import HYP_PARAMETERS

_LOG_STEP = 0.25
_HEAT_KERNEL_TIMES = np.exp(np.arange(-30, 18, _LOG_STEP))
_MOMENTUM_COUNT = 512
_HYP_OVERLAP_RANGE = 2
"""A HYP link depends on the field one step away, so two HYP links overlap up to this distance."""


def compute_green_function(x: Sequence[int], c1: float = 0.0) -> float:
    """Return G(x) = ∫ d^dk/(2π)^d cos(k·x) / Σ_i k̂_i² (1 − `c1` k̂_i²), for the rectangle coefficient `c1`.

    In d = 2 it diverges, so return G(x) − G(0). It is the integral of the heat kernel over s, by the trapezoidal rule
    in ln s. Beyond the last point the terms fall as a power of s, and are summed as a geometric series.
    """
    kernel = np.prod([_compute_heat_kernel(abs(n), c1) for n in x], axis=0)
    if len(x) == 3:
        terms = kernel * _HEAT_KERNEL_TIMES
        power = 0.5
    else:
        terms = (kernel - _compute_heat_kernel(0, c1) ** 2) * _HEAT_KERNEL_TIMES
        power = 1.0
    return float(_LOG_STEP * (terms.sum() + terms[-1] / math.expm1(power * _LOG_STEP)))


@cache
def _compute_heat_kernel(distance: int, c1: float) -> Array:
    """Return the heat kernel of one axis at each s, by the midpoint rule over the momenta that contribute there."""
    max_momenta = np.minimum(np.pi, 10 / np.sqrt(_HEAT_KERNEL_TIMES))
    k = max_momenta[:, None] * (np.arange(_MOMENTUM_COUNT) + 0.5) / _MOMENTUM_COUNT
    squared = 4 * np.sin(k / 2) ** 2
    integrand = np.cos(distance * k) * np.exp(-_HEAT_KERNEL_TIMES[:, None] * squared * (1 - c1 * squared))
    return np.asarray(integrand.mean(axis=1) * max_momenta / np.pi)


def compute_hyp_form_factor(k: Array, alphas: tuple[float, float, float]) -> Array:
    """Return the factor by which HYP smearing multiplies a static field A_0 of spatial momentum `k` [3, …]."""
    outer, middle, inner = alphas
    cos = np.cos(k)
    staples = [
        cos[i] * (1 - middle + middle * cos[j] * (1 - inner + inner * cos[m])) for i, j, m in permutations(range(3))
    ]
    return np.asarray(1 - outer + outer * np.mean(staples, axis=0))


@cache
def compute_propagator(r: Separation, dimensions: int, temporal_links: str, c1: float = 0.0) -> float:
    """Return the gluon propagator between static quarks `r` apart. Multihit links give that of thin ones."""
    if temporal_links not in HYP_PARAMETERS:
        return compute_green_function(get_vector(r)[: dimensions - 1], c1)
    size = 2 * _HYP_OVERLAP_RANGE + 1
    momenta = 2 * np.pi / size * np.indices((size,) * 3)
    stencil = np.fft.fftshift(np.fft.ifftn(compute_hyp_form_factor(momenta, HYP_PARAMETERS[temporal_links]) ** 2).real)
    shift = np.array(get_vector(r)) - _HYP_OVERLAP_RANGE
    return sum(
        float(weight) * compute_green_function((shift + x).tolist(), c1) for x, weight in np.ndenumerate(stencil)
    )


@dataclass(frozen=True)
class Distances:
    """The distances that replace r in the potential and the force. They are `improved` if the `action` is known."""

    improved: bool = False
    dimensions: int = 4
    temporal_links: str = "thin"
    action: GaugeAction = "wilson"

    @property
    def has_lattice_coulomb(self) -> bool:
        """Whether the lattice propagator replaces the 1/r term.

        In 3 dimensions one-gluon exchange gives a logarithm. The 1/r there is the string's, and has no tree level.
        """
        return self.improved and self.dimensions == 4

    @property
    def min_fit_separation(self) -> int:
        """The smallest r in a fit.

        Lattice artefacts are large at r = 1 even with improvement, and at r = 2 without it or with HYP links.
        """
        return 2 if self.has_lattice_coulomb and self.temporal_links not in HYP_PARAMETERS else 3

    def compute_potential_distance(self, r: Separation) -> float:
        """Return the distance r_I of V(`r`), defined by 1/(4π r_I) = G(r)."""
        return 1 / (4 * math.pi * self._compute_propagator(r)) if self.has_lattice_coulomb else float(r)

    def compute_force_distance(self, r: int) -> float:
        """Return r_I of V(r) − V(r − 1), such that G(r − 1) − G(r) is 1/(4π r_I²), or 1/(2π r_I) in 3 dimensions."""
        if not self.improved:
            return r - 0.5
        force = self._compute_propagator(r - 1) - self._compute_propagator(r)
        return (4 * math.pi * force) ** -0.5 if self.dimensions == 4 else 1 / (2 * math.pi * force)

    def _compute_propagator(self, r: Separation) -> float:
        return compute_propagator(r, self.dimensions, self.temporal_links, RECTANGLE_COEFFICIENTS[self.action])
