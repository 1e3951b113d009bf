"""Reading and writing whole files. A killed process or a full disk never leaves a partial file."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from wilsonzoo.errors import InputError

PathName = str | os.PathLike[str]


@contextmanager
def atomic_path(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yield a hidden temporary path beside `path`, and move that file to `path` if the block succeeds.

    With `replace=False`, raise `FileExistsError` if `path` exists by then. Exactly one of several concurrent writers
    creates it, also across machines.
    """
    # The suffix is random, since process IDs repeat across machines.
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(6)}.partial")
    try:
        yield temporary_path
        if replace:
            temporary_path.replace(path)
        else:
            _link_exclusively(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _link_exclusively(source: Path, destination: Path) -> None:
    """Create `destination` as a hard link, which fails atomically if it exists, also over NFS.

    On a file system without hard links, check and then rename, which is not atomic.
    """
    try:
        destination.hardlink_to(source)
    except OSError as error:
        if isinstance(error, FileExistsError) or os.path.lexists(destination):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(destination)) from None
        source.replace(destination)


@contextmanager
def atomic_writer(path: Path, *, replace: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream whose content appears at `path` once it is complete and on disk. See `atomic_path`."""
    with atomic_path(path, replace=replace) as temporary_path, temporary_path.open("wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


def write_atomically(path: Path, content: bytes, *, replace: bool = True) -> bool:
    """Write `content` to `path`, and return True. With `replace=False`, keep an existing file and return False."""
    try:
        with atomic_writer(path, replace=replace) as stream:
            stream.write(content)
    except FileExistsError:
        return False
    return True


def has_content(path: Path, content: bytes) -> bool:
    """Return whether `path` is a file with exactly `content`. A file of another size is not read."""
    return path.is_file() and path.stat().st_size == len(content) and read_bytes(path) == content


def check_absent(path: Path) -> None:
    """Refuse an output path that exists, also as a dangling symlink."""
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already, and is not overwritten: choose another output path, or remove it")


def check_output_directory(path: Path) -> None:
    """Refuse an output directory `path` if it, or one of its parents, exists and is not a directory."""
    for directory in (path, *path.parents):
        if directory.exists() and not directory.is_dir():
            raise InputError(f"{directory} is a file, but the output needs a directory there")


def read_bytes(path: Path) -> bytes:
    """Return the content of a file that the user specified. Raise `InputError` if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
