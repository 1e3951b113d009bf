"""The binary block of links: its storage format, and reading and writing it in the order `[t, (z,) y, x, mu]`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BufferedIOBase
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.errors import InputError
from wilsonzoo.formats.common import Links, ReadOptions, build_size_error, build_unsupported_error

Words = NDArray[np.uint32]

CHECKSUM_PERIOD = 29 * 31
"""The period in sites of the rotations in all checksums. A chunk of this many sites also fits in the L2 cache."""
MAX_TRAILING_BYTES = 15
"""Ignored bytes after the links, such as a line feed. The smallest link has 16 bytes."""
_SAMPLE_ROW_COUNT = 24
_MIN_UNIT_ROW_FRACTION = 0.9
_MAX_DETECTED_COLOURS = 32


@dataclass(frozen=True)
class Storage:
    """The storage format of a block of links.

    Attributes:
        dims: The extents x, y, (z,) t.
        nc: The number of colours.
        row_count: The number of stored rows of each matrix, `nc` or `nc − 1`.
        dtype: The stored complex type with its byte order, such as ">c8".
    """

    dims: tuple[int, ...]
    nc: int
    row_count: int
    dtype: str

    def __post_init__(self) -> None:
        if self.nc not in (2, 3) or len(self.dims) not in (3, 4):
            raise build_unsupported_error(f"contains SU({self.nc}) links in {len(self.dims)}D")
        if min(self.dims) < 1:
            raise InputError(f"invalid extents {self.dims}: expected positive values")
        if self.row_count not in (self.nc - 1, self.nc):
            raise InputError(f"expected {self.nc - 1} or {self.nc} rows per SU({self.nc}) link, got {self.row_count}")

    @property
    def volume(self) -> int:
        return math.prod(self.dims)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape `[t, (z,) y, x, mu, row, col]` of the links in memory."""
        return *self.dims[::-1], len(self.dims), self.nc, self.nc

    @property
    def site_bytes(self) -> int:
        return len(self.dims) * self.row_count * self.nc * np.dtype(self.dtype).itemsize

    @property
    def total_bytes(self) -> int:
        return self.volume * self.site_bytes

    def matches_size(self, payload_size: int) -> bool:
        """Return whether a block of `payload_size` bytes has this storage format, apart from trailing bytes."""
        return 0 <= payload_size - self.total_bytes <= MAX_TRAILING_BYTES

    def check_size(self, payload_size: int) -> None:
        """Raise `InputError` unless a block of `payload_size` bytes has this storage format."""
        if not self.matches_size(payload_size):
            description = (
                f"{'x'.join(map(str, self.dims))} sites of SU({self.nc}) links with {self.row_count} row(s)"
                f" of {4 * np.dtype(self.dtype).itemsize}-bit numbers"
            )
            raise build_size_error(description, self.total_bytes, payload_size)


def select_storage(stream: BufferedIOBase, payload_size: int, candidates: Sequence[Storage]) -> Storage:
    """Return the candidate that matches `payload_size` and the first links at the position of `stream`.

    Old Grid and GLU label every group SU(3), so SU(2) is tried if no candidate matches the size.

    Raises:
        InputError: If no storage format matches `payload_size`.
    """

    def score_storage(storage: Storage) -> float:
        return _compute_unit_row_fraction(stream, payload_size, storage.nc, storage.dtype)

    matches = [storage for storage in candidates if storage.matches_size(payload_size)]
    if not matches:
        su2_candidates = [
            replace(storage, nc=2, row_count=row_count)
            for storage in candidates
            if storage.nc == 3
            for row_count in (2, 1)
        ]
        matches = [
            storage
            for storage in su2_candidates
            if storage.matches_size(payload_size) and score_storage(storage) > _MIN_UNIT_ROW_FRACTION
        ]
    if not matches:
        reject_larger_groups(stream, payload_size)
    best_storage = max(matches or candidates, key=score_storage)
    best_storage.check_size(payload_size)
    return best_storage


def reject_larger_groups(stream: BufferedIOBase, payload_size: int) -> None:
    """Raise `InputError` if the next `payload_size` bytes of `stream` are big-endian SU(Nc) links with Nc > 3."""
    for nc, dtype in product(range(4, _MAX_DETECTED_COLOURS + 1), (">c16", ">c8")):
        if _compute_unit_row_fraction(stream, payload_size, nc, dtype) > _MIN_UNIT_ROW_FRACTION:
            raise build_unsupported_error(f"contains SU({nc}) links")


