"""Check that a model reproduces the outputs that were saved with it."""

import torch

from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.store.limits import TEST_VECTOR
from wilsonzoo.store.loader import load_unverified
from wilsonzoo.store.model_directory import ModelDirectory, find_model
from wilsonzoo.store.test_vector import LINKS, compute_test_outputs, read_test_vector
from wilsonzoo.store.verification import Check, compare_outputs


def verify(model: PathName | ModelDirectory, device: str | torch.device = "cpu") -> list[Check]:
    """Compare `model` on `device` with its test vector, and with itself after a gauge transformation.

    Files whose hash or shapes are wrong are refused with an `InputError`.
    """
    directory = model if isinstance(model, ModelDirectory) else find_model(model)
    if TEST_VECTOR not in directory.config.sha256:
        raise InputError(f"{directory.location} has no test vector: `wilsonzoo card DIRECTORY` makes one")
    loaded_model = load_unverified(directory, device)
    expected = read_test_vector(directory, loaded_model)
    links = expected.pop(LINKS)
    actual = compute_test_outputs(loaded_model, links)
    return [
        compare_outputs("test vector", actual, expected),
        compare_outputs("gauge covariance", compute_test_outputs(loaded_model, links, transformed=True), actual),
    ]
