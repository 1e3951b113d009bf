"""Translate huggingface_hub's exceptions into one-line errors that name the root cause."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import errors
from huggingface_hub.errors import HTTPError  # type: ignore[attr-defined]

from wilsonzoo.errors import InputError, prefix_errors

_LOGIN_HINT = "log in with `hf auth login`, or set HF_TOKEN"
_INPUT_ERROR_MESSAGES: tuple[tuple[type[Exception], str], ...] = (
    (errors.GatedRepoError, f"the repository is gated: ask for access on its page, and {_LOGIN_HINT}"),
    (errors.RepositoryNotFoundError, f"there is no such repository; if it is private, {_LOGIN_HINT}"),
    (errors.DisabledRepoError, "the Hub has disabled the repository"),
    (errors.RevisionNotFoundError, "the repository has no such branch, tag or commit"),
    (errors.RemoteEntryNotFoundError, "the repository holds no complete wilsonzoo model"),
    (errors.LocalEntryNotFoundError, "it is not in the cache, and the Hub is offline or out of reach: `pull` it first"),
    (errors.OfflineModeIsEnabled, "this needs the Hub, but HF_HUB_OFFLINE is set"),
    (errors.HFValidationError, "the Hub takes no such name: use letters, digits, '.', '_' and single '-'"),
)


@contextmanager
def translate_errors(subject: object) -> Iterator[None]:
    """Raise `InputError` for what the user can correct, and `ConnectionError` for a network or server failure."""
    with prefix_errors(subject):
        try:
            yield
        except InputError:
            raise
        except (HTTPError, OSError, RuntimeError, ValueError) as error:  # hf_xet raises built-in exception types.
            cause = find_root_cause(error)
            if message := _describe_input_error(cause):
                raise InputError(message) from None
            raise ConnectionError(f"{subject}: {_describe_failure(cause)}") from error


def find_root_cause(error: BaseException) -> BaseException:
    """Return the exception that describes the server's response, if `error` wraps one.

    huggingface_hub wraps a 403, a 429, a 5xx and a response without the Hub's headers in the exception that it raises
    for a missing network connection.
    """
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, errors.HfHubHTTPError | errors.FileMetadataError):
            return cause
        cause = cause.__cause__
    return error.__cause__ if isinstance(error, errors.DryRunError) and error.__cause__ else error


def format_server_message(error: errors.HfHubHTTPError) -> str:
    return " ".join((error.server_message or error.response.reason_phrase).split())


def _describe_input_error(error: BaseException) -> str | None:
    for error_type, message in _INPUT_ERROR_MESSAGES:
        if isinstance(error, error_type):
            return message
    if isinstance(error, errors.EgressLimitError | errors.StorageLimitError):
        return f"the account has reached its quota on the Hub: {format_server_message(error)}"
    if isinstance(error, errors.HfHubHTTPError) and (status := error.response.status_code) in (401, 403):
        reason = format_server_message(error)
        return f"the Hub refuses access ({status}): {_LOGIN_HINT} to a token with that permission (server: {reason})"
    return None


def _describe_failure(error: BaseException) -> str:
    if isinstance(error, errors.HfHubHTTPError):
        return f"the server responded with status {error.response.status_code}: {format_server_message(error)}"
    message = " ".join(str(error).split())
    if any("xet" in frame.name.split("_") for frame in traceback.extract_tb(error.__traceback__)):
        return f"the Xet transfer failed ({message}): retry, or set HF_HUB_DISABLE_XET=1 to transfer over plain HTTP"
    return message
