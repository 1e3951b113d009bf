"""Format detection by content, since file names follow no convention.

To add a format, write a module that implements `FormatReader` and list it in `READERS` and `FORMATS`.
"""

from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import Protocol

import numpy as np

from wilsonzoo.errors import InputError
from wilsonzoo.formats import hdf5, hirep, lime, milc, nersc, npy, openqcd, yang_mills
from wilsonzoo.formats.common import GaugeFile, ReadOptions, build_unsupported_error, get_remaining_size, open_file
from wilsonzoo.formats.compression import DecompressingReader, detect_codec, open_decompressed
from wilsonzoo.schemas.layout import FileLayout


class FormatReader(Protocol):
    """The interface of a module that reads one file format."""

    def matches_format(self, prefix: bytes, file_size: int) -> bool:
        """Return whether a file that starts with `prefix` has this format. `file_size` is 0 if it is unknown."""

    def read_stream(self, stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
        """Read a file of this format from `stream`, which is seekable and at position 0."""


# Formats with a magic number come first.
READERS: list[FormatReader] = [nersc, lime, milc, npy, hdf5, yang_mills, openqcd, hirep]
PREFIX_BYTES = 512


def _find_reader(prefix: bytes, file_size: int) -> FormatReader | None:
    return next((reader for reader in READERS if reader.matches_format(prefix, file_size)), None)


@np.errstate(all="ignore")
def read_file(path: Path, layout: FileLayout | None = None, *, single: bool = False) -> GaugeFile:
    """Read a gauge file and verify its checksum.

    The caller must check finiteness, unitarity, and the plaquette and link trace of the header.

    Args:
        path: A file in any supported format, plain or compressed.
        layout: The description of a file without metadata.
        single: Whether to round the links to complex64. Otherwise they keep the stored precision.

    Raises:
        InputError: For any invalid file. The message is one line that starts with `path`.
    """
    layout = layout or FileLayout()
    with open_file(path) as source, open_decompressed(source) as stream:
        prefix = stream.read(PREFIX_BYTES)
        stream.seek(0)
        if not prefix:
            raise InputError("is empty")
        reader = _find_reader(prefix, get_remaining_size(stream))
        if not reader:
            cause = "the format is not recognised" if any(prefix) else "starts with zero-filled bytes"
            raise build_unsupported_error(cause)
        file = reader.read_stream(stream, ReadOptions(layout, single))
        for name, actual in ("dims", file.links.shape[-4::-1]), ("group", f"SU({file.links.shape[-1]})"):
            if getattr(layout, name) not in (None, actual):
                raise InputError(f"`{name}=` is {getattr(layout, name)}, but the file has {actual}")
    return file


def is_gauge_file(path: Path) -> bool:
    """Return whether `path` is a gauge file in a supported format, plain or compressed, valid or not.

    A file whose compressed stream or array header is unreadable counts as one, so that `read_file` reports the cause.
    Only the first bytes are decompressed, except in HDF5 files, whose metadata can be at any offset.

    Raises:
        InputError: If the file cannot be opened, so that it is never omitted from an ensemble silently.
    """
    if not path.is_file():
        return False
    with open_file(path) as source:
        try:
            codec = detect_codec(source)
            if codec is None:
                return _has_gauge_content(source, get_remaining_size(source))
            return _has_gauge_content(BufferedReader(DecompressingReader(source, codec), PREFIX_BYTES), file_size=0)
        except InputError:
            return True


def _has_gauge_content(stream: BufferedReader, file_size: int) -> bool:
    """Return whether `stream` contains a gauge field. `file_size` is its length in bytes, or 0 if that is unknown."""
    prefix = stream.peek()[:PREFIX_BYTES]
    reader = _find_reader(prefix, file_size)
    if reader is npy:
        return npy.contains_links(stream)
    if reader is hdf5:
        return hdf5.contains_links(stream)
    return reader is not None and not nersc.RNG_STATE_PATTERN.search(prefix)
