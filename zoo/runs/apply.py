"""Measure a model on an ensemble."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from torch import nn

from wilsonzoo.analysis.anisotropy import validate_anisotropy
from wilsonzoo.analysis.isotropy import check_isotropic_action, find_anisotropy
from wilsonzoo.ensembles.configuration import EnsembleOptions
from wilsonzoo.ensembles.known import KnownConfigurations
from wilsonzoo.ensembles.loader import (
    Duplicate,
    Ensemble,
    EnsembleLoader,
    FileLoader,
    LoaderContext,
    Overwritten,
    Rejected,
    TrainedOn,
    create_loader,
)
from wilsonzoo.ensembles.reweighting import Weights, assign_factors, get_factors
from wilsonzoo.ensembles.sharding import Shard
from wilsonzoo.errors import InputError, InvalidConfigurationsError
from wilsonzoo.files import PathName, check_output_directory
from wilsonzoo.lattice.chain import ImprovedActionField
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lines.measurer import LinesOptions
from wilsonzoo.methods import Measurer, get_method
from wilsonzoo.runs.checks import list_action_moments
from wilsonzoo.runs.directory import RUN_CONFIG
from wilsonzoo.runs.measuring import Outlier, measure_fields
from wilsonzoo.runs.records import Record
from wilsonzoo.runs.report import SkippedConfigurations, report_outcome
from wilsonzoo.runs.run import Run, read_run
from wilsonzoo.runs.weights import build_chain, replace_weights
from wilsonzoo.runs.writer import DifferentModelError, RunWriter, check_same_run
from wilsonzoo.runtime.progress import Progress, ignore_progress
from wilsonzoo.schemas.chain import GaugeAction
from wilsonzoo.schemas.geometry import SeparationLike
from wilsonzoo.schemas.layout import FileLayout
from wilsonzoo.schemas.lines import TemporalLinks
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.run import EnsembleMetadata, Origin, RunConfig, TimeAxes
from wilsonzoo.shifts.measurer import ShiftsOptions
from wilsonzoo.store.loader import Model, build_current_config, load

type MethodOptions = LinesOptions | ShiftsOptions


def apply(
    model: Model | PathName,
    ensemble: Ensemble,
    out: PathName | None = None,
    *,
    wilson_beta: float | None = None,
    anisotropy: float | None = None,
    action: GaugeAction | None = None,
    weights: Weights | None = None,
    layout: FileLayout | None = None,
    r: SeparationLike | Iterable[SeparationLike] | None = None,
    r_max: float | None = None,
    off_axis: bool = False,
    channels: str | Iterable[str] | None = None,
    spacing: float | None = None,
    t_max: int | None = None,
    time_axes: TimeAxes | None = None,
    temporal_links: TemporalLinks | None = None,
    multilevel: int | None = None,
    slab: int | None = None,
    memory: float | None = None,
    loops: str | Iterable[str | tuple[int, int]] | None = None,
    stride: int | None = None,
    frames: int | None = None,
    shard: str | tuple[int, int] | None = None,
    progress: Progress = ignore_progress,
) -> Run:
    """Measure a model on each configuration, and return the run. It is stored in `out`, or else kept in memory.

    What a run already holds is not measured again, so the same call resumes it and new files extend it. Another
    model or other options are rejected. Invalid configurations are reported together at the end; the others are kept.

    Args:
        model: A loaded model, or what `load` takes.
        ensemble: Files, directories or glob patterns, or any iterable of fields in the order of their chain.
        out: The run's directory.
        wilson_beta: States that the ensemble is pure gauge with the isotropic Wilson action at that β.
        anisotropy: The renormalised a_s/a_t of an anisotropic ensemble. The run keeps it for the analysis.
        action: The gauge action, for the tree-level distances: "wilson", "symanzik" or "iwasaki". The run keeps it.
        weights: Reweighting factors, as `analyze` takes them. For openQCD files they are needed, or "none".
        layout: For files that do not describe themselves.
        r: For lines, the separations, as in `[3, "2:2:1", (4, 3, 0)]`. A vector stands for all its orientations. By
            default all along an axis that the model has and the lattice holds.
        r_max: For lines, the largest length of the default separations.
        off_axis: For classical lines, adds the multiples of 1:1:0, 1:1:1 and 2:1:0 to the default separations.
        channels: For a universal model or gluelumps, the channels to measure, or "all". By default Σg⁺, Πu, Σu⁻ and Δg,
            or T1⁺⁻, T1⁻⁻ and T2⁻⁻.
        spacing: For a universal model and `ape`, the spatial lattice spacing in fm. By default the links give it.
        t_max: For lines, the longest time. By default half the time extent, at most 16 spatial lattice spacings.
        time_axes: For lines, "all" takes each axis of an isotropic, periodic lattice as time in turn, which lowers the
            errors at four times the work. The default is "t".
        temporal_links: For lines, "thin" (the default), "multihit", "hyp1" or "hyp2". HYP shifts all energies.
        multilevel: For lines, the number of sub-updates of the multilevel algorithm on the temporal lines.
        slab: For lines, the thickness of the multilevel algorithm's slabs, in time slices.
        memory: For lines, the GB that work in progress may take, beside the links and their smeared levels. By default
            1.3, or half of what a GPU has free. More makes large lattices faster.
        loops: For shifts, loops such as "4x4" or (4, 4). By default all that the model has and the lattice holds.
        stride: For shifts, the spacing of the loop origins in lattice units. By default the smallest that
            deforms at most 2²⁴ plaquettes per loop and configuration.
        frames: For shifts, the number of colour frames averaged at each origin. By default 1.
        shard: "i/n" or (i, n), for i from 0 to n − 1: measure only every n-th file, from the i-th on. All shards take
            the same files and directory, at once or in turn. Each warns as long as the run is incomplete.
        progress: Called after each configuration.
    """
    model = model if isinstance(model, nn.Module) else load(model)
    options = _select_options(
        model.config,
        LinesOptions(
            r=r,
            r_max=r_max,
            off_axis=off_axis or None,
            t_max=t_max,
            temporal_links=temporal_links,
            multilevel=multilevel,
            slab=slab,
            memory=memory,
            channels=channels,
            spacing=spacing,
            time_axes=time_axes,
        ),
        ShiftsOptions(loops=loops, stride=stride, frames=frames),
    )
    if anisotropy is not None:
        validate_anisotropy(anisotropy)
    ensemble_options = EnsembleOptions(wilson_beta, layout, Shard.parse(shard))
    directory = None if out is None else Path(out)
    return _fill_run(
        model, ensemble, _Request(directory, options, ensemble_options, anisotropy, action, weights), progress
    )


class _Request(NamedTuple):
    """The validated keywords of `apply`."""

    directory: Path | None
    options: MethodOptions
    ensemble_options: EnsembleOptions
    anisotropy: float | None
    action: GaugeAction | None
    weights: Weights | None


def _fill_run(given_model: Model, ensemble: Ensemble, request: _Request, progress: Progress) -> Run:
    directory, options, ensemble_options, anisotropy, action, weights = request
    model = given_model
    stored, damaged_records = _read_stored_run(directory, ensemble_options.shard)
    context = _create_context(model.config, stored)
    loader = create_loader(ensemble, ensemble_options, context)
    progress(0, loader.total, model.config.name)

    anisotropy = anisotropy or (stored.anisotropy if stored else None)
    reference = _read_reference(loader)
    action = _resolve_action(reference, action)
    if calibrate_function := get_method(model.config).calibrate_function:
        model = resolve_name(calibrate_function)(model, options, reference, stored and stored.config.model)
    measurer = _create_measurer(model, options, loader, reference, anisotropy, stored)
    del reference
    config = RunConfig(
        model=build_current_config(model), measurement=measurer.measurement, field=measurer.compute_field_slice()
    )
    run = replace(stored or Run(config, directory), anisotropy=anisotropy and float(anisotropy))
    check_same_run(run.config, config, directory)
    run = run.replace_action(action)
    if isinstance(loader, FileLoader):  # Missing factors are reported before anything is measured.
        if weights is not None:
            run.reweighting = assign_factors(weights, loader.survey.index)
        get_factors(run.reweighting, loader.survey.index)

    writer = RunWriter(run, set(damaged_records))
    try:
        skipped = _measure_ensemble(model, measurer, loader, writer, progress)
    except DifferentModelError:
        if stored or not isinstance(loader, FileLoader):
            raise
        # Another shard has started the run meanwhile. On other hardware or files, its calibration differs a little.
        return _fill_run(given_model, loader.paths, request, progress)
    damaged_records = writer.finish_run(context.known.find_deleted_names(), save_settings=not skipped.error_messages)
    if ensemble_options.shard.shard_count == 1:
        skipped.error_messages += damaged_records.values()
    report_outcome(run, skipped, loader.paths if isinstance(loader, FileLoader) else [], ensemble_options.shard)
    if not isinstance(loader, FileLoader) and weights is not None:
        _store_weights(run, weights)
    return run


def _resolve_action(field: GaugeField, stated: GaugeAction | None) -> GaugeAction | None:
    if not isinstance(field, ImprovedActionField):
        return stated
    if stated not in (None, field.action):
        raise InputError(f"`action={stated}` contradicts the files, which state {field.action}")
    return field.action


def _select_options(config: ModelConfig, *candidates: MethodOptions) -> MethodOptions:
    """Return the options of the model's method among `candidates`. Reject a keyword that another method takes."""
    options_by_class = {type(options): options for options in candidates}
    selected = options_by_class.pop(resolve_name(get_method(config).options_class))
    for options in options_by_class.values():
        for name, value in vars(options).items():
            if value is not None:
                accepted = ", ".join(field.name for field in fields(selected))
                raise InputError(f"{config.name} takes no `{name}=`, only {accepted}")
    return selected


