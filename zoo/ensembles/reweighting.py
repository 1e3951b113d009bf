"""Give each configuration of an index its reweighting factor, or refuse where that would be a guess. No torch."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from numbers import Integral
from operator import and_
from pathlib import Path
from typing import Any

import numpy as np

from wilsonzoo.analysis.chain import Array, Stream
from wilsonzoo.ensembles.factor_files import FactorRow, parse_factor, read_factor_files
from wilsonzoo.ensembles.index import EnsembleIndex, IndexEntry, map_names_to_entries
from wilsonzoo.ensembles.naming import escape_file_name, find_replica_number, split_label, split_path, summarize_names
from wilsonzoo.errors import InputError, prefix_errors
from wilsonzoo.files import PathName
from wilsonzoo.schemas.run import Reweighting

type Weights = PathName | Sequence[PathName] | Sequence[float] | Array | Mapping[Any, float]
"""A file, one file per replica, "none", factors in the order of the chain, or factors by name or number."""

type _Factors = dict[IndexEntry, float]

_REPLICA_ADVICE = "give one file per replica, named after it, or write file names in place of numbers"


def assign_factors(weights: Weights, index: EnsembleIndex) -> Reweighting:
    """Return the factors of the entries of `index` that `weights` covers, under each of their names."""
    items: Any = [weights] if isinstance(weights, str | os.PathLike) else weights
    if isinstance(items, list | tuple) and items and all(isinstance(item, str | os.PathLike) for item in items):
        if [item.lower() if isinstance(item, str) else item for item in items] == ["none"]:
            return Reweighting(factors=None)
        factors = _assign_files(list(map(Path, items)), index)
    else:
        with prefix_errors("weights"):
            factors = _assign_rows(_convert_to_rows(items), index)
    names = [entry.name for entry in index.entries]
    if len(set(names)) < len(names):
        raise InputError("two configurations of the run have one name, so factors cannot be assigned")
    factors_by_name = {name: factor for entry, factor in factors.items() for name in entry.names}
    return Reweighting(factors=factors_by_name | {entry.name: factor for entry, factor in factors.items()})


def get_factors(reweighting: Reweighting | None, index: EnsembleIndex) -> Array | None:
    """Return the factor of each entry of `index`, or None if the ensemble is not reweighted."""
    if reweighting is None:
        if any(entry.origin and str(entry.origin.format).lower() == "openqcd" for entry in index.entries):
            raise InputError(
                "openQCD ensembles usually need reweighting: give the factors with `weights=FILE`, "
                'or state that there are none with `weights="none"`'
            )
        return None
    if (stored := reweighting.factors) is None:
        return None
    factors = [next((stored[name] for name in entry.names if name in stored), None) for entry in index.entries]
    if missing := [entry.name for entry, factor in zip(index.entries, factors, strict=True) if factor is None]:
        raise InputError(f"there is no reweighting factor for {summarize_names(missing)}: give `weights=` for all")
    return np.array(factors)


def _convert_to_rows(weights: Any) -> list[FactorRow]:
    if not hasattr(weights, "items"):  # A pandas Series has this method too, and is no Mapping.
        return [(None, parse_factor(factor)) for factor in np.atleast_1d(weights)]
    return [
        (int(key) if isinstance(key, Integral) else escape_file_name(str(key)), parse_factor(factor))
        for key, factor in weights.items()
    ]


def _assign_files(paths: Sequence[Path], index: EnsembleIndex) -> _Factors:
    """Several files go to the streams that they are named after, unless their rows alone leave no doubt."""
    tables = read_factor_files(paths)
    if len(paths) == 1:
        with prefix_errors(paths[0]):
            _check_same_stream(paths[0], tables[0], index.streams)
            return _assign_rows(tables[0], index)
    file_indices = _match_files_to_streams(paths, index.streams)
    if file_indices is None or all(isinstance(table[0][0], str) for table in tables):
        with prefix_errors(summarize_names(paths, 3)):
            if any(table[0][0] is None for table in tables):
                raise InputError(f"the files' names do not say which stream each is for: {_REPLICA_ADVICE}")
            return _assign_rows([row for table in tables for row in table], index)
    factors: _Factors = {}
    for (stream, entries), file_index in zip(index.split_entries(), file_indices, strict=True):
        with prefix_errors(paths[file_index]):
            _check_same_stream(paths[file_index], tables[file_index], [stream])
            factors |= _assign_rows(tables[file_index], EnsembleIndex((stream,), tuple(entries)))
    return factors


def _check_same_stream(path: Path, rows: Sequence[FactorRow], streams: Sequence[Stream]) -> None:
    """Refuse the numbered factors of H101r001 or H102r000 for H101r000, and those of l96b for l96a."""
    if isinstance(rows[0][0], str):
        return
    file_replica = find_replica_number(path.name)
    file_tokens = _split_tokens(path.name.partition(".")[0])
    for stream in streams:
        stream_replica = find_replica_number("/".join(split_path(stream.label)[-2:]))
        stream_tokens = _split_tokens(split_label(stream.label)[1].partition("*")[0].removesuffix("n"))
        is_other_replica = None not in (file_replica, stream_replica) and file_replica != stream_replica
        if is_other_replica or _are_sibling_names(file_tokens, stream_tokens):
            raise InputError(f"it is named after another replica or ensemble than {stream.label}: {_REPLICA_ADVICE}")


def _are_sibling_names(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether two names of at least three tokens differ only in one number or in one single letter."""
    if len(first) != len(second) or len(first) < 3:
        return False
    differences = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
    return len(differences) == 1 and all(token.isdigit() or len(token) == 1 for token in differences[0])


