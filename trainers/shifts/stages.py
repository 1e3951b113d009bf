"""Training shift fields: first the fields of the spec's loops, then one decoder after the other."""

from pathlib import Path
from statistics import fmean

import torch

from wilsonzoo.errors import InputError
from wilsonzoo.kernels.layout import ceil_div
from wilsonzoo.kernels.observables.placements import Placements
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.schemas.recipe import Schedule, ShiftsRecipe
from wilsonzoo.schemas.shifts import Target
from wilsonzoo.shifts.model import ShiftFields, create_field_generator, format_sizes
from wilsonzoo.shifts.networks import initialize_convolutions
from wilsonzoo.trainers.data import build_source
from wilsonzoo.trainers.metrics import StepMetrics
from wilsonzoo.trainers.shifts.loss import compute_log_variance_loss
from wilsonzoo.trainers.shifts.transfer import copy_window_fields, transfer_weights
from wilsonzoo.trainers.stage import Stage


def build_shifts_stages(
    model: ShiftFields, recipe: ShiftsRecipe, recipe_directory: Path, parent: ShiftFields | None
) -> list[Stage]:
    """Initialise `model`, and return a stage for its fields and for each decoder, except those transferred."""
    initialize_convolutions(model, torch.Generator().manual_seed(recipe.training.seed))
    if parent:
        copy_window_fields(model, parent)
    first_doublings = transfer_weights(model, recipe.transfer, recipe_directory) if recipe.transfer else 0
    schedules = [recipe.training, *recipe.training.then]
    if len(schedules) != (stage_count := model.spec.doublings + 1 - first_doublings):
        raise InputError(
            f"the model has {stage_count} stages to train, so `training.then` needs"
            f" {stage_count - 1} entries, got {len(recipe.training.then)}"
        )
    return [
        _build_stage(
            model, recipe, recipe_directory, doublings, schedule, starts_from_previous=doublings > first_doublings
        )
        for doublings, schedule in enumerate(schedules, first_doublings)
    ]


def _build_stage(
    model: ShiftFields,
    recipe: ShiftsRecipe,
    recipe_directory: Path,
    doublings: int,
    schedule: Schedule,
    *,
    starts_from_previous: bool,
) -> Stage:
    """Return the stage for `doublings`. A step takes one configuration, and `batch` random origins for each loop."""
    spec = model.spec
    settings = recipe.training
    dims = spec.compute_doubled_dims(doublings)
    trained_module = model.decoders[doublings - 1] if doublings else model.fields

    def initialize_decoder() -> None:
        if starts_from_previous and doublings > 1:
            trained_module.load_state_dict(model.decoders[doublings - 2].state_dict())

    source = build_source(recipe, dims, recipe_directory, torch.device("cpu"))
    last_field: GaugeField | None = None
    links = torch.empty(0)

    def compute_gradients(field: GaugeField, step: int) -> StepMetrics:
        nonlocal last_field, links
        if field is not last_field:  # A source of one file repeats its field.
            last_field, links = field, model.prepare_links(field)
        generator = create_field_generator(field, settings.seed, step)
        losses = []
        for loop in spec.loops:
            target = Target(loop, doublings)
            planes = model.list_orientations(target, dims)
            origins = torch.from_numpy(
                generator.integers(dims, size=(ceil_div(settings.batch, len(planes)), len(dims)))
            )
            samples = model.build_contour(target).sample_observable(
                links, Placements(dims, planes, origins), spec.beta, generator
            )
            loss = compute_log_variance_loss(samples, settings.loss)
            loss.backward()
            losses.append(loss.item())
        for network in [trained_module] if doublings else [model.fields[format_sizes(loop)] for loop in spec.loops]:
            torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip)
        return StepMetrics(fmean(losses))

    return Stage(schedule, trained_module, source, initialize_decoder, compute_gradients)
