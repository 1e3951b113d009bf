"""Types, parsers and errors that all readers share."""

import math
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.errors import InputError
from wilsonzoo.runtime.memory import check_memory, get_memory_limit_bytes
from wilsonzoo.schemas.layout import FileLayout

Links = NDArray[np.complexfloating[Any, Any]]

FORMATS = "NERSC, ILDG, SciDAC, MILC v5, openQCD, HiRep, yang-mills, .npy and HDF5"
MAX_EXTENT = 2**14
_MAX_QUOTED_LENGTH = 40


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of a reader.

    Attributes:
        layout: The user's description of the file.
        single_precision: Whether to round the links to complex64.
    """

    layout: FileLayout
    single_precision: bool

    def allocate_links(self, shape: Sequence[int], stored_dtype: str | np.dtype[Any]) -> Links:
        """Return uninitialised links of `shape`, `[t, (z,) y, x, mu, row, col]`, for data of type `stored_dtype`.

        The caller must first check `shape` against the file size.
        """
        if min(shape) < 1 or max(shape) > MAX_EXTENT:
            raise InputError(f"invalid extents {tuple(shape[-4::-1])}: expected values from 1 to {MAX_EXTENT}")
        is_single_precision = self.single_precision or np.dtype(stored_dtype).itemsize == 8
        dtype = np.dtype(np.complex64 if is_single_precision else np.complex128)
        check_memory("the configuration", math.prod(shape) * dtype.itemsize, get_memory_limit_bytes())
        return np.empty(shape, dtype)


@dataclass(frozen=True, eq=False)
class GaugeFile:
    """The links and the metadata of a file. Plaquettes and traces are means of Re tr / Nc.

    Attributes:
        links: Full matrices `[t, (z,) y, x, mu, row, col]` with mu = x, y, (z,) t.
        format: "NERSC", "ILDG", "SciDAC", "MILC", "openQCD", "HiRep", "yang-mills", "npy" or "HDF5".
        checksum: The name of the verified checksum, or None if the file has none.
        plaquette: The value in the header, which the caller must compare with the links.
        link_trace: The value in the header, which the caller must compare with the links.
        advisory_plaquette: The value in a free-form record, which can be wrong in a valid file.
        header: The keys of a NERSC header, or their equivalents in a LIME file.
        direction_indices: The index of x, y, (z,) t along the stored `mu` if the user described the order of the
            links, or None if the format defines it.
    """

    links: Links = field(repr=False)
    format: str
    checksum: str | None = None
    plaquette: float | None = None
    link_trace: float | None = None
    advisory_plaquette: float | None = None
    header: Mapping[str, str] = field(default_factory=dict)
    direction_indices: Sequence[int] | None = None


@contextmanager
def open_file(path: Path) -> Iterator[BufferedReader]:
    """Open the regular file `path` for reading. Errors inside the context become an `InputError` that names it."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError("is a directory, not a file" if path.is_dir() else "is not a regular file")
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def get_remaining_size(stream: BufferedIOBase) -> int:
    """Return the number of bytes from the position of `stream` to its end."""
    return os.fstat(stream.fileno()).st_size - stream.tell()


def read_exactly(stream: BufferedIOBase, size: int, description: str) -> bytes:
    """Read `size` bytes from `stream`, or raise an `InputError` that names the file section `description`."""
    remaining_size = get_remaining_size(stream)
    if size > remaining_size or len(content := stream.read(size)) < size:
        raise InputError(f"truncated file: {description} requires {size} bytes, but only {remaining_size} remain")
    return content


def quote_text(text: str) -> str:
    """Return `text` from a file, quoted, escaped and shortened for a one-line message."""
    quoted_text = repr(text[:_MAX_QUOTED_LENGTH])
    return f"{quoted_text}..." if len(text) > _MAX_QUOTED_LENGTH else quoted_text


def parse_positive_integer(text: str) -> int | None:
    """Return the value of `text`, or None unless it is a positive integer of at most 9 digits."""
    return int(text) or None if re.fullmatch("[0-9]{1,9}", text) else None


def parse_float(text: str) -> float | None:
    """Return the value of `text`, or None unless it is a finite decimal number."""
    return float(text) if re.fullmatch(r"[-+]?([0-9]{1,9}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?0?[0-9]{1,2})?", text) else None


def parse_hexadecimal(text: str) -> int | None:
    """Return the value of `text`, or None unless it is a hexadecimal integer of at most 16 digits."""
    return int(text, 16) if re.fullmatch("(0x)?[0-9a-fA-F]{1,16}", text) else None


def verify_checksum(name: str, expected: Sequence[int], actual: Sequence[int]) -> str | None:
    """Return `name` if the 32-bit words match, or None if `expected` is a placeholder of zeros.

    Raises:
        InputError: If `actual` differs from `expected`.
    """
    if not any(expected):
        return None
    if list(expected) != list(actual):
        expected_text = " ".join(f"{word:08x}" for word in expected)
        actual_text = " ".join(f"{word:08x}" for word in actual)
        raise InputError(f"{name} checksum mismatch: expected {expected_text}, got {actual_text}")
    return name


def build_unsupported_error(cause: str) -> InputError:
    """Return an error that states `cause` and lists the supported formats."""
    return InputError(f"{cause}; the supported formats are {FORMATS}, for SU(2) and SU(3) in 3D and 4D")


def build_size_error(description: str, expected_size: int, actual_size: int) -> InputError:
    """Return the error for links that have `actual_size` bytes, where `description` implies `expected_size`."""
    cause = "truncated file" if actual_size < expected_size else "file too long"
    return InputError(f"{cause}: expected {expected_size} bytes for {description}, got {actual_size}")


def is_plausible_plaquette(value: float) -> bool:
    """Return whether `value` from a header can be a plaquette. Small integers decoded as a double are below 1e-12."""
    return 1e-12 < abs(value) < 1.5


def is_link_array(shape: Sequence[int], dtype: np.dtype[Any]) -> bool:
    """Return whether an array of `shape` and `dtype` is complex and has the rank of a gauge field."""
    return len(shape) in (6, 7) and dtype.kind == "c"
