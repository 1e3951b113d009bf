"""Check that runs of several models can be compared configuration by configuration, and choose common settings."""

from collections.abc import Mapping
from typing import NamedTuple

from wilsonzoo.analysis.autocorrelation import Blocking, choose_level_blocks
from wilsonzoo.analysis.boundary import compute_loop_profiles, find_cut
from wilsonzoo.analysis.chain import Chain
from wilsonzoo.analysis.results import Spectrum
from wilsonzoo.analysis.run_data import AnalysisOptions
from wilsonzoo.analysis.sectors import select_leading_correlators
from wilsonzoo.errors import InputError
from wilsonzoo.lines.analysis import analyze_correlators, resolve_reference_time
from wilsonzoo.results.analyze import build_run_data
from wilsonzoo.runs.run import Run
from wilsonzoo.runs.weights import build_chain
from wilsonzoo.schemas.channels import GROUND_CHANNEL
from wilsonzoo.schemas.lines import LinesSpec, TemporalLinks
from wilsonzoo.schemas.run import LinesMeasurement

REFERENCE_OPERATOR = "ape"
"""The classical operator against which `recommend` and `assess` take differences."""


class ComparisonOptions(NamedTuple):
    """The settings with which all compared runs are analysed. `chain` has the reference's reweighting factors."""

    chain: Chain
    t0: int
    time_step: int
    cut: int | None


def resolve_comparison_options(runs: Mapping[str, Run], reference: str, cut: int | None = None) -> ComparisonOptions:
    """Return the settings of the run named `reference`, by default with the largest cut that any of `runs` needs.

    Raises `InputError` unless all runs have the same configurations, static self-energy and time step.
    """
    if reference not in runs:
        raise InputError(f"the reference must be one of {', '.join(runs)}, got {reference!r}")
    chain = build_chain(runs[reference])
    for name in runs:
        _check_paired(runs, name, reference)
    measurement = get_lines_measurement(runs[reference])
    t0 = resolve_reference_time(measurement, None)
    if cut is None and measurement.boundary != "periodic":
        cut = max(find_cut(compute_loop_profiles(run.matrices()), chain, t0 + 1) for run in runs.values())
    return ComparisonOptions(chain, t0, measurement.time_step, cut)


def _check_paired(runs: Mapping[str, Run], name: str, reference: str) -> None:
    actual = get_lines_measurement(runs[name])
    expected = get_lines_measurement(runs[reference])
    check_has_ground_state(name, runs[name].spec)
    if _get_fingerprints(runs[name]) != _get_fingerprints(runs[reference]):
        raise InputError(f"{name} and {reference} were not measured on the same configurations")
    if get_self_energy_scheme(actual) != get_self_energy_scheme(expected):
        raise InputError(
            f"{name} and {reference} have different temporal links ({actual.temporal_links} and "
            f"{expected.temporal_links}), which shift all energies"
        )
    if actual.time_step != expected.time_step:
        raise InputError(
            f"{name} and {reference} have different steps in t ({actual.time_step} and {expected.time_step}), so their "
            "first effective masses differ"
        )


def _get_fingerprints(run: Run) -> list[str]:
    return [record.origin.fingerprint for record in run.in_order()]


def choose_comparison_blocking(run: Run, options: ComparisonOptions, blocks: int | None = None) -> Blocking:
    """Return the jackknife blocking that the autocorrelation of the ground states in `run` requires."""
    return choose_level_blocks(
        select_leading_correlators(run.sectors(options.cut)), options.t0, options.chain, blocks, options.time_step
    )


def compute_spectrum(run: Run, options: AnalysisOptions, chain: Chain | None = None) -> Spectrum:
    """Return the spectrum of a run of lines, with the reweighting factors of `chain` or else those of `run`."""
    return analyze_correlators(build_run_data(run, get_lines_measurement(run), chain or build_chain(run)), options)


def restrict_to_shared_configurations(runs: Mapping[str, Run]) -> dict[str, Run]:
    """Return each run without the configurations that any other lacks, such as those that a model was trained on."""
    fingerprints = set.intersection(*(set(run.records) for run in runs.values()))
    if not fingerprints:
        raise InputError(f"the runs of {', '.join(runs)} have no configuration in common")
    return {name: run.only(fingerprints) for name, run in runs.items()}


def get_lines_measurement(run: Run) -> LinesMeasurement:
    """Return the measurement settings of `run`. Raises `InputError` unless it is a run of lines."""
    measurement = run.config.measurement
    if not isinstance(measurement, LinesMeasurement):
        raise InputError(f"expected a run of lines, got a run of the shift fields {run.config.model.name}")
    return measurement


def get_self_energy_scheme(measurement: LinesMeasurement) -> TemporalLinks:
    """Return the temporal links that set the zero of the energies. Multihit links have the means of thin links."""
    return "thin" if measurement.temporal_links == "multihit" else measurement.temporal_links


def check_has_ground_state(name: str, spec: LinesSpec) -> None:
    if not {None, GROUND_CHANNEL} & spec.levels.keys():
        raise InputError(f"{name} gives no level in {GROUND_CHANNEL}, the channel of the ground state")
