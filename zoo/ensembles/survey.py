"""Read a few files of each stream before any is measured, to find the ensemble's geometry and refuse a mixture."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from wilsonzoo.ensembles.configuration import Configuration, EnsembleOptions, get_ensemble_metadata, read_configuration
from wilsonzoo.ensembles.homogeneity import PlaquetteGroup, check_streams_agree, create_mixture_error
from wilsonzoo.ensembles.index import EnsembleIndex, IndexEntry, build_index
from wilsonzoo.ensembles.known import KnownConfigurations
from wilsonzoo.ensembles.naming import find_replica_number, get_configuration_name, split_label
from wilsonzoo.errors import InputError
from wilsonzoo.schemas.run import EnsembleMetadata, Origin

CACHE_BYTES = 5 * 10**8
"""The most that the links of sampled files take until they are measured."""


class FileSurvey:
    """A sample of the files `paths`. It is the same for all shards, so that they accept and reject the same files.

    Attributes:
        metadata: The geometry and coupling of most files, or of the run if a file has those. None if no file is valid.
        reference_position: The position in `paths` of a file with those `metadata`.
        origins: The sampled files that have the geometry of `metadata`.
        relocations: New names for configurations of the run whose directory has moved.
        index: The streams of the run and of all `paths`, as far as the sample shows which files are copies.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        options: EnsembleOptions,
        known: KnownConfigurations,
        run_metadata: EnsembleMetadata | None = None,
    ) -> None:
        self._paths = paths
        self._options = options
        self._known = known
        self._positions = {get_configuration_name(path): position for position, path in enumerate(paths)}
        self._cache: dict[int, Configuration] = {}
        self._samples: dict[int, tuple[Origin, EnsembleMetadata] | None] = {}
        self.origins: list[Origin] = []
        self.relocations: list[Origin] = []
        self.index = self._build_index()
        votes = self._sample_streams()
        self.reference_position = self._choose_reference(votes, run_metadata)
        self.metadata = None if self.reference_position is None else self._get_metadata(self.reference_position)
        if self.metadata is None:
            return
        self._sample_shared_numbers()
        self.origins = [origin for origin, _ in self._get_matching_samples()]
        self.index = self._build_index()
        self.relocations = list(self._find_relocations())
        if self.relocations:
            self.index = self._build_index()
        self._check_one_coupling()
        check_streams_agree(self.index, self.metadata)

    def take_configuration(self, position: int) -> Configuration:
        """Return the configuration of `paths[position]`, and release the sample's copy of it."""
        return self._cache.pop(position, None) or read_configuration(
            self._paths[position], self._options.layout, position
        )

    def read_reference(self) -> Configuration:
        assert self.reference_position is not None
        return self._cache.get(self.reference_position) or self.take_configuration(self.reference_position)

    def _build_index(self) -> EnsembleIndex:
        origins = [*self._known.origins, *self.origins, *self.relocations]
        return build_index(origins, self._positions, self._known.deleted_names)

    def _get_given_entries(self, entries: Sequence[IndexEntry]) -> dict[int, int]:
        """Return the position in `paths` for each configuration number of `entries` that has a file there."""
        return {
            entry.number: self._positions[name]
            for entry in entries
            for name in reversed(entry.names)
            if name in self._positions
        }

    def _get_metadata(self, position: int) -> EnsembleMetadata | None:
        """Read the file at `position` once. Return None if it is invalid; the loader reports that."""
        if position not in self._samples:
            try:
                configuration = self.take_configuration(position)
                metadata = get_ensemble_metadata(configuration.field, self._options.wilson_beta)
            except InputError:
                self._samples[position] = None
                return None
            self._samples[position] = configuration.origin, metadata
            if sum(cached.field.links.nbytes for cached in (configuration, *self._cache.values())) <= CACHE_BYTES:
                self._cache[position] = configuration
        sample = self._samples[position]
        return sample and sample[1]

    def _sample_streams(self) -> dict[int, float]:
        """Read up to three files of each stream. Return, by position, the number of files that each stands for."""
        votes: dict[int, float] = {}
        for _, entries in self.index.split_entries():
            positions = list(self._get_given_entries(entries).values())
            count = len(positions)
            chosen = {positions[index] for index in (count // 4, count // 2, -1) if positions}
            votes |= {position: count / len(chosen) for position in sorted(chosen) if self._get_metadata(position)}
        if not votes:
            valid_positions = (position for position in range(len(self._paths)) if self._get_metadata(position))
            votes = {position: 1 for position in [next(valid_positions, None)] if position is not None}
        return votes

    def _choose_reference(self, votes: dict[int, float], run_metadata: EnsembleMetadata | None) -> int | None:
        totals: Counter[EnsembleMetadata | None] = Counter()
        for position, vote in votes.items():
            totals[self._get_metadata(position)] += round(1000 * vote)

        def rank_position(position: int) -> tuple[int, ...]:
            metadata = self._get_metadata(position)
            # Copies in a format without the coupling do not outvote their originals.
            return (
                metadata == run_metadata,
                round(totals[metadata], -1),
                bool(metadata and metadata.wilson_beta),
                -position,
            )

        return max(votes, key=rank_position, default=None)

    def _get_matching_samples(self) -> Iterator[tuple[Origin, EnsembleMetadata]]:
        """Yield the samples that have the reference's geometry, whatever their coupling."""
        assert self.metadata
        for origin, metadata in filter(None, self._samples.values()):
            if metadata.model_copy(update={"wilson_beta": self.metadata.wilson_beta}) == self.metadata:
                yield origin, metadata

    def _sample_shared_numbers(self) -> None:
        """Where a new stream shares numbers with another, read the last of them: it shows whether one is a copy."""
        streams = [entries for _, entries in self.index.split_entries()]
        numbers = [{entry.number for entry in entries} for entries in streams]
        is_recorded = [any(entry.origin for entry in entries) for entries in streams]
        for index in (index for index in range(len(streams)) if not is_recorded[index]):
            others = [other for other in range(len(streams)) if other != index and numbers[other] & numbers[index]]
            longest = max(others, key=lambda other: len(numbers[other]), default=None)
            for other in (other for other in others if other == longest or is_recorded[other]):
                read_numbers = {entry.number for entry in streams[other] if entry.origin} & numbers[index]
                number = max(read_numbers or numbers[other] & numbers[index])
                for entries in (streams[index], streams[other]):
                    if (position := self._get_given_entries(entries).get(number)) is not None:
                        self._get_metadata(position)

    def _find_relocations(self) -> Iterator[Origin]:
        """Continue each stream of the run of which no file was given, if the new files are its later ones."""
        absent_streams = []
        new_labels = defaultdict(list)
        for stream, entries in self.index.split_entries():
            if not self._get_given_entries(entries):
                absent_streams.append((stream, entries[-1]))
            elif not any(self._known.has_name(name) for entry in entries for name in entry.names):
                new_labels[split_label(stream.label)[1]].append(stream)
        for stream, entry in absent_streams:
            old_directory, pattern = split_label(stream.label)
            candidates = [new for new in new_labels[pattern] if not set(new.numbers) & set(stream.numbers)]
            candidates.sort(key=lambda new: -_count_common_suffix(split_label(new.label)[0], old_directory))
            for new in candidates if entry.origin and entry.name.startswith(old_directory) else ():
                new_directory = split_label(new.label)[0]
                new_name = new_directory + entry.name.removeprefix(old_directory)
                if entry.origin and self._is_relocated(entry.origin, new_name, (old_directory, new_directory)):
                    new_labels[pattern].remove(new)
                    yield entry.origin.model_copy(update={"name": new_name, "stamp": None})
                    break

    def _is_relocated(self, origin: Origin, new_name: str, directories: tuple[str, str]) -> bool:
        """The file at `new_name` decides if it exists. If not, the old directory must be gone or be the new one."""
        old_directory, new_directory = map(Path, directories)
        if Path(new_name).is_file():
            try:
                actual = read_configuration(Path(new_name), self._options.layout, 0).origin
            except InputError:
                return False
            return self._known.find_fingerprint(actual) == origin.fingerprint
        if old_directory.exists():
            return old_directory.resolve() == new_directory.resolve()
        return find_replica_number(old_directory.name) == find_replica_number(new_directory.name)

    def _check_one_coupling(self) -> None:
        origins_by_beta = defaultdict(list)
        for origin, metadata in self._get_matching_samples():
            if metadata.wilson_beta is not None:
                origins_by_beta[metadata.wilson_beta].append(origin)
        if len(origins_by_beta) > 1:
            raise create_mixture_error(
                PlaquetteGroup(f"β = {beta} as in {origins[0].name}", [origin.plaquette for origin in origins])
                for beta, origins in origins_by_beta.items()
            )


def _count_common_suffix(first: str, second: str) -> int:
    pairs = zip(reversed(first.split(os.sep)), reversed(second.split(os.sep)), strict=False)  # noqa: PTH206
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
