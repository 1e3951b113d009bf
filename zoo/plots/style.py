"""The colours, panels, error bars and legends that all figures share."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from wilsonzoo.analysis.notation import Spacings
from wilsonzoo.errors import InputError
from wilsonzoo.files import atomic_writer
from wilsonzoo.schemas.quality import Measured

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""The palette of Okabe and Ito, whose colours stay distinct under colour blindness."""
GREY = "0.4"

_MARKERS = "osD^vP><"


class PanelSize(NamedTuple):
    """The size in inches of a figure with a single panel, and the sizes in points of its text and markers."""

    inches: tuple[float, float]
    label: float
    tick_label: float
    legend: float
    marker: float


FULL_SIZE = PanelSize((7, 5.4), label=14, tick_label=12, legend=13, marker=5)
CARD_SIZE = PanelSize((3.7, 2.9), label=10, tick_label=10, legend=10, marker=4)


class CurveStyle(NamedTuple):
    """The colour and marker of a curve. `x_offset` keeps its error bars from covering those of other curves."""

    colour: str
    marker: str
    x_offset: float = 0
    filled: bool = True

    @property
    def face_colour(self) -> str:
        return self.colour if self.filled else "white"


class Curve(NamedTuple):
    """The data of one legend entry. Each point is x and a (value, error) pair, or None where there is no value."""

    label: str
    style: CurveStyle
    points: Sequence[tuple[float, Measured]]


def get_curve_style(index: int, x_offset: float = 0, *, filled: bool = True) -> CurveStyle:
    """Return the colour and marker number `index`. Both sequences repeat."""
    return CurveStyle(COLOURS[index % len(COLOURS)], _MARKERS[index % len(_MARKERS)], x_offset, filled)


def create_figure(inches: tuple[float, float]) -> Figure:
    return Figure(figsize=inches, layout="constrained")


def create_panel(size: PanelSize = FULL_SIZE) -> tuple[Figure, Axes]:
    """Return a figure and its only axes, which `style_axes` is still to label."""
    figure = create_figure(size.inches)
    return figure, figure.add_subplot()


def create_separation_panels(separations: Sequence[float], x_label: str, y_label: str, spacings: Spacings) -> Figure:
    """Return a figure whose `axes` are empty labelled panels, one for each of `separations` in order."""
    row_count = math.ceil(len(separations) / (3 if len(separations) <= 9 else 4))
    column_count = math.ceil(len(separations) / row_count)
    figure = create_figure((max(4.2 * column_count, 6.4), 3.3 * row_count + 1))
    for index, r in enumerate(separations):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        axes.set_title(f"$r/{spacings.space} = {str(r).replace(':', '{:}')}$", fontsize=FULL_SIZE.label)
        style_axes(axes, x_label, y_label if index % column_count == 0 else "")
    return figure


def style_axes(axes: Axes, x_label: str, y_label: str, size: PanelSize = FULL_SIZE) -> None:
    """Set the labels and ticks of `axes`, whose scales must be set already. A linear x axis gets integer ticks."""
    axes.set_xlabel(x_label, fontsize=size.label)
    axes.set_ylabel(y_label, fontsize=size.label)
    axes.tick_params(which="both", direction="in", top=True, right=True, labelsize=size.tick_label)
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator(nbins=8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if axes.get_yscale() == "linear":
        axes.ticklabel_format(axis="y", useOffset=False)


def draw_curves(axes: Axes, curves: Iterable[Curve], size: PanelSize = FULL_SIZE) -> None:
    """Draw each of `curves` as markers with error bars. Points without a value are omitted."""
    for label, style, points in curves:
        measured_points = [(x, y) for x, y in points if y]
        axes.errorbar(
            [x + style.x_offset for x, _ in measured_points],
            [value for _, (value, _) in measured_points],
            [error or 0 for _, (_, error) in measured_points],
            fmt=style.marker,
            color=style.colour,
            markerfacecolor=style.face_colour,
            markersize=size.marker,
            elinewidth=1.3,
            label=label,
        )


def draw_reference_line(axes: Axes, y: float) -> None:
    axes.axhline(y, color=GREY, linewidth=0.8)


def draw_placeholder(axes: Axes, text: str) -> None:
    """Write `text` across a panel that has no data."""
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color=GREY, fontsize=FULL_SIZE.legend)
    axes.set_yticks([])


def add_title(figure: Figure, title: str) -> None:
    """Set the title as literal text, since it may contain a user's model name."""
    figure.suptitle(title, fontsize=15, parse_math=False, usetex=False)


def add_figure_legend(figure: Figure, entries: Sequence[tuple[str, CurveStyle]]) -> None:
    """Add a legend of (label, style) `entries` below all panels. The labels are literal text."""
    handles = [
        Line2D([], [], color=style.colour, marker=style.marker, markerfacecolor=style.face_colour, linestyle="")
        for _, style in entries
    ]
    entry_inches = 0.8 + 0.1 * max(len(label) for label, _ in entries)
    # Labels are set afterwards: matplotlib would hide a label that starts with "_", and parse one that contains "$".
    legend = figure.legend(
        handles,
        ["-"] * len(entries),
        loc="outside lower center",
        ncols=max(1, int(figure.get_figwidth() / entry_inches)),
        frameon=False,
        fontsize=FULL_SIZE.legend,
    )
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False, usetex=False)


def add_panel_legend(axes: Axes, size: PanelSize = FULL_SIZE) -> None:
    """Add the legend of `axes` above its frame, where its markers cannot be mistaken for data."""
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        frameon=False,
        fontsize=size.legend,
        handlelength=1.0,
        handletextpad=0.3,
        columnspacing=0.7,
        borderaxespad=0.0,
    )


def write_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format that the suffix of `path` names, or as PNG if it has none."""
    file_format = path.suffix.removeprefix(".").lower() or "png"
    if file_format not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: unsupported figure format: expected .png, .pdf or .svg, got {path.suffix}")
    with atomic_writer(path) as stream:
        figure.savefig(stream, format=file_format, dpi=150)
