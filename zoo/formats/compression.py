"""Gauge files compressed with gzip, bzip2, xz or Zstandard, detected by their magic numbers."""

import importlib
import shutil
import tempfile
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader, RawIOBase
from typing import NamedTuple

from wilsonzoo.errors import InputError

MAX_COMPRESSION_RATIO = 8
"""Thermalised links compress by at most about 3.5, for SU(2) matrices widened from single precision."""
SMALL_PAYLOAD_BYTES = 2**26
"""Decompressed size up to which any compression ratio is accepted."""


class Codec(NamedTuple):
    """A compression format, the standard-library module that reads it, and the prefixes that identify it."""

    name: str
    module_name: str
    magic_numbers: tuple[bytes, ...]


CODECS = [
    Codec("gzip", "gzip", (b"\x1f\x8b",)),
    Codec("bzip2", "bz2", (b"BZh",)),
    Codec("xz", "lzma", (b"\xfd7zXZ\0",)),
    # pzstd starts its output with a skippable frame.
    Codec("Zstandard", "compression.zstd", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")),
]


def get_size_limit(compressed_size: int) -> int:
    """Return the largest accepted size in bytes of links that were compressed to `compressed_size` bytes."""
    return max(MAX_COMPRESSION_RATIO * compressed_size, SMALL_PAYLOAD_BYTES)


def detect_codec(stream: BufferedReader) -> Codec | None:
    """Return the codec of `stream`, or None if it is not compressed. The position of `stream` does not change."""
    prefix = stream.peek()
    return next((codec for codec in CODECS if prefix.startswith(codec.magic_numbers)), None)


class DecompressingReader(RawIOBase):
    """The decompressed content of `source`, for sequential reading. Invalid data raise `InputError`.

    The compression ratio is checked after each read, so a decompression bomb fails early. Stored sizes, such as
    gzip's ISIZE (modulo 2³²), are not used.
    """

    def __init__(self, source: BufferedReader, codec: Codec) -> None:
        try:
            module = importlib.import_module(codec.module_name)
        except ImportError:
            raise InputError(
                f"{codec.name} data require the module {codec.module_name}, which this Python lacks:"
                " decompress the file first"
            ) from None
        self._source = source
        self._codec = codec
        self._decompressor = module.open(source, "rb")
        self._output_size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        try:
            byte_count: int = self._decompressor.readinto1(buffer)
        except EOFError:
            raise InputError(f"truncated {self._codec.name} file: the compressed stream has no end marker") from None
        except Exception as error:  # Each codec has its own exception types.
            raise InputError(f"corrupt {self._codec.name} file: {error}") from None
        self._output_size += byte_count
        if self._output_size > get_size_limit(self._source.tell()):
            raise InputError(
                f"the {self._codec.name} compression ratio exceeds the limit of {MAX_COMPRESSION_RATIO}"
                f" ({self._source.tell()} bytes expand to {self._output_size}): decompress the file first"
            )
        return byte_count


@contextmanager
def open_decompressed(stream: BufferedReader) -> Iterator[BufferedIOBase]:
    """Yield `stream` if it is not compressed, and otherwise an unnamed temporary file with its decompressed content.

    The readers require the exact size and random access, which would otherwise take several decompression passes.
    """
    codec = detect_codec(stream)
    if codec is None:
        yield stream
        return
    try:
        with tempfile.TemporaryFile() as temporary_file:
            shutil.copyfileobj(DecompressingReader(stream, codec), temporary_file)
            temporary_file.seek(0)
            yield temporary_file
    except OSError as error:
        raise InputError(
            f"cannot decompress to a temporary file: {error.strerror}; set TMPDIR to a directory with free space"
        ) from error
