import itertools

import numpy as np
import pytest
from formats.builders import encode_nersc, encode_rows, generate_random_links, unpack_words
from hypothesis import given, settings
from hypothesis import strategies as st

from wilsonzoo.errors import InputError
from wilsonzoo.formats import read_file, read_nersc_header, write_nersc

LINKS = generate_random_links()


@pytest.mark.parametrize("dims", [(2, 3, 4, 5), (11, 10, 9)])
@pytest.mark.parametrize("nc", [2, 3])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_read_accepts_every_variant(read_raw, dims, nc, dtype):
    links = generate_random_links(dims, nc, dtype)
    header_variants = [{}, {"FLOATING_POINT": f"IEEE{4 * links.itemsize}"}]
    if dtype == np.complex64:
        header_variants.append({"FLOATING_POINT": None})
    for reduced, byte_order, header_variant in itertools.product([False, True], "<>", header_variants):
        file = read_raw(encode_nersc(links, reduced, byte_order, **header_variant))
        assert (file.format, file.checksum, file.links.dtype) == ("NERSC", "NERSC", dtype)
        assert file.links.flags.c_contiguous and file.links.flags.writeable
        row_count = nc - 1 if reduced else nc
        assert encode_rows(file.links, row_count) == encode_rows(links, row_count)
        np.testing.assert_allclose(file.links, links, rtol=0, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("byte_order", "<>")
def test_read_infers_byte_order_without_checksum(read_raw, byte_order):
    links = np.broadcast_to(np.eye(3, dtype=np.complex64), (2, 2, 2, 2, 4, 3, 3))
    content = encode_nersc(links, True, byte_order, FLOATING_POINT="IEEE32", CHECKSUM=None)
    assert np.array_equal(read_raw(content).links, links)


def test_read_accepts_irregular_header(read_raw, path):
    keys = {"PLAQUETTE ": " 0.5 ", "LINK_TRACE": "-1.5e-05", "ENSEMBLE_ID": "", "note": '"a=b"'}
    file = read_raw(encode_nersc(LINKS, **keys) + b"\n")
    assert (file.plaquette, file.link_trace, file.advisory_plaquette) == (0.5, -1.5e-5, None)
    assert (file.header["ENSEMBLE_ID"], file.header["note"]) == ("", '"a=b"')
    assert read_nersc_header(path) == file.header
    assert np.array_equal(file.links, LINKS)


@pytest.mark.parametrize("value", ["0", "", None])
def test_read_ignores_placeholder_values(read_raw, value):
    file = read_raw(encode_nersc(LINKS, CHECKSUM=value, PLAQUETTE=value, LINK_TRACE=value))
    assert (file.checksum, file.plaquette, file.link_trace) == (None, None, None)


def test_read_detects_su2_with_su3_label(read_raw):
    links = generate_random_links(nc=2)
    file = read_raw(encode_nersc(links, DATATYPE="4D_SU3_GAUGE_3x3", PLAQUETTE=0.5, LINK_TRACE=0.2))
    assert np.array_equal(file.links, links)
    assert (file.plaquette, file.link_trace) == (0.5, pytest.approx(0.3))


@pytest.mark.parametrize("ninths", [2, 4, 6])
def test_read_rejects_truncation_to_size_of_other_layout(read_raw, ninths):
    with pytest.raises(InputError, match="truncated"):
        read_raw(encode_nersc(LINKS, CHECKSUM=None)[: -LINKS.nbytes * (9 - ninths) // 9])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"DATATYPE": "4D_SU4_GAUGE"}, "SU4.*supported formats"),
        ({"DATATYPE": "4D_SU3_GAUGE_SMALL"}, "GAUGE_SMALL.*supported formats"),
        ({"DATATYPE": "SITMO"}, "SITMO"),
        ({"DATATYPE": "\x1b[2J" * 1000}, "DATATYPE"),
        ({"DATATYPE": None}, "has no DATATYPE"),
        ({"DATATYPE": "4D_SU3_GAUGE"}, "too long"),
        ({"DIMENSION_2": None}, "has no DIMENSION_2"),
        *[({"DIMENSION_2": value}, "invalid DIMENSION_2") for value in (0, -3, "3.0", "²", "9" * 5000)],
        ({"DIMENSION_1": 999999999, "DIMENSION_2": 999999999}, "truncated"),
        ({"DIMENSION_4": 4, "CHECKSUM": None}, "too long"),
        ({"FLOATING_POINT": "VAX"}, "invalid FLOATING_POINT"),
        ({"FLOATING_POINT": "IEEE64LITTLE"}, "checksum mismatch"),
        ({"CHECKSUM": "xyz"}, "invalid CHECKSUM"),
        *[({"PLAQUETTE": value}, "invalid PLAQUETTE") for value in ("nan", "inf", "1e999", "0,5")],
    ],
)
def test_read_rejects_invalid_header(read_raw, changes, cause):
    with pytest.raises(InputError, match=cause):
        read_raw(encode_nersc(LINKS, **changes))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a log\n", "not a NERSC file"), (b"BEGIN_HEADER\n" + bytes(2**21), "no END_HEADER")],
    ids=["log", "endless"],
)
def test_read_nersc_header_rejects_invalid_file(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_nersc_header(path)


@settings(max_examples=30)
@given(
    dims=st.lists(st.integers(1, 7), min_size=3, max_size=4),
    nc=st.sampled_from([2, 3]),
    dtype=st.sampled_from([np.complex64, np.complex128]),
)
def test_write_and_read_round_trip(path, dims, nc, dtype):
    links = generate_random_links(dims, nc, dtype)
    write_nersc(path, np.asfortranarray(links), plaquette=0.25, link_trace=-0.125, header={"BETA": "6.0"})
    content = path.read_bytes()
    file = read_file(path)
    assert encode_rows(file.links, nc - 1) == encode_rows(links, nc - 1)
    np.testing.assert_allclose(file.links, links, rtol=0, atol=20 * np.finfo(dtype).eps)
    assert (file.checksum, file.plaquette, file.link_trace, file.header["BETA"]) == ("NERSC", 0.25, -0.125, "6.0")
    write_nersc(path, file.links, plaquette=0.25, link_trace=-0.125, header=file.header)
    assert path.read_bytes() == content


def test_write_produces_expected_bytes(path):
    header = {"SEQUENCE_NUMBER": "7", "SEED": "1", "CHECKSUM": "1", "FLOATING_POINT": "IEEE32"}
    write_nersc(path, LINKS, plaquette=0.5, link_trace=0.25, header=header)
    text, payload = path.read_bytes().split(b"END_HEADER\n")
    assert payload == encode_rows(LINKS, 2)
    assert text.decode().splitlines() == [
        "BEGIN_HEADER",
        "HDR_VERSION = 1.0",
        "STORAGE_FORMAT = 1.0",
        "DATATYPE = 4D_SU3_GAUGE",
        *[f"DIMENSION_{mu} = {mu + 1}" for mu in (1, 2, 3, 4)],
        f"CHECKSUM = {sum(unpack_words(payload, '>')) % 2**32:08x}",
        "LINK_TRACE = 0.250000000000000",
        "PLAQUETTE = 0.500000000000000",
        "FLOATING_POINT = IEEE64BIG",
        *[f"BOUNDARY_{mu} = PERIODIC" for mu in (1, 2, 3, 4)],
        "ENSEMBLE_ID = wilsonzoo",
        "ENSEMBLE_LABEL = wilsonzoo",
        "SEQUENCE_NUMBER = 7",
        "CREATOR = wilsonzoo",
        "SEED = 1",
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {"links": LINKS.real},
        {"links": LINKS[0]},
        {"links": LINKS[:0]},
        {"links": generate_random_links(nc=4)},
        {"plaquette": np.nan},
        {"header": {"A": "two\nlines"}},
        {"header": {"A=B": "c"}},
        {"header": {"A": "END_HEADER"}},
    ],
)
def test_write_rejects_invalid_arguments(tmp_path, changes):
    arguments = {"links": LINKS, "plaquette": 0.5, "link_trace": 0.1, "header": {}} | changes
    with pytest.raises(InputError):
        write_nersc(tmp_path / "cfg", **arguments)
    assert not list(tmp_path.iterdir())
