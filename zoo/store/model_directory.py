"""Resolve a name, path or address to a model's validated files. It imports no torch, so that browsing is fast."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from wilsonzoo.cards.render import README_PREFIX, render_readme
from wilsonzoo.errors import InputError, prefix_errors
from wilsonzoo.files import PathName, check_output_directory, has_content, read_bytes, write_atomically
from wilsonzoo.schemas.base import format_suggestion
from wilsonzoo.schemas.model import HashedFile, ModelConfig
from wilsonzoo.store.address import Address, is_hub_address
from wilsonzoo.store.limits import (
    CARD,
    CONFIG,
    TEST_VECTOR,
    WEIGHTS,
    check_file_size,
    check_resource_limits,
    check_value_count,
)

CATALOG = Path(__file__).parents[1] / "catalog"

_LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True)
class ModelDirectory:
    """The directory of a stored model, and its validated config."""

    path: Path
    config: ModelConfig
    commit: Address | None = None
    """The commit that the files come from, for a model from the Hub."""

    @property
    def location(self) -> str:
        """The commit or else the path, for error messages."""
        return str(self.commit or self.path)

    def read_file(self, name: HashedFile) -> bytes:
        """Return the content of the file `name`, which must have the hash that the config states."""
        if name not in self.config.sha256:
            raise InputError(f"{self.location}: {CONFIG} states no sha256 of {name}")
        content = _read_model_file(self.path / name)
        actual = compute_sha256(content)
        expected = self.config.sha256[name]
        if actual != expected:
            raise InputError(
                f"{self.location}: the sha256 of {name} is {actual:.12}…, but {CONFIG} states {expected:.12}…; "
                "the file is damaged"
            )
        return content

    def read_hashed_files(self) -> dict[HashedFile, bytes]:
        """Return the content of each file whose hash the config states."""
        return {name: self.read_file(name) for name in self.config.sha256}


def compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def list_bundled_models() -> list[str]:
    """Return the sorted names of the models that are installed with the package."""
    return sorted(config.parent.name for config in CATALOG.glob(f"*/{CONFIG}"))


def is_bundled(path: Path) -> bool:
    return path.resolve().parent == CATALOG.resolve()


def is_cache_snapshot(path: Path) -> bool:
    """Return whether `path` is CACHE/models--ORG--REPO/snapshots/COMMIT in a huggingface_hub cache."""
    return path.resolve().match("models--*/snapshots/*")


def find_model(model: PathName) -> ModelDirectory:
    """Return the directory of `model`: the name of a bundled model, an address hf://org/repo@revision, or a path.

    Write "./ape" for a directory that is named like a bundled model.
    """
    if is_hub_address(model):
        return _download_model(Address.parse(model))
    if model in list_bundled_models():
        path = CATALOG / model
    else:
        path = Path(model).expanduser()
        if not path.is_dir():
            hint = format_suggestion(os.fspath(model), list_bundled_models())
            raise InputError(f"{os.fspath(model)!r} is no bundled model, no directory and no hf:// address; {hint}")
        for name in (CONFIG, WEIGHTS, TEST_VECTOR):
            _check_symlink_target(path / name)
    return ModelDirectory(path, _read_config(path / CONFIG))


def find_config(model: PathName) -> ModelConfig:
    """Return the config of `model`, which is as for `find_model`. No other file is downloaded."""
    return _download_config(Address.parse(model)).config if is_hub_address(model) else find_model(model).config


def build_model_files(config: ModelConfig, contents: Mapping[HashedFile, bytes], model_name: str) -> dict[str, bytes]:
    """Return all files of a model by name: `contents`, a card whose commands say `model_name`, and the config.

    The config comes last, since it marks a directory as complete.
    """
    hashes = {name: compute_sha256(content) for name, content in contents.items()}
    config = config.model_copy(update={"sha256": hashes})
    return dict([*contents.items(), (CARD, render_readme(config, model_name).encode()), (CONFIG, config.to_json())])


def write_model_directory(path: Path, config: ModelConfig, contents: Mapping[HashedFile, bytes]) -> None:
    """Write `contents`, the card and `config` to `path`.

    The card's commands name the directory relative to its parent, so that they reveal no local path.
    """
    model_name = path.resolve().name
    if not is_bundled(path):
        is_shell_safe = re.fullmatch(r"[A-Za-z0-9_.+-]+", model_name)
        model_name = f"./{model_name if is_shell_safe else config.name}"
    files = build_model_files(config, contents, model_name)
    with prefix_errors(path):  # A config above the limits could not be loaded again.
        check_file_size(CONFIG, len(files[CONFIG]))
        check_value_count(CONFIG, files[CONFIG])
    if not (path / CONFIG).exists():
        check_no_other_tensors(path, contents)
    path.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(path / name, content)


def check_no_existing_model(directory: Path) -> None:
    """Refuse a directory with a config or a user's README.md. `write_model_directory` checks the tensor files."""
    check_output_directory(directory)
    if os.path.lexists(directory / CONFIG):
        raise InputError(f"{directory} already holds a model: choose another output directory, or remove it")
    check_card_replaceable(directory)


