"""Rank interpolators for an ensemble from their stored assessments. `list --spacing` and the site's chooser use it."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from statistics import fmean
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from wilsonzoo.cards.formatting import format_ratio
from wilsonzoo.cards.gains import SIGNIFICANCE, EnsembleGain, LevelGain, compute_gains
from wilsonzoo.cards.kinds import create_view
from wilsonzoo.schemas.base import Dims, Group, Schema
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.quality import Measured
from wilsonzoo.schemas.universal import Spacing

BASELINE = "ape"
RANKING_COLUMNS = ("model", "against ape", "ground state", "worst excited level", "evidence")
RANKING_LEGEND = "The numbers are the contamination relative to that of ape, averaged over r: lower is better."
WILSON_OPTIONS = "--temporal-links multihit --wilson-beta"
"""The options of `apply` for the Wilson action, to be followed by β."""

_SPACING_TOLERANCE = 0.05
"""The relative distance beyond the finest and the coarsest assessment up to which their results are taken to hold."""

Action = Literal["wilson", "other"]


class Ensemble(Schema):
    """A user's ensemble in four dimensions."""

    spacing: Annotated[Spacing, AfterValidator(lambda fm: math.floor(1000 * fm + 0.5) / 1000)]
    """The lattice spacing in fm, rounded to three decimals as in the site's table of answers."""
    group: Group = "SU(3)"
    action: Action = "wilson"
    """`wilson` for pure gauge theory with the Wilson action, and `other` for dynamical quarks or improved actions."""
    dims: Annotated[Dims, Field(min_length=4)] | None = None
    """The extents x, y, z, t, for estimates of the cost. The ranking does not depend on them."""


class Verdict(Enum):
    """The result of a comparison with `ape`, in the order of the ranking."""

    BETTER = "better in all levels"
    BASELINE = "the baseline"
    OTHER_ACTION = "untested with this action"
    GROUND_STATE = "better in the ground state"
    NOT_BETTER = "not better"


class _LevelEstimate(NamedTuple):
    is_ground_state: bool
    contamination_ratio: float | None
    is_better: bool


@dataclass(frozen=True)
class Candidate:
    """A model with its contamination relative to `ape`, at the spacing of an ensemble."""

    name: str
    verdict: Verdict
    ground_state_ratio: float | None = 1
    max_excited_ratio: float | None = 1
    mean_ratio: float = 1
    evidence: str = ""

    @property
    def command(self) -> str:
        return f"wilsonzoo apply {shlex.quote(self.name)} cfgs -o run"

    def to_dict(self) -> dict[str, object]:
        """Return the keys that a ranking adds to an entry of `list --json`."""
        ratios = {"ground_state_ratio": self.ground_state_ratio, "max_excited_ratio": self.max_excited_ratio}
        return {"against_ape": self.verdict.value, **ratios, "evidence": self.evidence, "command": self.command}

    def format_cells(self) -> list[str]:
        """Return the value for each of `RANKING_COLUMNS`."""
        ratios = map(format_ratio, (self.ground_state_ratio, self.max_excited_ratio))
        return [self.name, self.verdict.value, *ratios, self.evidence]


def rank_models(
    configs: Mapping[str, ModelConfig],
    ensemble: Ensemble,
    gains_by_model: Mapping[str, Sequence[EnsembleGain]] | None = None,
) -> list[Candidate]:
    """Return `ape` and those of `configs` that are assessed around the spacing of `ensemble`, best first.

    A model precedes `ape` only if it has less contamination in every level that both have. Between two assessments the
    results are interpolated linearly in the logarithm of the spacing. A caller that ranks many ensembles passes each
    model's `compute_gains` in `gains_by_model`.
    """
    candidates = [Candidate(BASELINE, Verdict.BASELINE)]
    for name, config in configs.items():
        if config.spec.group == ensemble.group and create_view(config).supports_spacing(ensemble.spacing):
            gains = gains_by_model[name] if gains_by_model else compute_gains(config)
            if candidate := _evaluate_model(name, gains, ensemble):
                candidates.append(candidate)
    return sorted(candidates, key=lambda candidate: (list(Verdict).index(candidate.verdict), candidate.mean_ratio))


