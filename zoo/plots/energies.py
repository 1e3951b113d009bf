"""Draw energies, and their gaps to the ground state, against the separation."""

from collections.abc import Iterable
from typing import Literal

from matplotlib.axes import Axes

from wilsonzoo.analysis.notation import Spacings
from wilsonzoo.plots.series import Series
from wilsonzoo.plots.style import FULL_SIZE, Curve, PanelSize, draw_curves, style_axes


def build_energy_curves(all_series: Iterable[Series], attribute: Literal["energy", "gap"]) -> list[Curve]:
    """Return a curve for each series, of this `attribute` of its levels against r."""
    return [
        Curve(series.label, series.style, [(r, getattr(level, attribute)) for r, level in series.levels.items()])
        for series in all_series
    ]


def draw_energies(
    axes: Axes, curves: Iterable[Curve], quantity: str, spacings: Spacings, size: PanelSize = FULL_SIZE
) -> None:
    """Draw `curves` of an energy against r, in lattice units. `quantity` is the energy's symbol in TeX."""
    draw_curves(axes, curves, size)
    style_axes(axes, f"$r/{spacings.space}$", rf"${spacings.time}\,{quantity}$", size)
