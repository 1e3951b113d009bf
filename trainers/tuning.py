"""Fine-tuning a model on a user's files, without a recipe to write."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch

from wilsonzoo.ensembles.configuration import EnsembleOptions
from wilsonzoo.ensembles.loader import FileLoader
from wilsonzoo.ensembles.sampling import open_ensemble, resolve_sample_size, select_files
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.lines.universal.calibration import get_calibration_times, measure_spacing
from wilsonzoo.runtime.distributed import get_process_count
from wilsonzoo.runtime.progress import Progress, ignore_progress
from wilsonzoo.schemas.base import to_integers
from wilsonzoo.schemas.layout import FileLayout
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.recipe import LinesTraining, Loss, parse_recipe
from wilsonzoo.schemas.universal import MAX_SPACING_FM, MIN_SPACING_FM
from wilsonzoo.shifts.measurer import ShiftsOptions, resolve_shifts_options
from wilsonzoo.shifts.model import ShiftFields
from wilsonzoo.store.loader import Model, load
from wilsonzoo.trainers.loop import run_recipe
from wilsonzoo.trainers.parent_model import require_tunable_model, resolve_model_path
from wilsonzoo.trainers.shifts.transfer import check_has_windows

DEFAULT_STEP_COUNT = 100
LEARNING_RATE = 5e-4
WINDOW_SITE_COUNT = 2**15
SHIFTS_TRAINING = {"learning_rate": 0.004, "clip": 100, "batch": 96}

DEFAULT_TOTAL_SITE_COUNT = 2**21
"""The total volume of the training files. More adds little in so few steps, and they cannot be measured on."""
_SPACING_MARGIN = 1.1
"""A fine-tuned universal model is for the spacings within this factor of its ensemble's."""


def fine_tune(
    model: PathName,
    files: PathName | Iterable[PathName],
    out: PathName,
    *,
    r: int | Iterable[int] | None = None,
    loops: str | Iterable[str | tuple[int, int]] | None = None,
    steps: int = DEFAULT_STEP_COUNT,
    count: int | None = None,
    wilson_beta: float | None = None,
    cut: int | None = None,
    layout: FileLayout | None = None,
    device: str | torch.device = "cpu",
    progress: Progress = ignore_progress,
) -> Path:
    """Continue training `model` on the first of `files`, and return the directory `out`. The same call resumes.

    Args:
        model: An interpolator, or shift fields in windows, as for `load`.
        files: Files, directories or glob patterns.
        out: The new model's directory, which also names it.
        r: The separations. One that the model lacks starts from its nearest. By default all that fit the lattice.
            A universal model takes none.
        loops: For shift fields, the loops of the new model. One that `model` lacks starts from the resized field of
            its nearest. By default all that it has and the lattice holds.
        steps: The number of training steps.
        count: The number of files to train on. By default enough for 2²¹ sites, and at least 4. A universal
            model takes at most a quarter of the configurations by default, and shift fields take one.
        wilson_beta: States that the ensemble is pure gauge with the Wilson action at that β.
        cut: The slices omitted at each boundary in time. By default, those where the loops' profile is not flat.
        layout: The description of files without metadata.
        device: cpu, cuda or cuda:N.
        progress: Called after each step.
    """
    parent = load(model)
    loader = open_ensemble(files, EnsembleOptions(wilson_beta, layout))
    assert loader.metadata
    if isinstance(parent, ShiftFields):
        _refuse_options(parent, r=r, cut=cut)
        plan = _plan_shifts_tuning(parent, loader, loops, count)
    else:
        _refuse_options(parent, loops=loops)
        plan = _plan_lines_tuning(require_tunable_model(parent), loader, r, count, cut)
    training_files = select_files(loader, plan.file_count)
    recipe = {
        "name": re.sub(r"[^\w.+-]+", "-", Path(out).absolute().name).lstrip(".+-")[:100] or "model",
        "description": f"{parent.config.name}, fine-tuned on {'×'.join(map(str, loader.metadata.dims))}.",
        "start": resolve_model_path(model),
        "model": plan.spec,
        "data": {
            "files": [str(path.absolute()) for path in training_files],
            "wilson_beta": wilson_beta,
            "layout": layout,
        },
        "training": {"steps": steps, **plan.training},
    }
    del loader
    return run_recipe(parse_recipe(recipe, "train"), Path(), Path(out), device, progress)


