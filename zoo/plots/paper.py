"""Plot the three figures of arXiv:2604.07226, from any training history and any levels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from wilsonzoo.analysis.notation import Spacings
from wilsonzoo.analysis.results import Level
from wilsonzoo.plots.energies import build_energy_curves, draw_energies
from wilsonzoo.plots.masses import draw_effective_masses
from wilsonzoo.plots.series import Series, add_series_legend, build_series
from wilsonzoo.plots.style import COLOURS, CurveStyle, create_figure, get_curve_style, style_axes, write_figure
from wilsonzoo.schemas.channels import GROUND_CHANNEL

_STYLE_INDICES: dict[tuple[str, int], int] = {
    (GROUND_CHANNEL, 0): 0,
    ("Pi_u", 0): 1,
    ("Sigma_u-", 0): 3,
    (GROUND_CHANNEL, 1): 4,
    ("Delta_g", 0): 5,
}
"""A level (channel, n) has the colour and marker of the n at which a network without quantum numbers finds it."""
_OTHER_STYLE_INDEX = 6


def plot_loss_history(
    history: Sequence[tuple[int, float, float]], insertion_steps: Sequence[int], r: int, path: Path
) -> None:
    """Write figure 1: L_phys against the training step, with a line at each step that inserted a layer.

    Each row of `history` is a step and the losses of n = 0 and n = 1 at the separation `r`.
    """
    figure = create_figure((10, 4))
    steps, *level_losses = zip(*history, strict=True)
    for n, losses in enumerate(level_losses):
        axes = figure.add_subplot(1, 2, n + 1, title=f"$r/a = {r}$, $n = {n}$")
        for step in insertion_steps:
            axes.axvline(step, color="0.75", linewidth=0.8)
        axes.plot(steps, losses, color=COLOURS[n], linewidth=1.3)
        style_axes(axes, "step", r"$L^\mathrm{phys}$")
    write_figure(figure, path)


def plot_level_masses(levels_by_model: Mapping[str, Sequence[Level]], spacings: Spacings, path: Path) -> None:
    """Write figure 2: a panel of effective masses for each separation. No two models may share a separation."""
    all_series = _build_styled_series(levels_by_model)
    figure = draw_effective_masses(all_series, spacings)
    add_series_legend(figure, all_series)
    write_figure(figure, path)


def plot_energies_and_gaps(levels_by_model: Mapping[str, Sequence[Level]], spacings: Spacings, path: Path) -> None:
    """Write figure 3: the energies, and their gaps to the ground state, against r."""
    all_series = _build_styled_series(levels_by_model)
    figure = create_figure((11, 5.6))
    draw_energies(figure.add_subplot(1, 2, 1), build_energy_curves(all_series, "energy"), "E_n(r)", spacings)
    draw_energies(figure.add_subplot(1, 2, 2), build_energy_curves(all_series, "gap"), "(E_n - E_0)", spacings)
    add_series_legend(figure, all_series)
    write_figure(figure, path)


def _build_styled_series(levels_by_model: Mapping[str, Sequence[Level]]) -> list[Series]:
    """Return the series with a style that identifies the level. Only the first model has filled markers."""
    first_model = next(iter(levels_by_model))
    return [
        series._replace(style=_get_level_style(series.first_level, filled=series.model == first_model))
        for series in build_series(levels_by_model)
    ]


def _get_level_style(level: Level, *, filled: bool) -> CurveStyle:
    index = level.n if level.channel is None else _STYLE_INDICES.get((level.channel, level.n), _OTHER_STYLE_INDEX)
    return get_curve_style(index, 0.03 * index * (-1) ** index, filled=filled)
