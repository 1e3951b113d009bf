"""Decide for each file or field whether it is measured, is a copy, is training data, or is rejected."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import length_hint
from typing import Any

from wilsonzoo.ensembles.configuration import (
    Configuration,
    EnsembleOptions,
    check_fields_equal,
    create_origin,
    get_ensemble_metadata,
)
from wilsonzoo.ensembles.discovery import FileListing, list_gauge_files
from wilsonzoo.ensembles.index import build_index
from wilsonzoo.ensembles.known import KnownConfigurations, TrainingData
from wilsonzoo.ensembles.naming import FIELD_LABEL, get_configuration_name, get_file_stamp, summarize_names
from wilsonzoo.ensembles.prefetch import prefetch_items
from wilsonzoo.ensembles.survey import CACHE_BYTES, FileSurvey
from wilsonzoo.errors import InputError, SkippedConfigurationsWarning, prefix_errors
from wilsonzoo.files import PathName
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.run import EnsembleMetadata, Origin

type Ensemble = PathName | GaugeField | Iterable[PathName] | Iterable[GaugeField]


@dataclass(frozen=True)
class Duplicate:
    """Another name for a known configuration. `origin` has the fingerprint of its record."""

    origin: Origin


@dataclass(frozen=True)
class Overwritten:
    """A name that no longer stands for this configuration, which stays known under another."""

    origin: Origin


@dataclass(frozen=True)
class TrainedOn:
    origin: Origin


@dataclass(frozen=True)
class Rejected:
    message: str


type Outcome = Configuration | Duplicate | Overwritten | TrainedOn | Rejected


@dataclass(frozen=True)
class LoaderContext:
    """What an ensemble is checked against: the run so far, its geometry, and the model that will measure it."""

    known: KnownConfigurations
    run_metadata: EnsembleMetadata | None = None
    model: ModelConfig | None = None


class EnsembleLoader(ABC):
    """Yields an `Outcome` for each file or field of the shard that the run does not hold yet.

    Attributes:
        metadata: The geometry and coupling of the ensemble, or None if nothing valid was given.
        total: The number of files or fields, if that is known.
        sampled_origins: Those of the configurations that have been read to find `metadata`.
    """

    metadata: EnsembleMetadata | None
    total: int | None
    sampled_origins: Sequence[Origin]

    def __init__(self, options: EnsembleOptions, context: LoaderContext) -> None:
        self._options = options
        self._known = context.known
        self._model = context.model
        self._training_data = TrainingData(context.model.provenance if context.model else None)

    @abstractmethod
    def read_reference(self) -> GaugeField:
        """Return a field with the ensemble's `metadata`."""

    @abstractmethod
    def load_outcomes(self, *, on_cpu: bool = True) -> Iterator[Outcome]:
        """`on_cpu` states whether the caller's work competes with reading for the CPU's cores."""

    def _classify_configuration(self, configuration: Configuration) -> Outcome:
        field, origin, _ = configuration
        if self._training_data.contains_configuration(origin):
            return TrainedOn(origin)
        if fingerprint := self._known.find_fingerprint(origin):
            origin = origin.model_copy(update={"fingerprint": fingerprint})
            self._known.add_origin(origin)
            return Duplicate(origin)
        try:
            with prefix_errors(origin.name):
                metadata = get_ensemble_metadata(field, self._options.wilson_beta)
                check_fields_equal(metadata, self.metadata or metadata, "the other configurations")
                _check_not_training_chain(field, self._model)
        except InputError as error:
            return Rejected(str(error))
        self._known.add_origin(origin)
        return configuration


class FileLoader(EnsembleLoader):
    def __init__(self, listing: FileListing, options: EnsembleOptions, context: LoaderContext) -> None:
        super().__init__(options, context)
        self.paths = listing.paths
        self.survey = FileSurvey(listing.paths, options, context.known, context.run_metadata)
        self.metadata = self.survey.metadata
        self.total = len(listing.paths)
        self.sampled_origins = self.survey.origins
        if listing.ignored_paths:
            message = f"passed over {len(listing.ignored_paths)} entries that are not configurations of a chain"
            warnings.warn(f"{message}: {summarize_names(listing.ignored_paths, 3)}", SkippedConfigurationsWarning, 5)

    def read_reference(self) -> GaugeField:
        return self.survey.read_reference().field

    def load_outcomes(self, *, on_cpu: bool = True, positions: Iterable[int] | None = None) -> Iterator[Outcome]:
        """`positions` selects files and their order. The default is all of the shard, in the order of the chain."""
        for origin in self.survey.relocations:
            self._known.add_origin(origin)
            yield Duplicate(origin)
        if positions is None:
            positions = [position for position in range(len(self.paths)) if self._is_pending(position)]
        rejections: list[tuple[Rejected, Origin | None]] = []
        has_changed_file = False
        for item in prefetch_items(map(self._read_file, positions), _is_small, on_cpu=on_cpu):
            if isinstance(item, Rejected):
                rejections.append((item, None))
                continue
            overwritten = self._known.find_overwritten(item.origin)
            if not all(map(self._known.has_other_name, overwritten)):
                has_changed_file = True
                advice = "it has changed since the run measured it: choose another directory for the run"
                rejections.append((Rejected(f"{item.origin.name}: {advice}"), None))
                continue
            if has_changed_file and self._known.find_fingerprint(item.origin):
                continue  # The files may have been renumbered, so this need not be a rejected trajectory.
            for origin in overwritten:
                self._known.remove_origin(origin)
                yield Overwritten(origin)
            if isinstance(outcome := self._classify_configuration(item), Rejected):
                rejections.append((outcome, item.origin))
            else:
                yield outcome
        # A copy whose format lacks the coupling is rejected if it is read before its original.
        for rejection, rejected_origin in rejections:
            if rejected_origin and (fingerprint := self._known.find_fingerprint(rejected_origin)):
                yield Duplicate(rejected_origin.model_copy(update={"fingerprint": fingerprint}))
            else:
                yield rejection

    def _is_pending(self, position: int) -> bool:
        path = self.paths[position]
        if not self._options.shard.contains_position(position):
            return False
        return not self._known.is_unchanged(get_configuration_name(path), get_file_stamp(path))

    def _read_file(self, position: int) -> Configuration | Rejected:
        try:
            return self.survey.take_configuration(position)
        except InputError as error:
            return Rejected(str(error))


