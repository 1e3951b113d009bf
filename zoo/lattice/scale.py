"""Estimate the spatial lattice spacing from the links, by a three-dimensional analogue of the flow scale t0."""

import math
from collections.abc import Iterator
from itertools import combinations, count

from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.allocator import use_memory_pool
from wilsonzoo.kernels.gauge.paths import compute_path_sums
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.lattice.paths import build_plaquette
from wilsonzoo.lattice.smearing import apply_ape_step
from wilsonzoo.schemas.universal import REFERENCE_SPACING_FM

_STAPLE_WEIGHT = 0.25
_THRESHOLD = 0.62
_REFERENCE_STEP_COUNT = 20
"""n² (1 − P) reaches `_THRESHOLD` after this many APE steps n at the reference spacing, for SU(3) and for SU(2)."""

_MIN_EXTENT_FM = 1.0
"""On a smaller lattice the smearing wraps around before it reaches `_THRESHOLD`."""
_REFERENCE_INVERSE_COUPLING = 4.95
_COUPLING_SLOPE = 2.35
"""n² (1 − P) at n = 2 is a running coupling. With the SU(3) Wilson action its inverse is linear in ln a."""

_MEAN_PLAQUETTE = (tuple((1 / 3, build_plaquette((mu, 1), (nu, 1))) for mu, nu in combinations(range(3), 2)),)


@use_memory_pool()
def estimate_spacing(links: Tensor, grid: Grid, min_spacing: float) -> float | None:
    """Return the spacing in fm, or None if it is below `min_spacing`.

    `links` holds the spatial links `[t, site, mu, row, col]` of some time slices. The spacing is proportional to 1/√n,
    where n is the number of APE steps at which n² (1 − P) reaches a fixed value, for the smeared plaquette P. A
    lattice below 1 fm does not hold that scale, and gets a rougher estimate from n = 2, which depends on the action.
    """
    min_flow_spacing = _MIN_EXTENT_FM / min(grid.extents)
    step_limit = max(2, _REFERENCE_STEP_COUNT * (REFERENCE_SPACING_FM / max(min_spacing, min_flow_spacing)) ** 2)
    actions = [0.0]
    for step, action in enumerate(_iterate_scaled_actions(links, grid), 1):
        if action >= _THRESHOLD:
            step_count = step - (action - _THRESHOLD) / (action - actions[-1])
            return float(REFERENCE_SPACING_FM * (_REFERENCE_STEP_COUNT / step_count) ** 0.5)
        actions.append(action)
        if step >= step_limit:
            break
    if min_flow_spacing <= min_spacing or actions[2] <= 0:
        return None
    spacing = REFERENCE_SPACING_FM * math.exp((_REFERENCE_INVERSE_COUPLING - 1 / actions[2]) / _COUPLING_SLOPE)
    return min(spacing, min_flow_spacing) if spacing >= min_spacing else None


def _iterate_scaled_actions(links: Tensor, grid: Grid) -> Iterator[float]:
    """Yield n² (1 − P) after n = 1, 2, … APE steps."""
    smeared = to_lanes(links)
    for step in count(1):
        smeared = apply_ape_step(smeared, grid, _STAPLE_WEIGHT)
        plaquettes = from_lanes(compute_path_sums(smeared, grid=grid, sums=_MEAN_PLAQUETTE))[: len(links)]
        yield step**2 * (1 - plaquettes.diagonal(0, -2, -1).real.double().mean().item())
