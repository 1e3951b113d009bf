"""Plot each energy against the first time of its fit, for several reference times."""

from pathlib import Path

from wilsonzoo.analysis.notation import get_spacings
from wilsonzoo.analysis.results import Spectrum
from wilsonzoo.analysis.stability import scan_fit_start
from wilsonzoo.plots.series import build_series, get_separations
from wilsonzoo.plots.style import (
    CARD_SIZE,
    GREY,
    Curve,
    CurveStyle,
    add_figure_legend,
    add_title,
    create_figure,
    draw_curves,
    draw_placeholder,
    get_curve_style,
    style_axes,
    write_figure,
)


def plot_stability(name: str, result: Spectrum, path: Path) -> None:
    """Write a row of panels for each r, with a column for each level. The band is the energy of `result`."""
    all_series = build_series({name: result.levels})
    separations = get_separations(all_series)
    unit = get_spacings(result.anisotropic).time
    figure = create_figure((max(3.0 * len(all_series), 6.4), 2.2 * len(separations) + 1))
    panels = figure.subplots(len(separations), len(all_series), squeeze=False)
    styles: dict[int, CurveStyle] = {}
    for row, r in zip(panels, separations, strict=True):
        for axes, series in zip(row, all_series, strict=True):
            axes.set_title(f"{series.label}, r = {r}", fontsize=CARD_SIZE.label)
            style_axes(axes, rf"$t_\mathrm{{min}}/{unit}$", f"${unit}\\,E$", CARD_SIZE)
            level = series.levels.get(r)
            if level is None or level.energy is None:
                draw_placeholder(axes, "no energy")
                continue
            value, error = level.energy
            axes.axhspan(value - (error or 0), value + (error or 0), color=GREY, alpha=0.25, linewidth=0)
            for t0, energies in scan_fit_start(result, level).items():
                index = (t0 - result.t0) // result.time_step
                style = styles.setdefault(t0, get_curve_style(index, 0.12 * index))
                draw_curves(axes, [Curve("", style, list(energies.items()))], CARD_SIZE)
    add_title(figure, name)
    if styles:
        add_figure_legend(figure, [(f"t0 = {t0}", style) for t0, style in sorted(styles.items())])
    write_figure(figure, path)
