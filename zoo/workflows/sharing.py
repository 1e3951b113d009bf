"""Publishing models, finding them on the Hub, and fetching them."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from wilsonzoo.cards.render import HUB_LIBRARY_NAME
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.store import hub
from wilsonzoo.store.address import Address
from wilsonzoo.store.model_directory import (
    ModelDirectory,
    build_model_files,
    check_no_existing_model,
    find_config,
    find_model,
    list_bundled_models,
    write_model_directory,
)

MAX_LISTED_MODEL_COUNT = 200


class Publication(NamedTuple):
    """The result of publishing one model."""

    address: str
    files: dict[str, int]
    """The size of each file in bytes."""
    public: bool
    commit: str | None
    """The commit hash, or None for a dry run."""


def publish(
    model: PathName, repo: str, *, tag: str | None = None, public: bool = False, dry_run: bool = False
) -> Publication:
    """Verify a model, and upload it with a new card to `repo`, "org/name", in one commit.

    No other file in its directory is uploaded. Without `public=True`, a new repository is private, and an existing
    public one is refused.
    """
    return _upload_model(_find_verified_model(model), _parse_destination(repo, tag), public=public, dry_run=dry_run)


def publish_catalog(
    organisation: str, *, tag: str | None = None, public: bool = False, dry_run: bool = False
) -> list[Publication]:
    """Publish each bundled model as organisation/name. Nothing is uploaded unless all pass `verify`."""
    addresses = {name: _parse_destination(f"{organisation}/{name}", tag) for name in list_bundled_models()}
    directories = {name: _find_verified_model(name) for name in addresses}
    return [
        _upload_model(directories[name], address, public=public, dry_run=dry_run) for name, address in addresses.items()
    ]


def pull(model: PathName, out: PathName | None = None) -> ModelDirectory:
    """Download `model` into the Hub's cache, and copy it to the directory `out` if given, for use offline."""
    if out is None:
        return find_model(model)
    check_no_existing_model(Path(out))
    directory = find_model(model)
    write_model_directory(Path(out), directory.config, directory.read_hashed_files())
    return ModelDirectory(Path(out), directory.config, directory.commit)


def list_published_models() -> dict[str, ModelConfig]:
    """Return the configs of the models on the Hub, by address. Warn about and skip those that cannot be read."""

    def download_config(address: str) -> ModelConfig | None:
        try:
            return find_config(address)
        except InputError as error:
            warnings.warn(f"left out {error}", stacklevel=1)
            return None

    addresses = list(map(str, hub.list_tagged_models(HUB_LIBRARY_NAME, MAX_LISTED_MODEL_COUNT)))
    if len(addresses) == MAX_LISTED_MODEL_COUNT:
        warnings.warn(f"only the {MAX_LISTED_MODEL_COUNT} models with the most downloads are listed", stacklevel=2)
    with ThreadPoolExecutor(8) as pool:
        configs = pool.map(download_config, addresses)
        return {address: config for address, config in zip(addresses, configs, strict=True) if config}


def _parse_destination(repo: str, tag: str | None) -> Address:
    if Address.parse(repo).revision:
        raise InputError(f"{repo}: publishing goes to the main branch; name the version with `tag=`")
    return Address.parse(repo if tag is None else f"{repo}@{tag}")


def _find_verified_model(model: PathName) -> ModelDirectory:
    from wilsonzoo.workflows.verify import verify  # Pulling and listing need no torch.

    directory = find_model(model)
    if failed_checks := [check.name for check in verify(directory) if not check.passed]:
        raise InputError(f"{model} fails the check of its {failed_checks[0]}: see `wilsonzoo verify`")
    if not directory.config.license:
        warnings.warn(f"{model} states no licence: set one with `wilsonzoo card MODEL --license ID`", stacklevel=3)
    return directory


def _upload_model(directory: ModelDirectory, address: Address, *, public: bool, dry_run: bool) -> Publication:
    files = build_model_files(directory.config, directory.read_hashed_files(), str(address))
    commit = None if dry_run else hub.upload_files(address, files, f"Publish {directory.config.name}", public=public)
    return Publication(str(address), {name: len(content) for name, content in files.items()}, public, commit)
