"""Expand the files, directories and glob patterns that a user names into the gauge files of an ensemble."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wilsonzoo.ensembles.naming import find_restart_files, get_configuration_name, get_name_pattern, get_sort_key
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.formats import FORMATS, is_gauge_file


class FileListing(NamedTuple):
    """`paths` are the gauge files, sorted by stream and number. `ignored_paths` are all other entries."""

    paths: list[Path]
    ignored_paths: list[Path]


def list_gauge_files(names: PathName | Iterable[PathName]) -> FileListing:
    """Return the gauge files that `names` stand for, each once. Directories are searched recursively."""
    paths: dict[Path, Path] = {}
    ignored_paths: list[Path] = []
    for match in _expand_patterns([names] if isinstance(names, str | os.PathLike) else names):
        listing = _scan_directory(match, set()) if match.is_dir() else FileListing([match], [])
        if not listing.paths:
            raise InputError(f"{match}: holds no gauge file; the formats read are {FORMATS}")
        ignored_paths += listing.ignored_paths
        for path in listing.paths:
            # Only the directory is resolved: cfg.8 may be a symbolic link to cfg.7, for a rejected trajectory.
            paths.setdefault(path.parent.resolve() / path.name, path)
    paths_by_name = {get_configuration_name(path): path for path in paths.values()}
    for name in sorted(find_restart_files(paths_by_name)):
        ignored_paths.append(paths_by_name.pop(name))
    return FileListing([paths_by_name[name] for name in sorted(paths_by_name, key=get_sort_key)], ignored_paths)


def _expand_patterns(names: Iterable[PathName]) -> Iterator[Path]:
    for name in names:
        if not isinstance(name, str | os.PathLike):
            raise InputError(
                f"an ensemble holds either paths or fields, but there is a {type(name).__name__} among paths"
            )
        path = Path(name)
        matches = [path] if path.exists(follow_symlinks=False) else glob.glob(str(path))  # noqa: PTH207
        if not matches:
            raise InputError(f"{path}: no such file or directory")
        yield from map(Path, matches)


def _scan_directory(directory: Path, visited_directories: set[Path]) -> FileListing:
    """A file that is named like the gauge files counts as one, however damaged it is, so that it is reported."""
    visited_directories.add(directory.resolve())
    listing = FileListing([], [])
    files = []
    for path in sorted(directory.iterdir(), key=lambda entry: (entry.is_symlink(), entry.name)):
        if path.name.startswith("."):
            listing.ignored_paths.append(path)
        elif not path.is_dir():
            files.append(path)
        elif _is_visited(path, visited_directories) or not (nested := _scan_directory(path, visited_directories)).paths:
            listing.ignored_paths.append(path)
        else:
            listing.paths.extend(nested.paths)
            listing.ignored_paths.extend(nested.ignored_paths)
    gauge_patterns: set[str] = set()
    patterns = [get_name_pattern(path.name) for path in files]
    for path, pattern in zip(files, patterns, strict=True):
        if pattern not in gauge_patterns and _may_be_gauge_file(path):
            gauge_patterns.add(pattern)
    for path, pattern in zip(files, patterns, strict=True):
        (listing.paths if pattern in gauge_patterns else listing.ignored_paths).append(path)
    return listing


def _is_visited(directory: Path, visited_directories: set[Path]) -> bool:
    """A symbolic link to a parent directory counts as visited, since it would lead to other ensembles."""
    target = directory.resolve()
    return target in visited_directories or directory.parent.resolve().is_relative_to(target)


def _may_be_gauge_file(path: Path) -> bool:
    """A file that cannot be opened counts, so that reading it reports the cause and the job goes on."""
    try:
        return is_gauge_file(path)
    except InputError:
        return True
