"""From the records of a run of lines to its spectrum and static potential. No torch."""

from dataclasses import replace

from scipy.special import stdtrit

from wilsonzoo.analysis import Jackknife, Spectrum, spectrum
from wilsonzoo.analysis.autocorrelation import MIN_BLOCK_COUNT
from wilsonzoo.analysis.boundary import (
    compute_loop_profiles,
    compute_mean_profile,
    compute_safe_cut,
    validate_bulk_extent,
)
from wilsonzoo.analysis.cornell import PARAMETER_COUNT
from wilsonzoo.analysis.gaps import add_scaled_gap
from wilsonzoo.analysis.gevp import compute_effective_mass
from wilsonzoo.analysis.isotropy import check_isotropic_action, find_anisotropy, has_anisotropy
from wilsonzoo.analysis.potential import compute_static_potential
from wilsonzoo.analysis.run_data import AnalysisOptions, RunData
from wilsonzoo.analysis.scale import compute_lattice_spacing
from wilsonzoo.analysis.solution import validate_reference_time
from wilsonzoo.analysis.tree_level import Distances
from wilsonzoo.errors import InputError
from wilsonzoo.lines.records import CorrelatorLayout
from wilsonzoo.schemas.base import to_integer, to_integers
from wilsonzoo.schemas.channels import SPLIT_CHANNEL
from wilsonzoo.schemas.geometry import Separation
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.run import LinesMeasurement

_RISE_SIGNIFICANCE_LEVEL = 1e-6
_ROUNDING_TOLERANCE = 1e-5


class CutTooDeepError(InputError):
    """The `cut` leaves too few time slices. The `profile` of the loops is what a user needs to choose another."""

    profile: Jackknife
    separations: tuple[Separation, ...]
    cut: int


def analyze_correlators(data: RunData[LinesSpec, LinesMeasurement], options: AnalysisOptions) -> Spectrum:
    """Return the levels in each sector of `data`, with the static potential."""
    measurement = data.measurement
    spec = data.spec
    layout = CorrelatorLayout(spec, measurement)
    check_isotropic_action(data.origins, measurement, data.anisotropy)
    t0 = resolve_reference_time(measurement, options.t0)
    if options.fit_range is not None:
        _check_fit_range(options.fit_range, measurement.separations)
    notes = list(data.notes)
    if t0 < measurement.default_t0:
        notes.append("Without the Wilson action and thin temporal links, m_eff(0) may lie below the energy.")
    cut = options.cut
    profile = None
    if measurement.boundary != "periodic":
        profile = compute_mean_profile(compute_loop_profiles(layout.read_matrices(data.records)), data.chain)
        min_safe_cut = compute_safe_cut(profile)
        cut = min_safe_cut if cut is None else cut
        _check_cut(measurement, profile, cut, t0)
        if cut < min_safe_cut:
            notes.append(f"The cut of {cut} is below the safe one of {min_safe_cut}, so the boundaries may show.")
    result = spectrum(
        layout.read_sectors(data.records, cut),
        t0=t0,
        states=spec.levels | ({SPLIT_CHANNEL: spec.levels["Pi_u"]} if "Pi_u" in spec.levels else {}),
        blocks=options.blocks,
        window=options.window,
        chain=data.chain,
        t_max=measurement.t_max,
        time_step=measurement.time_step,
        anisotropy=find_anisotropy(data.origins, measurement) or data.anisotropy or 1.0,
        fit="spectral" if options.fit is None else options.fit,
        spacing=_get_spacing(spec, measurement),
        is_positive=measurement.default_t0 == 0,
    )
    if options.t0 is None and t0 == 0:
        _check_positivity(result, measurement)
    action = data.action if measurement.wilson_beta is None else "wilson"
    is_anisotropic = has_anisotropy(data.origins, measurement, data.anisotropy)
    metadata = data.build_metadata()._replace(
        temporal_links=measurement.temporal_links,
        cut=cut and int(cut),
        multilevel=measurement.multilevel,
        anisotropic=is_anisotropic,
        anisotropy=data.anisotropy,
        action=action,
    )
    result = replace(result, notes=(*notes, *result.notes), subject=metadata, profile=profile)
    if spec.has_adjoint_source:
        return result
    energies = {level.r: level.samples.energy for level in result.get_level_series() if level.samples.energy}
    distances = Distances(action is not None, len(measurement.dims), measurement.temporal_links, action or "wilson")
    potential = compute_static_potential(
        energies, distances, data.anisotropy if is_anisotropic else 1.0, options.fit_range
    )
    if r0 := potential.samples.get("r0"):
        temporal_r0 = r0.multiply_by(data.anisotropy or 1.0)
        result = replace(result, levels=tuple(add_scaled_gap(level, temporal_r0) for level in result.levels))
    return replace(result, potential=potential)


