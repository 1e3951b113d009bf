"""Compute a model's quality from its run and those of the classical methods. No torch, and no gauge field."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

from wilsonzoo.analysis import Level, Spectrum
from wilsonzoo.analysis.autocorrelation import Blocking
from wilsonzoo.analysis.notation import SCALE_LABELS
from wilsonzoo.analysis.run_data import AnalysisOptions
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.comparison import compare_mass, compute_paired_difference
from wilsonzoo.evaluation.excess import (
    CommonEnergy,
    compute_excess,
    compute_excess_ratio,
    compute_first_masses,
    fit_common_energy,
)
from wilsonzoo.evaluation.pairing import (
    REFERENCE_OPERATOR,
    choose_comparison_blocking,
    compute_spectrum,
    get_lines_measurement,
    resolve_comparison_options,
    restrict_to_shared_configurations,
)
from wilsonzoo.results.analyze import analyze
from wilsonzoo.runs.run import Run
from wilsonzoo.runs.weights import build_chain
from wilsonzoo.schemas.chain import ChainSpec, Sampling
from wilsonzoo.schemas.channels import GROUND_CHANNEL
from wilsonzoo.schemas.quality import LevelQuality, LinesQuality, Machine, ShiftsQuality, Timing
from wilsonzoo.shifts.wilson_loops import WilsonLoops

MIN_CONFIGURATION_COUNT = 8
"""With fewer configurations, the errors on a card would be too uncertain to judge a model by."""


class _State(NamedTuple):
    """The physical state that a level is identified with. `channel` is None if it cannot be identified."""

    r: float
    channel: str | None
    n: int


def compute_lines_quality(
    runs: Mapping[str, Run],
    *,
    chain: Sampling | None = None,
    timings: Iterable[Timing] = (),
    blocks: int | None = None,
) -> LinesQuality:
    """Return the quality of the run "model" against "ape", and against "coulomb" and "straight" if `runs` has them.

    The runs are compared on the configurations that all of them have. Additional configurations of the model make E,
    its gaps and the scales more precise. The runs may be binned alike. `chain` and `timings` are recorded unchanged.
    """
    full_run = runs["model"]
    shared_runs = restrict_to_shared_configurations(runs)
    configuration_count = _count_configurations(full_run)
    shared_count = _count_configurations(shared_runs["model"])
    is_subset = shared_count < configuration_count
    options = resolve_comparison_options(shared_runs, REFERENCE_OPERATOR)
    blocking = choose_comparison_blocking(shared_runs[REFERENCE_OPERATOR], options, blocks)
    if is_subset:
        full_options = options._replace(chain=build_chain(full_run))
        blocking = _merge_blockings(choose_comparison_blocking(full_run, full_options, blocks), blocking)
    analysis_options = AnalysisOptions(blocks=blocking, cut=options.cut)
    shared_spectra = {name: compute_spectrum(run, analysis_options, options.chain) for name, run in shared_runs.items()}
    full_spectrum = compute_spectrum(full_run, analysis_options) if is_subset else shared_spectra["model"]
    measurement = get_lines_measurement(full_run)
    document = {
        **_describe_ensemble(full_run, chain),
        "blocks": blocking.blocks,
        "compared": shared_count if is_subset else None,
        "spacing": calibration.spacing if (calibration := full_run.spec.calibration) else None,
        "temporal_links": measurement.temporal_links,
        "t0": options.t0,
        "t_max": measurement.t_max,
        "levels": _assess_levels(full_spectrum, shared_spectra, has_doublet=len(measurement.dims) == 4),
        **{name: getattr(full_spectrum.potential, name) for name in SCALE_LABELS},
        "timings": tuple(timings),
    }
    return LinesQuality.parse(document, "assess")


def _merge_blockings(full: Blocking, shared: Blocking) -> Blocking:
    """Return a blocking that is conservative for both sets of configurations, with the τ_int of the `full` set."""
    return Blocking(min(full.blocks, shared.blocks), full.tau, max(full.widening, shared.widening))


def _identify_state(level: Level, *, has_doublet: bool = False) -> _State:
    """Without quantum numbers, n = 0 is the ground state, and with `has_doublet` n = 1 and 2 are the Π_u doublet."""
    if level.channel is None and level.n == 0:
        return _State(level.r, GROUND_CHANNEL, 0)
    if level.channel is None and has_doublet and level.n <= 2:
        return _State(level.r, "Pi_u", 0)
    return _State(level.r, level.channel, level.n)


def _assess_levels(
    full_spectrum: Spectrum, shared_spectra: Mapping[str, Spectrum], *, has_doublet: bool
) -> list[LevelQuality]:
    """Return the quality of each level of `full_spectrum`, which is from all of the model's configurations.

    `shared_spectra` are from the configurations that all operators have, in the same number of blocks.
    """
    levels_by_operator = {
        name: {_identify_state(level): level for level in spectrum.levels} for name, spectrum in shared_spectra.items()
    }
    shared_model_levels = levels_by_operator.pop("model")
    qualities = []
    for level in full_spectrum.levels:
        state = _identify_state(level, has_doublet=has_doublet)
        baselines = {
            name: levels[state] for name, levels in levels_by_operator.items() if state.channel and state in levels
        }
        # Both levels of a doublet take E from the lower one.
        lowest = next(x for x in full_spectrum.levels if _identify_state(x, has_doublet=has_doublet) == state)
        candidates = {"model": shared_model_levels.get(_identify_state(lowest), lowest), **baselines}
        common_energy = fit_common_energy(lowest, candidates, full_spectrum.t0, full_spectrum.time_step)
        shared_levels = {"model": shared_model_levels.get(_identify_state(level), level), **baselines}
        compared_with = state.channel if baselines and level.channel is None else None
        qualities.append(_assess_level(level, shared_levels, common_energy, compared_with))
    return qualities


def _assess_level(
    level: Level, shared_levels: Mapping[str, Level], common_energy: CommonEnergy | None, compared_with: str | None
) -> LevelQuality:
    """Return the quality of the model's `level`. `shared_levels` are by operator, on the shared configurations."""
    energy = common_energy.energy if common_energy else None
    masses = compute_first_masses(level, shared_levels)
    reference_mass = masses.get(REFERENCE_OPERATOR)
    comparisons = {name: compare_mass(mass, reference_mass) for name, mass in masses.items()}
    fitted_energies = {name: shared_level.samples.energy for name, shared_level in shared_levels.items()}
    operators = {
        name: {
            "first_mass": comparisons[name].mass if name in comparisons else None,
            "excess": compute_excess(masses.get(name), energy),
            "energy": shared_level.energy,
            "overlap": (level if name == "model" else shared_level).overlap,
        }
        for name, shared_level in shared_levels.items()
    }
    document = {
        "r": level.r,
        "channel": level.channel,
        "n": level.n,
        "compared_with": compared_with,
        "energy": energy.estimate if energy else None,
        "energy_from": common_energy.source if common_energy else None,
        "gap": level.gap,
        "operators": operators,
        "ratio_to_ape": compute_excess_ratio(masses.get("model"), reference_mass, energy),
        "difference_to_ape": comparisons["model"].difference if "model" in comparisons else None,
        "energy_difference_to_ape": compute_paired_difference(
            fitted_energies["model"], fitted_energies.get(REFERENCE_OPERATOR)
        ),
    }
    return LevelQuality.parse(document, "assess")