class _TuningPlan(NamedTuple):
    """The parts of a recipe that depend on the kind of model."""

    spec: dict[str, object]
    training: dict[str, object]
    file_count: int


def _refuse_options(parent: Model, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{parent.config.name} takes no `{name}=`")


def _plan_shifts_tuning(
    parent: ShiftFields, loader: FileLoader, loops: str | Iterable[str | tuple[int, int]] | None, count: int | None
) -> _TuningPlan:
    """One configuration has enough loop origins, and is then read only once."""
    assert loader.metadata
    check_has_windows(parent)
    measurement = resolve_shifts_options(parent, ShiftsOptions(loops=loops), loader.read_reference(), loader.metadata)
    dims = measurement.dims
    sizes = [parent.select_target(loop, dims).size for loop in measurement.loops]
    spec = dict(parent.spec) | {"dims": dims, "beta": measurement.wilson_beta, "loops": sizes}
    return _TuningPlan(spec, dict(SHIFTS_TRAINING), resolve_sample_size(count, dims, 0) if count else 1)


def _plan_lines_tuning(
    parent: Interpolator, loader: FileLoader, r: int | Iterable[int] | None, count: int | None, cut: int | None
) -> _TuningPlan:
    assert loader.metadata
    dims = loader.metadata.dims
    beta = loader.metadata.wilson_beta
    training_count = resolve_sample_size(count, dims, DEFAULT_TOTAL_SITE_COUNT)
    if parent.spec.universal:
        if r is not None:
            raise InputError(f"{parent.config.name} is fine-tuned for every r: omit `r=`")
        spec = dict(_narrow_spacings(parent, loader.read_reference()))
        training_count = count or min(training_count, _count_quarter(len(loader.survey.index.entries)))
    else:
        default_separations = parent.select_distances(loader.read_reference())
        spec = dict(parent.spec) | {
            "dims": dims,
            "beta": beta,
            "separations": to_integers("r", r) or default_separations,
        }
    parent_training = parent.config.provenance.training if parent.config.provenance else None
    loss = parent_training.loss if isinstance(parent_training, LinesTraining) else Loss()
    t_max = loss.t_max if parent.spec.universal else min(max(loss.t_max, 2 if beta else 3), dims[-1] - 1)
    training: dict[str, object] = {
        "learning_rate": LEARNING_RATE,
        "freeze_trunk": bool(parent.spec.universal),
        "windows": get_process_count(),
        "sites": WINDOW_SITE_COUNT,
        "cut": cut,
        "loss": dict(loss) | {"t_max": t_max, "t0": None},
    }
    return _TuningPlan(spec, training, training_count)


def _narrow_spacings(parent: Interpolator, field: GaugeField) -> LinesSpec:
    """Return the universal spec of `parent` for the spacing of `field`, which may lie outside its trained range."""
    parent.select_separations(field)
    spacing = measure_spacing(parent.prepare_slices(field, get_calibration_times(field)), MIN_SPACING_FM)
    if spacing is None or spacing > MAX_SPACING_FM:
        raise InputError(f"the links suggest a spacing outside {MIN_SPACING_FM} to {MAX_SPACING_FM} fm: use `ape`")
    spacings = max(spacing / _SPACING_MARGIN, MIN_SPACING_FM), min(spacing * _SPACING_MARGIN, MAX_SPACING_FM)
    return parent.spec.replace_inputs(spacings=tuple(round(value, 4) for value in spacings), calibration=None)


def _count_quarter(configuration_count: int) -> int:
    if configuration_count < 4:
        raise InputError(f"a quarter of {configuration_count} configurations is less than one: give `count=`")
    return configuration_count // 4
