"""Atomic creation never replaces an existing file, with or without hard links."""

import errno
from pathlib import Path

import pytest
from helpers import draw_gauge_field

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.files import atomic_writer, write_atomically
from wilsonzoo.formats import write_nersc


@pytest.fixture(params=["hard_links", "no_hard_links"])
def path(request, tmp_path, monkeypatch):
    """A path in an empty directory, on a file system with or without hard links."""

    def reject_hard_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no_hard_links":
        monkeypatch.setattr(Path, "hardlink_to", reject_hard_link)
    return tmp_path / "file"


def test_write_atomically_reports_creation(path):
    assert write_atomically(path, b"first", replace=False)
    assert not write_atomically(path, b"second", replace=False)
    assert path.read_bytes() == b"first"
    assert write_atomically(path, b"third")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"third"]


def test_atomic_writer_keeps_concurrently_created_file(path):
    with pytest.raises(FileExistsError), atomic_writer(path, replace=False) as stream:
        stream.write(b"late")
        path.write_bytes(b"concurrent")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"concurrent"]


def test_convert_keeps_concurrently_created_file(path, monkeypatch):
    def write_concurrently(*arguments, **options):
        path.write_bytes(b"concurrent")
        write_nersc(*arguments, **options)

    monkeypatch.setattr("wilsonzoo.workflows.convert.write_nersc", write_concurrently)
    with pytest.raises(InputError, match="exists already"):
        wilsonzoo.convert(draw_gauge_field((2, 2, 2), 2), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"concurrent"]
