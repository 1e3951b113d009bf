"""Measure a model's quality against the classical methods, and record it in the model's config and card."""

import tempfile
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

import torch

from wilsonzoo.ensembles.loader import Ensemble
from wilsonzoo.ensembles.reweighting import Weights
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.interpolators import load_interpolator
from wilsonzoo.evaluation.options import BASELINES, AssessmentOptions, EnsembleSource
from wilsonzoo.evaluation.pairing import REFERENCE_OPERATOR
from wilsonzoo.evaluation.quality import compute_lines_quality, compute_shifts_quality
from wilsonzoo.evaluation.timing import describe_machine, time_operators
from wilsonzoo.files import PathName
from wilsonzoo.runs.apply import apply
from wilsonzoo.runs.directory import RUN_CONFIG
from wilsonzoo.runs.run import Run
from wilsonzoo.runtime.progress import Progress, ignore_progress
from wilsonzoo.schemas.base import to_integers
from wilsonzoo.schemas.chain import ChainSpec
from wilsonzoo.schemas.layout import FileLayout
from wilsonzoo.schemas.lines import LinesSpec, TemporalLinks
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.quality import LinesQuality, ShiftsQuality, Timing
from wilsonzoo.store.limits import WEIGHTS
from wilsonzoo.store.loader import load
from wilsonzoo.workflows.assessment_runs import create_chain, measure_assessment_runs, read_assessment_metadata
from wilsonzoo.workflows.update_model import find_writable_model, update_stored_model

_Assessor = Callable[[PathName, PathName | None, AssessmentOptions, Progress], LinesQuality | ShiftsQuality]

_RUN_INPUT_KEYS = ("calibration", "channels")
"""The keys of a spec's inputs that a run sets for itself."""
_TIMING_UPDATE_COUNT = 30
"""The thermalisation updates before a timing, which hardly depends on whether the chain is fully thermalised."""


def assess(
    model: PathName,
    ensemble: EnsembleSource,
    out: PathName | None = None,
    *,
    count: int | None = None,
    baselines: Iterable[str] | None = None,
    baselines_every: int | None = None,
    wilson_beta: float | None = None,
    weights: Weights | None = None,
    layout: FileLayout | None = None,
    r: Iterable[int] | None = None,
    channels: str | Iterable[str] | None = None,
    t_max: int | None = None,
    temporal_links: TemporalLinks | None = None,
    loops: str | None = None,
    blocks: int | None = None,
    device: str | torch.device = "cpu",
    progress: Progress = ignore_progress,
) -> LinesQuality | ShiftsQuality:
    """Measure a model and the classical methods on one ensemble, and write the result into its config and card.

    The result replaces an earlier one for the same lattice and coupling, and is added to those for others. Options
    that are not listed here are those of `apply`.

    Args:
        model: A bundled model's name, or a model's directory.
        ensemble: Files, directories or glob patterns, or a Markov chain to generate.
        out: A directory for the runs. With it the same call resumes, and other models reuse the classical runs.
        count: The number of configurations to generate from a chain.
        baselines: For lines, the classical operators: ape, and by default also coulomb and straight.
        baselines_every: On a chain, the baselines take one configuration in this many. Paired differences need fewer
            configurations than energies.
        temporal_links: For lines. By default multihit where the action is Wilson's, and otherwise thin.
        blocks: The number of jackknife blocks, as in `analyze`.
    """
    assess_kind = _ASSESSORS_BY_KIND[find_writable_model(model).config.spec.kind]
    options = AssessmentOptions(
        ensemble=ensemble,
        count=count,
        baselines=tuple(baselines) if baselines else None,
        baselines_every=baselines_every or None,
        wilson_beta=wilson_beta,
        weights=weights,
        layout=layout,
        r=None if r is None else tuple(to_integers("r", r) or ()),
        channels=channels,
        t_max=t_max,
        temporal_links=temporal_links,
        loops=loops,
        blocks=blocks,
        device=device,
    )
    return assess_kind(model, out, options, progress)


def _assess_lines(
    model: PathName, out: PathName | None, options: AssessmentOptions, progress: Progress
) -> LinesQuality:
    if options.loops:
        raise InputError(f"{find_writable_model(model).config.name} takes no `loops=`")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(out or temporary_directory)
        measure_assessment_runs([model], directory, options, progress)
        return assess_runs(model, directory, blocks=options.blocks)


