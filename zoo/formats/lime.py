"""ILDG and SciDAC files: a sequence of LIME records, one with the links and others with metadata."""

import html
import os
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Mapping
from io import BufferedIOBase

import numpy as np

from wilsonzoo.errors import InputError
from wilsonzoo.formats.common import (
    GaugeFile,
    ReadOptions,
    build_size_error,
    build_unsupported_error,
    get_remaining_size,
    parse_float,
    parse_hexadecimal,
    parse_positive_integer,
    quote_text,
    read_exactly,
    verify_checksum,
)
from wilsonzoo.formats.payload import (
    CHECKSUM_PERIOD,
    Storage,
    Words,
    compute_rotated_checksums,
    read_links,
    reject_larger_groups,
    select_storage,
)
from wilsonzoo.schemas.layout import get_direction_names

MAGIC = bytes.fromhex("456789ab")
RECORD_HEADER_STRUCT = struct.Struct(">4sHHQ128s")
DATA_RECORD_TYPES = ("ildg-binary-data", "scidac-binary-data")
MAX_METADATA_BYTES = 2**16
MAX_RECORD_COUNT = 1000
EMPTY_LOGICAL_FILE_NAME = "lfn://"
DTYPE_BY_PRECISION = {"32": ">c8", "64": ">c16", "F": ">c8", "D": ">c16"}


def matches_format(prefix: bytes, file_size: int) -> bool:
    return prefix.startswith(MAGIC)


