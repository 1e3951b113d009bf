"""Measure the runs of an assessment: several interpolators and the classical operators on one ensemble."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, chain, islice
from pathlib import Path
from typing import NamedTuple

import torch

from wilsonzoo.analysis.isotropy import find_anisotropy
from wilsonzoo.ensembles.configuration import EnsembleOptions
from wilsonzoo.ensembles.reader import check_wilson_beta_applies, resolve_wilson_beta
from wilsonzoo.ensembles.reweighting import Weights
from wilsonzoo.ensembles.sampling import open_ensemble
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.interpolators import load_interpolator
from wilsonzoo.evaluation.options import BASELINES, AssessmentOptions, EnsembleSource
from wilsonzoo.evaluation.pairing import REFERENCE_OPERATOR, get_lines_measurement, restrict_to_shared_configurations
from wilsonzoo.evaluation.timing import time_operators
from wilsonzoo.files import PathName, check_absent, check_output_directory, read_bytes, write_atomically
from wilsonzoo.lattice.chain import MarkovChain
from wilsonzoo.lattice.chain_limits import check_chain_memory
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.runs.apply import apply
from wilsonzoo.runs.binning import binned
from wilsonzoo.runs.directory import RUN_CONFIG
from wilsonzoo.runs.run import Run
from wilsonzoo.runtime.devices import resolve_device
from wilsonzoo.runtime.progress import Progress, ignore_progress
from wilsonzoo.schemas.base import to_integers
from wilsonzoo.schemas.chain import ChainSpec
from wilsonzoo.schemas.layout import FileLayout
from wilsonzoo.schemas.lines import TemporalLinks
from wilsonzoo.schemas.quality import AssessmentMetadata

_METADATA_FILE = "assessment.json"

_MAX_BATCH_SIZE = 20
_MAX_BATCH_SITE_COUNT = 7 * 10**6
"""A chain's configurations are held in memory and measured in batches. This many sites take 2 GB."""


class _Job(NamedTuple):
    """A run to measure in `directory`. On a Markov chain it takes every `stride`-th configuration."""

    model: Interpolator
    directory: Path
    separations: tuple[int, ...]
    stride: int


def measure_runs(
    models: Iterable[PathName],
    ensemble: EnsembleSource,
    out: PathName,
    *,
    count: int | None = None,
    baselines: Iterable[str] = BASELINES,
    baselines_every: int = 1,
    wilson_beta: float | None = None,
    weights: Weights | None = None,
    layout: FileLayout | None = None,
    r: Iterable[int] | None = None,
    t_max: int | None = None,
    temporal_links: TemporalLinks | None = None,
    device: str | torch.device = "cpu",
    progress: Progress = ignore_progress,
) -> None:
    """Time and measure `models` and the `baselines` on files, or on the first `count` configurations of a chain.

    Each gets a run in `out/NAME`, and a chain is generated once for all. The same call resumes, a larger `count`
    extends the runs, and a call with additional models reuses the baselines' runs. Each model takes the separations of
    `r` that it has. `temporal_links` defaults to multihit where the action is Wilson's and time is periodic, and
    otherwise to thin. On a chain the baselines take one configuration in `baselines_every`.
    """
    options = AssessmentOptions(
        ensemble=ensemble,
        count=count,
        baselines=tuple(baselines),
        baselines_every=baselines_every,
        wilson_beta=wilson_beta,
        weights=weights,
        layout=layout,
        r=tuple(to_integers("r", r) or ()),
        t_max=t_max,
        temporal_links=temporal_links,
        device=device,
    )
    measure_assessment_runs(models, Path(out), options, progress)