def _assess_shifts(
    model: PathName, out: PathName | None, options: AssessmentOptions, progress: Progress
) -> ShiftsQuality:
    model_directory = find_writable_model(model)
    name = model_directory.config.name
    if options.baselines or options.baselines_every:
        raise InputError(f"{name} takes no `{'baselines' if options.baselines else 'baselines_every'}=`")
    ensemble: Ensemble
    if not isinstance(options.ensemble, ChainSpec):
        ensemble = options.ensemble
    elif options.ensemble.action != "wilson":
        raise InputError(f"shift fields need the Wilson action, but the chain's action is {options.ensemble.action}")
    elif out:
        raise InputError("shift fields take no `out=` on a Markov chain: to resume, `generate` the files first")
    else:
        ensemble = islice(create_chain(options.ensemble, options.device), options.count)
    run = apply(
        load(model_directory, options.device),
        ensemble,
        Path(out, name) if out else None,
        wilson_beta=options.wilson_beta,
        weights=options.weights,
        layout=options.layout,
        r=options.r,
        channels=options.channels,
        t_max=options.t_max,
        temporal_links=options.temporal_links,
        loops=options.loops,
        progress=progress,
    )
    quality = compute_shifts_quality(
        run, describe_machine(options.device), chain=options.chain_spec, blocks=options.blocks
    )
    _check_model_unchanged(model, run)
    _save_quality(model, quality)
    return quality


_ASSESSORS_BY_KIND: dict[str, _Assessor] = {"lines": _assess_lines, "shifts": _assess_shifts}


def assess_runs(model: PathName, directory: PathName, *, blocks: int | None = None) -> LinesQuality:
    """Do what `assess` does, from the runs that `measure_runs` or `pack_runs` wrote in `directory`.

    Nothing is measured. Timings that the config holds from other machines are kept if they are of the same workload.
    """
    config = find_writable_model(model).config
    metadata = read_assessment_metadata(directory)
    runs = {"model": Run.open(Path(directory, config.name))}
    for name in BASELINES:
        if name == REFERENCE_OPERATOR or Path(directory, name, RUN_CONFIG).exists():
            runs[name] = Run.open(Path(directory, name))
    timings = [metadata.timings[config.name]] if config.name in metadata.timings else []
    quality = compute_lines_quality(runs, chain=metadata.chain, timings=timings, blocks=blocks)
    for stored in _get_lines_qualities(config):
        if stored.has_same_workload(quality):
            # The timing from `directory` comes first in order, and also last so that its values are kept.
            quality = quality.replace_timings([*timings, *stored.timings, *timings])
    _check_model_unchanged(model, runs["model"])
    _save_quality(model, quality)
    return quality


def add_timing(
    model: PathName,
    *,
    wilson_beta: float | None = None,
    device: str | torch.device = "cpu",
    progress: Progress = ignore_progress,
) -> list[Timing]:
    """Time an assessed interpolator and its baselines on this machine, and add that to the timings of other machines.

    One configuration is generated for each assessment on a pure-gauge ensemble, or only for those at `wilson_beta`.
    """
    interpolator = load_interpolator(find_writable_model(model).path, device)
    timings = []
    for quality in _get_lines_qualities(interpolator.config):
        if quality.wilson_beta is None or wilson_beta not in (None, quality.wilson_beta):
            continue
        progress(0, None, f"timing at β = {quality.wilson_beta}")
        chain_fields = {
            "group": interpolator.spec.group or "SU(3)",
            "dims": quality.dims,
            "beta": quality.wilson_beta,
            "seed": 0,
            "thermalisation": _TIMING_UPDATE_COUNT,
            "separation": 1,
        }
        field = next(create_chain(ChainSpec.parse(chain_fields, model), device))
        channels = {level.channel or "" for level in quality.levels} if interpolator.spec.universal else None
        operators = {"model": interpolator.select_channels(channels)}
        for name in BASELINES:
            if any(name in level.operators for level in quality.levels):
                operators[name] = load_interpolator(name, device)
        new_timing = time_operators(
            operators, field, device, r=quality.separations, t_max=quality.t_max, temporal_links=quality.temporal_links
        )
        timings.append(new_timing)
        _save_quality(model, quality.replace_timings([*quality.timings, new_timing]))
    if not timings:
        coupling = f" at β = {wilson_beta}" if wilson_beta else ""
        raise InputError(f"{model} has no assessment with the Wilson action{coupling}")
    return timings


def _get_lines_qualities(config: ModelConfig) -> list[LinesQuality]:
    return [quality for quality in config.quality if isinstance(quality, LinesQuality)]


def _check_model_unchanged(model: PathName, run: Run) -> None:
    current = find_writable_model(model).config
    measured = run.config.model
    spec = measured.spec
    if isinstance(spec, LinesSpec) and isinstance(current.spec, LinesSpec) and spec.is_calibratable:
        spec = spec.replace_inputs(**{key: value for key, value in current.spec.inputs if key in _RUN_INPUT_KEYS})
    if current.spec != spec or current.sha256.get(WEIGHTS) != measured.sha256.get(WEIGHTS):
        raise InputError(f"{model} is not the model that was measured: its spec or weights have changed since")


def _save_quality(model: PathName, quality: LinesQuality | ShiftsQuality) -> None:
    """Add `quality` to the config, which is read again because another lattice may have been assessed meanwhile."""
    qualities = {entry.ensemble_key: entry for entry in (*find_writable_model(model).config.quality, quality)}
    update_stored_model(model, quality=[qualities[key] for key in sorted(qualities)])
