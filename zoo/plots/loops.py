"""Plot shift fields, and the variance reduction that they give."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, NullFormatter

from wilsonzoo.plots.style import (
    COLOURS,
    FULL_SIZE,
    Curve,
    PanelSize,
    add_panel_legend,
    add_title,
    create_figure,
    create_panel,
    draw_curves,
    get_curve_style,
    style_axes,
    write_figure,
)
from wilsonzoo.schemas.quality import Measured
from wilsonzoo.schemas.run import FieldSlice
from wilsonzoo.shifts.wilson_loops import WilsonLoops


def plot_gain(name: str, result: WilsonLoops, path: Path) -> None:
    """Write Var(plain) / Var(method) for one evaluation against the loop's area. `name` is the model's."""
    ratios = {
        "deformed": [loop.variance_ratio for loop in result.loops],
        "multihit": [loop.variance_ratio_multihit for loop in result.loops],
        f"deformed, {result.frames} colour frames": [loop.variance_ratio_all_frames for loop in result.loops],
    }
    areas = [loop.r * loop.t for loop in result.loops]
    figure = draw_against_area(areas, ratios, "variance of the plain loop / variance", relative_to_plain=True)
    add_title(figure, name)
    write_figure(figure, path)


def draw_against_area(
    areas: Sequence[int],
    values_by_method: Mapping[str, Sequence[Measured]],
    y_label: str,
    size: PanelSize = FULL_SIZE,
    *,
    relative_to_plain: bool = False,
) -> Figure:
    """Return a log-log panel with each method's values, one for each of `areas`. Methods without values are omitted.

    With `relative_to_plain` the plain loop is a line at 1, and has the first colour as it would among the methods.
    """
    figure, axes = create_panel(size)
    axes.set(xscale="log", yscale="log", xlim=(min(areas) / 2, max(areas) * 2))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    style_axes(axes, "area $rt/a^2$", y_label, size)
    if relative_to_plain:
        axes.axhline(1, color=COLOURS[0], label="plain")
    curves = [
        Curve(method, get_curve_style(index), list(zip(areas, values, strict=True)))
        for index, (method, values) in enumerate(values_by_method.items(), start=1 if relative_to_plain else 0)
        if any(values)
    ]
    draw_curves(axes, curves, size)
    add_panel_legend(axes, size)
    return figure


def plot_field(name: str, field: FieldSlice, path: Path) -> None:
    """Write Δ_1 and Δ_2 on the x and y links in the plane of the loop, each drawn at its link's midpoint."""
    shifts = np.array(field.shifts)
    max_shift = np.abs(shifts).max() or 1
    figure = create_figure((9, 8))
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for (component, mu), axes in np.ndenumerate(panels):
        coordinates = [np.arange(shifts.shape[2 + axis], dtype=float) - field.corner[axis] for axis in (0, 1)]
        coordinates[mu] += 0.5
        mesh = axes.pcolormesh(*coordinates, shifts[component, mu].T, cmap="RdBu_r", vmin=-max_shift, vmax=max_shift)
        axes.add_patch(Rectangle((0, 0), *field.loop, fill=False, linewidth=0.8))
        axes.set(title=rf"$\Delta_{{{component + 1},{'xy'[mu]}}}$", xlabel="$x/a$", ylabel="$y/a$", aspect="equal")
        axes.label_outer()
    figure.colorbar(mesh, ax=panels, shrink=0.6)
    add_title(figure, f"{name}, {field.loop[0]}×{field.loop[1]}")
    write_figure(figure, path)
