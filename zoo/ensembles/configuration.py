"""A gauge field together with the description that a run stores of it."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from wilsonzoo.ensembles.identity import compute_signature
from wilsonzoo.ensembles.naming import get_configuration_name, get_file_stamp
from wilsonzoo.ensembles.reader import read_gauge, resolve_wilson_beta
from wilsonzoo.ensembles.sharding import Shard
from wilsonzoo.errors import InputError
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.schemas.base import Schema
from wilsonzoo.schemas.layout import FileLayout
from wilsonzoo.schemas.run import EnsembleMetadata, Origin


@dataclass(frozen=True)
class EnsembleOptions:
    """What the user states about an ensemble, and which part of it this process reads."""

    wilson_beta: float | None = None
    layout: FileLayout | None = None
    shard: Shard = Shard()  # noqa: RUF009


class Configuration(NamedTuple):
    """`position` counts from 0 among all the files or fields that were given."""

    field: GaugeField
    origin: Origin
    position: int


def read_configuration(path: Path, layout: FileLayout | None, position: int) -> Configuration:
    """Read the gauge file at `path` in single precision."""
    stamp = get_file_stamp(path)  # Taken first, so that a file that changes meanwhile is read again next time.
    if stamp is None and path.is_symlink():
        raise InputError(f"{path}: is a symbolic link to {path.readlink()}, which does not exist")
    field = read_gauge(path, layout, single=True)
    return Configuration(field, create_origin(field, get_configuration_name(path), stamp), position)


def create_origin(field: GaugeField, name: str, stamp: tuple[int, int] | None = None) -> Origin:
    margin = 0 if field.boundary == "periodic" else max(1, field.dims[-1] // 4)
    bulk = slice(margin, max(margin + 1, field.dims[-1] - margin))
    return Origin(
        name=name,
        stamp=stamp,
        fingerprint=field.fingerprint,
        plaquette=field.plaquette,
        format=field.format,
        signature=compute_signature(field.spatial_plaquettes, field.temporal_plaquettes),
        bulk_plaquettes=(fmean(field.spatial_plaquettes[bulk]), fmean(field.temporal_plaquettes[bulk])),
    )


def get_ensemble_metadata(field: GaugeField, wilson_beta: float | None) -> EnsembleMetadata:
    """Return what must agree within an ensemble. `wilson_beta` is the coupling that the user states."""
    beta = resolve_wilson_beta(field, wilson_beta)
    metadata = {"group": field.group, "dims": field.dims, "wilson_beta": beta, "boundary": field.boundary}
    return EnsembleMetadata.parse(metadata, "")


def check_fields_equal(actual: Schema, expected: Schema, source: str) -> None:
    """Raise `InputError` for the first field of `actual` that differs in `expected`, which comes from `source`."""
    for key, value in actual:
        if value != getattr(expected, key):
            raise InputError(f"{key} mismatch: got {value}, expected {getattr(expected, key)} from {source}")
