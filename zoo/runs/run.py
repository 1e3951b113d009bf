"""A run: the measurements of one model on one ensemble, stored per configuration. No torch."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, cast, get_args

from numpy.typing import NDArray

from wilsonzoo.analysis.run_data import stack_arrays
from wilsonzoo.analysis.sectors import Sector
from wilsonzoo.ensembles.index import EnsembleIndex, build_index
from wilsonzoo.ensembles.naming import get_configuration_name, get_file_stamp
from wilsonzoo.ensembles.selection import Selection
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.lines.records import CorrelatorLayout
from wilsonzoo.methods import RecordLayout, create_record_layout
from wilsonzoo.runs.aliases import read_aliases, resolve_origins, write_aliases
from wilsonzoo.runs.directory import (
    ACTION,
    ANISOTROPY,
    BINS,
    RECORDS,
    RUN_CONFIG,
    WEIGHTS,
    create_run_directory,
    read_document,
    read_records,
    update_document,
)
from wilsonzoo.runs.records import Record, StoredArrays, write_record
from wilsonzoo.schemas.base import format_suggestion
from wilsonzoo.schemas.chain import GaugeAction
from wilsonzoo.schemas.geometry import Separation
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.run import Aliases, Anisotropy, Bins, Origin, Reweighting, RunConfig, StatedAction


@dataclass
class Run:
    """The measurements of one model on one ensemble."""

    config: RunConfig
    """The content of `run.json`: the model's config, the ensemble's geometry and the measurement options."""
    path: Path | None = None
    """The run's directory, or None for a run in memory."""
    records: dict[str, Record] = field(default_factory=dict, repr=False)
    """The records by fingerprint."""
    reweighting: Reweighting | None = field(default=None, repr=False)
    """None until the user has given factors, or stated that there are none."""
    bin_size: int = 1
    """The number of configurations whose mean each record is."""
    _: KW_ONLY
    aliases: list[Aliases] = field(default_factory=list, repr=False)
    anisotropy: float | None = None
    """a_s/a_t, if the user has stated it."""
    action: GaugeAction | None = None
    """The gauge action, if the user or the files have stated it."""
    selection: Selection = field(default_factory=Selection)
    """The configurations that this view of the run leaves out. It is not stored."""
    measurement_seconds: list[float] = field(default_factory=list, repr=False, compare=False)
    """The time for each configuration that the call of `apply` measured, without file access. It is not stored."""
    _index_cache: tuple[object, EnsembleIndex] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def open(cls, path: PathName) -> "Run":
        """Open the run in the directory `path`, and check each record against its checksum."""
        run, damaged_records = read_run(Path(path))
        if damaged_records:
            raise InputError("\n".join(damaged_records.values()))
        return run

    def is_stored(self) -> bool:
        return self.path is not None and (self.path / RUN_CONFIG).exists()

    def start(self) -> RunConfig:
        """Create the run's directory, and return the config in it, which is that of the first process to start."""
        return self.config if self.path is None else create_run_directory(self.path, self.config)

    def reweight(self, reweighting: Reweighting) -> None:
        """Set and store `reweighting`. A run whose directory does not exist yet stores it with its first record."""
        self.reweighting = reweighting
        self.save_settings()

    def save_settings(self) -> None:
        """Write the reweighting factors, anisotropy and action, if the run's directory exists and holds other ones."""
        if self.path is None or not self.is_stored():
            return
        anisotropy = None if self.anisotropy is None else Anisotropy(value=self.anisotropy)
        update_document(self.path / WEIGHTS, self.reweighting)
        update_document(self.path / ANISOTROPY, anisotropy)
        update_document(self.path / ACTION, self.action and StatedAction(value=self.action))

    def replace_action(self, action: str | None) -> "Run":
        """Return a copy with the gauge `action`, or this run if that is None."""
        if action is None:
            return self
        if action not in get_args(GaugeAction):
            raise InputError(
                f"`action={action}` is unknown; {format_suggestion(str(action), list(get_args(GaugeAction)))}"
            )
        if action != "wilson" and (beta := self.config.measurement.wilson_beta):
            raise InputError(f"`action={action}` contradicts the Wilson action at β = {beta}")
        return replace(self, action=cast(GaugeAction, action))

    def add(self, record: Record) -> None:
        """Store `record`. Of correlators that are whole matrices `[…, i, j, part]`, the channels' blocks are kept."""
        record = self.pack_record(record)
        if self.path is not None:
            if not self.is_stored():
                self.start()
                self.save_settings()
            path = self.get_record_path(record.origin.fingerprint)
            path.parent.mkdir(exist_ok=True)
            write_record(path, record)
            record = Record(record.origin, StoredArrays(path, tuple(record.arrays)))
        self.records[record.origin.fingerprint] = record

    def add_aliases(self, aliases: Aliases) -> None:
        self._check_not_binned()
        if self.path is not None:
            write_aliases(self.path, aliases)
        self.aliases = [*self.aliases, aliases]

    def create_layout(self) -> RecordLayout:
        return create_record_layout(self.config.model, self.config.measurement)

    def pack_record(self, record: Record) -> Record:
        """Return a new `record` in the stored layout."""
        self._check_not_binned()
        return Record(record.origin, self.create_layout().pack_arrays(record.arrays))

    def get_record_path(self, fingerprint: str) -> Path:
        assert self.path
        return self.path / RECORDS / f"{fingerprint}.safetensors"

    def get_origins(self) -> list[Origin]:
        """Return an origin for each name of each record, with that record's fingerprint."""
        return resolve_origins(self.records, self.aliases, self.config.model)

    def get_deleted_names(self) -> set[str]:
        return {name for aliases in self.aliases for name in aliases.deleted}

    def get_full_index(self) -> EnsembleIndex:
        """Return the streams and numbers of all configurations, whatever `selection` is."""
        state = ([record.origin for record in self.records.values()], list(self.aliases))
        if self._index_cache is None or self._index_cache[0] != state:
            self._index_cache = (state, build_index(self.get_origins(), deleted_names=self.get_deleted_names()))
        return self._index_cache[1]

    def get_index(self) -> EnsembleIndex:
        """Return the streams and numbers of the configurations in `selection`."""
        return self.selection.filter_index(self.get_full_index())

    def find_unmeasured_files(self, paths: Iterable[Path]) -> list[Path]:
        """Return those of `paths` that the run does not hold under their name, as they are now."""
        measured = {(origin.name, origin.stamp) for origin in self.get_origins() if origin.stamp}
        return [path for path in paths if (get_configuration_name(path), get_file_stamp(path)) not in measured]

    def only(self, fingerprints: Container[str]) -> "Run":
        """Return a view of the run with only the records of `fingerprints`. Its directory keeps the others."""
        return replace(self, records={key: record for key, record in self.records.items() if key in fingerprints})

    def in_order(self) -> list[Record]:
        """Return the records by stream and then by configuration number. A rejected trajectory repeats a record."""
        origins = (entry.origin for entry in self.get_index().entries if entry.origin)
        return [Record(origin, self.records[origin.fingerprint].arrays) for origin in origins]

    def stacked(self, name: str) -> NDArray[Any]:
        """Return the array `name` of all records, as `[configuration, …]` in the order of the chain."""
        records = self._list_arrays()
        return stack_arrays((arrays[name] for arrays in records), len(records))

    @property
    def spec(self) -> LinesSpec:
        """The spec of the model, in a run of lines."""
        return self._create_correlator_layout().spec

    def matrices(self, channel: str | None = None) -> Iterator[NDArray[Any]]:
        """Return an iterator over the configurations' C_ij(t): `[r, t, i, j]`, or `[r, source, t, i, j]`.

        `source` is present with boundaries in time. The default `channel` is the first, which holds the ground state if
        any does.
        """
        return self._create_correlator_layout().read_matrices((record.arrays for record in self.in_order()), channel)

    def correlators(self, cut: int | None = None, channel: str | None = None) -> dict[Separation, NDArray[Any]]:
        """Return for each r C_ij(t) as `[configuration, t, i, j]`, in the order of the chain, without reweighting.

        The default `channel` is the first, which holds the ground state if any does. With boundaries in time C is the
        average within `cut`, and without a cut it is `[configuration, source, t, i, j]`.
        """
        channel = self._create_correlator_layout().resolve_channel(channel)
        return {sector.r: C for sector, C in self.sectors(cut).items() if sector.channel == channel}

    def sectors(self, cut: int | None = None) -> dict[Sector, NDArray[Any]]:
        """Return what `correlators` does for `cut`, for each (r, channel)."""
        return self._create_correlator_layout().read_sectors(self._list_arrays(), cut)

    def _create_correlator_layout(self) -> CorrelatorLayout:
        layout = self.create_layout()
        if not isinstance(layout, CorrelatorLayout):
            raise InputError("a run of shift fields holds loops, not correlators")
        return layout

    def _list_arrays(self) -> list[Mapping[str, NDArray[Any]]]:
        records = self.in_order()
        if not records:
            raise InputError(f"the run {self.path} holds no configuration")
        return [record.arrays for record in records]

    def _check_not_binned(self) -> None:
        if self.bin_size > 1:
            raise InputError(f"the run {self.path} is binned, so it takes no more configurations")


def read_run(directory: Path, checked_records: Mapping[str, Record] | None = None) -> tuple[Run, dict[Path, str]]:
    """Return the run in `directory` without its damaged records, and an error message for each of those.

    `checked_records` have been read before, and are not read again.
    """
    config = read_document(RunConfig, directory / RUN_CONFIG)
    if config is None:
        raise InputError(f"{directory} is not a run: it has no {RUN_CONFIG}")
    run = Run(config, directory, reweighting=read_document(Reweighting, directory / WEIGHTS))
    if bins := read_document(Bins, directory / BINS):
        run.bin_size = bins.size
    if anisotropy := read_document(Anisotropy, directory / ANISOTROPY):
        run.anisotropy = anisotropy.value
    if action := read_document(StatedAction, directory / ACTION):
        run.action = action.value
    run.aliases = read_aliases(directory)
    run.records, damaged_records = read_records(directory, config, checked_records or {})
    return run, damaged_records
