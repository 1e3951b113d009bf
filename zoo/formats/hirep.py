"""HiRep files: big-endian Nc, extents with time first and plaquette, then the links as `[t, x, y, z, mu]`."""

import struct
from functools import partial
from io import BufferedIOBase

import numpy as np

from wilsonzoo.formats.common import (
    MAX_EXTENT,
    GaugeFile,
    Links,
    ReadOptions,
    get_remaining_size,
    is_plausible_plaquette,
    read_exactly,
)
from wilsonzoo.formats.payload import Storage, select_storage
from wilsonzoo.formats.reordering import fill_links, read_block

HEADER_STRUCTS = struct.Struct(">5id"), struct.Struct(">4id")
"""For four and for three dimensions. GLU writes the latter."""


def _find_header_struct(prefix: bytes) -> struct.Struct | None:
    """Return the first of `HEADER_STRUCTS` that decodes `prefix` to plausible values, or None."""
    for header_struct in HEADER_STRUCTS:
        if header_struct.size > len(prefix):
            continue
        nc, *extents, plaquette = header_struct.unpack_from(prefix)
        if nc > 1 and all(0 < value <= MAX_EXTENT for value in (nc, *extents)) and is_plausible_plaquette(plaquette):
            return header_struct
    return None


def matches_format(prefix: bytes, file_size: int) -> bool:
    return _find_header_struct(prefix) is not None


def read_stream(stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
    header_struct = _find_header_struct(stream.read(HEADER_STRUCTS[0].size)) or HEADER_STRUCTS[0]
    stream.seek(0)
    header = read_exactly(stream, header_struct.size, "the HiRep header")
    nc, time_extent, *spatial_extents, plaquette = header_struct.unpack(header)
    dims = (*spatial_extents, time_extent)
    row_counts = [2, 1] if nc == 2 else [nc]
    candidates = [Storage(dims, nc, row_count, ">c16") for row_count in row_counts]
    storage = select_storage(stream, get_remaining_size(stream), candidates)
    links = options.allocate_links(storage.shape, storage.dtype)
    mu_axis = len(dims)
    axis_indices = [0, *range(mu_axis - 1, 0, -1), mu_axis, mu_axis + 1, mu_axis + 2]
    direction_indices = [*range(1, len(dims)), 0]
    fill_links(links, axis_indices, direction_indices, partial(read_block, stream, storage, -1))
    if _has_schroedinger_padding(links):
        links = links[1:-1]
        _fill_boundary_links(links[0, ..., :-1, :, :])
    return GaugeFile(links, "HiRep", plaquette=plaquette)


def _is_padding(links: Links) -> bool:
    """Return whether the matrices `[..., row, col]` are all zero or all the identity."""
    return not links.any() or bool((links == np.eye(links.shape[-1])).all())


def _has_schroedinger_padding(links: Links) -> bool:
    """Return whether `links` are a Schrödinger functional of extent T, stored as the T + 2 slices from −1 to T.

    The links at time −1 and the temporal links at T are unused. HiRep sets them to the identity, and its openQCD
    converter to zero. The times 0 to T − 1 are those that openQCD stores.
    """
    return (
        len(links) > 3 and _is_padding(links[-1, ..., -1, :, :]) and _is_padding(links[0]) and not _is_padding(links[2])
    )


def _fill_boundary_links(spatial_links: Links) -> None:
    """Set the zero matrices in `spatial_links`, `[(z,) y, x, mu, row, col]` at time 0, to the boundary value.

    HiRep's openQCD converter writes the constant boundary value on only half of these links.
    """
    for U in np.moveaxis(spatial_links, -3, 0):
        is_stored = U.any(axis=(-2, -1))
        stored_links = U[is_stored]
        if len(stored_links) and (stored_links == stored_links[0]).all():
            U[~is_stored] = stored_links[0]
