"""Rank models on a user's configurations."""

import math
import warnings
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import torch

from wilsonzoo.ensembles.configuration import EnsembleOptions
from wilsonzoo.ensembles.sampling import open_ensemble, resolve_sample_size, select_files
from wilsonzoo.errors import InputError, SkippedConfigurationsWarning
from wilsonzoo.evaluation.comparison import MassComparison, compare_runs
from wilsonzoo.evaluation.interpolators import load_interpolator, validate_interpolator
from wilsonzoo.evaluation.pairing import REFERENCE_OPERATOR, restrict_to_shared_configurations
from wilsonzoo.files import PathName
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.runs.apply import apply
from wilsonzoo.runtime.progress import Progress, ignore_progress
from wilsonzoo.schemas.base import to_integers
from wilsonzoo.schemas.layout import FileLayout
from wilsonzoo.store.loader import load
from wilsonzoo.store.model_directory import list_bundled_models

_TARGET_SITE_COUNT = 2**19
_MAX_FILE_COUNT = 30


class Rank(NamedTuple):
    """`standing` is the mean over r of the ground state's m_corr(t0), and its paired difference to that of `ape`."""

    model: str
    standing: MassComparison
    seconds: float
    """The time to measure one configuration at the compared separations, without reading its file."""


@dataclass(frozen=True)
class Recommendation:
    """The ranking of the models, and the settings with which they were compared."""

    ranks: tuple[Rank, ...]
    """The models in order, from best to worst."""
    separations: tuple[int, ...]
    """The values of r over which m_corr(t0) is averaged."""
    t0: int
    """The GEVP's reference time."""
    cut: int | None
    """The number of slices dropped at each boundary in time, or None for a periodic lattice."""
    configurations: int
    """The number of configurations that were measured."""
    format: str | None
    """The format of the gauge files, in lower case."""


def recommend(
    files: PathName | Iterable[PathName],
    *,
    models: Iterable[PathName] = (),
    r: int | Iterable[int] | None = None,
    count: int | None = None,
    wilson_beta: float | None = None,
    cut: int | None = None,
    layout: FileLayout | None = None,
    device: str | torch.device = "cpu",
    progress: Progress = ignore_progress,
) -> Recommendation:
    """Rank the bundled interpolators that suit these files by m_corr(t0), their bias-corrected effective mass at t0.

    Args:
        files: Files, directories or glob patterns. An evenly spaced sample of them is measured.
        models: Additional models to rank. A configuration that any model was trained on is excluded for all models.
        r: The separations. By default about an eighth and a quarter of the spatial extent.
        count: The number of files to measure. By default enough for 2¹⁹ sites, and from 4 to 30.
        wilson_beta: States that the ensemble is pure gauge with the Wilson action at that β.
        cut: The slices dropped at each boundary in time. By default those in which the loops' profile is not flat.
        layout: The array layout, for files that do not describe themselves.
        device: cpu, cuda or cuda:N.
        progress: Called after each configuration.
    """
    loader = open_ensemble(files, EnsembleOptions(wilson_beta, layout))
    field = loader.read_reference()
    requested_separations = to_integers("r", r) or None
    candidates = {}
    for name in map(str, (REFERENCE_OPERATOR, *models)):
        candidates[name] = load_interpolator(name, device).calibrate(field)
        candidates[name].select_distances(field, requested_separations)
    separations = requested_separations or _choose_separations(field, candidates.values())
    candidates |= _load_compatible_bundled_models(field, separations, candidates, device)
    dims = field.dims
    file_format = field.format
    del field  # The field and the loader hold links, which must not stay in memory during the measurement.
    count = resolve_sample_size(count, dims, min(_TARGET_SITE_COUNT, _MAX_FILE_COUNT * math.prod(dims)))
    paths = select_files(loader, count, spread=True)
    del loader

    with warnings.catch_warnings(action="ignore", category=SkippedConfigurationsWarning):
        runs = {
            name: apply(
                model,
                paths,
                wilson_beta=wilson_beta,
                weights="none",
                layout=layout,
                r=separations,
                t_max=min(2, dims[-1] - 1),
                progress=progress,
            )
            for name, model in candidates.items()
        }
    shared_runs = restrict_to_shared_configurations(runs)
    comparison = compare_runs(shared_runs, REFERENCE_OPERATOR, cut=cut)
    # The shortest time counts, since the first configuration may compile kernels.
    ranks = [Rank(name, comparison.mean_masses[name], min(run.measurement_seconds)) for name, run in runs.items()]
    return Recommendation(
        ranks=tuple(sorted(ranks, key=_compute_difference_bound)),
        separations=tuple(separations),
        t0=comparison.t0,
        cut=comparison.cut,
        configurations=len(shared_runs[REFERENCE_OPERATOR].records),
        format=file_format,
    )


def _load_compatible_bundled_models(
    field: GaugeField, separations: list[int], excluded_names: Container[str], device: str | torch.device
) -> dict[str, Interpolator]:
    """Return the bundled interpolators that accept `field` at `separations`. A damaged model raises `InputError`."""
    interpolators = {}
    for name in list_bundled_models():
        if name in excluded_names:
            continue
        model = load(name, device)
        with suppress(InputError):
            interpolator = validate_interpolator(name, model)
            interpolator.select_distances(field, separations)
            interpolators[name] = interpolator.calibrate(field)
    return interpolators


def _choose_separations(field: GaugeField, models: Iterable[Interpolator]) -> list[int]:
    """Return the separations nearest to L/8 and L/4 that all `models` have.

    Operators differ little at r = 1, and a few configurations give no signal at large r.
    """
    available = set.intersection(*(set(model.select_distances(field)) for model in models))
    if not available:
        raise InputError("the models have no separation in common")
    targets = [max(2, min(field.dims[:-1]) // divisor) for divisor in (8, 4)]
    return sorted({min(available, key=lambda r: (abs(r - target), r)) for target in targets})


def _compute_difference_bound(rank: Rank) -> float:
    """Return the difference to `ape` plus one standard error, so that no operator ranks first through noise."""
    difference = rank.standing.difference
    return math.inf if difference is None else difference.value + (difference.error or 0)
