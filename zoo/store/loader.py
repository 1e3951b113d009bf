"""Saving a model, and rebuilding a frozen one from its spec and weights."""

from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.methods import build_model
from wilsonzoo.runtime.devices import resolve_device
from wilsonzoo.schemas.model import HashedFile, ModelConfig
from wilsonzoo.shifts.model import ShiftFields
from wilsonzoo.store.device_verifier import DeviceVerifier
from wilsonzoo.store.limits import TEST_VECTOR, WEIGHTS
from wilsonzoo.store.model_directory import (
    ModelDirectory,
    check_no_existing_model,
    compute_sha256,
    find_model,
    write_model_directory,
)
from wilsonzoo.store.tensors import read_tensors, to_serializable_tensor
from wilsonzoo.store.test_vector import serialize_test_vector

Model = Interpolator | ShiftFields


def load(model: PathName | ModelDirectory, device: str | torch.device = "cpu") -> Model:
    """Return the frozen `model` on `device`. No code in its files is executed.

    `model` is the name of a bundled model, a directory, or an address hf://org/repo@revision.
    Its first measurement on a GPU checks its test vector there, also if it is moved with `.to(device)`.
    """
    device = resolve_device(device)
    directory = model if isinstance(model, ModelDirectory) else find_model(model)
    frozen_model = load_unverified(directory, device)
    frozen_model.verify_device = DeviceVerifier(directory, partial(load_unverified, directory))
    return frozen_model


def load_unverified(directory: ModelDirectory, device: str | torch.device) -> Model:
    """Return the frozen model in `directory` on `device`, without the check on its first use."""
    device = resolve_device(device)
    model = _build_frozen_model(directory.config)
    if expected_tensors := model.state_dict():
        model.load_state_dict(read_tensors(directory, WEIGHTS, expected_tensors))
    return model.to(device)


def require_model_class[Expected](model: Model, expected_class: type[Expected], requirement: str) -> Expected:
    """Return `model` if it is of `expected_class`. Otherwise raise `InputError`, with `requirement` as the reason."""
    if not isinstance(model, expected_class):
        raise InputError(f"{model.config.name} is a model of {model.config.spec.kind}, but {requirement}")
    return model


def save(model: Model, folder: PathName) -> None:
    """Write `model`, its test vector and its card to the directory `folder`, which must not contain a model."""
    directory = Path(folder)
    check_no_existing_model(directory)
    config = build_current_config(model)
    tensors = _collect_stored_tensors(model)
    contents: dict[HashedFile, bytes] = {WEIGHTS: safetensors.torch.save(tensors)} if tensors else {}
    stored_model = _build_frozen_model(config)
    stored_model.load_state_dict(tensors)
    contents[TEST_VECTOR] = serialize_test_vector(stored_model)
    write_model_directory(directory, config, contents)


def build_current_config(model: Model) -> ModelConfig:
    """Return `model.config` with the hash of the current weights only, and without `quality` if they have changed."""
    config = model.config
    tensors = _collect_stored_tensors(model)
    hashes = {WEIGHTS: compute_sha256(safetensors.torch.save(tensors))} if tensors else {}
    quality = config.quality if hashes.get(WEIGHTS) == config.sha256.get(WEIGHTS) else ()
    return config.model_copy(update={"sha256": hashes, "quality": quality})


def _collect_stored_tensors(model: Model) -> dict[str, Tensor]:
    """Return the state of `model` in single precision on the CPU."""
    return {
        name: to_serializable_tensor(tensor.to(torch.complex64) if tensor.is_complex() else tensor.float())
        for name, tensor in model.state_dict().items()
    }


def _build_frozen_model(config: ModelConfig) -> Model:
    with torch.random.fork_rng(devices=[]):  # torch's layers draw initial weights from the global generator.
        return build_model(config).requires_grad_(False).eval()
