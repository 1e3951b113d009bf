"""MILC version 5 files: a binary header, then SU(3) links in single precision, all in one byte order."""

import struct
from io import BufferedIOBase

import numpy as np

from wilsonzoo.errors import InputError
from wilsonzoo.formats.common import GaugeFile, ReadOptions, get_remaining_size, read_exactly, verify_checksum
from wilsonzoo.formats.payload import Storage, compute_rotated_checksums, read_links

BYTE_ORDER_BY_MAGIC = {struct.pack(f"{byte_order}i", 20103): byte_order for byte_order in "<>"}


def matches_format(prefix: bytes, file_size: int) -> bool:
    return prefix[:4] in BYTE_ORDER_BY_MAGIC


def read_stream(stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
    header = read_exactly(stream, 88, "the MILC header")
    byte_order = BYTE_ORDER_BY_MAGIC[header[:4]]
    *dims, has_site_list = struct.unpack(f"{byte_order}4x4i64xi", header)
    storage = Storage(tuple(dims), nc=3, row_count=3, dtype=f"{byte_order}c8")
    site_list = read_exactly(stream, 4 * storage.volume if has_site_list else 0, "the MILC site list")
    expected_checksums = struct.unpack(f"{byte_order}2I", read_exactly(stream, 8, "the MILC checksum"))
    storage.check_size(get_remaining_size(stream))
    links, words = read_links(stream, storage, np.bitwise_xor, options)
    checksum_name = verify_checksum("MILC", expected_checksums, compute_rotated_checksums(words))
    if has_site_list:
        site_indices = np.frombuffer(site_list, f"{byte_order}i4")
        permutation = np.argsort(site_indices)
        if not np.array_equal(site_indices[permutation], np.arange(storage.volume)):
            raise InputError(f"the MILC site list is not a permutation of 0 to {storage.volume - 1}")
        links = links.reshape(storage.volume, -1)[permutation].reshape(links.shape)
    return GaugeFile(links, "MILC", checksum_name)