def measure_assessment_runs(
    model_names: Iterable[PathName], directory: Path, options: AssessmentOptions, progress: Progress
) -> None:
    """Do the work of `measure_runs`, with the runs in `directory`."""
    models = _load_models(model_names, options.device)
    models = {name: model.select_channels(options.channels) for name, model in models.items()}
    baselines = _load_baselines(options)
    _check_chain_action(options)
    metadata = _open_directory(directory, options)
    if isinstance(options.ensemble, ChainSpec):
        progress(0, options.count, "thermalising")
        fields = islice(create_chain(options.ensemble, options.device), options.count)
        first_field = next(fields)
    else:
        paths, first_field = _open_files(options.ensemble, EnsembleOptions(options.wilson_beta, options.layout))
    allows_multihit = (
        resolve_wilson_beta(first_field, options.wilson_beta) is not None and first_field.boundary == "periodic"
    )
    options = replace(options, temporal_links=options.temporal_links or ("multihit" if allows_multihit else "thin"))
    separations = {name: _select_separations(model, first_field, options.r or ()) for name, model in models.items()}
    for name, model in models.items():
        if name not in metadata.timings:
            progress(0, options.count, f"timing {name}")
            model_timing = time_operators(
                {"model": model, **baselines},
                first_field,
                options.device,
                wilson_beta=options.wilson_beta,
                r=separations[name],
                t_max=options.t_max,
                temporal_links=options.temporal_links,
            )
            metadata = metadata.model_copy(update={"timings": {**metadata.timings, name: model_timing}})
            write_atomically(directory / _METADATA_FILE, metadata.to_json())

    jobs = [
        _Job(model, directory / name, separations[name], stride=1)
        for name, model in models.items()
        if not _is_baseline(model, baselines)
    ]
    all_separations = set(chain.from_iterable(separations.values()))
    for name, baseline in baselines.items():
        baseline_separations = _select_baseline_separations(directory / name, all_separations)
        jobs.append(_Job(baseline, directory / name, baseline_separations, options.baseline_stride))
    if options.chain_spec:
        batch_size = max(1, min(_MAX_BATCH_SIZE, _MAX_BATCH_SITE_COUNT // math.prod(first_field.dims)))
        _measure_chain(jobs, batched(chain([first_field], fields), batch_size), options, progress)
    else:
        for job in jobs:
            _run_job(job, paths, options, progress)


def pack_runs(folder: PathName, out: PathName, size: int) -> None:
    """Copy the runs that `measure_runs` wrote in `folder` to `out`, in bins of `size` shared configurations."""
    metadata = read_assessment_metadata(folder)
    run_directories = [path.parent for path in sorted(Path(folder).glob(f"*/{RUN_CONFIG}"))]
    if not run_directories:
        raise InputError(f"{folder} holds no run")
    if metadata.baselines_every > 1:
        raise InputError(
            f"the baselines in {folder} take one configuration in {metadata.baselines_every}, so their bins would not "
            "pair with the model's"
        )
    check_absent(Path(out, _METADATA_FILE))
    for run_directory in run_directories:
        check_absent(Path(out, run_directory.name, RUN_CONFIG))
    runs = {run_directory.name: Run.open(run_directory) for run_directory in run_directories}
    for name, run in restrict_to_shared_configurations(runs).items():
        binned(run, size, Path(out, name))
    write_atomically(Path(out, _METADATA_FILE), metadata.to_json())


def read_assessment_metadata(directory: PathName) -> AssessmentMetadata:
    path = Path(directory, _METADATA_FILE)
    return AssessmentMetadata.parse(read_bytes(path), path)


def create_chain(spec: ChainSpec, device: str | torch.device) -> MarkovChain:
    """Return the Markov chain of `spec`, if it fits in the memory of `device`."""
    target = resolve_device(device)
    check_chain_memory(spec.group, spec.dims, target)
    return MarkovChain(spec, device=target)


def _check_chain_action(options: AssessmentOptions) -> None:
    """Refuse options that need the Wilson action on a chain of an improved action, before it is thermalised."""
    action = options.chain_spec.action if options.chain_spec else "wilson"
    check_wilson_beta_applies(action, options.wilson_beta)
    if action != "wilson" and options.temporal_links == "multihit":
        raise InputError(f"multihit links need the Wilson action, but the chain's action is {action}")


def _open_directory(directory: Path, options: AssessmentOptions) -> AssessmentMetadata:
    """Create `directory` and return its metadata. Raises `InputError` if stored metadata contradict `options`."""
    check_output_directory(directory)
    path = directory / _METADATA_FILE
    if not path.exists():
        metadata = AssessmentMetadata(chain=options.chain_spec, baselines_every=options.baseline_stride)
        directory.mkdir(parents=True, exist_ok=True)
        return metadata
    metadata = read_assessment_metadata(directory)
    if metadata.chain != options.chain_spec:
        raise InputError(f"{directory} holds the runs of another ensemble: use another output directory")
    if metadata.baselines_every != options.baseline_stride:
        raise InputError(
            f"`baselines_every={options.baseline_stride}` does not match the value {metadata.baselines_every} in "
            f"{path}: pass {metadata.baselines_every} or use another output directory"
        )
    return metadata


def _open_files(files: PathName | Iterable[PathName], options: EnsembleOptions) -> tuple[Sequence[Path], GaugeField]:
    """Return the paths of an isotropic ensemble, and a field that represents it."""
    loader = open_ensemble(files, options)
    if loader.metadata and find_anisotropy(loader.sampled_origins, loader.metadata):
        raise InputError("the ensemble is anisotropic, but a model's card compares energies at one lattice spacing")
    return loader.paths, loader.read_reference()


def _load_models(names: Iterable[PathName], device: str | torch.device) -> dict[str, Interpolator]:
    """Return the interpolators, keyed by the names in their configs."""
    models = [load_interpolator(name, device) for name in names]
    config_names = [model.config.name for model in models]
    if not models or len(set(config_names)) < len(models):
        raise InputError(f"expected one or more models with distinct names, got {', '.join(config_names) or 'none'}")
    return dict(zip(config_names, models, strict=True))


def _load_baselines(options: AssessmentOptions) -> dict[str, Interpolator]:
    names = BASELINES if options.baselines is None else options.baselines
    if REFERENCE_OPERATOR not in names or not set(names) <= set(BASELINES):
        raise InputError(
            f"`baselines=` must include {REFERENCE_OPERATOR} and be among {', '.join(BASELINES)}, "
            f"got {', '.join(map(str, names)) or 'none'}"
        )
    return {name: load_interpolator(name, options.device) for name in names}


def _is_baseline(model: Interpolator, baselines: Mapping[str, Interpolator]) -> bool:
    return model.config.name in baselines and model.spec == baselines[model.config.name].spec


def _select_separations(model: Interpolator, field: GaugeField, requested: Sequence[int]) -> tuple[int, ...]:
    """Return the `requested` separations that `model` has, or its default. Raises `InputError` if it has none."""
    supported = [r for r in requested if r in (model.spec.separations or requested)]
    return model.select_distances(field, supported or requested)


def _select_baseline_separations(run_directory: Path, required: set[int]) -> tuple[int, ...]:
    """Return the separations of a baseline's stored run if they include `required`, so that the run is reused."""
    if (run_directory / RUN_CONFIG).exists():
        stored = get_lines_measurement(Run.open(run_directory)).separations
        distances = tuple(r for r in stored if isinstance(r, int))
        if required <= set(stored) and distances == stored:
            return distances
    return tuple(sorted(required))


def _run_job(
    job: _Job, ensemble: Sequence[Path] | Sequence[GaugeField], options: AssessmentOptions, progress: Progress
) -> None:
    apply(
        job.model,
        ensemble,
        job.directory,
        wilson_beta=options.wilson_beta,
        weights=options.weights,
        layout=options.layout,
        r=job.separations,
        t_max=options.t_max,
        temporal_links=options.temporal_links,
        progress=progress,
    )


def _measure_chain(
    jobs: Sequence[_Job], batches: Iterator[Sequence[GaugeField]], options: AssessmentOptions, progress: Progress
) -> None:
    """Run all `jobs` on each batch. `apply` gets only new fields, and numbers them after those that its run holds."""
    stored_fingerprints = [_read_fingerprints(job.directory) for job in jobs]
    start_index = 0
    for batch in batches:
        for job, stored in zip(jobs, stored_fingerprints, strict=True):
            fields = batch[-start_index % job.stride :: job.stride]
            new_fields = [field for field in fields if field.fingerprint not in stored]
            # A run of the same chain holds exactly the first `len(stored)` configurations that the job takes.
            remaining_stored_count = max(len(stored) - math.ceil(start_index / job.stride), 0)
            if len(fields) - len(new_fields) != min(len(fields), remaining_stored_count):
                raise InputError(
                    f"{job.directory} holds another chain, perhaps from another device: use another output directory"
                )
            # Even if nothing is new, `apply` runs once, to check that the model and the options are the same.
            if new_fields or start_index == 0:
                _run_job(job, new_fields or batch[:1], options, ignore_progress)
        start_index += len(batch)
        progress(start_index, options.count, "measuring")


def _read_fingerprints(run_directory: Path) -> set[str]:
    return set(Run.open(run_directory).records) if (run_directory / RUN_CONFIG).exists() else set()
