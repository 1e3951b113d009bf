"""Files of the yang-mills code: a line with the extents and an MD5, then big-endian links as `[z, y, x, t, mu]`."""

import hashlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BufferedIOBase

from wilsonzoo.errors import InputError
from wilsonzoo.formats.common import GaugeFile, ReadOptions, get_remaining_size
from wilsonzoo.formats.payload import Storage, select_storage
from wilsonzoo.formats.reordering import fill_links, read_block

HEADER_PATTERN = re.compile(
    rb"(?P<dimension_count>[0-9])(?P<extents>(?: +[0-9]{1,9}){2,9}) +[0-9]{1,19} +(?P<md5>[0-9a-fA-F]{32}) *\n"
)
MAX_HEADER_BYTES = 512
_HASH_CHUNK_BYTES = 2**20


def matches_format(prefix: bytes, file_size: int) -> bool:
    return HEADER_PATTERN.match(prefix) is not None


def read_stream(stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
    header = HEADER_PATTERN.match(stream.readline(MAX_HEADER_BYTES))
    if not header or len(header["extents"].split()) != int(header["dimension_count"]):
        raise InputError("the yang-mills header does not have one extent for each dimension")
    time_extent, *spatial_extents = map(int, header["extents"].split())
    dims = (*spatial_extents, time_extent)
    candidates = [Storage(dims, nc=3, row_count=3, dtype=">c16"), Storage(dims, nc=2, row_count=1, dtype=">c16")]
    storage = select_storage(stream, get_remaining_size(stream), candidates)
    links = options.allocate_links(storage.shape, storage.dtype)
    mu_axis = len(dims)
    axis_indices = [mu_axis - 1, *range(mu_axis - 1), mu_axis, mu_axis + 1, mu_axis + 2]
    direction_indices = [*range(1, len(dims)), 0]

    with ThreadPoolExecutor(1) as executor:  # Hashing takes longer than reading, so the two run concurrently.
        md5_future = executor.submit(_compute_md5, stream.fileno(), stream.tell(), storage.total_bytes)
        fill_links(links, axis_indices, direction_indices, partial(read_block, stream, storage, 1))
    expected_md5 = header["md5"].decode().lower()
    if md5_future.result() != expected_md5:
        raise InputError(f"MD5 checksum mismatch: expected {expected_md5}, got {md5_future.result()}")
    return GaugeFile(links, "yang-mills", "MD5")


def _compute_md5(descriptor: int, offset: int, size: int) -> str:
    """Return the MD5 of `size` bytes at `offset` in the file `descriptor`, whose position does not change."""
    md5 = hashlib.md5(usedforsecurity=False)
    for start in range(0, size, _HASH_CHUNK_BYTES):
        md5.update(os.pread(descriptor, min(_HASH_CHUNK_BYTES, size - start), offset + start))
    return md5.hexdigest()
