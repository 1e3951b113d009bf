"""The tables that compare an interpolator's energy levels with those of the classical operators."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from wilsonzoo.analysis.notation import SCALE_LABELS, format_level_name
from wilsonzoo.cards.document import Table
from wilsonzoo.cards.formatting import MISSING, format_estimate, format_machine, format_ranges
from wilsonzoo.schemas.channels import GROUND_CHANNEL
from wilsonzoo.schemas.quality import LevelQuality, LinesQuality, Measured, Operator

OPERATOR_LABELS: dict[Operator, str] = {
    "model": "this model",
    "ape": "ape",
    "coulomb": "coulomb",
    "straight": "straight",
}
"""The label of each operator, in the order of the columns."""


def group_by_level(quality: LinesQuality) -> dict[str, list[LevelQuality]]:
    """Return each level at all separations, by its name. Hybrid channels exist only in four dimensions."""
    series: dict[str, list[LevelQuality]] = {}
    for level in quality.levels:
        if len(quality.dims) == 4 or level.channel in (None, GROUND_CHANNEL):
            series.setdefault(format_level_name(level.channel, level.n), []).append(level)
    return series


def get_operator_estimate(level: LevelQuality, operator: Operator, quantity: str) -> Measured:
    """Return the field `quantity` of `operator`'s `OperatorQuality`, or None if the operator lacks `level`."""
    return getattr(level.operators.get(operator), quantity, None)


@dataclass(frozen=True)
class AssessmentTables:
    """The tables of one assessment. A parameter `levels` is one level at all separations, a value of `series`."""

    quality: LinesQuality
    index: int
    """The index of `quality` in the config, which identifies its figure."""

    @property
    def series(self) -> dict[str, list[LevelQuality]]:
        return group_by_level(self.quality)

    @property
    def scales(self) -> str:
        """The measured values among r0/a, r1/a and a√σ, as a comma-separated list of equations."""
        estimates = {label: getattr(self.quality, key) for key, label in SCALE_LABELS.items()}
        return ", ".join(f"{label} = {format_estimate(estimate)}" for label, estimate in estimates.items() if estimate)

    def build_contamination_table(self, levels: Sequence[LevelQuality]) -> Table:
        """Return the common energy and each operator's excited-state contamination, with a row for each r."""
        columns = {"aE": [level.energy for level in levels]}
        columns |= _build_operator_columns(levels, "excess", "contamination")
        if any("ape" in level.operators for level in levels):
            columns["this model / ape"] = [level.ratio_to_ape for level in levels]
            columns["this model − ape"] = [level.difference_to_ape for level in levels]
        return _build_level_table(levels, columns)

    def build_energy_table(self, levels: Sequence[LevelQuality]) -> Table:
        """Return each operator's fitted energy and the model's gap, with a row for each r."""
        columns = _build_operator_columns(levels, "energy", "own fit of aE")
        if any(level.gap for level in levels):
            columns["gap, this model"] = [level.gap for level in levels]
        return _build_level_table(levels, columns)

    def build_timing_table(self) -> Table:
        """Return each operator's seconds per configuration, with a row for each machine."""
        timings = self.quality.timings
        operators = [operator for operator in OPERATOR_LABELS if any(operator in timing.seconds for timing in timings)]
        rows = []
        for timing in timings:
            seconds = {operator: f"{duration:.3g}" for operator, duration in timing.seconds.items()}
            rows.append([format_machine(timing), *(seconds.get(operator, MISSING) for operator in operators)])
        return Table(["machine", *(OPERATOR_LABELS[operator] for operator in operators)], rows)

    def build_summary_table(self, reference: LinesQuality) -> Table:
        """Return means over r, with a row for each level. The loss of overlap is relative to `reference`."""
        reference_overlaps = {
            (level.r, level.channel, level.n): get_operator_estimate(level, "model", "overlap")
            for level in reference.levels
        }
        rows = []
        for name, levels in self.series.items():
            overlaps = [get_operator_estimate(level, "model", "overlap") for level in levels]
            overlap_losses = [
                _subtract_estimates(reference_overlaps.get((level.r, level.channel, level.n)), overlap)
                for level, overlap in zip(levels, overlaps, strict=True)
            ]
            ratios = [level.ratio_to_ape for level in levels]
            means = [format_estimate(average_estimates(values)) for values in (overlaps, overlap_losses, ratios)]
            rows.append([name, format_ranges(level.r for level in levels), *means, _format_max_pull(levels)])
        return Table(("level", "r", "overlap", "overlap lost", "contamination / ape's", "energies differ by"), rows)


def _build_operator_columns(levels: Sequence[LevelQuality], quantity: str, label: str) -> dict[str, list[Measured]]:
    """Return a column of `quantity` for each operator that has the level. The first heading starts with `label`."""
    columns: dict[str, list[Measured]] = {}
    for operator, operator_label in OPERATOR_LABELS.items():
        if any(operator in level.operators for level in levels):
            heading = operator_label if columns else f"{label}, {operator_label}"
            columns[heading] = [get_operator_estimate(level, operator, quantity) for level in levels]
    return columns


def _build_level_table(levels: Sequence[LevelQuality], columns: dict[str, list[Measured]]) -> Table:
    rows = [
        [level.r, *map(format_estimate, estimates)] for level, *estimates in zip(levels, *columns.values(), strict=True)
    ]
    return Table(["r", *columns], rows)


def _format_max_pull(levels: Sequence[LevelQuality]) -> str:
    """Return the largest difference between the fitted energies of the model and `ape`, in units of its error."""
    differences = filter(None, (level.energy_difference_to_ape for level in levels))
    pulls = [abs(value) / error for value, error in differences if error]
    return f"{max(pulls):.1f}σ" if pulls else MISSING


def _subtract_estimates(minuend: Measured, subtrahend: Measured) -> Measured:
    """Return the difference of two independent estimates, or None if either is missing."""
    if minuend is None or subtrahend is None:
        return None
    return minuend[0] - subtrahend[0], math.hypot(minuend[1] or 0, subtrahend[1] or 0)


def average_estimates(estimates: Iterable[Measured]) -> Measured:
    """Return the mean of the estimates that are not None, with the error for full correlation."""
    available = [estimate for estimate in estimates if estimate]
    if not available:
        return None
    return fmean(value for value, _ in available), fmean(error or 0 for _, error in available)