def check_no_other_tensors(directory: Path, contents: Mapping[HashedFile, bytes]) -> None:
    """Refuse tensor files in `directory`, unless an interrupted save of `contents` wrote them."""
    if WEIGHTS in contents and has_content(directory / WEIGHTS, contents[WEIGHTS]):
        return  # The test vector is derived from the weights, and its rounding depends on the CPU.
    for name in (WEIGHTS, TEST_VECTOR):
        path = directory / name
        if os.path.lexists(path) and not (name in contents and has_content(path, contents[name])):
            raise InputError(f"{path} belongs to another model: choose another output directory, or move that file")


def check_card_replaceable(directory: Path) -> None:
    """Refuse a README.md in `directory` that is not a generated card."""
    if (directory / CARD).is_file():
        with (directory / CARD).open(encoding="utf-8-sig", errors="replace") as stream:
            if stream.read(len(README_PREFIX)) != README_PREFIX:
                raise InputError(f"{directory / CARD} is not a generated card, and one would replace it: move it away")


def _check_symlink_target(path: Path) -> None:
    """Allow a target in the same directory, or for a cache snapshot in the repository's or the cache's blob store."""
    directory = path.parent.resolve()
    target = Path(os.path.realpath(path))
    blob_stores = [directory.parents[level] / "blobs" for level in (1, 2)] if is_cache_snapshot(directory) else []
    if target.parent != directory and not any(target.is_relative_to(store) for store in blob_stores):
        raise InputError(f"{path} is a symlink that leaves the directory: replace it with the file itself")


def _read_model_file(path: Path) -> bytes:
    with prefix_errors(path.parent):
        if not path.is_file():
            raise InputError(f"there is no file {path.name}")
        check_file_size(path.name, path.stat().st_size)
    content = read_bytes(path)
    if content.startswith(_LFS_POINTER_PREFIX):
        raise InputError(f"{path} is a Git LFS pointer, not the file: run `git lfs pull` in the clone")
    return content


def _read_config(path: Path, source: object = None) -> ModelConfig:
    """Return the validated config at `path`. Error messages name `source`, if given, instead of the path."""
    content = _read_model_file(path)
    with prefix_errors(source or path.parent):
        check_value_count(CONFIG, content)
    config = ModelConfig.parse(content, source or path)
    with prefix_errors(source or path):
        check_resource_limits(config.spec)
    return config


def _download_model(address: Address) -> ModelDirectory:
    """Download and validate all files of the model at `address`, and return its directory in the cache.

    The cached branch or tag is updated last, so that a failed update leaves the previous version usable offline.
    """
    from wilsonzoo.store import hub

    directory = _download_config(address)
    assert directory.commit
    for name in directory.config.sha256:
        _download_validated_file(directory.commit, name, lambda path: directory.read_file(cast(HashedFile, path.name)))
    hub.cache_revision(address)
    return directory


def _download_config(address: Address) -> ModelDirectory:
    from wilsonzoo.store import hub  # huggingface_hub is slow to import.

    commit = hub.resolve_commit(address)
    return _download_validated_file(
        commit, CONFIG, lambda path: ModelDirectory(path.parent, _read_config(path, address), commit)
    )


def _download_validated_file[Result](commit: Address, name: str, validate: Callable[[Path], Result]) -> Result:
    """Download the file `name`, and return `validate(path)`. If that raises `InputError`, download it once more.

    huggingface_hub checks only sizes, and would keep a damaged file in its cache permanently.
    """
    from wilsonzoo.store import hub

    path = hub.download_file(commit, name)
    try:
        return validate(path)
    except InputError as validation_error:
        try:
            path = hub.download_file(commit, name, force=True)
        except (InputError, ConnectionError) as error:
            raise InputError(f"{validation_error}, and it cannot be fetched again: {error}") from None
    return validate(path)