def _get_spacing(spec: LinesSpec, measurement: LinesMeasurement) -> float | None:
    """Return a_s in fm from the Wilson coupling or else the calibration, or None if neither gives it."""
    spacing = compute_lattice_spacing(measurement.group, len(measurement.dims), measurement.wilson_beta)
    return spacing or (spec.calibration.spacing if spec.calibration else None)


def resolve_reference_time(measurement: LinesMeasurement, t0: int | None) -> int:
    """Return `t0`, or its default if it is None. Reject a value that leaves no effective mass."""
    if t0 is None and measurement.default_t0 >= measurement.t_max:
        raise InputError(
            "the GEVP starts at t0 = 1 unless the action is known to be Wilson's and the temporal links are thin, so "
            "t_max = 1 is too short: raise `t_max=`, state `wilson_beta=`, or ask for `t0=0`"
        )
    t0 = measurement.default_t0 if t0 is None else t0
    validate_reference_time(t0, measurement.t_max, measurement.time_step)
    return t0


def _check_fit_range(fit_range: tuple[int, int], separations: tuple[Separation, ...]) -> None:
    bounds = to_integers("fit_range", fit_range) or ()
    if len(bounds) != 2 or sum(bounds[0] <= r <= bounds[1] for r in separations) < PARAMETER_COUNT:
        raise InputError(
            f"`fit_range=` is a first and a last r that enclose {PARAMETER_COUNT} of the run's separations "
            f"({', '.join(map(str, separations))}), got {fit_range}"
        )


def _check_positivity(result: Spectrum, measurement: LinesMeasurement) -> None:
    """Reject an effective mass that rises from t = 0. With the Wilson action it can only fall."""
    if result.blocks < MIN_BLOCK_COUNT:
        return
    step = result.time_step
    threshold = stdtrit(result.blocks - 1, 1 - _RISE_SIGNIFICANCE_LEVEL) * result.widening
    if measurement.needs_action:
        remedy = "Multihit and multilevel are then wrong: measure again without them"
    else:
        remedy = "The measurements are valid; analyse them with `t0=1`"
    for level in result.get_level_series():
        masses = compute_effective_mass(level.samples.correlator, step)
        if len(masses.value) <= step:
            continue
        rise = masses[step] - masses[0]
        if rise.value > threshold * rise.error + _ROUNDING_TOLERANCE:
            raise InputError(
                f"at r = {level.r} m_eff rises from t = 0 to {step}, which the Wilson action rules out: "
                f"`wilson_beta=` does not describe these files. {remedy}"
            )


def _check_cut(measurement: LinesMeasurement, profile: Jackknife, cut: int, t0: int) -> None:
    to_integer("cut", cut, minimum=1)
    try:
        validate_bulk_extent(measurement.dims[-1], cut, t0 + 1)
    except InputError as cause:
        error = CutTooDeepError(cause)
        error.profile = profile
        error.separations = measurement.separations
        error.cut = cut
        raise error from None
