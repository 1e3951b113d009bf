"""The excited-state contamination (excess) m_corr(t0) − E of several operators for one level, with a common E.

Operators are keyed by name, and "model" is the one under assessment. It may be measured on more configurations than
the others: `model_level` is then from all of them, and `shared_levels` from those that every operator has.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wilsonzoo.analysis.fit_parameter import FitParameter, propagate_errors
from wilsonzoo.analysis.jackknife import Jackknife
from wilsonzoo.analysis.notation import Estimate
from wilsonzoo.analysis.plateau import fit_plateau
from wilsonzoo.analysis.results import Level
from wilsonzoo.evaluation.comparison import compute_paired_difference

_MIN_DENOMINATOR_SIGNIFICANCE = 3.0
"""A ratio is given only if its denominator exceeds this many standard errors."""

_MAX_FIT_ATTEMPTS = 2
"""If neither of the best two operators shows a plateau, a plateau of a worse operator would be a fluctuation."""


class CommonEnergy(NamedTuple):
    """The energy E, and the name of the operator whose correlator it is fitted to."""

    energy: FitParameter
    source: str


def fit_common_energy(
    model_level: Level, shared_levels: Mapping[str, Level], t0: int, time_step: int
) -> CommonEnergy | None:
    """Return the plateau fit from `t0` + `time_step` on, to the operator whose effective mass is lowest there.

    That operator has the least contamination left to bias E. The fit omits m_eff(t0), so it is not pulled towards the
    number that E is to judge. Operators are ranked by `shared_levels`, and "model" is fitted to `model_level`. If that
    has more configurations and no plateau, a plateau of a worse operator on a subset is a fluctuation and is not used.
    """
    t_min = t0 + time_step

    def compute_mass_bound(name: str) -> float:
        masses = shared_levels[name].effective_mass[t_min:]
        return masses[0].value + (masses[0].error or 0) if masses and masses[0] else math.inf

    for name in sorted(shared_levels, key=compute_mass_bound)[:_MAX_FIT_ATTEMPTS]:
        correlator = (model_level if name == "model" else shared_levels[name]).samples.correlator
        if energy := fit_plateau(correlator, t_min, model_level.samples.prior, step=time_step).energy:
            return CommonEnergy(energy, name)
        if sum(correlator.sizes) > sum(shared_levels[name].samples.correlator.sizes):
            break
    return None


def compute_first_masses(model_level: Level, shared_levels: Mapping[str, Level]) -> dict[str, Jackknife]:
    """Return each operator's m_corr(t0), as that of `model_level` plus its difference to "model" in `shared_levels`.

    A paired difference has little noise, so it needs few configurations. Operators without a finite mass are omitted.
    """
    model_mass = model_level.samples.corrected_mass
    offset = np.nan_to_num(model_mass.values - shared_levels["model"].samples.corrected_mass.values)
    samples = {name: level.samples.corrected_mass.values + offset for name, level in shared_levels.items()}
    return {name: model_mass.with_values(values) for name, values in samples.items() if np.isfinite(values).all()}


def compute_excess(mass: Jackknife | None, energy: FitParameter | None) -> Estimate | None:
    """Return `mass` − `energy` with a paired error, or None if either is missing."""
    return None if mass is None else compute_paired_difference(FitParameter(mass), energy)


def compute_excess_ratio(
    mass: Jackknife | None, reference_mass: Jackknife | None, energy: FitParameter | None
) -> Estimate | None:
    """Return (`mass` − E) / (`reference_mass` − E), whose errors mostly cancel, if the denominator is resolved."""
    if mass is None or reference_mass is None or energy is None:
        return None
    denominator = compute_excess(reference_mass, energy)
    if denominator is None or denominator.value <= _MIN_DENOMINATOR_SIGNIFICANCE * (denominator.error or 0):
        return None
    inputs = [FitParameter(mass), FitParameter(reference_mass), energy]
    return propagate_errors(lambda x: (x[:, 0] - x[:, 2]) / (x[:, 1] - x[:, 2]), inputs).estimate
