"""Load the interpolators that `recommend` and `assess` compare."""

import torch

from wilsonzoo.evaluation.pairing import check_has_ground_state
from wilsonzoo.files import PathName
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.store.loader import Model, load, require_model_class


def load_interpolator(name: PathName, device: str | torch.device) -> Interpolator:
    """Load the model `name`. Raises `InputError` unless it is an interpolator with a ground state."""
    return validate_interpolator(str(name), load(name, device))


def validate_interpolator(name: str, model: Model) -> Interpolator:
    """Return `model` if it is an interpolator with a ground state, and raise `InputError` otherwise."""
    interpolator = require_model_class(model, Interpolator, "shift fields have no effective mass to compare")
    check_has_ground_state(name, interpolator.spec)
    return interpolator
