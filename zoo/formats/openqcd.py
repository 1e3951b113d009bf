"""openQCD's exported files: little-endian extents with time first and plaquette, then the links at the odd sites."""

import struct
from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.formats.common import (
    MAX_EXTENT,
    GaugeFile,
    ReadOptions,
    get_remaining_size,
    is_plausible_plaquette,
    read_exactly,
)
from wilsonzoo.formats.payload import Storage, read_array

HEADER_STRUCT = struct.Struct("<4id")
_CHUNK_LINK_COUNT = 2**12


def matches_format(prefix: bytes, file_size: int) -> bool:
    """A plausible header is sufficient without a matching `file_size`, so that a truncated file is recognised."""
    if len(prefix) < HEADER_STRUCT.size:
        return False
    time_extent, *spatial_extents, plaquette_trace = HEADER_STRUCT.unpack_from(prefix)
    if not all(0 < extent <= MAX_EXTENT and extent % 2 == 0 for extent in (time_extent, *spatial_extents)):
        return False
    storage = _build_storage(time_extent, spatial_extents)
    return is_plausible_plaquette(plaquette_trace / 3) or storage.matches_size(file_size - HEADER_STRUCT.size)


def _build_storage(time_extent: int, spatial_extents: list[int]) -> Storage:
    return Storage((*spatial_extents, time_extent), nc=3, row_count=3, dtype="<c16")


def read_stream(stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
    header = read_exactly(stream, HEADER_STRUCT.size, "the openQCD header")
    time_extent, *spatial_extents, plaquette_trace = HEADER_STRUCT.unpack(header)
    storage = _build_storage(time_extent, spatial_extents)
    storage.check_size(get_remaining_size(stream))
    links = options.allocate_links(storage.shape, storage.dtype)
    matrix_dtype = np.dtype((np.void, 9 * links.itemsize))
    flat_links = links.reshape(-1).view(matrix_dtype)
    indices_by_parity = [_compute_link_indices(spatial_extents, parity) for parity in (0, 1)]
    slice_link_count = len(indices_by_parity[0])
    for t in range(time_extent):
        for start in range(0, slice_link_count, _CHUNK_LINK_COUNT):
            # At t = 0, the links of the previous slice have negative indices, which wrap around.
            indices = indices_by_parity[t % 2][start : start + _CHUNK_LINK_COUNT] + t * slice_link_count
            values = read_array(stream, [9 * len(indices)], storage.dtype)
            flat_links[indices] = values.astype(links.dtype, copy=False).view(matrix_dtype)
    return GaugeFile(links, "openQCD", plaquette=plaquette_trace / 3)


def _compute_link_indices(spatial_extents: list[int], parity: int) -> NDArray[np.intp]:
    """Return the flat index of each stored link of a time slice with t mod 2 = `parity`, relative to its first link.

    With z running fastest, each odd site x has U_mu(x) and then U_mu(x − mu), for mu = t, x, y, z.
    """
    site_offsets = 4 * np.arange(np.prod(spatial_extents)).reshape(spatial_extents[::-1]).T
    columns = [site_offsets + 3, site_offsets + 3 - 4 * site_offsets.size]
    for mu in range(3):
        columns += [site_offsets + mu, np.roll(site_offsets, 1, mu) + mu]
    return np.ravel(np.stack(columns, -1)[np.indices(spatial_extents).sum(0) % 2 != parity])
