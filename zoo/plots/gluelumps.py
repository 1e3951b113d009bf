"""Plot the hybrid potentials together with the gluelumps that they become at r = 0."""

from pathlib import Path

from wilsonzoo.analysis.notation import get_spacings
from wilsonzoo.analysis.results import Spectrum
from wilsonzoo.plots.energies import build_energy_curves, draw_energies
from wilsonzoo.plots.series import add_series_legend, build_series, get_separations
from wilsonzoo.plots.style import create_panel, write_figure

_GLUELUMP_BY_LEVEL = {
    ("Pi_u", 0): "T1+-",
    ("Sigma_u-", 0): "T1+-",
    ("Sigma_g+", 1): "T1--",
    ("Pi_g", 0): "T1--",
    ("Delta_g", 0): "T2--",
    ("Sigma_g-", 0): "T2--",
}
"""The gluelump that each level tends to as r → 0 (hep-ph/9907240). A dotted line joins them."""


def plot_hybrids_and_gluelumps(hybrids: Spectrum, gluelumps: Spectrum, path: Path) -> None:
    """Write the excited `hybrids` against r, and `gluelumps` at r = 0. Their self-energies agree there."""
    excited = [level for level in hybrids.levels if level.n or not level.sector.has_ground_state]
    all_series = build_series({"": [*gluelumps.levels, *excited]})
    figure, axes = create_panel()
    draw_energies(axes, build_energy_curves(all_series, "energy"), "E", get_spacings(hybrids.anisotropic))
    masses = {level.channel: level.energy for level in gluelumps.levels}
    for series in all_series:
        first = series.first_level
        mass = masses.get(_GLUELUMP_BY_LEVEL.get((first.channel or "", first.n)))
        if mass and first.energy:
            axes.plot([0, first.r], [mass.value, first.energy.value], ":", color=series.style.colour, linewidth=1)
    axes.set_xlim(-0.5, get_separations(all_series)[-1] + 0.5)
    add_series_legend(figure, all_series)
    write_figure(figure, path)
