"""Requests to the Hub. huggingface_hub keeps the cache, and reads the endpoint, token and offline switch."""

from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import CommitOperationAdd, DryRunFileInfo, HfApi, errors, get_session
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from wilsonzoo.cards.render import HUB_LIBRARY_NAME
from wilsonzoo.errors import InputError
from wilsonzoo.store.address import Address
from wilsonzoo.store.hub_errors import format_server_message, translate_errors
from wilsonzoo.store.hub_retry import call_with_retry
from wilsonzoo.store.limits import CARD, CONFIG, check_file_size

_api = HfApi(library_name=HUB_LIBRARY_NAME)


def resolve_commit(address: Address) -> Address:
    """Return the commit that a branch or tag names now, or the cached one if the Hub is unreachable."""
    with translate_errors(address):
        return Address(address.repo, _fetch_file_info(address, CONFIG).commit_hash)


def download_file(commit: Address, name: str, *, force: bool = False) -> Path:
    """Return the path of the file `name` in the cache. Its size limit is checked before the download."""
    with translate_errors(commit):
        check_file_size(name, _fetch_file_info(commit, name).file_size)
        if force:
            # Unlike a forced download, this raises a specific exception if the Hub is unreachable.
            call_with_retry(lambda: _api.model_info(commit.repo, revision=commit.revision))
        return _download_to_cache(commit, name, force=force)


def cache_revision(address: Address) -> None:
    """Record in the cache which commit a branch or tag names, for use offline."""
    with translate_errors(address):
        _download_to_cache(address, CONFIG)


def list_tagged_models(tag: str, limit: int) -> list[Address]:
    """Return the addresses of at most `limit` models with `tag`, in descending order of downloads."""
    with translate_errors("the Hub"):
        models = call_with_retry(lambda: list(_api.list_models(filter=tag, sort="downloads", limit=limit)))
        return [Address.parse(model.id) for model in models]


def upload_files(address: Address, files: Mapping[str, bytes], message: str, *, public: bool) -> str:
    """Upload `files` in one commit on the main branch, and return its hash. `address.revision` becomes its tag."""
    repo = address.repo
    tag = address.revision
    with translate_errors(Address(repo)):
        call_with_retry(lambda: _validate_card(files[CARD]))
        call_with_retry(lambda: _api.create_repo(repo, private=not public, exist_ok=True))
        private = call_with_retry(lambda: _api.model_info(repo)).private
        if not private and not public:
            raise InputError("the repository is public: give `public=True` to publish there")
        if private and public:
            raise InputError("the repository is private: leave out `public=True`, or make it public in its settings")
        if tag and call_with_retry(lambda: _api.revision_exists(repo, tag)):
            raise InputError(f"{tag} is taken, and a published version never changes: choose another tag")
        commit = call_with_retry(
            lambda: _api.create_commit(
                repo, [CommitOperationAdd(*file) for file in files.items()], commit_message=message
            )
        )
        if tag:
            call_with_retry(lambda: _api.create_tag(repo, tag=tag, revision=commit.oid))
    return commit.oid


def _fetch_file_info(address: Address, name: str) -> DryRunFileInfo:
    return call_with_retry(lambda: _api.hf_hub_download(address.repo, name, revision=address.revision, dry_run=True))


def _download_to_cache(address: Address, name: str, *, force: bool = False) -> Path:
    return call_with_retry(
        lambda: Path(_api.hf_hub_download(address.repo, name, revision=address.revision, force_download=force))
    )


def _validate_card(card: bytes) -> None:
    """Validate before the repository is created. The licence is the only value in the header that a user sets."""
    response = get_session().post(
        f"{_api.endpoint}/api/validate-yaml",
        json={"content": card.decode(), "repoType": "model"},
        headers=build_hf_headers(library_name=HUB_LIBRARY_NAME),
    )
    try:
        hf_raise_for_status(response)
    except errors.BadRequestError as error:
        raise InputError(
            "the Hub rejects the card's metadata: set a licence that it lists with "
            f"`wilsonzoo card MODEL --license ID` (server: {format_server_message(error)})"
        ) from None
