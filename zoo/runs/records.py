"""The file in which a run keeps the measurement of one configuration. No torch."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from wilsonzoo.errors import InputError
from wilsonzoo.files import write_atomically
from wilsonzoo.schemas.run import Origin

_ADVICE = "apply the model again, which measures that configuration anew, or remove the file"


@dataclass(frozen=True)
class Record:
    origin: Origin
    arrays: Mapping[str, NDArray[Any]]
    """The arrays in float64, as the method's `RecordLayout` lists them."""


@dataclass(frozen=True, eq=False)
class StoredArrays(Mapping[str, NDArray[Any]]):
    """Reads an array each time it is asked for, since those of a whole run may not fit in memory."""

    path: Path
    names: tuple[str, ...]

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.names:
            raise KeyError(name)
        with _open_record(self.path) as stored:
            return np.asarray(stored.get_tensor(name))

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def write_record(path: Path, record: Record, *, replace: bool = True) -> None:
    """Write `record` with a checksum. Without `replace`, the record of a process that was quicker stays."""
    arrays = {name: np.ascontiguousarray(array) for name, array in record.arrays.items()}
    origin = record.origin.model_dump_json()
    metadata = {"origin": origin, "crc32": _compute_checksum(origin, arrays)}
    write_atomically(path, safetensors.numpy.save(arrays, metadata), replace=replace)


def read_record(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> Record:
    """Check the record at `path` against `shapes` and its checksum, which records of format version 1 lack."""
    with _open_record(path) as stored:
        metadata = stored.metadata() or {}
        names = tuple(stored.keys())
        for name, shape in shapes.items():
            view = stored.get_slice(name)
            actual = f"{view.get_dtype()}{list(view.get_shape())}"
            expected = f"F64{list(shape)}"
            if actual != expected:
                mismatch = f"{name}: expected {expected}, got {actual}"
                raise InputError(f"{path} is damaged or belongs to another run ({mismatch}): {_ADVICE}")
        origin_json = metadata.get("origin", "")
        has_checksum = "crc32" in metadata
        checksum = has_checksum and _compute_checksum(origin_json, {name: stored.get_tensor(name) for name in names})
    try:
        origin = Origin.parse(origin_json.encode(), "origin")
    except InputError as error:
        raise InputError(f"{path} is damaged ({error}): {_ADVICE}") from None
    if has_checksum and checksum != metadata["crc32"]:
        raise InputError(f"{path} is damaged (the record of {origin.name} fails its checksum): {_ADVICE}")
    return Record(origin, StoredArrays(path, names))


def _compute_checksum(origin_json: str, arrays: Mapping[str, NDArray[Any]]) -> str:
    checksum = zlib.crc32(origin_json.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return f"{checksum:08x}"


@contextmanager
def _open_record(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "np") as stored:
            yield stored
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}): {_ADVICE}") from None
