"""What the name of a gauge file says: its stream, its configuration number, and whether it is a restart file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from wilsonzoo.files import PathName

FIELD_LABEL = "field *"
"""The stream of the fields that are given in memory."""

_REPLICA_WORD = r"(?<![a-z])(?:r|rep|replica|stream)[-_.]?"
_REPLICA_PREFIX = re.compile(_REPLICA_WORD + "$", re.IGNORECASE)
_REPLICA_TAG = re.compile(_REPLICA_WORD + "([0-9]+)", re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]+)")
_COMPRESSION_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)
_RESTART_SUFFIX = re.compile(r"[-_.](save|restart|last|latest|tmp|bak|backup|old)(\.0[0-9])?$|~$", re.IGNORECASE)
_JOB_DIRECTORY = re.compile(r"(job|slurm|part|chunk|batch|seg(ment)?)[-_.]?[0-9]", re.IGNORECASE)


class ParsedName(NamedTuple):
    """`label` is the name with `*` in place of `number`. It is the same for all files of one stream."""

    label: str
    number: int


def get_configuration_name(path: PathName) -> str:
    """Return the absolute path as a run stores it: without `..`, and with bytes that are not UTF-8 escaped."""
    absolute = Path(path).absolute()
    if ".." in absolute.parts:
        absolute = absolute.parent.resolve() / absolute.name
    return escape_file_name(absolute)


def escape_file_name(name: PathName) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def get_sort_key(name: PathName) -> list[tuple[str, int]]:
    """Return a key that reads digits as numbers, so that cfg.9 sorts before cfg.10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", str(name))]


def remove_compression_suffix(name: str) -> str:
    return _COMPRESSION_SUFFIX.sub("", name)


def get_name_pattern(name: str) -> str:
    """Return what the names of one series of files have in common: all but the digits and any compression suffix."""
    return _DIGITS.sub("0", remove_compression_suffix(name))


def find_restart_files(names: Iterable[str]) -> set[str]:
    """Return the names, such as `conf.save`, that a simulation overwrites beside its numbered configurations."""
    names = list(names)
    candidates = {name for name in names if _RESTART_SUFFIX.search(remove_compression_suffix(name))}
    series_directories = {name.rpartition(os.sep)[0] for name in names if name not in candidates}
    series_patterns = {get_name_pattern(name) for name in names if name not in candidates} if candidates else set()
    return {
        name
        for name in candidates
        if name.rpartition(os.sep)[0] in series_directories and get_name_pattern(name) not in series_patterns
    }


def is_job_directory(directory: str) -> bool:
    return bool(_JOB_DIRECTORY.match(PurePath(directory).name))


def parse_names(names: Iterable[str]) -> dict[str, ParsedName]:
    """Split each name into a label and the number that varies most among the names of the same pattern.

    `H101r000n7`, `r0/cfg.7.h5` and `cfg.7.gz` all have the number 7. So has `cfg.7.r0`, since the number after "r"
    is a replica's. A name without digits has the number 1.
    """
    parts_by_pattern: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name in names:
        parts_by_pattern[get_name_pattern(name)][name] = _DIGITS.split(remove_compression_suffix(name))
    parsed_names = {}
    for parts_by_name in parts_by_pattern.values():
        index = _find_number_index(list(parts_by_name.values()))
        for name, parts in parts_by_name.items():
            if index is None:
                parsed_names[name] = ParsedName(parts[0], 1)
            else:
                parsed_names[name] = ParsedName("".join([*parts[:index], "*", *parts[index + 1 :]]), int(parts[index]))
    return parsed_names


def _find_number_index(split_names: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the configuration number in names that are split into text and digits in turn."""
    first = split_names[0]

    def rank_index(index: int) -> tuple[int, ...]:
        is_replica = _REPLICA_PREFIX.search(first[index - 1])
        value_count = 1 if is_replica else len({parts[index] for parts in split_names})
        in_file_name = not any(os.sep in text for text in first[index + 1 :])
        in_suffix = index == len(first) - 2 and re.search(r"\.(h|hdf|f|c)$", first[index - 1])  # .h5, .f32
        return value_count > 1, in_file_name, value_count, not in_suffix, index

    return max(range(1, len(first), 2), key=rank_index, default=None)


def get_file_stamp(path: Path) -> tuple[int, int] | None:
    """Return the file's size and modification time in ns, or None if it cannot be reached."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def get_path_suffixes(name: str) -> set[tuple[str, ...]]:
    """Return the endings of the path `name` by which a user may refer to it, with and without a compression suffix."""
    spellings = {split_path(name), split_path(remove_compression_suffix(name))}
    return {parts[start:] for parts in spellings for start in range(len(parts))}


def split_path(name: str) -> tuple[str, ...]:
    return tuple(part for part in PurePath(name).parts if part != "..")


def split_label(label: str) -> tuple[str, str]:
    """Return the directory of a stream's label, and the rest of it from the component that holds the number."""
    boundary = label.rfind(os.sep, 0, label.rfind("*")) + 1
    return label[:boundary], label[boundary:]


def find_replica_number(name: str) -> int | None:
    """Return the number of the last replica tag in `name`, as in `H101r001` or `rep_1`, or None."""
    numbers = _REPLICA_TAG.findall(name)
    return int(numbers[-1]) if numbers else None


def summarize_names(names: Sequence[object], shown_count: int = 1) -> str:
    """Return the first `shown_count` of `names` for a message, and the number of the others."""
    shown = ", ".join(map(str, names[:shown_count]))
    return f"{shown} and {len(names) - shown_count} more" if len(names) > shown_count else shown
