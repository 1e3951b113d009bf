"""Compare operator bases on the same configurations by m_corr(t0), their bias-corrected first effective mass."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from wilsonzoo.analysis.autocorrelation import Blocking
from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.fit_parameter import FitParameter, subtract_parameters
from wilsonzoo.analysis.jackknife import Jackknife
from wilsonzoo.analysis.notation import Estimate, create_estimate
from wilsonzoo.analysis.solution import solve_sector_gevp
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.pairing import ComparisonOptions, choose_comparison_blocking, resolve_comparison_options
from wilsonzoo.runs.run import Run

_CONFIDENCE_LEVEL = 0.95


class MassComparison(NamedTuple):
    """An operator's m_corr(t0), where lower is better, and its paired difference to that of the reference.

    `significant` is Student's t-test of the difference: 2, 3 and 4 blocks require 12.7σ, 4.3σ and 3.2σ.
    """

    mass: Estimate | None
    difference: Estimate | None
    significant: bool


class RunComparison(NamedTuple):
    """`overall[name]` compares the ground state's m_corr(t0), averaged over the separations that all runs have."""

    mean_masses: dict[str, MassComparison]
    t0: int
    cut: int | None


def compare_mass(mass: Jackknife, reference_mass: Jackknife | None) -> MassComparison:
    """Compare `mass` with `reference_mass`, if there is one. Both must be on the same jackknife blocks."""
    mass_estimate = create_estimate(float(mass.value), float(mass.inflated_error))
    if reference_mass is None:
        return MassComparison(mass_estimate, None, significant=False)
    paired = compute_paired_difference(FitParameter(mass), FitParameter(reference_mass))
    if paired is None or paired.error is None:
        return MassComparison(mass_estimate, paired, significant=False)
    threshold = float(stdtrit(mass.blocks - 1, (1 + _CONFIDENCE_LEVEL) / 2))
    return MassComparison(mass_estimate, paired, significant=abs(paired.value) > threshold * paired.error)


def compute_paired_difference(first: FitParameter | None, second: FitParameter | None) -> Estimate | None:
    """Return `first` − `second` with an error that includes their correlation, or None if either is missing."""
    if first is None or second is None:
        return None
    value, error = subtract_parameters(first, second).estimate
    return create_estimate(value, math.nan if error is None else error)


def compare_runs(runs: Mapping[str, Run], reference: str, *, cut: int | None = None) -> RunComparison:
    """Compare the ground states of `runs` with those of the run named `reference`. No energy is fitted."""
    options = resolve_comparison_options(runs, reference, cut)
    correlators = {name: run.correlators(options.cut) for name, run in runs.items()}
    separations = sorted(set.intersection(*map(set, correlators.values())))
    if not separations:
        raise InputError(f"the runs of {', '.join(runs)} have no separation in common")
    blocking = choose_comparison_blocking(runs[reference], options)
    masses = {
        name: _compute_mean_mass([by_separation[r] for r in separations], options, blocking)
        for name, by_separation in correlators.items()
    }
    overall = {name: compare_mass(mass, masses[reference]) for name, mass in masses.items()}
    return RunComparison(overall, options.t0, options.cut)


def _compute_mean_mass(correlators: list[Array], options: ComparisonOptions, blocking: Blocking) -> Jackknife:
    """Return the ground state's m_corr(t0), averaged over `correlators`, which are `[configuration, t, i, j]`."""
    chain, t0, time_step, _ = options
    masses = [
        solve_sector_gevp(
            C[:, : t0 + time_step + 1], t0, 1, blocks=max(blocking.blocks, 2), chain=chain, step=time_step
        ).compute_corrected_mass()
        for C in correlators
    ]
    return masses[0].with_values(np.mean([mass.values for mass in masses], axis=0)).inflate_errors(blocking.widening)
