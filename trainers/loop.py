"""The training loop of both methods."""

import math
import time
import tomllib
from bisect import bisect_left
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import torch

from wilsonzoo.errors import InputError, prefix_errors
from wilsonzoo.files import PathName, read_bytes
from wilsonzoo.kernels.compiler.allocator import use_memory_pool
from wilsonzoo.lattice.chain_limits import check_chain_memory
from wilsonzoo.runtime.devices import resolve_device
from wilsonzoo.runtime.distributed import get_process_rank, join_process_group, resolve_rank_device
from wilsonzoo.runtime.progress import Progress, ignore_progress
from wilsonzoo.schemas.recipe import Recipe, Schedule, parse_recipe
from wilsonzoo.store.limits import CONFIG, MAX_FILE_BYTES, MAX_TRAINING_STEPS, check_resource_limits, check_value_count
from wilsonzoo.store.loader import load, save
from wilsonzoo.store.model_directory import check_no_existing_model, check_no_other_tensors
from wilsonzoo.trainers.checkpoint import CHECKPOINT, TrainingState
from wilsonzoo.trainers.distributed import broadcast_weights, wait_for_ranks
from wilsonzoo.trainers.methods import build_training
from wilsonzoo.trainers.parent_model import resolve_model_path
from wilsonzoo.trainers.provenance import build_provenance
from wilsonzoo.trainers.soap import Soap
from wilsonzoo.trainers.stage import Stage

CHECKPOINT_SECONDS = 30.0
_LOSS_AVERAGE_STEPS = 30
"""The number of steps over which the reported loss is averaged."""


def read_recipe(path: Path) -> Recipe:
    """Return the validated recipe in the TOML file `path`."""
    if path.is_file() and (size := path.stat().st_size) > MAX_FILE_BYTES[CONFIG]:
        raise InputError(f"{path} has {size} bytes, but a recipe may have at most {MAX_FILE_BYTES[CONFIG]} bytes")
    content = read_bytes(path)
    try:
        text = content.decode("utf-8-sig")
        check_value_count(str(path), content)
        return parse_recipe(tomllib.loads(text), path)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not TOML in UTF-8: {error}") from None


def train(
    recipe: PathName,
    out: PathName | None = None,
    *,
    start: PathName | None = None,
    device: str | torch.device = "cpu",
    progress: Progress = ignore_progress,
) -> Path:
    """Train the model of the TOML file `recipe`, and return its directory `out`, by default named as the model.

    `start` overrides the recipe's `start`: a model, as for `load`, whose weights the training starts from.
    An interrupted training resumes from the checkpoint in `out`. On the same CPU and number of threads it ends with
    the same weights, bit for bit.
    """
    recipe_path = Path(recipe)
    parsed_recipe = read_recipe(recipe_path)
    start_path = None if start is None else resolve_model_path(start)
    with prefix_errors(recipe):
        if start_path is not None:
            parsed_recipe = parsed_recipe.replace_start(start_path)
        return run_recipe(parsed_recipe, recipe_path.parent, Path(out or parsed_recipe.name), device, progress)


