"""NERSC archive files: a text header of `KEY = value` lines, then the links."""

import re
from collections.abc import Callable, Mapping
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from wilsonzoo.errors import InputError
from wilsonzoo.files import atomic_writer
from wilsonzoo.formats.common import (
    GaugeFile,
    Links,
    ReadOptions,
    build_unsupported_error,
    get_remaining_size,
    open_file,
    parse_float,
    parse_hexadecimal,
    parse_positive_integer,
    quote_text,
    verify_checksum,
)
from wilsonzoo.formats.compression import open_decompressed
from wilsonzoo.formats.payload import Storage, encode_chunks, read_links, select_storage
from wilsonzoo.formats.writing import check_writable, format_header_lines

MAGIC = b"BEGIN_HEADER"
RNG_STATE_PATTERN = re.compile(rb"DATATYPE *= *(RANLUX48|MT19937|SITMO)")
"""Grid saves the state of its random-number generators with the same header as its configurations."""
MAX_HEADER_BYTES = 2**20
DTYPE_CANDIDATES = {
    "IEEE32BIG": [">c8"],
    "IEEE64BIG": [">c16"],
    "IEEE32LITTLE": ["<c8"],
    "IEEE64LITTLE": ["<c16"],
    "IEEE32": [">c8", "<c8"],
    "IEEE64": [">c16", "<c16"],
}
"""By FLOATING_POINT. Codes disagree on the byte order if the value does not include it."""


def matches_format(prefix: bytes, file_size: int) -> bool:
    return prefix.startswith(MAGIC)


def read_stream(stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
    header = _read_header(stream)
    candidates = _build_storage_candidates(header)
    expected_checksum = _parse_optional_key(header, "CHECKSUM", parse_hexadecimal) or 0
    plaquette = _parse_optional_key(header, "PLAQUETTE", parse_float) or None
    link_trace = _parse_optional_key(header, "LINK_TRACE", parse_float) or None
    storage = select_storage(stream, get_remaining_size(stream), candidates)
    if link_trace and storage.nc != candidates[0].nc:
        link_trace *= candidates[0].nc / storage.nc  # A writer that mislabels the group divides by the label's Nc.
    links, words = read_links(stream, storage, np.add, options)
    checksum_name = verify_checksum("NERSC", [expected_checksum], [int(words.sum(dtype=np.uint32))])
    return GaugeFile(links, "NERSC", checksum_name, plaquette, link_trace, header=header)


def read_nersc_header(path: Path) -> dict[str, str]:
    """Return the header of the NERSC file `path`, without validating the links. A repeated key has its last value."""
    with open_file(path) as source, open_decompressed(source) as stream:
        return _read_header(stream)


def _read_header(stream: BufferedIOBase) -> dict[str, str]:
    if stream.read(len(MAGIC)) != MAGIC:
        raise InputError(f"not a NERSC file: expected it to start with {MAGIC.decode()}")
    header: dict[str, str] = {}
    while line := stream.readline(MAX_HEADER_BYTES - stream.tell()):
        key, separator, value = map(str.strip, line.decode(errors="replace").partition("="))
        if separator:
            header[key] = value
        elif key == "END_HEADER":
            return header
    raise InputError(f"the NERSC header is truncated or corrupt: no END_HEADER in {stream.tell()} bytes")


def _parse_required_key[T](header: Mapping[str, str], key: str, parse_value: Callable[[str], T | None]) -> T:
    """Return `parse_value(header[key])`. Raise `InputError` if `key` is missing or the result is None."""
    if key not in header:
        raise InputError(f"the NERSC header has no {key}")
    value = parse_value(header[key])
    if value is None:
        raise InputError(f"the NERSC header has an invalid {key}: {quote_text(header[key])}")
    return value


def _parse_optional_key[T](header: Mapping[str, str], key: str, parse_value: Callable[[str], T | None]) -> T | None:
    """Return None if `key` is missing or empty, and otherwise the result of `_parse_required_key`."""
    return _parse_required_key(header, key, parse_value) if header.get(key) else None


def _build_storage_candidates(header: Mapping[str, str]) -> list[Storage]:
    """Return the storage formats that are consistent with `header`."""
    datatype = _parse_required_key(header, "DATATYPE", str)
    match = re.fullmatch(r"(?P<dimension_count>[34])D_SU(?P<nc>[23])_GAUGE(?P<all_rows>_\2x\2)?", datatype)
    if not match:
        raise build_unsupported_error(f"NERSC DATATYPE {quote_text(datatype)} is not supported")
    nc = int(match["nc"])
    row_count = nc if match["all_rows"] else nc - 1
    dimension_keys = [f"DIMENSION_{mu + 1}" for mu in range(int(match["dimension_count"]))]
    dims = tuple(_parse_required_key(header, key, parse_positive_integer) for key in dimension_keys)
    dtypes = _parse_optional_key(header, "FLOATING_POINT", DTYPE_CANDIDATES.get) or DTYPE_CANDIDATES["IEEE32"]
    return [Storage(dims, nc, row_count, dtype) for dtype in dtypes]


def write_nersc(
    path: Path, links: Links, *, plaquette: float, link_trace: float, header: Mapping[str, str], all_rows: bool = False
) -> None:
    """Write a big-endian NERSC file atomically, in the precision of `links`.

    Args:
        path: The file to create or replace.
        links: SU(Nc) matrices `[t, (z,) y, x, mu, row, col]`.
        plaquette: The mean of Re tr / Nc over the plaquettes.
        link_trace: The mean of Re tr / Nc over the links.
        header: Additional keys. They override the defaults, but never the keys that describe the stored links,
            so the header of another file can be passed unchanged.
        all_rows: Whether to store the last row of each link, which readers can reconstruct up to rounding.
    """
    check_writable(path, links, plaquette, link_trace, header)
    dimension_count, nc = links.shape[-3:-1]
    row_count = nc if all_rows else nc - 1
    datatype_suffix = f"_{nc}x{nc}" if all_rows else ""
    checksum = sum(int(chunk.view(">u4").sum(dtype=np.uint32)) for chunk in encode_chunks(links, row_count))
    payload_header = {
        "DATATYPE": f"{dimension_count}D_SU{nc}_GAUGE{datatype_suffix}",
        **{f"DIMENSION_{mu + 1}": str(extent) for mu, extent in enumerate(links.shape[:-3][::-1])},
        "CHECKSUM": f"{checksum % 2**32:08x}",
        "LINK_TRACE": f"{link_trace:.15f}",
        "PLAQUETTE": f"{plaquette:.15f}",
        "FLOATING_POINT": f"IEEE{4 * links.itemsize}BIG",
    }
    full_header = {
        "HDR_VERSION": "1.0",
        "STORAGE_FORMAT": "1.0",
        **payload_header,
        **{f"BOUNDARY_{mu + 1}": "PERIODIC" for mu in range(dimension_count)},
        "ENSEMBLE_ID": "wilsonzoo",
        "ENSEMBLE_LABEL": "wilsonzoo",
        "SEQUENCE_NUMBER": "1",  # Grid requires this key, and GLU rejects the value 0.
        "CREATOR": "wilsonzoo",
        **{key: value for key, value in header.items() if key not in payload_header},
    }
    with atomic_writer(path) as stream:
        stream.write(f"BEGIN_HEADER\n{format_header_lines(full_header)}END_HEADER\n".encode())
        stream.writelines(chunk.data for chunk in encode_chunks(links, row_count))
