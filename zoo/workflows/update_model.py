"""Updating the config, card and test vector of a stored model."""

from pathlib import Path
from typing import Any

from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.store.address import is_hub_address
from wilsonzoo.store.limits import TEST_VECTOR
from wilsonzoo.store.loader import load
from wilsonzoo.store.model_directory import (
    ModelDirectory,
    check_card_replaceable,
    find_model,
    is_bundled,
    is_cache_snapshot,
    write_model_directory,
)
from wilsonzoo.store.test_vector import serialize_test_vector

CATALOG_LICENSE = "mit"


def find_writable_model(model: PathName) -> ModelDirectory:
    """Return the directory of `model`. Refuse one in the Hub's cache, or with a README.md that a user wrote."""
    if is_hub_address(model) or is_cache_snapshot(Path(model).expanduser()):
        raise InputError(f"{model} cannot be changed in the Hub's cache: `pull` it into a directory with `-o` first")
    directory = find_model(model)
    check_card_replaceable(directory.path)
    return directory


def update_stored_model(model: PathName, *, new_test_vector: bool = False, **changes: Any) -> ModelDirectory:
    """Apply `changes` to the config of `model`, regenerate its card, and return its directory.

    A test vector is written if there is none, or with `new_test_vector=True`.
    """
    directory = find_writable_model(model)
    config_values = {**dict(directory.config), **changes}
    config_values["license"] = config_values["license"] or (CATALOG_LICENSE if is_bundled(directory.path) else None)
    config = ModelConfig.parse(config_values, model)
    kept_files = set(directory.config.sha256)
    if new_test_vector:
        kept_files.discard(TEST_VECTOR)
    contents = {name: directory.read_file(name) for name in sorted(kept_files)}
    if TEST_VECTOR not in contents:
        contents[TEST_VECTOR] = serialize_test_vector(load(directory))
    write_model_directory(directory.path, config, contents)
    return find_model(model)
