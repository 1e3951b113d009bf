"""Properties of every format: exact links, bounded memory, detection, and `InputError` for corrupt content."""

import random
import tracemalloc

import numpy as np
import pytest
from formats import builders
from formats.builders import build_ildg_records, build_scidac_records, encode_lime, generate_random_links
from hypothesis import given, settings
from hypothesis import strategies as st

from wilsonzoo import InputError
from wilsonzoo.ensembles.discovery import list_gauge_files
from wilsonzoo.formats import read_file
from wilsonzoo.schemas.layout import FileLayout

pytestmark = pytest.mark.filterwarnings("error")

AXES = "t z y x mu"
ENCODERS = {
    "nersc": builders.encode_nersc,
    "nersc-reduced": lambda links: builders.encode_nersc(links, True, "<", FLOATING_POINT="IEEE64"),
    "ildg": lambda links: encode_lime(build_ildg_records(links)),
    "scidac": lambda links: encode_lime(build_scidac_records(links)),
    "milc": lambda links: builders.encode_milc(links.astype(np.complex64)),
    "openqcd": builders.encode_openqcd,
    "hirep": builders.encode_hirep,
    "hirep-quaternions": lambda links: builders.encode_hirep(links, quaternions=True),
    "yang-mills": builders.encode_yang_mills,
    "npy": builders.encode_npy,
    "hdf5": lambda links: builders.encode_hdf5({"U": links}),
    "hdf5-pyquda": lambda links: builders.encode_pyquda(links, compression="gzip"),
}
parametrize_formats = pytest.mark.parametrize("name", ENCODERS)


def generate_format_links(name, dims=(2, 2, 2, 2), nc=3):
    """Return random links, with `dims` and `nc` adjusted to what the format `name` supports."""
    if name in ("milc", "openqcd", "hdf5-pyquda"):
        dims = (*dims, 2)[:4]
        nc = 3
    if name == "openqcd":
        dims = [extent + extent % 2 for extent in dims]
    return generate_random_links(dims, 2 if name == "hirep-quaternions" else nc, spread=0.2)


@parametrize_formats
@settings(max_examples=12)
@given(dims=st.lists(st.integers(1, 6), min_size=3, max_size=4), nc=st.sampled_from([2, 3]))
def test_read_returns_written_links_in_both_precisions(read_field, name, dims, nc):
    links = generate_format_links(name, dims, nc)
    content = ENCODERS[name](links)
    axes = AXES if links.ndim == 7 else "t y x mu"
    field = read_field(content, axes=axes)
    single = read_field(content, axes=axes, single=True)
    assert name.startswith(field.format)
    np.testing.assert_allclose(field.links, links, rtol=0, atol=1e-7 if name == "milc" else 1e-14)
    np.testing.assert_allclose(single.links, links, rtol=0, atol=3e-7)
    assert (single.links.itemsize, single.fingerprint) == (8, field.fingerprint)


@pytest.mark.parametrize("name", [name for name in ENCODERS if name not in ("nersc", "scidac", "milc", "hdf5-pyquda")])
def test_single_precision_read_limits_peak_memory(path, name):
    links = np.tile(generate_format_links(name), (8, 8, 8, 8, 1, 1, 1))
    path.write_bytes(
        builders.encode_nersc(links, True, CHECKSUM=None) if name == "nersc-reduced" else ENCODERS[name](links)
    )
    tracemalloc.start()
    try:
        file = read_file(path, FileLayout(axes=AXES), single=True)
        assert tracemalloc.get_traced_memory()[1] < links.nbytes / 2 + 5e6
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(file.links, links, rtol=0, atol=3e-7)


@parametrize_formats
def test_directory_listing_includes_truncated_files(read_field, tmp_path, name):
    content = ENCODERS[name](generate_format_links(name))
    files = {
        "cfg.9": content,
        "cfg.10": content[:50],
        "other": content[: len(content) // 2 + 100],
        "log": b"plaquette 0.59\n",
        "plaquettes.npy": builders.encode_npy(np.ones(9)),
    }
    for file_name, file_content in files.items():
        (tmp_path / file_name).write_bytes(file_content)
    assert [path.name for path in list_gauge_files([tmp_path]).paths] == ["cfg.9", "cfg.10", "other"]
    with pytest.raises(InputError, match="truncated"):
        read_field(files["other"], axes=AXES)


def corrupt_bytes(valid_content, rng):
    content = bytearray(valid_content)
    for _ in range(rng.choice([1, 1, 1, 3])):
        start = rng.randrange(rng.choice([30, 200, 2000, len(valid_content)]))
        length = rng.choice([0, 1, 1, 1, 1, 4, 8, len(valid_content)])
        alphabet = rng.choice([range(256), range(9), b"0123456789", b"\0", b"\xff", b"<>/=\n -.,()'"])
        content[start : start + length] = rng.choices(alphabet, k=rng.choice([min(length, 8)] * 3 + [0, 1]))
    return content


@parametrize_formats
def test_read_rejects_corruption_that_changes_links(read_field, name):
    """Without a checksum, corruption that leaves a link unitary is undetectable."""
    rng = random.Random(0)
    valid_content = ENCODERS[name](generate_format_links(name))
    expected = read_field(valid_content, axes=AXES).links
    rejection_count = 0
    tolerance = 2e-4 if name.startswith(("openqcd", "hirep", "npy", "hdf5")) else 0
    tolerance = tolerance**0.5 if name == "hirep-quaternions" else tolerance  # Only their norm is constrained.
    for attempt in range(300):
        try:
            assert (
                read_field(corrupt_bytes(valid_content, rng), axes=AXES).links - expected
            ).abs().max() <= tolerance, attempt
        except InputError:
            rejection_count += 1
    assert 100 < rejection_count < 300


@parametrize_formats
@settings(max_examples=25)
@given(prefix_size=st.integers(0, 200), suffix=st.binary(max_size=300))
def test_read_rejects_random_bytes_after_valid_prefix(read_field, name, prefix_size, suffix):
    with pytest.raises(InputError):
        read_field(ENCODERS[name](generate_format_links(name))[:prefix_size] + suffix, axes=AXES)


@pytest.mark.parametrize(
    "content",
    [
        builders.encode_openqcd(generate_format_links("openqcd")).replace(b"\2\0\0\0", b"\0\x40\0\0", 4),
        builders.encode_hirep(generate_format_links("hirep")).replace(b"\0\0\0\2", b"\0\0\x40\0", 4),
        builders.encode_yang_mills(generate_format_links("yang-mills")).replace(b"2 ", b"999999999 ", 4),
        builders.encode_npy(generate_format_links("npy")).replace(b"2, ", b"9999, ", 4).replace(b" " * 12, b"", 1),
    ],
    ids=["openqcd", "hirep", "yang-mills", "npy"],
)
def test_read_checks_size_before_allocation(read_field, content):
    with pytest.raises(InputError, match="truncated file: "):
        read_field(content, axes=AXES)


@pytest.mark.parametrize("encode", [builders.encode_hirep, builders.encode_yang_mills])
def test_read_names_unsupported_group(read_field, encode):
    with pytest.raises(InputError, match=r"contains SU\(5\) links"):
        read_field(encode(generate_random_links(nc=5)))


def test_read_verifies_md5_and_hirep_plaquette(read_field):
    links = generate_format_links("hirep")
    with pytest.raises(InputError, match="MD5 checksum mismatch"):
        read_field(builders.encode_yang_mills(links)[:-1] + b"?")
    with pytest.raises(InputError, match="the header states plaquette"):
        read_field(builders.encode_hirep(links, builders.compute_plaquette(links) + 3e-6))