class FieldLoader(EnsembleLoader):
    """Fields arrive one by one, since they may not fit in memory together. They continue the run's chain of fields."""

    def __init__(
        self, fields: Iterator[GaugeField], total: int | None, options: EnsembleOptions, context: LoaderContext
    ) -> None:
        super().__init__(options, context)
        if options.shard.shard_count > 1:
            raise InputError("only files can be shared out among shards, not fields in memory")
        entries = build_index(context.known.origins).entries
        self._chain = [entry for entry in entries if entry.name.startswith(FIELD_LABEL[:-1])]
        self._first: GaugeField | None = next(fields)
        self._rest = fields
        self.metadata = get_ensemble_metadata(self._first, options.wilson_beta)
        self.total = total
        self.sampled_origins = [create_origin(self._first, FIELD_LABEL)]

    def read_reference(self) -> GaugeField:
        assert self._first
        return self._first

    def load_outcomes(self, *, on_cpu: bool = True) -> Iterator[Outcome]:
        """A field that equals the one before it is a rejected trajectory, unless the run holds that repeat already."""
        fingerprints = [entry.origin.fingerprint for entry in self._chain if entry.origin]
        first_indices = {fingerprint: index for index, fingerprint in reversed(list(enumerate(fingerprints)))}
        number = max((entry.number for entry in self._chain), default=-1) + 1
        seen_positions: dict[str, int] = {}
        chain_index = -1
        for position, field in enumerate(self._take_fields()):
            origin = create_origin(field, FIELD_LABEL.replace("*", str(number)))
            fingerprint = self._known.find_fingerprint(origin)
            if fingerprint and fingerprint not in seen_positions:
                seen_positions[fingerprint] = position
                chain_index = first_indices.get(fingerprint, -1)
                continue
            if fingerprint and seen_positions[fingerprint] != position - 1:
                yield Rejected(f"the fields at the positions {seen_positions[fingerprint]} and {position} are equal")
                continue
            seen_positions[fingerprint or origin.fingerprint] = position
            chain_index += 1
            if fingerprint and (chain_index < len(fingerprints) or chain_index == 0):
                continue
            chain_index = len(fingerprints)
            outcome = self._classify_configuration(Configuration(field, origin, position))
            if isinstance(outcome, Configuration | Duplicate):
                fingerprints.append(outcome.origin.fingerprint)
            number += 1
            yield outcome

    def _take_fields(self) -> Iterator[GaugeField]:
        fields = chain(iter([self._first]), self._rest)
        self._first = None  # Its links may take gigabytes.
        for field in fields:
            if not isinstance(field, GaugeField):
                raise InputError(
                    f"an ensemble holds either paths or fields, but a {type(field).__name__} follows a field"
                )
            yield field


def create_loader(ensemble: Ensemble, options: EnsembleOptions, context: LoaderContext) -> EnsembleLoader:
    """Return the loader for `ensemble`, which holds files, directories and glob patterns, or else fields."""
    items: Any = [ensemble] if isinstance(ensemble, str | os.PathLike | GaugeField) else ensemble
    if not isinstance(items, Iterable):
        raise InputError(f"an ensemble holds paths or fields, not {type(items).__name__}")
    total = length_hint(items) or None
    rest = iter(items)
    first = next(rest, None)
    if isinstance(first, GaugeField):
        return FieldLoader(chain(iter([first]), rest), total, options, context)
    if first is None:
        raise InputError("there is no configuration to measure")
    if not isinstance(first, str | os.PathLike):
        raise InputError(f"an ensemble holds paths or fields, not {type(first).__name__}: see `GaugeField.from_array`")
    return FileLoader(list_gauge_files([first, *rest]), options, context)


def _is_small(item: Configuration | Rejected) -> bool:
    return isinstance(item, Rejected) or item.field.links.nbytes <= CACHE_BYTES


def _check_not_training_chain(field: GaugeField, model: ModelConfig | None) -> None:
    """A training on a running chain lists no fingerprints, but the same seed makes the same chain again."""
    if model is None or model.provenance is None or model.provenance.chain is None:
        return
    chains = [(model.spec.beta, dims) for dims in model.spec.training_lattices]
    chains += [(item.wilson_beta, item.dims) for item in model.provenance.ensembles]
    if field.seed == model.provenance.chain.seed and (field.wilson_beta, field.dims) in chains:
        raise InputError(f"it has the seed of the chain that the model was trained on, {field.seed}: choose another")
