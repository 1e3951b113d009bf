"""Draw an interpolator's contamination and final error, relative to those of `ape`."""

from collections.abc import Callable, Sequence
from typing import Literal, get_args

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from wilsonzoo.cards.gains import EnsembleGain, LevelGain, compute_error_ratio, list_level_names
from wilsonzoo.cards.levels import group_by_level
from wilsonzoo.plots.style import (
    CARD_SIZE,
    Curve,
    add_panel_legend,
    create_panel,
    draw_curves,
    draw_reference_line,
    get_curve_style,
    style_axes,
)
from wilsonzoo.schemas.quality import LevelQuality, LinesQuality, Measured

Quantity = Literal["contamination", "final error"]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)


def build_level_curves(quality: LinesQuality, get_value: Callable[[LevelQuality], Measured]) -> list[Curve]:
    """Return a curve of `get_value` against r for each level of `quality` that has any value."""
    return [
        Curve(name, get_curve_style(index, 0.06 * index), [(level.r, get_value(level)) for level in levels])
        for index, (name, levels) in enumerate(group_by_level(quality).items())
        if any(map(get_value, levels))
    ]


def draw_ratio_against_r(quality: LinesQuality, quantity: Quantity) -> Figure:
    def get_ratio(level: LevelQuality) -> Measured:
        return level.ratio_to_ape if quantity == "contamination" else _to_estimate(compute_error_ratio(level))

    figure, _ = _draw_ratios(build_level_curves(quality, get_ratio), "$r/a$", quantity)
    return figure


def draw_ratio_against_spacing(gains: Sequence[EnsembleGain], quantity: Quantity) -> Figure:
    """Return a panel of the means over r. Ensembles with another action than Wilson's have open markers."""

    def get_ratio(level: LevelGain) -> Measured:
        return level.contamination_ratio if quantity == "contamination" else _to_estimate(level.error_ratio)

    curves = []
    for index, name in enumerate(list_level_names(gains)):
        for is_wilson in (True, False):
            points = [
                (gain.spacing, get_ratio(gain.levels[name]))
                for gain in gains
                if gain.spacing and gain.is_wilson == is_wilson and name in gain.levels
            ]
            style = get_curve_style(index, 0.0007 * index, filled=is_wilson)
            curves.append(Curve(name if is_wilson else "", style, points))
    figure, axes = _draw_ratios(curves, "$a$ / fm", quantity)
    axes.xaxis.set_major_locator(AutoLocator())
    return figure


def _draw_ratios(curves: Sequence[Curve], x_label: str, quantity: Quantity) -> tuple[Figure, Axes]:
    figure, axes = create_panel(CARD_SIZE)
    style_axes(axes, x_label, f"{quantity} / ape's", CARD_SIZE)
    draw_reference_line(axes, 1)
    draw_curves(axes, curves, CARD_SIZE)
    axes.set_ylim(0, 1.05 * max(1.1, axes.get_ylim()[1]))
    if curves:
        add_panel_legend(axes, CARD_SIZE)
    return figure, axes


def _to_estimate(value: float | None) -> Measured:
    return None if value is None else (value, None)
