"""Group the levels of several models into series: one level of one model, at each separation."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from wilsonzoo.analysis.notation import format_level_name
from wilsonzoo.analysis.results import NO_OPERATORS, Level
from wilsonzoo.errors import InputError
from wilsonzoo.plots.style import CurveStyle, add_figure_legend, get_curve_style
from wilsonzoo.schemas.geometry import Separation, sort_separations


class Series(NamedTuple):
    """One legend entry: a level of `model`, with `levels` keyed by the separation r."""

    model: str
    label: str
    style: CurveStyle
    levels: dict[Separation, Level]

    @property
    def first_level(self) -> Level:
        return next(iter(self.levels.values()))


def build_series(levels_by_model: Mapping[str, Iterable[Level]], *, ground_states_only: bool = False) -> list[Series]:
    """Return a series for each level of each model, styled in order. Channels without operators are omitted.

    A label names the level, and also the model if there are several. With `ground_states_only` it names only the model.
    """
    groups: dict[tuple[str, str], dict[Separation, Level]] = {}
    for model, levels in levels_by_model.items():
        for level in levels:
            is_ground_state = level.n == 0 and level.sector.has_ground_state
            if level.reason == NO_OPERATORS or (ground_states_only and not is_ground_state):
                continue
            if ground_states_only:
                label = model
            elif len(levels_by_model) > 1:
                label = f"{model}: {format_level_name(level.channel, level.n)}"
            else:
                label = format_level_name(level.channel, level.n)
            groups.setdefault((model, label), {})[level.r] = level
    if not groups:
        raise InputError("there are no levels to plot")
    offset_step = min(0.08, 0.4 / len(groups))
    return [
        Series(model, label, get_curve_style(index, offset_step * ((index + 1) // 2) * (-1) ** index), levels)
        for index, ((model, label), levels) in enumerate(groups.items())
    ]


def get_separations(all_series: Iterable[Series]) -> list[Separation]:
    """Return the separations that occur in any series, in increasing order."""
    return list(sort_separations(r for series in all_series for r in series.levels))


def add_series_legend(figure: Figure, all_series: Sequence[Series]) -> None:
    add_figure_legend(figure, [(series.label, series.style) for series in all_series])
