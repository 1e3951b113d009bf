"""The gap of each level to the ground state at the same r, in lattice units and in units of 1/r0."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wilsonzoo.analysis.fit_parameter import FitParameter, propagate_errors, subtract_parameters
from wilsonzoo.analysis.plateau import Plateau
from wilsonzoo.analysis.results import Level
from wilsonzoo.analysis.spectral_fit import fit_gap_from_ratio

MAX_RATIO_ERROR = 0.9
"""The ratio is used if its error is below this fraction of the difference's. Taking the smaller of two equally precise
estimates would select the error that has fluctuated downwards."""


def add_gaps(levels: Sequence[Level], plateaus: Sequence[Plateau]) -> Iterator[Level]:
    """Yield the `levels`, each with its gap. `plateaus` are their fits, in the same order."""
    pairs = list(zip(levels, plateaus, strict=True))
    ground_states = {level.r: plateau for level, plateau in pairs if level.n == 0 and level.sector.has_ground_state}
    for level, plateau in pairs:
        ground = ground_states.get(level.r, Plateau())
        if plateau.energy is None or ground.energy is None or plateau is ground:
            yield level
            continue
        gap = subtract_parameters(plateau.energy, ground.energy)
        ratio = None
        if plateau.spectral_fit and ground.spectral_fit:
            ratio = fit_gap_from_ratio(plateau.spectral_fit, ground.spectral_fit)
        if ratio and (ratio.estimate.error or 0) < MAX_RATIO_ERROR * (gap.estimate.error or 0):
            gap = ratio
        samples = level.samples._replace(gap=gap)
        yield replace(level, gap=gap.estimate, gap_method="ratio" if gap is ratio else "difference", samples=samples)


def add_scaled_gap(level: Level, r0: FitParameter) -> Level:
    """Return `level` with its gap times `r0`, which is in units of a_t. The error is paired."""
    if level.samples.gap is None:
        return level
    return replace(level, gap_r0=propagate_errors(lambda x: x[:, 0] * x[:, 1], [level.samples.gap, r0]).estimate)