def _split_tokens(name: str) -> list[str]:
    """Return the words and numbers of `name`, in lower case and without leading zeros."""
    return [str(int(token)) if token.isdigit() else token for token in re.findall(r"[a-z]+|[0-9]+", name.lower())]


def _match_files_to_streams(paths: Sequence[Path], streams: Sequence[Stream]) -> list[int] | None:
    """Return for each stream the index of the one file that shares most of what tells its name from the others'."""
    file_tokens = _find_distinguishing_tokens([str(path.absolute()) for path in paths])
    file_indices = []
    for tokens in _find_distinguishing_tokens([stream.label for stream in streams]):
        overlaps = [(tokens & candidate).total() for candidate in file_tokens]
        if max(overlaps) == 0 or overlaps.count(max(overlaps)) > 1:
            return None
        file_indices.append(overlaps.index(max(overlaps)))
    is_one_to_one = len(set(file_indices)) == len(file_indices)
    return (
        file_indices
        if is_one_to_one and (len(streams) > 1 or find_replica_number(streams[0].label) is not None)
        else None
    )


def _find_distinguishing_tokens(names: Sequence[str]) -> list[Counter[str]]:
    """Return each name's words and numbers, less those that all names have. A single name gives its replica number."""
    if len(names) == 1:
        return [Counter([str(find_replica_number(names[0]))])]
    tokens = [Counter(_split_tokens(name)) for name in names]
    common_tokens = reduce(and_, tokens)
    return [name_tokens - common_tokens for name_tokens in tokens]


def _assign_rows(rows: Sequence[FactorRow], index: EnsembleIndex) -> _Factors:
    """Rows that name their configurations may come in any order, and may name others too."""
    keys = [key for key, _ in rows]
    numbers = [number if stream.numbered else None for stream in index.streams for number in stream.numbers]
    is_positional = all(key is None for key in keys)
    if is_positional and len(rows) != len(index.entries):
        raise InputError(
            f"{len(rows)} factors for {len(index.entries)} configurations. If files were left out or refused, "
            "write each configuration's name or number before its factor"
        )
    # The numbers show the order of the streams only if no two streams have the same ones.
    has_distinct_streams = len({stream.numbers for stream in index.streams}) == len(index.streams)
    if is_positional or (keys == numbers and has_distinct_streams):
        return {entry: factor for entry, (_, factor) in zip(index.entries, rows, strict=True)}
    if keys == list(range(len(keys))) and 0 not in numbers:
        raise InputError("the first column counts rows from 0, but no configuration has the number 0: leave it out")
    entries_by_number: dict[object, list[IndexEntry]] = defaultdict(list)
    for number, entry in zip(numbers, index.entries, strict=True):
        entries_by_number[number].append(entry)
    entries_by_suffix = map_names_to_entries(index) if any(isinstance(key, str) for key in keys) else {}
    factors: _Factors = {}
    for key, factor in rows:
        matches = entries_by_suffix.get(split_path(key), []) if isinstance(key, str) else entries_by_number[key]
        if len(matches) > 1:
            raise InputError(
                f"{key!r} is ambiguous, since it stands for both {matches[0].name} and {matches[1].name}: "
                + _REPLICA_ADVICE
            )
        if matches and factors.setdefault(matches[0], factor) != factor:
            raise InputError(f"there are several factors for {matches[0].name}")
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(f"there are several factors for configuration {summarize_names(repeated)}: {_REPLICA_ADVICE}")
    return factors
