"""Plot the effective masses, energies and boundary profile of runs of lines.

A plot of one model shows all its levels, and a plot of several models shows their ground states. The suffix of `path`
selects the file format.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.jackknife import Jackknife
from wilsonzoo.analysis.notation import Spacings, get_spacings
from wilsonzoo.analysis.results import Spectrum
from wilsonzoo.plots.energies import build_energy_curves, draw_energies
from wilsonzoo.plots.masses import draw_effective_masses
from wilsonzoo.plots.series import Series, add_series_legend, build_series, get_separations
from wilsonzoo.plots.style import (
    COLOURS,
    add_title,
    create_panel,
    create_separation_panels,
    draw_placeholder,
    draw_reference_line,
    write_figure,
)


def plot_effective_masses(spectra: Mapping[str, Spectrum], path: Path) -> None:
    """Write a panel of m_eff(t) for each separation, with the fitted energies as bands. `spectra` are by model name."""
    all_series = _select_series(spectra)
    figure = draw_effective_masses(all_series, _get_common_spacings(spectra))
    _add_title_and_legend(figure, list(spectra), all_series)
    write_figure(figure, path)


def plot_potential(spectra: Mapping[str, Spectrum], path: Path) -> None:
    """Write the fitted energies against r. `spectra` are by model name."""
    all_series = _select_series(spectra)
    figure, axes = create_panel()
    quantity = "E_n(r)" if len(spectra) == 1 and len(all_series) > 1 else "V(r)"
    draw_energies(axes, build_energy_curves(all_series, "energy"), quantity, _get_common_spacings(spectra))
    if not any(map(_has_energy, all_series)):
        draw_placeholder(axes, f"no energies: {all_series[0].first_level.reason}")
    separations = get_separations(all_series)
    axes.set_xlim(separations[0] - 0.5, separations[-1] + 0.5)
    labelled_series = [
        series if _has_energy(series) else series._replace(label=f"{series.label} (no energy)") for series in all_series
    ]
    _add_title_and_legend(figure, list(spectra), labelled_series)
    write_figure(figure, path)


def plot_profile(
    name: str, profile: Jackknife, separations: Sequence[float], cut: int, path: Path, *, anisotropic: bool = False
) -> None:
    """Write a panel for each separation of `profile` `[time, separation]`, relative to its mean over the bulk.

    The time slices that `cut` drops are shaded. `name` is the model's, for the title.
    """
    loop_count = len(profile.value)
    margin = min(cut, (loop_count - 1) // 2)
    bulk = profile.values[:, margin : loop_count - margin].mean(axis=1, keepdims=True)
    deviation = profile.with_values(profile.values / np.where(bulk == 0, 1, bulk) - 1)
    y_label = "$W(r, 1)$ / bulk − 1"
    figure = create_separation_panels(separations, "time of the loop's centre", y_label, get_spacings(anisotropic))
    shaded_width = min(cut, loop_count / 2)
    for axes, values, errors in zip(figure.axes, deviation.value.T, np.nan_to_num(deviation.error.T), strict=True):
        axes.errorbar(np.arange(loop_count) + 0.5, values, errors, fmt="o", color=COLOURS[0], markersize=3)
        draw_reference_line(axes, 0)
        for start in (0, loop_count - shaded_width):
            axes.axvspan(start, start + shaded_width, color="0.88", zorder=0, linewidth=0)
        _set_profile_scale(axes, values, errors)
        axes.set_xlim(0, loop_count)
    add_title(figure, f"{name}: cut = {cut}")
    write_figure(figure, path)


def _set_profile_scale(axes: Axes, values: Array, errors: Array) -> None:
    """Make y linear within a few errors of zero and logarithmic beyond, to show both the decay and the plateau."""
    noise = max(np.median(errors), np.median(np.abs(values)), 1e-7)
    linear_range = float(f"{5 * noise:.0e}")
    axes.set_yscale("symlog", linthresh=linear_range, linscale=1.5)
    ticks = [0, *(sign * linear_range * 10**power for sign in (-1, 1) for power in range(8))]
    axes.set_yticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
    axes.minorticks_off()
    axes.set_ylim(1.5 * min(-linear_range, values.min()), 1.5 * max(linear_range, values.max()))


def _select_series(spectra: Mapping[str, Spectrum]) -> list[Series]:
    levels_by_model = {name: spectrum.levels for name, spectrum in spectra.items()}
    return build_series(levels_by_model, ground_states_only=len(spectra) > 1)


def _has_energy(series: Series) -> bool:
    return any(level.energy for level in series.levels.values())


def _get_common_spacings(spectra: Mapping[str, Spectrum]) -> Spacings:
    return get_spacings(any(spectrum.anisotropic for spectrum in spectra.values()))


def _add_title_and_legend(figure: Figure, model_names: Sequence[str], all_series: Sequence[Series]) -> None:
    if len(model_names) == 1:
        add_title(figure, model_names[0])
    if len(all_series) > 1:
        add_series_legend(figure, all_series)
