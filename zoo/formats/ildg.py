"""The ILDG writer. It includes the SciDAC records that readers based on QIO require."""

import html
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from wilsonzoo.files import atomic_writer
from wilsonzoo.formats.common import Links
from wilsonzoo.formats.lime import EMPTY_LOGICAL_FILE_NAME, MAGIC, RECORD_HEADER_STRUCT, compute_scidac_checksums
from wilsonzoo.formats.payload import CHECKSUM_PERIOD, encode_chunks
from wilsonzoo.formats.writing import check_writable, format_header_lines
from wilsonzoo.schemas.layout import get_direction_names

_MESSAGE_BEGIN_FLAG = 0x8000
_MESSAGE_END_FLAG = 0x4000
_FLAGS_BY_RECORD_TYPE = {
    "scidac-private-file-xml": _MESSAGE_BEGIN_FLAG,
    "scidac-file-xml": _MESSAGE_END_FLAG,
    "scidac-private-record-xml": _MESSAGE_BEGIN_FLAG,
    "scidac-checksum": _MESSAGE_END_FLAG,
}


def write_ildg(path: Path, links: Links, *, plaquette: float, link_trace: float, header: Mapping[str, str]) -> None:
    """Write an ILDG file atomically, with all rows and in the precision of `links`.

    The arguments are those of `write_nersc`.
    """
    check_writable(path, links, plaquette, link_trace, header)
    dimension_count, nc = links.shape[-3:-1]
    dims = links.shape[:-3][::-1]
    precision_code = "F" if links.itemsize == 8 else "D"
    file_elements = {
        "version": 1.1,
        "spacetime": dimension_count,
        "dims": "".join(f"{extent} " for extent in dims),
        "volfmt": 0,
    }
    record_elements = {
        "version": 1.1,
        "date": "unknown",
        "recordtype": 0,
        "datatype": f"QDP_{precision_code}{nc}_ColorMatrix",
        "precision": precision_code,
        "colors": nc,
        "spins": 1,
        "typesize": nc * nc * links.itemsize,
        "datacount": dimension_count,
    }
    usqcd_elements = {"version": 1.0, "plaq": f"{plaquette:.15f}", "linktr": f"{link_trace:.15f}", "info": "wilsonzoo"}
    ildg_elements = {
        "version": 1.0 if nc == 3 else 1.2,
        "field": f"su{nc}gauge",
        "precision": 4 * links.itemsize,
        **{f"l{axis}": extent for axis, extent in zip(get_direction_names(dimension_count), dims, strict=True)},
    }
    metadata = {
        "scidac-private-file-xml": _encode_xml("scidacFile", file_elements),
        "scidac-file-xml": _encode_xml("info", {"wilsonzooHeader": format_header_lines(header)}),
        "scidac-private-record-xml": _encode_xml("scidacRecord", record_elements),
        "scidac-record-xml": _encode_xml("usqcdInfo", usqcd_elements),
        "ildg-format": _encode_xml("ildgFormat", ildg_elements, ' xmlns="http://www.lqcd.org/ildg"'),
        "ildg-data-lfn": header.get("ILDG_LFN", EMPTY_LOGICAL_FILE_NAME).encode(),
    }
    with atomic_writer(path) as stream:
        for record_type, content in metadata.items():
            _write_record(stream, record_type, len(content), [content])
        _write_record(stream, "ildg-binary-data", links.nbytes, (chunk.data for chunk in encode_chunks(links, nc)))
        checksum_xml = _encode_checksum_xml(links)
        _write_record(stream, "scidac-checksum", len(checksum_xml), [checksum_xml])


def _encode_xml(root_tag: str, elements: Mapping[str, object], attributes: str = "") -> bytes:
    """Return an XML document whose root, with `attributes`, has one child for each item of `elements`."""
    children = "".join(f"<{tag}>{html.escape(str(value))}</{tag}>" for tag, value in elements.items())
    return f'<?xml version="1.0" encoding="UTF-8"?><{root_tag}{attributes}>{children}</{root_tag}>'.encode()


def _write_record(stream: BinaryIO, record_type: str, size: int, chunks: Iterable[bytes | memoryview]) -> None:
    """Write a LIME record of `chunks`, which have `size` bytes in total, padded to a multiple of 8 bytes."""
    flags = _FLAGS_BY_RECORD_TYPE.get(record_type, 0)
    stream.write(RECORD_HEADER_STRUCT.pack(MAGIC, 1, flags, size, record_type.encode()))
    stream.writelines(chunks)
    stream.write(bytes(-size % 8))


def _encode_checksum_xml(links: Links) -> bytes:
    """Return the content of the `scidac-checksum` record for `links`."""
    volume = math.prod(links.shape[:-3])
    reduced_words = np.zeros((min(volume, CHECKSUM_PERIOD), links.nbytes // volume // 4), np.uint32)
    for chunk in encode_chunks(links, links.shape[-1]):
        reduced_words[: len(chunk)] ^= chunk.reshape(len(chunk), -1).view(">u4")
    suma, sumb = compute_scidac_checksums(reduced_words, volume)
    return _encode_xml("scidacChecksum", {"version": 1.0, "suma": f"{suma:x}", "sumb": f"{sumb:x}"})