def run_recipe(
    recipe: Recipe, recipe_directory: Path, output_directory: Path, device: str | torch.device, progress: Progress
) -> Path:
    """Train or resume `recipe`, and return `output_directory`. Its relative paths start at `recipe_directory`."""
    device = resolve_device(resolve_rank_device(device))
    check_no_existing_model(output_directory)
    checkpoint_path = output_directory / CHECKPOINT
    if not checkpoint_path.exists():
        check_no_other_tensors(output_directory, {})
    _check_recipe_limits(recipe, device)
    parent = load(resolve_model_path(recipe.start, recipe_directory)) if recipe.start else None
    model, stages = build_training(recipe, recipe_directory, device, parent)
    trained_on = tuple(dict.fromkeys(fingerprint for stage in stages for fingerprint in stage.source.fingerprints))
    state = TrainingState(recipe, model, trained_on)
    output_directory.mkdir(parents=True, exist_ok=True)
    *first_steps, total_steps = accumulate((stage.schedule.steps for stage in stages), initial=0)
    if checkpoint_path.exists():
        state.load_checkpoint(checkpoint_path)
        if len(state.history) < total_steps:  # After the last step, `save` compares the files with the weights.
            check_no_other_tensors(output_directory, {})
        state.resume_source(stages[bisect_left(first_steps, len(state.history)) - 1].source)
    with join_process_group(device):
        wait_for_ranks()
        for stage, first_step in zip(stages, first_steps, strict=True):
            _run_stage(stage, state, checkpoint_path, progress, first_step=first_step, total_steps=total_steps)
        if get_process_rank() == 0:
            provenance = build_provenance(state, stages, device, parent)
            model.config = model.config.model_copy(update={"provenance": provenance})
            save(model, output_directory)
            checkpoint_path.unlink()
        wait_for_ranks()
    return output_directory


def compute_learning_rate(schedule: Schedule, step: int) -> float:
    """Return the learning rate at `step` of `schedule`: a linear warm-up times a cosine decay."""
    warm_up = min(1.0, (step + 1) * 20 / schedule.steps)
    return schedule.learning_rate * warm_up * (1 + math.cos(math.pi * step / schedule.steps)) / 2


def _check_recipe_limits(recipe: Recipe, device: torch.device) -> None:
    spec = recipe.model
    check_resource_limits(spec)
    if (step_count := max(schedule.steps for schedule in recipe.training.schedules)) > MAX_TRAINING_STEPS:
        raise InputError(f"`steps` must be at most {MAX_TRAINING_STEPS}, not {step_count}")
    if recipe.data.chain and spec.group and spec.dims:
        check_chain_memory(spec.group, spec.dims, device)


def _build_optimiser(recipe: Recipe, trained: torch.nn.Module) -> torch.optim.Optimizer:
    optimiser_class = Soap if recipe.training.optimiser == "soap" else torch.optim.AdamW
    return optimiser_class(trained.parameters(), weight_decay=recipe.training.weight_decay)


@use_memory_pool()
def _run_stage(
    stage: Stage, state: TrainingState, checkpoint_path: Path, progress: Progress, *, first_step: int, total_steps: int
) -> None:
    """Run the remaining steps of `stage`. `first_step` is the number of steps in all earlier stages."""
    schedule = stage.schedule
    completed_steps = len(state.history) - first_step
    last_checkpoint_time = time.monotonic()
    if completed_steps >= schedule.steps:
        return
    state.model.requires_grad_(False)
    optimiser = _build_optimiser(state.recipe, stage.trained.requires_grad_(True))
    if completed_steps:
        state.resume_optimiser(optimiser)
    else:
        progress(first_step, total_steps, "preparing")
        stage.start()
        broadcast_weights(state.model)
    for step in range(completed_steps, schedule.steps):
        optimiser.param_groups[0]["lr"] = compute_learning_rate(schedule, step)
        state.model.zero_grad()
        state.history.append(stage.backpropagate(next(stage.source), step))
        if not math.isfinite(state.history[-1].loss):
            raise InputError(
                f"training diverged at step {first_step + step}: lower `learning_rate` ({schedule.learning_rate})"
            )
        optimiser.step()
        elapsed_seconds = time.monotonic() - last_checkpoint_time
        if elapsed_seconds >= CHECKPOINT_SECONDS or step + 1 == schedule.steps:
            state.seconds += elapsed_seconds
            last_checkpoint_time += elapsed_seconds
            if get_process_rank() == 0:
                state.save_checkpoint(checkpoint_path, optimiser, stage.source)
        recent_metrics = state.history[max(first_step, len(state.history) - _LOSS_AVERAGE_STEPS) :]
        progress(len(state.history), total_steps, f"loss {fmean(metrics.loss for metrics in recent_metrics):.5f}")
