"""Draw effective masses against t, with the fitted energies as bands."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wilsonzoo.analysis.notation import Estimate, Spacings
from wilsonzoo.analysis.results import Level
from wilsonzoo.plots.series import Series, get_separations
from wilsonzoo.plots.style import Curve, create_separation_panels, draw_curves, draw_placeholder
from wilsonzoo.schemas.geometry import Separation

_MAX_MASS_ERROR = 0.2
"""An effective mass is drawn up to the first t at which its error exceeds this."""

_MassesByTime = dict[int, Estimate]


def draw_effective_masses(all_series: Sequence[Series], spacings: Spacings) -> Figure:
    """Return a figure with a panel of m_eff(t) for each separation."""
    separations = get_separations(all_series)
    y_label = rf"${spacings.time}\,m_\mathrm{{eff}}$"
    figure = create_separation_panels(separations, f"$t/{spacings.time}$", y_label, spacings)
    for r, axes in zip(separations, figure.axes, strict=True):
        _draw_mass_panel(axes, [series for series in all_series if r in series.levels], r)
    return figure


def _draw_mass_panel(axes: Axes, all_series: Sequence[Series], r: Separation) -> None:
    all_masses = [_select_masses_with_signal(series.levels[r]) for series in all_series]
    energies = []
    for series, masses in zip(all_series, all_masses, strict=True):
        draw_curves(axes, [Curve(series.label, series.style, list(masses.items()))])
        if energy := series.levels[r].energy:
            energies.append(energy)
            axes.axhspan(*_compute_range([energy]), color=series.style.colour, alpha=0.2, linewidth=0)
            axes.axhline(energy.value, color=series.style.colour, linewidth=0.8)
    times = [t for masses in all_masses for t in masses]
    if not times:
        draw_placeholder(axes, "no signal")
        return
    axes.set_xlim(min(times) - 0.5, max(times) + 0.5)
    axes.set_ylim(*_compute_y_limits(all_masses, energies))


def _select_masses_with_signal(level: Level) -> _MassesByTime:
    """Return the effective masses of `level` from t0 until the signal is lost."""
    t0 = next((t for t, point in enumerate(level.correlator) if point), 0)
    has_errors = any(point and point.error is not None for point in level.correlator)
    masses = {}
    for t, mass in enumerate(level.effective_mass[t0:], start=t0):
        if level.correlator[t] is None:
            continue
        if mass is None or (has_errors and (mass.error is None or mass.error > _MAX_MASS_ERROR)):
            break
        masses[t] = mass
    return masses


def _compute_y_limits(all_masses: Sequence[_MassesByTime], energies: Sequence[Estimate]) -> tuple[float, float]:
    """Return limits that include `energies`, the first three masses of each curve, and later masses with small errors.

    An error is small if it is below a tenth of the range of the energies and the first masses.
    """
    included = [*energies, *(mass for masses in all_masses for mass in list(masses.values())[:3])]
    low, high = _compute_range(included)
    max_error = 0.1 * (high - low)
    included += [mass for masses in all_masses for mass in masses.values() if mass.error and mass.error < max_error]
    low, high = _compute_range(included)
    margin = max(0.1 * (high - low), 0.01)
    return low - margin, high + margin


def _compute_range(estimates: Sequence[Estimate]) -> tuple[float, float]:
    """Return the lowest and the highest end of the error bars of `estimates`."""
    low = min(value - (error or 0) for value, error in estimates)
    high = max(value + (error or 0) for value, error in estimates)
    return low, high