def _read_stored_run(directory: Path | None, shard: Shard) -> tuple[Run | None, dict[Path, str]]:
    """Return the run in `directory`, if there is one, and an error message for each of its damaged records."""
    if shard.shard_count > 1 and directory is None:
        raise InputError("shards need a directory to share: give `out=`")
    check_output_directory(directory or Path())
    return read_run(directory) if directory and (directory / RUN_CONFIG).exists() else (None, {})


def _create_context(config: ModelConfig, stored: Run | None) -> LoaderContext:
    if stored is None:
        return LoaderContext(KnownConfigurations(), None, config)
    metadata = EnsembleMetadata(**stored.config.measurement.model_dump(include=set(EnsembleMetadata.model_fields)))
    return LoaderContext(KnownConfigurations(stored.get_origins(), stored.get_deleted_names()), metadata, config)


def _read_reference(loader: EnsembleLoader) -> GaugeField:
    if loader.metadata is None:
        messages = [outcome.message for outcome in loader.load_outcomes() if isinstance(outcome, Rejected)]
        raise InvalidConfigurationsError("\n".join(messages) or "there is no configuration to measure")
    return loader.read_reference()


def _create_measurer(
    model: Model,
    options: MethodOptions,
    loader: EnsembleLoader,
    reference: GaugeField,
    anisotropy: float | None,
    stored: Run | None,
) -> Measurer:
    """Resolve `options` for the ensemble of `loader`, and return the measurer of the model's method."""
    metadata = loader.metadata
    assert metadata
    check_isotropic_action(loader.sampled_origins, metadata, anisotropy)
    method = get_method(model.config)
    measurement = resolve_name(method.resolve_function)(
        model,
        options,
        reference,
        metadata,
        anisotropy=anisotropy or find_anisotropy(loader.sampled_origins, metadata) or 1,
        stored=stored.config.measurement if stored else None,
    )
    measurer: Measurer = resolve_name(method.measurer_class)(model, measurement, options)
    return measurer


