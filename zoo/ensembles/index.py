"""The ensemble index: the stream, number and identity of each configuration, from the files that have been read.

The index is a pure function of those observations. It does not depend on their order, and so not on how the work was
split into calls and shards. No torch.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from operator import eq
from pathlib import PurePath
from statistics import median_low

from wilsonzoo.analysis.autocorrelation import DEFAULT_BLOCK_COUNT
from wilsonzoo.analysis.chain import Stream
from wilsonzoo.ensembles.identity import IdentityTable
from wilsonzoo.ensembles.naming import (
    find_replica_number,
    find_restart_files,
    get_path_suffixes,
    get_sort_key,
    is_job_directory,
    parse_names,
    split_label,
)
from wilsonzoo.schemas.run import Origin

_MAX_JOB_GAP = 3
"""The largest step between the numbers of two directories of one chain, in units of its usual spacing."""


@dataclass(eq=False)
class IndexEntry:
    """One step of a Markov chain. After a rejected trajectory, consecutive entries have the same `identity`.

    `identity` and `origin` are None for a file that is yet to be read. `names` holds the entry's own name first, and
    then those of its copies and earlier locations.
    """

    number: int
    names: list[str]
    identity: int | None
    origin: Origin | None
    is_deleted: bool = False

    @property
    def name(self) -> str:
        return self.names[0]


@dataclass(frozen=True)
class EnsembleIndex:
    """`entries` holds one stream after another. `conflicts` pairs each copy that has a configuration number of its
    own, and so cannot be told from a misplaced file, with the name that counts."""

    streams: tuple[Stream, ...]
    entries: tuple[IndexEntry, ...]
    conflicts: tuple[tuple[str, str], ...] = ()

    def split_entries(self) -> Iterator[tuple[Stream, Sequence[IndexEntry]]]:
        """Yield each stream with its entries."""
        start = 0
        for stream in self.streams:
            yield stream, self.entries[start : start + len(stream.names)]
            start += len(stream.names)

    def remove_entries(self, removed_entries: Container[IndexEntry]) -> "EnsembleIndex":
        """Return the index without `removed_entries`. The others keep their streams and numbers."""
        streams = []
        kept_entries: list[IndexEntry] = []
        for stream, entries in self.split_entries():
            if kept := [index for index, entry in enumerate(entries) if entry not in removed_entries]:
                numbers = tuple(stream.numbers[index] for index in kept)
                streams.append(stream._replace(numbers=numbers, names=tuple(stream.names[index] for index in kept)))
                kept_entries += [entries[index] for index in kept]
        return EnsembleIndex(tuple(streams), tuple(kept_entries), self.conflicts)


@dataclass(eq=False)
class _Series:
    """The entries of one label, or of several labels that turn out to name one stream."""

    label: str
    entries: list[IndexEntry] = field(default_factory=list)
    identities: dict[int, set[int]] = field(default_factory=dict)
    """By configuration number."""

    def add_entries(self, entries: Iterable[IndexEntry]) -> None:
        for entry in entries:
            self.entries.append(entry)
            if entry.identity is not None:
                self.identities.setdefault(entry.number, set()).add(entry.identity)

    def is_same_stream(self, other: "_Series") -> bool:
        """Return whether the two share a number, and hold the same configuration at every number that they share."""
        shared_numbers = self.identities.keys() & other.identities.keys()
        return bool(shared_numbers) and all(self.identities[n] & other.identities[n] for n in shared_numbers)


def build_index(
    origins: Iterable[Origin], unread_names: Iterable[str] = (), deleted_names: Container[str] = ()
) -> EnsembleIndex:
    """Arrange configurations in streams, and count each once, however many files hold it.

    Args:
        origins: What was found in each file that has been read, under each name that it has had.
        unread_names: Further files, each of which is taken for a new configuration.
        deleted_names: Files that no longer exist. Where a configuration has several names, these come last.
    """
    entries = _create_entries(origins, unread_names, deleted_names)
    restart_names = find_restart_files(entry.name for entry in entries)
    entries = [entry for entry in entries if entry.name not in restart_names]
    parsed_names = parse_names(entry.name for entry in entries)
    series_by_label: dict[str, _Series] = {}
    for entry in entries:
        label, entry.number = parsed_names[entry.name]
        series_by_label.setdefault(label, _Series(label)).add_entries([entry])
    conflicts: list[tuple[str, str]] = []
    owners: dict[int, IndexEntry] = {}
    streams = {}
    for series in _join_job_directories(_merge_series(_rank_series(series_by_label.values()))):
        stream_entries = _remove_misplaced_copies(_merge_equal_entries(series.entries), conflicts)
        if stream_entries := _remove_shared_entries(stream_entries, owners, conflicts):
            streams[series.label] = stream_entries
    streams = _join_if_indistinct({label: streams[label] for label in sorted(streams, key=get_sort_key)})
    return EnsembleIndex(
        tuple(_create_stream(label, stream_entries) for label, stream_entries in streams.items()),
        tuple(entry for stream_entries in streams.values() for entry in stream_entries),
        tuple(conflicts),
    )


def map_names_to_entries(index: EnsembleIndex) -> dict[tuple[str, ...], list[IndexEntry]]:
    """Return the entries that each ending of a path stands for. An entry's own name wins over a copy's."""
    originals: dict[tuple[str, ...], list[IndexEntry]] = defaultdict(list)
    copies: dict[tuple[str, ...], list[IndexEntry]] = defaultdict(list)
    for entry in index.entries:
        for suffix in get_path_suffixes(entry.name):
            originals[suffix].append(entry)
        for suffix in set().union(*map(get_path_suffixes, entry.names[1:])):
            copies[suffix].append(entry)
    return dict(copies | originals)


def _create_entries(
    origins: Iterable[Origin], unread_names: Iterable[str], deleted_names: Container[str]
) -> list[IndexEntry]:
    """Return one entry, yet without a number, for each pair of a name and a configuration."""
    table = IdentityTable()
    entries: dict[tuple[str, int | None], IndexEntry] = {}
    # Origins of format version 1 have no signature. They come last, and find their identity by the fingerprint.
    for origin in sorted(origins, key=lambda origin: (origin.signature is None, origin.fingerprint)):
        identity = table.add_configuration(origin.fingerprint, origin.signature)
        entry = IndexEntry(0, [origin.name], identity, origin, origin.name in deleted_names)
        entries.setdefault((origin.name, identity), entry)
    for name in sorted(set(unread_names) - {name for name, _ in entries}):
        entries[name, None] = IndexEntry(0, [name], None, None)
    return list(entries.values())


def _rank_series(all_series: Iterable[_Series]) -> list[_Series]:
    """Return originals before their copies: first by the number of files that exist, and last by the shorter name.

    Among equally complete ones, that nearest to the longest series comes first. All streams then take their labels
    from one location, and so keep their order.
    """

    def get_rank(series: _Series, longest_label: str = "") -> tuple[object, ...]:
        existing_count = sum(not entry.is_deleted for entry in series.entries)
        shared_length = sum(takewhile(bool, map(eq, series.label, longest_label)))
        return -existing_count, -shared_length, -len(series.entries), len(series.label), get_sort_key(series.label)

    ranked = sorted(all_series, key=get_rank)
    return sorted(ranked, key=lambda series: get_rank(series, ranked[0].label))


def _merge_series(ranked_series: Sequence[_Series]) -> list[_Series]:
    """Join the series that are one stream under several paths. The label of the highest rank stays."""
    ranks = {series: rank for rank, series in enumerate(ranked_series)}
    merged: dict[_Series, None] = {}
    holders: dict[int, set[_Series]] = defaultdict(set)
    for series in ranked_series:
        identities = set().union(*series.identities.values())
        candidates = {other for identity in identities for other in holders[identity] if other in merged}
        merged[series] = None
        for other in sorted(candidates, key=ranks.__getitem__):
            if other.is_same_stream(series):
                series, absorbed = sorted((series, other), key=ranks.__getitem__)
                series.add_entries(absorbed.entries)
                identities.update(*absorbed.identities.values())
                del merged[absorbed]
        for identity in identities:
            holders[identity].add(series)
    return list(merged)


def _join_job_directories(ranked_series: Sequence[_Series]) -> list[_Series]:
    """Join sibling directories whose numbers continue each other, as when each batch job writes into its own.

    As separate streams they would hide the chain's autocorrelation. Two directories stay two replicas unless they are
    named like jobs, and directories that are named like replicas always do.
    """
    siblings: dict[tuple[PurePath, str], list[_Series]] = defaultdict(list)
    for series in ranked_series:
        directory, pattern = split_label(series.label)
        if find_replica_number(PurePath(directory).name) is None:
            siblings[PurePath(directory).parent, pattern].append(series)
    absorbed = set()
    for group in (group for group in siblings.values() if len(group) > 1):
        if len(group) == 2 and not all(is_job_directory(split_label(series.label)[0]) for series in group):
            continue
        ranges = sorted((min(numbers), max(numbers)) for numbers in map(_get_numbers, group))
        spacing = _find_spacing(sorted(set().union(*map(_get_numbers, group))))
        if all(0 < later[0] - earlier[1] <= _MAX_JOB_GAP * spacing for earlier, later in pairwise(ranges)):
            first, *others = sorted(group, key=lambda series: min(_get_numbers(series)))
            first.add_entries([entry for series in others for entry in series.entries])
            absorbed.update(others)
    return [series for series in ranked_series if series not in absorbed]


def _get_numbers(series: _Series) -> set[int]:
    return {entry.number for entry in series.entries}


def _merge_equal_entries(entries: Sequence[IndexEntry]) -> list[IndexEntry]:
    """Return a stream's entries in order, with one for each pair of a number and a configuration."""
    entries_by_number: dict[int, list[IndexEntry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (entry.identity is None, entry.is_deleted)):
        same_number = entries_by_number[entry.number]
        original = next((other for other in same_number if entry.identity in (None, other.identity)), None)
        if original is None:
            same_number.append(entry)
        else:
            original.names += entry.names
    return [entry for number in sorted(entries_by_number) for entry in entries_by_number[number]]


def _remove_misplaced_copies(entries: Sequence[IndexEntry], conflicts: list[tuple[str, str]]) -> list[IndexEntry]:
    """Keep a configuration that repeats at consecutive numbers, as after a rejected trajectory, and no other repeat."""
    # The files of a renumbered stream are deleted, and have another spacing.
    numbers = [entry.number for entry in entries]
    step = max(_find_spacing(numbers), _find_spacing([entry.number for entry in entries if not entry.is_deleted]))
    gaps = [0, *(later - earlier for earlier, later in pairwise(numbers)), 0]
    repeats: list[list[IndexEntry]] = []
    reach = 0
    for index, entry in enumerate(entries):
        reach += max(step, gaps[index - 1], gaps[index + 1])  # The spacing may change along the chain.
        if entry.identity is None:  # An unread file may continue the repeat.
            continue
        previous = repeats[-1][-1] if repeats else None
        if previous and entry.identity == previous.identity and entry.number - previous.number <= reach:
            repeats[-1].append(entry)
        else:
            repeats.append([entry])
        reach = 0
    originals: dict[int | None, IndexEntry] = {}
    copies = set()
    for repeat in sorted(repeats, key=lambda repeat: all(entry.is_deleted for entry in repeat)):
        first = repeat[0]
        if (original := originals.setdefault(first.identity, first)) is not first:
            copies.update(repeat)
            original.names += [name for entry in repeat for name in entry.names]
            conflicts += [(entry.name, original.name) for entry in repeat if not entry.is_deleted]
    return [entry for entry in entries if entry not in copies]


def _find_spacing(numbers: Sequence[int]) -> int:
    return median_low([later - earlier for earlier, later in pairwise(numbers)] or [1])


def _remove_shared_entries(
    entries: Sequence[IndexEntry], owners: dict[int, IndexEntry], conflicts: list[tuple[str, str]]
) -> list[IndexEntry]:
    """Return the entries whose configurations no earlier stream holds, and add those to `owners`.

    Replicas may share the configuration that they branched from, and a series may consist of copies. Any other overlap
    under different numbers leaves the order of the chain unknown.
    """
    stream_entries = []
    renumbered = {}
    for entry in entries:
        if entry.identity not in owners:
            stream_entries.append(entry)
            continue
        original = owners[entry.identity]
        original.names += entry.names
        if entry.number != original.number:
            renumbered[entry.identity] = entry.name, original.name
    if stream_entries and len(renumbered) > 1:
        conflicts += renumbered.values()
    for entry in stream_entries:
        if entry.identity is not None:
            owners.setdefault(entry.identity, entry)
    return stream_entries


def _join_if_indistinct(streams: dict[str, list[IndexEntry]]) -> dict[str, list[IndexEntry]]:
    """Return one stream where the names do not tell streams apart, so that its autocorrelation is still seen.

    That is so if most streams have one configuration, or if there are over 30 streams in which no number repeats.
    """
    entries = [entry for stream_entries in streams.values() for entry in stream_entries]
    has_unique_numbers = len({entry.number for entry in entries}) == len(entries)
    if len(streams) > 1 and (
        2 * len(streams) > len(entries) or (len(streams) > DEFAULT_BLOCK_COUNT and has_unique_numbers)
    ):
        if has_unique_numbers and len({split_label(label)[1] for label in streams}) == 1:
            return {"*": sorted(entries, key=lambda entry: entry.number)}
        return {"*": sorted(entries, key=lambda entry: get_sort_key(entry.name))}
    return streams


def _create_stream(label: str, entries: Sequence[IndexEntry]) -> Stream:
    """Numbers that do not rise are replaced by 1, 2, …"""
    numbers = tuple(entry.number for entry in entries)
    is_rising = all(earlier < later for earlier, later in pairwise(numbers))
    names = tuple(entry.name for entry in entries)
    return Stream(label, numbers if is_rising else tuple(range(1, len(entries) + 1)), names, is_rising)
