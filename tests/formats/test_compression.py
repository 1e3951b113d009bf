"""Compressed gauge files."""

import bz2
import gzip
import lzma
import sys
import tempfile

import numpy as np
import pytest
from formats import builders
from formats.test_any_format import AXES, ENCODERS, generate_format_links, parametrize_formats

from wilsonzoo import InputError
from wilsonzoo.formats import compression, is_gauge_file, read_nersc_header

pytestmark = pytest.mark.filterwarnings("error")

COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "Zstandard": lambda content: pytest.importorskip("compression.zstd").compress(content),
}
parametrize_codecs = pytest.mark.parametrize("codec", COMPRESSORS)
NERSC_CONTENT = builders.encode_nersc(builders.generate_random_links((4, 4, 4, 4)))


@pytest.fixture
def decompressed_sizes(monkeypatch):
    """Return a list that records the number of bytes of each read from a decompressor."""
    sizes = []
    readinto = compression.DecompressingReader.readinto

    def record_size(reader, buffer):
        sizes.append(readinto(reader, buffer))
        return sizes[-1]

    monkeypatch.setattr(compression.DecompressingReader, "readinto", record_size)
    return sizes


@parametrize_formats
@parametrize_codecs
def test_compressed_file_equals_plain_file(read_field, path, name, codec):
    content = ENCODERS[name](generate_format_links(name))
    expected = read_field(content, axes=AXES)
    actual = read_field(COMPRESSORS[codec](content), axes=AXES)
    assert is_gauge_file(path)
    assert (actual.format, actual.fingerprint) == (expected.format, expected.fingerprint)
    assert np.array_equal(actual.links, expected.links)


def test_read_ignores_gzip_size_field(read_field, path):
    """With several members, as with more than 4 GiB, the last ISIZE is not the size of the content."""
    field = read_field(gzip.compress(NERSC_CONTENT[:100]) + gzip.compress(NERSC_CONTENT[100:]))
    assert read_nersc_header(path)["DIMENSION_4"] == "4"
    assert field.fingerprint == read_field(NERSC_CONTENT).fingerprint


@parametrize_codecs
def test_is_gauge_file_decompresses_only_prefix(path, codec, decompressed_sizes):
    path.write_bytes(COMPRESSORS[codec](NERSC_CONTENT))
    assert is_gauge_file(path)
    assert 0 < sum(decompressed_sizes) <= 512


@parametrize_codecs
@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"plaquette 0.59\n" * 999,
        builders.encode_npy(np.ones(9)),
        NERSC_CONTENT.replace(b"4D_SU3_GAUGE_3x3", b"SITMO"),
    ],
    ids=["empty", "log", "npy", "rng"],
)
def test_is_gauge_file_rejects_other_compressed_content(path, codec, content):
    path.write_bytes(COMPRESSORS[codec](content))
    assert not is_gauge_file(path)


def test_is_gauge_file_rejects_unfinished_compressed_log(path):
    path.write_bytes(gzip.compress(b"plaquette 0.59\n")[:-8])
    assert not is_gauge_file(path)


@parametrize_codecs
@pytest.mark.parametrize("size", [12, 5000, -2])
def test_read_rejects_truncated_stream(read_raw, path, codec, size):
    with pytest.raises(InputError, match=f"truncated {codec} file"):
        read_raw(COMPRESSORS[codec](NERSC_CONTENT)[:size])
    assert is_gauge_file(path)


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "xz"])
@pytest.mark.parametrize("offset", [20, 5000, -6])
def test_read_rejects_corrupt_stream(read_raw, codec, offset):
    content = bytearray(COMPRESSORS[codec](NERSC_CONTENT))
    content[offset] ^= 0xFF
    with pytest.raises(InputError, match=f"corrupt {codec} file"):
        read_raw(content)


def test_read_stops_decompression_bomb_early(read_raw, decompressed_sizes):
    bomb = gzip.compress(NERSC_CONTENT) + gzip.compress(bytes(2**22)) * 2**12
    with pytest.raises(InputError, match="compression ratio exceeds the limit of 8"):
        read_raw(bomb)
    assert sum(decompressed_sizes) < compression.SMALL_PAYLOAD_BYTES + 2**21


def test_read_reports_unusable_temporary_directory(read_raw, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(InputError, match="TMPDIR"):
        read_raw(gzip.compress(NERSC_CONTENT))


def test_read_reports_missing_codec_module(read_raw, monkeypatch):
    monkeypatch.setitem(sys.modules, "lzma", None)
    with pytest.raises(InputError, match="xz data require the module lzma"):
        read_raw(lzma.compress(NERSC_CONTENT))
