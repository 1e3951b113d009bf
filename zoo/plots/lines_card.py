"""Draw the figures of an interpolator's page."""

from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from wilsonzoo.analysis.notation import get_spacings
from wilsonzoo.cards.gains import compute_gains, select_main_gain
from wilsonzoo.cards.levels import OPERATOR_LABELS
from wilsonzoo.cards.lines import list_layers
from wilsonzoo.plots.energies import draw_energies
from wilsonzoo.plots.gains import QUANTITIES, build_level_curves, draw_ratio_against_r, draw_ratio_against_spacing
from wilsonzoo.plots.style import CARD_SIZE, COLOURS, add_panel_legend, create_panel, style_axes
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.quality import LinesQuality, Timing


def draw_summary_figures(config: ModelConfig) -> dict[str, list[Figure]]:
    """Return the figures "gain-spacing" and "gain-r", each with a panel of the contamination and one of the error."""
    gains = compute_gains(config)
    if not gains:
        return {}
    main_quality = select_main_gain(config, gains).quality
    figures = {"gain-r": [draw_ratio_against_r(main_quality, quantity) for quantity in QUANTITIES]}
    if any(gain.spacing for gain in gains):
        figures["gain-spacing"] = [draw_ratio_against_spacing(gains, quantity) for quantity in QUANTITIES]
    return figures


def draw_design_figures(spec: LinesSpec) -> dict[str, list[Figure]]:
    """Return the figure "layers": a flow chart from the links through the layers to the GEVP."""
    level_count = sum(spec.levels.values())
    labels = ["links U", *(f"{name}, width {width}" for name, width in list_layers(spec))]
    labels.append(f"GEVP for {level_count} {'levels' if level_count > 1 else 'level'}")
    figure = Figure(figsize=(CARD_SIZE.inches[0], 0.6 * len(labels)))
    axes = figure.add_axes((0, 0, 1, 1), ylim=(len(labels) - 0.5, -0.5), xlim=(-1, 1))
    axes.set_axis_off()
    for row, label in enumerate(labels):
        colour = COLOURS[0] if 0 < row < len(labels) - 1 else "0.6"
        box = {"boxstyle": "round,pad=0.45", "facecolor": (colour, 0.15), "edgecolor": colour}
        axes.text(0, row, label, ha="center", va="center", bbox=box)
        if row > 0:
            axes.annotate("", (0, row - 0.24), (0, row - 0.76), arrowprops={"arrowstyle": "->", "color": "0.3"})
    return {"layers": [figure]}


def draw_quality_figures(quality: LinesQuality) -> list[Figure]:
    """Return panels of the contamination relative to `ape`, of the energies, and of the times on each machine."""
    return [draw_ratio_against_r(quality, "contamination"), draw_spectrum(quality), *map(_draw_timing, quality.timings)]


def draw_spectrum(quality: LinesQuality) -> Figure:
    """Return a panel of the energies that the card's tables give as aE."""
    figure, axes = create_panel(CARD_SIZE)
    curves = build_level_curves(quality, lambda level: level.energy)
    draw_energies(axes, curves, "E", get_spacings(anisotropic=False), CARD_SIZE)
    add_panel_legend(axes, CARD_SIZE)
    return figure


def _draw_timing(timing: Timing) -> Figure:
    device_type = "CPU" if "CPU" in timing.hardware else "GPU"
    figure, axes = create_panel(CARD_SIZE)
    style_axes(axes, f"seconds for a configuration ({device_type})", "", CARD_SIZE)
    axes.xaxis.set_major_locator(AutoLocator())
    seconds = {
        label: timing.seconds[operator] for operator, label in OPERATOR_LABELS.items() if operator in timing.seconds
    }
    axes.bar_label(axes.barh(list(seconds), list(seconds.values()), 0.6, color=COLOURS), fmt="%.3g", padding=3)
    axes.margins(x=0.25)
    axes.invert_yaxis()
    return figure
