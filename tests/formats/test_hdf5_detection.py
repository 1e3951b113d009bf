"""Detection of HDF5 gauge files, with and without h5py."""

import gzip
import sys

import numpy as np
import pytest
from formats import builders

from wilsonzoo import InputError
from wilsonzoo.formats import is_gauge_file
from wilsonzoo.formats.hdf5 import MAGIC

LINKS = builders.generate_random_links(spread=0.2)


def test_read_reports_missing_h5py(read_field, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"HDF5 files require h5py.*pip install h5py.*Python 3\.14"):
        read_field(MAGIC + bytes(999))
    assert np.array_equal(read_field(builders.encode_nersc(LINKS)).links, LINKS)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize(
    ("datasets", "expected"),
    [
        ({"U": LINKS}, True),
        ({"U": LINKS[0, ..., :3, :2, :2].astype(">c8")}, True),
        ({"history": np.random.default_rng(0).random(10**5), "run/1/U": LINKS}, True),
        ({name: LINKS[..., mu, :, :] for mu, name in enumerate("XYZT")}, True),
        ({"correlator": LINKS[0, 0]}, False),
        ({"loops": LINKS.real}, False),
    ],
)
def test_is_gauge_file_is_independent_of_h5py(path, monkeypatch, datasets, expected, libver, options):
    plain_content = builders.encode_hdf5(datasets, libver=libver, **options)
    for content in plain_content, gzip.compress(plain_content, 1):
        path.write_bytes(content)
        assert is_gauge_file(path) == expected
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "h5py", None)
            assert is_gauge_file(path) == expected
