"""Drop measured configurations from an analysis: the start of each stream, and named ones. No torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Integral
from pathlib import PurePath

from wilsonzoo.ensembles.index import EnsembleIndex, IndexEntry, map_names_to_entries
from wilsonzoo.ensembles.naming import escape_file_name, get_configuration_name, split_path
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName


@dataclass(frozen=True)
class Selection:
    """Without the first `skip` entries of each stream, and without those that the patterns `exclude` name."""

    skip: int = 0
    exclude: tuple[str, ...] = ()

    @classmethod
    def parse(cls, skip: int | None, exclude: PathName | Iterable[PathName] | None) -> "Selection":
        if skip is not None and (not isinstance(skip, Integral) or skip < 0):
            raise InputError(f"`skip=` must be a whole number of at least 0, not {skip!r}")
        patterns = exclude if isinstance(exclude, Iterable) and not isinstance(exclude, str) else [exclude]
        return cls(int(skip or 0), tuple(str(pattern) for pattern in patterns if pattern is not None))

    def find_excluded(self, index: EnsembleIndex) -> list[IndexEntry]:
        """Return the entries that `exclude` names, in the order of the chain."""
        if not self.exclude:
            return []
        entries_by_suffix = map_names_to_entries(index)
        excluded: set[IndexEntry] = set()
        for pattern in self.exclude:
            candidates = (split_path(get_configuration_name(pattern)), split_path(escape_file_name(pattern)))
            matches = next((entries_by_suffix[parts] for parts in candidates if parts in entries_by_suffix), [])
            if len(matches) > 1:
                raise InputError(
                    f"`exclude=` {pattern!r} stands for both {matches[0].name} and {matches[1].name}: add the directory"
                )
            matches = matches or [entry for entry in index.entries if _matches_pattern(entry.name, pattern)]
            if not matches:
                raise InputError(
                    f"`exclude=` {pattern!r} names no configuration of the run, such as {index.entries[0].name}"
                )
            excluded.update(matches)
        return [entry for entry in index.entries if entry in excluded]

    def filter_index(self, index: EnsembleIndex) -> EnsembleIndex:
        if self == Selection():
            return index
        skipped = {entry for _, entries in index.split_entries() for entry in entries[: self.skip]}
        remaining = index.remove_entries(skipped.union(self.find_excluded(index)))
        if not remaining.entries:
            raise InputError(
                f"`skip={self.skip}` and the exclusions leave none of the {len(index.entries)} configurations"
            )
        return remaining


def _matches_pattern(name: str, pattern: str) -> bool:
    """Return whether the glob `pattern` matches the end of the path `name`, or of its directory."""
    parts = split_path(escape_file_name(pattern))
    return bool(parts) and any(
        len(path.parts) >= len(parts) and all(map(fnmatchcase, reversed(path.parts), reversed(parts)))
        for path in (PurePath(name), PurePath(name).parent)
    )
