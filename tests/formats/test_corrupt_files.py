"""Corrupt, truncated and unreadable files."""

import os
from pathlib import Path

import numpy as np
import pytest
from formats.builders import (
    build_ildg_records,
    build_scidac_records,
    encode_lime,
    encode_milc,
    encode_nersc,
    generate_random_links,
)

from wilsonzoo.errors import InputError
from wilsonzoo.formats import is_gauge_file, read_file

pytestmark = pytest.mark.filterwarnings("error")

LINKS = generate_random_links((2, 1, 1, 3), dtype=np.complex64)
ENCODERS = {
    "nersc": encode_nersc,
    "nersc-reduced": lambda links: encode_nersc(links, True, "<", FLOATING_POINT=None),
    "ildg": lambda links: encode_lime(build_ildg_records(links)),
    "scidac": lambda links: encode_lime(build_scidac_records(links)),
    "milc": encode_milc,
}
parametrize_formats = pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)


@parametrize_formats
def test_read_rejects_flipped_bit(read_raw, encode):
    content = bytearray(encode(LINKS))
    content[-500] ^= 1
    with pytest.raises(InputError, match="checksum mismatch"):
        read_raw(content)


@parametrize_formats
def test_read_rejects_truncated_file(read_raw, encode):
    content = encode(LINKS)
    for size in range(13, len(content) - 300, 37):
        with pytest.raises(InputError, match=r"truncated|0 ILDG or SciDAC data records"):
            read_raw(content[:size])


@parametrize_formats
@pytest.mark.parametrize("intact_fraction", [0, 0.6])
def test_read_rejects_zero_filled_file(read_raw, encode, intact_fraction):
    content = encode(LINKS)
    with pytest.raises(InputError, match="zero-filled"):
        read_raw(content[: int(intact_fraction * len(content))].ljust(len(content), b"\0"))


def test_read_rejects_zero_filled_file_without_checksum(read_raw):
    with pytest.raises(InputError, match="zero-filled"):
        read_raw(encode_nersc(LINKS, CHECKSUM=None)[:-400] + bytes(400))


@parametrize_formats
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_read_file_returns_non_finite_links_without_warnings(read_raw, encode, value):
    links = LINKS.copy()
    links.flat[0] = value
    assert np.array_equal(read_raw(encode(links)).links[..., :2, :], links[..., :2, :], equal_nan=True)


def test_read_rejects_non_gauge_paths(tmp_path):
    (tmp_path / "empty").touch()
    np.save(tmp_path / "plaquettes.npy", np.ones(9))
    (tmp_path / "log").write_text("plaquette 0.59\n")
    (tmp_path / "rng").write_bytes(encode_nersc(LINKS, DATATYPE="RANLUX48"))
    (tmp_path / "directory").mkdir()
    os.mkfifo(tmp_path / "pipe")
    causes = {
        "empty": "is empty",
        "plaquettes.npy": "6 or 7 axes",
        "log": "not recognised; the supported formats are",
        "rng": "RANLUX48",
        "directory": "is a directory",
        "pipe": "not a regular file",
        "missing": "No such file",
    }
    for name, cause in causes.items():
        assert not is_gauge_file(tmp_path / name)
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_file(tmp_path / name)


@parametrize_formats
def test_is_gauge_file_accepts_truncated_header(path, encode):
    path.write_bytes(encode(LINKS)[:20])
    assert is_gauge_file(path)


@pytest.mark.parametrize("function", [read_file, is_gauge_file])
def test_permission_error_raises_input_error(path, monkeypatch, function):
    def raise_permission_error(*_):
        raise PermissionError(13, "Permission denied")

    path.touch()
    monkeypatch.setattr(Path, "open", raise_permission_error)
    with pytest.raises(InputError, match="cannot be read: Permission denied"):
        function(path)
