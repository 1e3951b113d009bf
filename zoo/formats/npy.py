"""NumPy's `.npy` files of complex numbers. NumPy parses only the header, so nothing is unpickled."""

import math
from io import BufferedIOBase, BytesIO
from typing import Any, NamedTuple

import numpy as np

from wilsonzoo.errors import InputError
from wilsonzoo.formats.common import GaugeFile, ReadOptions, build_size_error, get_remaining_size, is_link_array
from wilsonzoo.formats.payload import read_array
from wilsonzoo.formats.reordering import allocate_array_links, fill_links, get_block_shape

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 10_000


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    data_offset: int


def matches_format(prefix: bytes, file_size: int) -> bool:
    return prefix.startswith(MAGIC)


def contains_links(stream: BufferedIOBase) -> bool:
    """Return whether the header in `stream` declares a complex array of rank 6 or 7."""
    header = _read_header(stream)
    return is_link_array(header.shape, header.dtype)


def read_stream(stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
    shape, fortran_order, dtype, data_offset = _read_header(stream)
    stream.seek(data_offset)
    axis_indices, direction_indices = options.layout.arrangement(shape)
    expected_size = math.prod(shape) * dtype.itemsize
    actual_size = get_remaining_size(stream)
    if actual_size != expected_size and dtype.kind == "c":
        raise build_size_error(f"the shape {shape}", expected_size, actual_size)
    links = allocate_array_links(shape, axis_indices, dtype, options)
    if fortran_order:
        axis_indices = [len(shape) - 1 - index for index in axis_indices]
    fill_links(links, axis_indices, direction_indices, lambda block: read_array(stream, get_block_shape(block), dtype))
    return GaugeFile(links, "npy", direction_indices=direction_indices)


def _read_header(stream: BufferedIOBase) -> _Header:
    """Parse the header at the start of `stream`, which may advance beyond it."""
    prefix = BytesIO(stream.read(MAX_HEADER_BYTES))
    try:
        version, _ = np.lib.format.read_magic(prefix)
        parse_header = np.lib.format.read_array_header_1_0 if version == 1 else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = parse_header(prefix)
    except Exception:  # The header is a Python literal, whose parser raises many exception types.
        raise InputError("the .npy header is truncated or corrupt") from None
    if len(shape) > 32 or not all(0 <= extent < 2**63 for extent in shape):
        raise InputError("the .npy header has an invalid shape: expected at most 32 extents from 0 to 2^63 − 1")
    return _Header(tuple(map(int, shape)), fortran_order, dtype, prefix.tell())