def explain_ranking(candidates: Sequence[Candidate], ensemble: Ensemble) -> str:
    """Return the reason for the first of `candidates`, and what else to try."""
    best = candidates[0]
    theory = f"{ensemble.group} at a = {ensemble.spacing:.3f} fm"
    check = "`wilsonzoo recommend cfgs` compares the models' ground states on your files."
    if best.verdict is Verdict.BETTER:
        reason = f"For {theory}, {best.name} has less contamination than ape in all levels"
        if ensemble.action == "wilson":
            return f"{reason}."
        return f"{reason}, with an action other than Wilson's that need not be yours. {check}"
    if len(candidates) == 1:
        return f"No network is known to beat ape for {theory}. `wilsonzoo train` makes one for your ensemble."
    reason = f"No network is known to beat ape in all levels for {theory} with this action."
    if alternatives := [candidate for candidate in candidates if candidate.verdict is Verdict.GROUND_STATE]:
        alternative = min(alternatives, key=lambda candidate: candidate.ground_state_ratio or 1)
        reason += f" For the static potential alone, take {alternative.name}."
    return f"{reason} {check}"


def _evaluate_model(name: str, gains: Sequence[EnsembleGain], ensemble: Ensemble) -> Candidate | None:
    """Return None if `gains` say nothing about `ensemble`. Those for the Wilson action prove nothing for another."""
    gains = sorted(gains, key=lambda gain: gain.quality.configurations)
    wilson = _evaluate_gains(name, [gain for gain in gains if gain.is_wilson], ensemble.spacing)
    if ensemble.action == "wilson":
        return wilson
    other = _evaluate_gains(name, [gain for gain in gains if not gain.is_wilson], ensemble.spacing)
    if other or not wilson:
        return other
    return replace(wilson, verdict=Verdict.OTHER_ACTION, evidence=f"{wilson.evidence}, Wilson action")


def _evaluate_gains(name: str, gains: Sequence[EnsembleGain], spacing: float) -> Candidate | None:
    """Return None if `spacing` is outside the range of `gains`. Of several at one spacing, the last one counts."""
    gain_by_spacing = {gain.spacing: gain for gain in gains if gain.spacing}
    neighbours = _find_neighbours(list(gain_by_spacing), spacing)
    if neighbours is None:
        return None
    lower, upper = neighbours
    weight = math.log(spacing / lower) / math.log(upper / lower) if upper > lower else 0
    levels = _interpolate_levels(gain_by_spacing[lower], gain_by_spacing[upper], weight)
    ground_states = [level for level in levels if level.is_ground_state]
    if not (ground_states and ground_states[0].is_better):
        verdict = Verdict.NOT_BETTER
    else:
        verdict = Verdict.BETTER if all(level.is_better for level in levels) else Verdict.GROUND_STATE
    resolved = [(level.is_ground_state, level.contamination_ratio) for level in levels if level.contamination_ratio]
    return Candidate(
        name,
        verdict,
        ground_state_ratio=next((ratio for is_ground_state, ratio in resolved if is_ground_state), None),
        max_excited_ratio=max((ratio for is_ground_state, ratio in resolved if not is_ground_state), default=None),
        mean_ratio=fmean([ratio for _, ratio in resolved] or [1]),
        evidence=f"interpolated, {lower:.3f}–{upper:.3f} fm" if upper > lower else f"measured at {lower:.3f} fm",
    )


def _find_neighbours(spacings: Sequence[float], spacing: float) -> tuple[float, float] | None:
    """Return the nearest of `spacings` below and above `spacing`. Just outside their range, both are the nearest."""
    lower = max((other for other in spacings if other <= spacing), default=None)
    upper = min((other for other in spacings if other >= spacing), default=None)
    if lower and upper:
        return lower, upper
    nearest = lower or upper
    return (nearest, nearest) if nearest and abs(spacing / nearest - 1) <= _SPACING_TOLERANCE else None


def _interpolate_levels(lower: EnsembleGain, upper: EnsembleGain, weight: float) -> list[_LevelEstimate]:
    """Return each level between two assessments. One that only one of them has keeps its result from there."""
    return [
        _interpolate_level(lower.levels.get(name, level), level, weight)
        for name, level in (lower.levels | upper.levels).items()
    ]


def _interpolate_level(lower: LevelGain, upper: LevelGain, weight: float) -> _LevelEstimate:
    ratio = _interpolate_estimate(lower.contamination_ratio, upper.contamination_ratio, weight)
    difference = _interpolate_estimate(lower.difference, upper.difference, weight)
    has_lower_mass = difference is not None and difference[0] + SIGNIFICANCE * difference[1] < 0
    has_higher_ratio = ratio is not None and ratio[0] >= 1
    return _LevelEstimate(lower.is_ground_state, ratio[0] if ratio else None, has_lower_mass and not has_higher_ratio)


def _interpolate_estimate(lower: Measured, upper: Measured, weight: float) -> tuple[float, float] | None:
    if lower is None or upper is None:
        return None
    return (1 - weight) * lower[0] + weight * upper[0], (1 - weight) * (lower[1] or 0) + weight * (upper[1] or 0)
