"""The notes that tell the user where a spectrum's energies or errors may be unreliable."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from wilsonzoo.analysis.autocorrelation import MIN_BLOCK_COUNT, Blocking
from wilsonzoo.analysis.fits import MIN_P_VALUE
from wilsonzoo.analysis.inflation import MIN_NOTE_SIGNIFICANCE, compute_neighbour_inflation
from wilsonzoo.analysis.plateau import Plateau, count_signal_points
from wilsonzoo.analysis.pruning import Basis
from wilsonzoo.analysis.solution import Solution

MIN_STEEP_DROP = 0.2
"""In units of 1/a_s. An effective mass that drops by more than this may not have converged if its signal is short."""

MAX_SHORT_SIGNAL_LENGTH = 4
"""In units of a_s."""

MAX_SHORT_SIGNAL_DECAY = 2.0
"""A longer signal is short too if its length times the expected gap is at most this, as on fine lattices."""


def describe_sector(
    solution: Solution, plateaus: Sequence[Plateau], blocking: Blocking, anisotropy: float
) -> Iterator[str]:
    """Yield the notes on one sector, whose level n has the fit `plateaus[n]`. `anisotropy` is a_s/a_t."""
    yield from _describe_pruning(solution.basis)
    if not blocking.notes:  # Those already report the autocorrelation.
        yield from _describe_block_correlation(plateaus[0], blocking.blocks)
    yield from _describe_fits(plateaus)
    yield from _describe_steep_drops(solution, plateaus, anisotropy)


def describe_few_blocks(block_count: int, *, has_fits: bool) -> Iterator[str]:
    """Yield a note if `block_count` is enough for errors, but not for correlated fits."""
    if 1 < block_count < MIN_BLOCK_COUNT:
        relative_error = 1 / math.sqrt(2 * block_count - 2)
        fit_clause = "the fits are uncorrelated, and " if has_fits else ""
        yield f"With {block_count} blocks {fit_clause}errors are uncertain by {relative_error:.0%}."


def _describe_pruning(basis: Basis) -> Iterator[str]:
    operator_count, kept_count = basis.vectors.shape
    causes = [(basis.dependent_count, "linearly dependent"), (basis.noisy_count, "lost in the noise of C(t0)")]
    if kept_count < operator_count:
        dropped = ", ".join(f"{count} {cause}" for count, cause in causes if count)
        yield f"the basis was pruned from {operator_count} operators to {kept_count} ({dropped})."


def _describe_block_correlation(lowest_plateau: Plateau, block_count: int) -> Iterator[str]:
    rho = lowest_plateau.correlation
    inflation = compute_neighbour_inflation(rho, block_count, min_significance=MIN_NOTE_SIGNIFICANCE)
    if inflation > 1 and lowest_plateau.energy is not None:
        yield (
            f"consecutive blocks are correlated (ρ = {rho:.2f}). The energies' errors allow for it; those of the "
            f"correlators and effective masses are too small by a factor of about {inflation:.1f}."
        )
    elif inflation > 1:
        yield f"consecutive blocks are correlated (ρ = {min(rho, 1):.2f}), so the errors are too small."


def _describe_fits(plateaus: Sequence[Plateau]) -> Iterator[str]:
    energies = [(n, plateau.energy.estimate) for n, plateau in enumerate(plateaus) if plateau.energy is not None]
    for n, _ in energies:
        if all(fit.p_value is not None and fit.p_value < MIN_P_VALUE for fit in plateaus[n].windows):
            yield f"level {n} is not constant over the window chosen, so its energy is biased."
    for (n, first), (m, second) in pairwise(energies):
        if first.value - second.value > 2 * math.hypot(first.error or 0, second.error or 0):
            yield f"level {m} lies below level {n}; levels are numbered by their effective masses at t0."


def _describe_steep_drops(solution: Solution, plateaus: Sequence[Plateau], anisotropy: float) -> Iterator[str]:
    for n, plateau in enumerate(plateaus):
        if plateau.energy is None:
            continue
        drop = float(solution.compute_corrected_mass(n).value) - plateau.energy.estimate.value
        uninflated_correlator = replace(solution.eigenvalues[n, solution.t0 :: solution.step], inflation=1.0)
        point_count = count_signal_points(uninflated_correlator)
        is_short = point_count <= MAX_SHORT_SIGNAL_LENGTH * anisotropy
        if fit := plateau.spectral_fit:
            is_short |= point_count * solution.step * fit.prior.expected_gap <= MAX_SHORT_SIGNAL_DECAY
        if drop > MIN_STEEP_DROP / anisotropy and is_short:
            yield (
                f"level {n} falls by {drop:.2f} and has only {point_count} effective masses, so its energy may be too "
                "high by several errors. Use a better operator, or measure more."
            )
