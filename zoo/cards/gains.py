"""An interpolator's gain over the classical operators, averaged over r: the input of summaries, plots and rankings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from wilsonzoo.analysis.scale import R0_IN_FM, compute_lattice_spacing
from wilsonzoo.cards.document import Table
from wilsonzoo.cards.formatting import format_dimensions, format_ranges, format_ratio
from wilsonzoo.cards.levels import average_estimates, get_operator_estimate, group_by_level
from wilsonzoo.schemas.channels import GROUND_CHANNEL
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.quality import Baseline, LevelQuality, LinesQuality, Measured

SIGNIFICANCE = 2
"""The number of errors by which a difference must depart from zero to count as a gain or a loss."""

_MAX_EQUAL_ERROR_RATIO = 1.15
"""A higher mean ratio of final errors is reported as a loss. The errors are themselves estimates."""


@dataclass(frozen=True)
class LevelGain:
    """One level of the model relative to `ape`, as means over r."""

    is_ground_state: bool
    contamination_ratio: Measured
    difference: Measured
    """The model's contamination minus that of `ape`. Unlike the ratio, it needs no fitted energy."""
    error_ratio: float | None
    """The geometric mean of `compute_error_ratio`."""
    losing_separations: list[int]
    """The values of r at which `difference` is significantly positive."""


@dataclass(frozen=True)
class EnsembleGain:
    """The levels of one assessment that `ape` has too, by name."""

    quality: LinesQuality
    spacing: float | None
    """The lattice spacing in fm, to three decimals, or None if it is unknown."""
    levels: dict[str, LevelGain]

    @property
    def is_wilson(self) -> bool:
        return self.quality.wilson_beta is not None

    @property
    def label(self) -> str:
        improved_action = self.quality.improved_action
        action_name = improved_action[0].capitalize() if improved_action else "other action"
        if self.spacing:
            return f"{self.spacing:.3f} fm" if self.is_wilson else f"{self.spacing:.3f} fm, {action_name}"
        return f"β = {self.quality.wilson_beta}" if self.is_wilson else format_dimensions(self.quality.dims)

    def format_contamination_losses(self) -> str:
        """Return the levels that have more contamination than with `ape`, each with its r unless that is every r."""
        losses = []
        for name, level in self.levels.items():
            if level.losing_separations == self.quality.separations:
                losses.append(_abbreviate_level(name))
            elif level.losing_separations:
                losses.append(f"{_abbreviate_level(name)} at r = {format_ranges(level.losing_separations)}")
        return "; ".join(losses)

    def format_error_losses(self) -> str:
        """Return the levels whose final error is larger than with `ape`."""
        return "; ".join(
            _abbreviate_level(name)
            for name, level in self.levels.items()
            if (level.error_ratio or 0) > _MAX_EQUAL_ERROR_RATIO
        )

    def compare_ground_state(self, baseline: Baseline) -> tuple[float | None, float | None]:
        """Return the ground state's contamination and its final error, relative to those of `baseline`."""
        levels = [level for level in self.quality.levels if _is_ground_state(level)]
        pairs = [[get_operator_estimate(level, name, "excess") for name in ("model", baseline)] for level in levels]
        values = [(model[0], other[0]) for model, other in pairs if model and other]
        model_sum = sum(model for model, _ in values)
        baseline_sum = sum(other for _, other in values)
        contamination_ratio = model_sum / baseline_sum if min(model_sum, baseline_sum) > 0 else None
        return contamination_ratio, _average_ratios(compute_error_ratio(level, baseline) for level in levels)


def compute_error_ratio(level: LevelQuality, baseline: Baseline = "ape") -> float | None:
    """Return the error of the model's fitted energy over that of `baseline`, on the same configurations."""
    model = get_operator_estimate(level, "model", "energy")
    other = get_operator_estimate(level, baseline, "energy")
    return model[1] / other[1] if model and other and model[1] and other[1] else None


def compute_gains(config: ModelConfig) -> list[EnsembleGain]:
    """Return the gain in each assessment of an interpolator that includes `ape`, from the finest spacing."""
    gains = [_compute_gain(config, quality) for quality in config.quality if isinstance(quality, LinesQuality)]
    return sorted((gain for gain in gains if gain.levels), key=lambda gain: gain.spacing or 0)


def compute_assessed_spacing(config: ModelConfig, quality: LinesQuality) -> float | None:
    """Return the lattice spacing of the ensemble of `quality` in fm, to three decimals, or None if it is unknown.

    It follows from β for the Wilson action, and otherwise from the calibration or the measured r0/a.
    """
    spacing = compute_lattice_spacing(config.spec.group, len(quality.dims), quality.wilson_beta) or quality.spacing
    if spacing is None and len(quality.dims) == 4 and quality.r0 and quality.r0[0] > 0:
        spacing = R0_IN_FM / quality.r0[0]
    return spacing and round(spacing, 3)


def select_main_gain(config: ModelConfig, gains: Sequence[EnsembleGain]) -> EnsembleGain:
    """Return the one of `gains` with the most configurations, preferably at the training coupling.

    The Wilson action comes first, since from t0 = 1 on the contamination is rarely resolved.
    """

    def get_sort_key(gain: EnsembleGain) -> tuple[bool, bool, int]:
        return gain.is_wilson, gain.quality.wilson_beta == config.spec.beta, gain.quality.configurations

    return max(gains, key=get_sort_key)


def list_level_names(gains: Iterable[EnsembleGain]) -> list[str]:
    return list(dict.fromkeys(name for gain in gains for name in gain.levels))


def build_gain_table(gains: Sequence[EnsembleGain], quantity: str) -> Table:
    """Return the field `quantity` of `LevelGain`, with a row for each of `gains` and a column for each level."""
    names = list_level_names(gains)
    rows = []
    for gain in gains:
        values = [getattr(gain.levels.get(name), quantity, None) for name in names]
        rows.append([gain.label, *(format_ratio(value[0] if isinstance(value, tuple) else value) for value in values)])
    return Table(["a", *map(_abbreviate_level, names)], rows)


def _abbreviate_level(name: str) -> str:
    """Return only the channel's symbol for the lowest level of a channel."""
    return name.removesuffix(", n = 0")


def _compute_gain(config: ModelConfig, quality: LinesQuality) -> EnsembleGain:
    levels = {
        name: LevelGain(
            is_ground_state=_is_ground_state(series[0]),
            contamination_ratio=average_estimates(level.ratio_to_ape for level in series),
            difference=average_estimates(level.difference_to_ape for level in series),
            error_ratio=_average_ratios(map(compute_error_ratio, series)),
            losing_separations=[level.r for level in series if _is_significantly_positive(level.difference_to_ape)],
        )
        for name, series in group_by_level(quality).items()
        if any(level.difference_to_ape for level in series)
    }
    return EnsembleGain(quality, compute_assessed_spacing(config, quality), levels)


def _is_ground_state(level: LevelQuality) -> bool:
    return level.n == 0 and level.channel in (None, GROUND_CHANNEL)


def _is_significantly_positive(estimate: Measured) -> bool:
    return estimate is not None and estimate[0] > SIGNIFICANCE * (estimate[1] or 0)


def _average_ratios(ratios: Iterable[float | None]) -> float | None:
    available = [ratio for ratio in ratios if ratio]
    return geometric_mean(available) if available else None
