"""The lookup from the kind of a recipe's model to the function that sets up its training."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from wilsonzoo.errors import InputError
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.runtime.distributed import get_process_count
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.recipe import LinesRecipe, Recipe, ShiftsRecipe
from wilsonzoo.shifts.model import ShiftFields
from wilsonzoo.store.loader import Model, require_model_class
from wilsonzoo.trainers.lines.stages import build_lines_stages
from wilsonzoo.trainers.lines.universal import build_universal_stages
from wilsonzoo.trainers.parent_model import require_tunable_model
from wilsonzoo.trainers.shifts.stages import build_shifts_stages
from wilsonzoo.trainers.stage import Stage

type _TrainingBuilder = Callable[[Any, Path, torch.device, Model | None], tuple[Model, list[Stage]]]


def build_training(
    recipe: Recipe, recipe_directory: Path, device: torch.device, parent: Model | None
) -> tuple[Model, list[Stage]]:
    """Return the untrained model of `recipe` on `device`, and its stages. `parent` is the loaded `recipe.start`."""
    builders: dict[str, _TrainingBuilder] = {"lines": _build_lines_training, "shifts": _build_shifts_training}
    return builders[recipe.model.kind](recipe, recipe_directory, device, parent)


def _build_lines_training(
    recipe: LinesRecipe, recipe_directory: Path, device: torch.device, parent: Model | None
) -> tuple[Model, list[Stage]]:
    model = Interpolator(_build_config(recipe)).to(device)
    build_stages = build_universal_stages if model.spec.universal else build_lines_stages
    return model, build_stages(
        model, recipe, recipe_directory, require_tunable_model(parent).to(device) if parent else None
    )


def _build_shifts_training(
    recipe: ShiftsRecipe, recipe_directory: Path, device: torch.device, parent: Model | None
) -> tuple[Model, list[Stage]]:
    if get_process_count() > 1:
        raise InputError(f"shift fields train in one process, not {get_process_count()}: run this without torchrun")
    model = ShiftFields(_build_config(recipe)).to(device)
    start = require_model_class(parent, ShiftFields, "shift fields start from shift fields") if parent else None
    return model, build_shifts_stages(model, recipe, recipe_directory, start)


def _build_config(recipe: Recipe) -> ModelConfig:
    return ModelConfig(name=recipe.name, description=recipe.description, spec=recipe.model)