def compute_shifts_quality(
    run: Run, machine: Machine, *, chain: Sampling | None = None, blocks: int | None = None
) -> ShiftsQuality:
    """Return the quality of the shift fields in `run`. `machine` is where the times in the run were measured."""
    ensemble = _describe_ensemble(run, chain)
    result = cast(WilsonLoops, analyze(run, blocks=blocks))
    loops = [
        {
            "loop": (loop.r, loop.t),
            "variance_ratio": loop.variance_ratio,
            "samples": loop.tail.samples,
            "largest_share": loop.tail.largest_share,
            "heavy_tail": loop.tail.heavy,
            "variance_ratio_multihit": loop.variance_ratio_multihit,
            "error_squared_times_seconds": loop.cost.error_squared_times_seconds,
        }
        for loop in result.loops
    ]
    return ShiftsQuality.parse({**ensemble, **dict(machine), "blocks": result.blocks, "loops": loops}, "assess")


def _count_configurations(run: Run) -> int:
    """Return the number of configurations in `run`. Raises `InputError` if they are too few for an assessment."""
    count = len(run.in_order()) * run.bin_size
    if count < MIN_CONFIGURATION_COUNT:
        raise InputError(f"an assessment needs {MIN_CONFIGURATION_COUNT} configurations not trained on, got {count}")
    if len(run.records) < 2:
        raise InputError(f"an assessment needs at least 2 bins, got {len(run.records)}")
    return count


def _describe_ensemble(run: Run, chain: Sampling | None) -> dict[str, object]:
    """Return the fields of `Assessment` that describe the ensemble. Of a `ChainSpec` only the sampling is kept."""
    return {
        "improved_action": (chain.action, chain.beta)
        if isinstance(chain, ChainSpec) and chain.action != "wilson"
        else None,
        "dims": run.config.measurement.dims,
        "wilson_beta": run.config.measurement.wilson_beta,
        "chain": chain.model_dump(include=set(Sampling.model_fields)) if chain else None,
        "configurations": _count_configurations(run),
    }