def _measure_ensemble(
    model: Model, measurer: Measurer, loader: EnsembleLoader, writer: RunWriter, progress: Progress
) -> SkippedConfigurations:
    """Measure and store the new configurations of `loader`, and return those that were skipped."""
    skipped = SkippedConfigurations()
    on_cpu = all(tensor.is_cpu for tensor in chain(model.parameters(), model.buffers()))

    def load_new_fields() -> Iterator[tuple[tuple[Origin, int], GaugeField]]:
        for outcome in loader.load_outcomes(on_cpu=on_cpu):
            match outcome:
                case Duplicate(origin):
                    writer.add_alias(origin)
                case Overwritten(origin):
                    writer.remove_alias(origin)
                case TrainedOn(origin):
                    writer.add_alias(origin)
                    skipped.trained_on_count += 1
                case Rejected(message):
                    skipped.error_messages.append(message)
                case _:
                    yield (outcome.origin, outcome.position), outcome.field

    stored_moments = list_action_moments(writer.run) if measurer.action_statistic else []
    for (origin, position), result in measure_fields(measurer, load_new_fields(), stored_moments):
        if isinstance(result, Outlier):
            skipped.error_messages.append(f"{origin.name}: {result.message}")
        else:
            writer.add_record(Record(origin, result.arrays))
            writer.run.measurement_seconds.append(result.seconds)
            progress(position + 1, loader.total, model.config.name)
    return skipped


def _store_weights(run: Run, weights: Weights) -> None:
    """Assign `weights` to the configurations of `run`, and store them if they are valid."""
    reweighted = replace_weights(run, weights)
    build_chain(reweighted)
    run.reweighting = reweighted.reweighting
    run.save_settings()
