"""The configurations that a run holds or is measuring, and those that a model was trained on. No torch."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from wilsonzoo.ensembles.identity import IdentityTable
from wilsonzoo.ensembles.naming import FIELD_LABEL
from wilsonzoo.schemas.model import Provenance
from wilsonzoo.schemas.run import Origin


class KnownConfigurations:
    """Finds the record of a configuration by its content, and what was last seen under a file's name.

    Args:
        origins: One for each name of each configuration, with the fingerprint of its record.
        deleted_names: Those of the names whose files are known to be gone.
    """

    def __init__(self, origins: Iterable[Origin] = (), deleted_names: Iterable[str] = ()) -> None:
        self.origins: list[Origin] = []
        self.deleted_names = frozenset(deleted_names)
        self._table = IdentityTable()
        self._fingerprints: dict[int, str] = {}
        self._origins_by_name: dict[str, list[Origin]] = defaultdict(list)
        self._names_by_fingerprint: dict[str, set[str]] = defaultdict(set)
        for origin in origins:
            self.add_origin(origin)

    def add_origin(self, origin: Origin) -> None:
        identity = self._table.add_configuration(origin.fingerprint, origin.signature)
        self._names_by_fingerprint[self._fingerprints.setdefault(identity, origin.fingerprint)].add(origin.name)
        self._origins_by_name[origin.name].append(origin)
        self.origins.append(origin)

    def remove_origin(self, origin: Origin) -> None:
        """Forget that the file `origin.name` held this configuration."""
        self._origins_by_name[origin.name].remove(origin)
        self._names_by_fingerprint[origin.fingerprint].discard(origin.name)

    def find_fingerprint(self, origin: Origin) -> str | None:
        """Return the fingerprint of the record of the same configuration, or None."""
        identity = self._table.find_identity(origin.fingerprint, origin.signature)
        return None if identity is None else self._fingerprints[identity]

    def has_name(self, name: str) -> bool:
        return bool(self._origins_by_name.get(name))

    def has_other_name(self, origin: Origin) -> bool:
        return bool(self._names_by_fingerprint[origin.fingerprint] - {origin.name})

    def is_unchanged(self, name: str, stamp: tuple[int, int] | None) -> bool:
        """Return whether the file need not be read again. One without a stored signature is read once more."""
        origins = self._origins_by_name.get(name, ())
        return stamp is not None and any(origin.stamp == stamp and origin.signature for origin in origins)

    def find_overwritten(self, origin: Origin) -> list[Origin]:
        """Return the other configurations that the file `origin.name` has held."""
        fingerprint = self.find_fingerprint(origin)
        earlier_origins = self._origins_by_name.get(origin.name, ())
        return [earlier for earlier in earlier_origins if self.find_fingerprint(earlier) != fingerprint]

    def find_deleted_names(self) -> list[str]:
        """Return the names of files that are newly gone, among those whose configuration has another name too."""
        names = {name for names in self._names_by_fingerprint.values() if len(names) > 1 for name in names}
        file_names = (name for name in names - self.deleted_names if not name.startswith(FIELD_LABEL[:-1]))
        return sorted(name for name in file_names if not Path(name).exists())


class TrainingData:
    """Recognises the configurations that a model was trained on, also in another gauge."""

    def __init__(self, provenance: Provenance | None) -> None:
        self._table = IdentityTable()
        self._is_empty = provenance is None or not provenance.trained_on
        for fingerprint in provenance.trained_on if provenance else ():
            self._table.add_configuration(fingerprint, None)
        for signature in provenance.trained_on_signatures if provenance else ():
            self._table.add_configuration(None, signature)

    def contains_configuration(self, origin: Origin) -> bool:
        """A model of format version 1 stores fingerprints only, so each match's signature is kept for its copies."""
        if self._is_empty or self._table.find_identity(origin.fingerprint, origin.signature) is None:
            return False
        self._table.add_configuration(origin.fingerprint, origin.signature)
        return True