def read_stream(stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
    metadata, data_records = _scan_records(stream)
    if len(data_records) != 1:
        raise build_unsupported_error(f"the LIME file has {len(data_records)} ILDG or SciDAC data records, expected 1")
    payload_offset, payload_size = data_records[0]
    stream.seek(payload_offset)
    metadata_dims = _parse_dims(metadata["ildg-format"], metadata["scidac-private-file-xml"])
    dims = metadata_dims or options.layout.dims
    if not dims:
        reject_larger_groups(stream, payload_size)
        raise InputError("the LIME file has no readable metadata: give `dims=x,y,z,t` (and optionally `group=`)")
    storage = select_storage(stream, payload_size, _build_storage_candidates(metadata, dims))
    links, words = read_links(stream, storage, np.bitwise_xor, options)
    checksum_xml = metadata["scidac-checksum"]
    expected_checksums = [parse_hexadecimal(_find_element_text(checksum_xml, tag)) or 0 for tag in ("suma", "sumb")]
    return GaugeFile(
        links,
        "SciDAC" if metadata["scidac-private-file-xml"] and not metadata["ildg-format"] else "ILDG",
        verify_checksum("SciDAC", expected_checksums, compute_scidac_checksums(words, storage.volume)),
        advisory_plaquette=_find_advisory_plaquette(metadata),
        header=_extract_header(metadata),
        direction_indices=None if metadata_dims else range(len(dims)),
    )


def _scan_records(stream: BufferedIOBase) -> tuple[Mapping[str, str], list[tuple[int, int]]]:
    """Return the text of each metadata record by type ("" if absent), and the offset and size of each data record."""
    metadata: dict[str, str] = defaultdict(str)
    data_records: list[tuple[int, int]] = []
    for _ in range(MAX_RECORD_COUNT + 1):
        if get_remaining_size(stream) <= 0:
            return metadata, data_records
        offset = stream.tell()
        header = read_exactly(stream, RECORD_HEADER_STRUCT.size, "a LIME record header")
        magic, _, _, size, padded_type = RECORD_HEADER_STRUCT.unpack(header)
        if magic != MAGIC:
            raise InputError(f"{'corrupt' if any(magic) else 'zero-filled'} at byte {offset}: expected a LIME record")
        record_type = padded_type.partition(b"\0")[0].decode(errors="replace")
        if size > get_remaining_size(stream):
            raise build_size_error(f"the record {quote_text(record_type)}", size, get_remaining_size(stream))
        if record_type in DATA_RECORD_TYPES:
            data_records.append((stream.tell(), size))
        else:
            metadata[record_type] = stream.read(min(size, MAX_METADATA_BYTES)).decode(errors="replace")
        stream.seek(offset + RECORD_HEADER_STRUCT.size + size)
        stream.seek(-size % 8, os.SEEK_CUR)
    raise InputError(f"has more than {MAX_RECORD_COUNT} LIME records")


def _find_element_text(xml: str, tag: str) -> str:
    """Return the text of the element `tag` in `xml`, or "". Many writers emit XML that a parser would reject."""
    match = re.search(f"<{tag}>([^<]*)</", xml)
    return match[1].strip() if match else ""


def _build_storage_candidates(metadata: Mapping[str, str], dims: tuple[int, ...]) -> list[Storage]:
    """Return the storage formats that are consistent with `metadata`. ILDG values take precedence over SciDAC ones."""
    ildg_xml = metadata["ildg-format"]
    record_xml = metadata["scidac-private-record-xml"]
    if parse_positive_integer(_find_element_text(metadata["scidac-private-file-xml"], "volfmt")):
        raise InputError("is part of a multi-file SciDAC set; only single files are supported")
    group = re.fullmatch("(su|sp|so|u)([0-9]{1,3})gauge", _find_element_text(ildg_xml, "field"))
    if group and group[1] != "su":
        raise build_unsupported_error(f"the ILDG field {quote_text(group[0])} is not supported")
    nc = int(group[2]) if group else parse_positive_integer(_find_element_text(record_xml, "colors")) or 3
    row_count = parse_positive_integer(_find_element_text(ildg_xml, "rows")) or nc
    for xml in ildg_xml, record_xml:
        if dtype := DTYPE_BY_PRECISION.get(_find_element_text(xml, "precision")):
            return [Storage(dims, nc, row_count, dtype)]
    return [Storage(dims, nc, row_count, dtype) for dtype in (">c8", ">c16")]


def _parse_dims(ildg_xml: str, scidac_xml: str) -> tuple[int, ...] | None:
    """Return the extents x, y, (z,) t from the two records, or None if they are incomplete."""
    extents = {
        axis: extent for axis in "xyzt" if (extent := parse_positive_integer(_find_element_text(ildg_xml, f"l{axis}")))
    }
    scidac_extents = [parse_positive_integer(text) for text in _find_element_text(scidac_xml, "dims").split()]
    if len(scidac_extents) in (3, 4):
        for axis, extent in zip(get_direction_names(len(scidac_extents)), scidac_extents, strict=True):
            if extent and extents.setdefault(axis, extent) != extent:
                raise InputError(
                    f"the {axis} extent is {extents[axis]} in the ILDG record but {extent} in the SciDAC record"
                )
    return tuple(extents[axis] for axis in "xyzt" if axis in extents) if extents.keys() >= set("xyt") else None


def compute_scidac_checksums(reduced_words: Words, volume: int) -> list[int]:
    """Return `suma` and `sumb`, the rotated checksums of the CRC32 of each of `volume` sites.

    `reduced_words`, `[site, word]`, is the XOR over sites whose indices are equal modulo `CHECKSUM_PERIOD`. This is
    sufficient, as such sites have the same rotations and a CRC is affine: crc(a) ^ crc(b) = crc(a ^ b) ^ crc(0).
    """
    crcs = np.array([zlib.crc32(site_words) for site_words in reduced_words.astype(">u4")], np.uint32)
    site_counts = (volume - 1 - np.arange(len(reduced_words))) // CHECKSUM_PERIOD + 1
    crcs[site_counts % 2 == 0] ^= zlib.crc32(bytes(reduced_words[0].nbytes))
    return compute_rotated_checksums(crcs)


def _extract_header(metadata: Mapping[str, str]) -> dict[str, str]:
    """Return the header keys that `write_ildg` stored, the logical file name, and β from tmLQCD's `xlf-info`."""
    lines = html.unescape(_find_element_text(metadata["scidac-file-xml"], "wilsonzooHeader")).splitlines()
    header = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
    if beta_match := re.search(r"\bbeta *= *([0-9]+(\.[0-9]*)?)", metadata["xlf-info"]):
        header["BETA"] = beta_match[1]
    logical_file_name = metadata["ildg-data-lfn"].strip("\0 \n")
    if logical_file_name not in ("", EMPTY_LOGICAL_FILE_NAME):
        header["ILDG_LFN"] = logical_file_name
    return header


def _find_advisory_plaquette(metadata: Mapping[str, str]) -> float | None:
    """Return the first nonzero plaquette in the free-form records of `metadata`, or None."""
    texts = [
        _find_element_text(metadata["scidac-record-xml"], "plaq"),
        _find_element_text(metadata["grid-format"], "plaquette"),
        *re.findall(r"plaquette *= *([-+.\w]+)", metadata["xlf-info"]),
    ]
    return next(filter(None, map(parse_float, texts)), None)