def _compute_unit_row_fraction(stream: BufferedIOBase, payload_size: int, nc: int, dtype: str) -> float:
    """Return the fraction of the next rows of `nc` numbers of `dtype` that have norm 1. `stream` does not advance."""
    offset = stream.tell()
    row_bytes = nc * np.dtype(dtype).itemsize
    content = stream.read(min(payload_size, _SAMPLE_ROW_COUNT * row_bytes))
    stream.seek(offset)
    rows = np.frombuffer(content, dtype, len(content) // row_bytes * nc).reshape(-1, nc)
    return int(np.count_nonzero(abs(np.linalg.norm(rows, axis=1) - 1) < 1e-3)) / max(len(rows), 1)


def read_array(stream: BufferedIOBase, shape: Sequence[int], dtype: str | np.dtype[Any]) -> Links:
    """Read an array of `shape` and `dtype` in C order from the position of `stream`."""
    array = np.empty(shape, dtype)
    byte_count = stream.readinto(array.reshape(-1).view(np.uint8).data)
    if byte_count < array.nbytes:
        raise InputError(f"file truncated during the read: expected {array.nbytes} more bytes, got {byte_count}")
    return array


def read_links(
    stream: BufferedIOBase, storage: Storage, reduction: np.ufunc, options: ReadOptions
) -> tuple[Links, Words]:
    """Read links in the format `storage` from the position of `stream`. The caller must first check their size.

    Returns:
        The links, and the input of the checksum, `[site, word]`: the stored 32-bit words, combined by `reduction`
        over sites whose indices are equal modulo `CHECKSUM_PERIOD`.
    """
    links = options.allocate_links(storage.shape, storage.dtype)
    site_links = links.reshape(storage.volume, *links.shape[-3:])
    reduced_words = np.zeros((min(storage.volume, CHECKSUM_PERIOD), storage.site_bytes // 4), np.uint32)
    for start in range(0, storage.volume, CHECKSUM_PERIOD):
        chunk = site_links[start : start + CHECKSUM_PERIOD]
        stored_rows = read_array(stream, (*chunk.shape[:2], storage.row_count, storage.nc), storage.dtype)
        words = stored_rows.reshape(len(chunk), -1).view(storage.dtype[0] + "u4")
        reduction(reduced_words[: len(chunk)], words, out=reduced_words[: len(chunk)])
        chunk[:, :, : storage.row_count] = stored_rows
        if storage.row_count < storage.nc:
            reconstruct_last_row(chunk)
    if not words[-1].any():
        raise InputError("the last links are zero-filled, as after an interrupted write")
    return links, reduced_words


def reconstruct_last_row(links: Links) -> None:
    """Set the last row of the contiguous matrices `links`, `[..., row, col]`, to its conjugated cofactors in place."""
    U = links.reshape(-1, *links.shape[-2:])
    if U.shape[-1] == 2:
        U[:, 1, 0] = -U[:, 0, 1].conj()
        U[:, 1, 1] = U[:, 0, 0].conj()
        return
    for i, j, k in (0, 1, 2), (1, 2, 0), (2, 0, 1):
        U[:, 2, i] = (U[:, 0, j] * U[:, 1, k] - U[:, 0, k] * U[:, 1, j]).conj()


def encode_chunks(links: Links, row_count: int) -> Iterator[Links]:
    """Yield the first `row_count` rows of `links` as big-endian `[site, mu, row, col]`, by `CHECKSUM_PERIOD` sites."""
    site_links = links.reshape(-1, *links.shape[-3:])
    for start in range(0, len(site_links), CHECKSUM_PERIOD):
        chunk = site_links[start : start + CHECKSUM_PERIOD, :, :row_count]
        yield np.ascontiguousarray(chunk, links.dtype.newbyteorder(">"))


def compute_rotated_checksums(words: Words) -> list[int]:
    """Return the XOR over i of `words.flat[i]` rotated left by i mod 29 bits, and the same with i mod 31."""
    doubled_words = words.ravel().astype(np.uint64) * np.uint64(2**32 + 1)
    indices = np.arange(words.size, dtype=np.uint64)
    return [int(np.bitwise_xor.reduce(doubled_words << indices % period)) >> 32 for period in (29, 31)]
