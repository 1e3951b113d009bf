"""Replace the generated files of a directory, and no others. A manifest in the directory records their hashes."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from wilsonzoo.files import check_absent, check_output_directory, read_bytes, write_atomically

MANIFEST = ".wilsonzoo-pages.sha256"


def check_replaceable(directory: Path, files: Mapping[str, bytes]) -> None:
    """Raise `InputError` if writing `files`, by relative path, would overwrite a file that is not as generated."""
    generated_paths = _find_generated_files(directory)
    for name in files:
        path = directory / name
        check_output_directory(path.parent)
        if path not in generated_paths:
            check_absent(path)


def replace_generated_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Delete the files that the previous call generated in `directory`, and write `files`, by relative path.

    The caller runs `check_replaceable` first. After an interruption, the manifest lists every generated file.
    """
    for path in _find_generated_files(directory):
        path.unlink()
    directory.mkdir(parents=True, exist_ok=True)
    manifest = b"".join(_format_entry(name, content) for name, content in files.items())
    write_atomically(directory / MANIFEST, manifest)
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(directory / name, content)


def _find_generated_files(directory: Path) -> set[Path]:
    """Return the files below `directory` that the manifest lists with their present content."""
    if not (directory / MANIFEST).is_file():
        return set()
    entries = set(read_bytes(directory / MANIFEST).splitlines(keepends=True))
    return {
        path
        for path in directory.rglob("*")
        if path.is_file() and _format_entry(path.relative_to(directory).as_posix(), read_bytes(path)) in entries
    }


def _format_entry(name: str, content: bytes) -> bytes:
    """Return a line in the format of `sha256sum`."""
    return f"{hashlib.sha256(content).hexdigest()}  {name}\n".encode(errors="surrogateescape")
