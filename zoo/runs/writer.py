"""Store measurements in a run that other processes may be filling too. There is no lock, so any may be killed."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wilsonzoo.ensembles.configuration import check_fields_equal
from wilsonzoo.errors import InputError
from wilsonzoo.runs.records import Record, read_record, write_record
from wilsonzoo.runs.run import Run, read_run
from wilsonzoo.schemas.run import Aliases, Origin, RunConfig

_FLUSH_INTERVAL_SECONDS = 30


class DifferentModelError(InputError):
    """The stored run has another spec, calibration or weights."""


class RunWriter:
    """Writes nothing until there is a record to store, so that a rejected command leaves the directory as it was.

    Args:
        run: The run to fill, with the settings (reweighting, anisotropy, action) that it is to keep.
        damaged_records: The files of records that fail their check, which a new measurement replaces.
    """

    def __init__(self, run: Run, damaged_records: set[Path]) -> None:
        self.run = run
        self._damaged_records = damaged_records
        self._is_started = False
        self._origins: list[Origin] = []
        self._overwritten: list[tuple[str, str]] = []
        self._flush_time = time.monotonic()

    def add_record(self, record: Record) -> None:
        """Store `record`, unless another process has stored that configuration meanwhile."""
        if not all(np.isfinite(array).all() for array in record.arrays.values()):
            raise InputError(f"{record.origin.name}: the model overflows on this configuration")
        self._start_run()
        self._flush_aliases()
        record = self.run.pack_record(record)
        if self.run.path is not None:
            path = self.run.get_record_path(record.origin.fingerprint)
            path.parent.mkdir(exist_ok=True)
            write_record(path, record, replace=path in self._damaged_records)
            stored = read_record(path, self.run.create_layout().get_record_shapes())
            if stored.origin != record.origin:  # Another process has measured a copy of this file meanwhile.
                self._origins.append(record.origin)
            record = stored
        self.run.records[record.origin.fingerprint] = record

    def add_alias(self, origin: Origin) -> None:
        """Register `origin` as a further name of the record with its fingerprint."""
        self._origins.append(origin)
        if self.run.records and time.monotonic() - self._flush_time > _FLUSH_INTERVAL_SECONDS:
            self._flush_aliases()

    def remove_alias(self, origin: Origin) -> None:
        """Register that the file of `origin` no longer has that content."""
        self._overwritten.append((origin.name, origin.fingerprint))

    def finish_run(self, deleted_names: list[str], *, save_settings: bool) -> dict[Path, str]:
        """Write what is pending, and read what other processes have added. Return the damaged records' messages."""
        if not self.run.records and not self.run.is_stored():
            return {}
        if save_settings:
            self._start_run()
        self._flush_aliases(deleted_names)
        if self.run.path is None:
            return {}
        stored, damaged = read_run(self.run.path, self.run.records)
        check_same_run(stored.config, self.run.config, self.run.path)
        self.run.records = stored.records
        self.run.aliases = stored.aliases
        self.run.reweighting = self.run.reweighting or stored.reweighting
        self.run.anisotropy = self.run.anisotropy or stored.anisotropy
        self.run.action = self.run.action or stored.action
        return damaged

    def _start_run(self) -> None:
        """Create the directory, or join the process that was quicker."""
        if not self._is_started:
            check_same_run(self.run.start(), self.run.config, self.run.path)
            self.run.save_settings()
            self._is_started = True

    def _flush_aliases(self, deleted_names: Sequence[str] = ()) -> None:
        aliases = Aliases(
            origins=tuple(self._origins), overwritten=tuple(self._overwritten), deleted=tuple(deleted_names)
        )
        if aliases != Aliases():
            self.run.add_aliases(aliases)
        self._origins = []
        self._overwritten = []
        self._flush_time = time.monotonic()


def check_same_run(stored: RunConfig, requested: RunConfig, directory: Path | None) -> None:
    """Raise `InputError` unless `requested` has the model and the options of the run in `directory`."""
    if (stored.model.spec, stored.model.sha256) != (requested.model.spec, requested.model.sha256):
        raise DifferentModelError(
            f"{directory} is a run of another model ({stored.model.name}): choose another directory"
        )
    advice = f"{directory}: give the options and files that it was started with, or choose another directory"
    check_fields_equal(requested.measurement, stored.measurement, advice)
