import numpy as np
import pytest
from formats.builders import (
    build_ildg_records,
    build_scidac_records,
    encode_lime,
    encode_rows,
    encode_xml,
    generate_random_links,
)

from wilsonzoo.errors import InputError

LINKS = generate_random_links()
ILDG_RECORDS = build_ildg_records(LINKS)
SCIDAC_RECORDS = build_scidac_records(LINKS)
COMBINED_RECORDS = SCIDAC_RECORDS | ILDG_RECORDS | {"scidac-binary-data": None}


@pytest.mark.parametrize("dims", [(2, 3, 4, 5), (5, 3, 4)])
@pytest.mark.parametrize("nc", [2, 3])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_read_accepts_every_variant(read_raw, dims, nc, dtype):
    links = generate_random_links(dims, nc, dtype)
    variants = [
        ("ILDG", build_ildg_records(links)),
        ("ILDG", build_ildg_records(links, True)),
        ("SciDAC", build_scidac_records(links)),
    ]
    for name, records in variants:
        file = read_raw(encode_lime(records))
        assert (file.format, file.checksum, file.links.dtype, file.header) == (name, "SciDAC", dtype, {})
        np.testing.assert_allclose(file.links, links, rtol=0, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("volume", [1, 898, 899, 900, 1798, 1799, 3000])
def test_reduced_checksum_equals_per_site_checksum(read_raw, volume):
    links = generate_random_links((volume, 1, 1), nc=2)
    file = read_raw(encode_lime(build_ildg_records(links)))
    assert file.checksum == "SciDAC"
    assert np.array_equal(file.links, links)


def test_read_ignores_record_order_and_unknown_records(read_raw):
    file = read_raw(encode_lime({"foreign": b"\xff<lx>9</lx>", **dict(reversed(COMBINED_RECORDS.items()))}))
    assert (file.format, file.checksum) == ("ILDG", "SciDAC")
    assert np.array_equal(file.links, LINKS)


@pytest.mark.parametrize("record", [None, encode_xml(suma=0, sumb=0), b"\xff unreadable"])
def test_read_accepts_missing_checksum(read_raw, record):
    file = read_raw(encode_lime(ILDG_RECORDS | {"scidac-checksum": record}))
    assert file.checksum is None
    assert np.array_equal(file.links, LINKS)


@pytest.mark.parametrize("record_type", ["ildg-format", "scidac-private-file-xml", "scidac-private-record-xml"])
@pytest.mark.parametrize("text", [b"\xff\xfe<<", encode_xml(lx=0, ly=3, lz="?", dims="0 0 0 0", precision=0, colors=0)])
def test_read_falls_back_to_other_metadata_records(read_raw, record_type, text):
    assert np.array_equal(read_raw(encode_lime(COMBINED_RECORDS | {record_type: text})).links, LINKS)


@pytest.mark.parametrize("changes", [{"field": "su3gauge"}, {"field": None}, {"field": None, "precision": None}])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_read_infers_su2_from_size(read_raw, changes, dtype):
    links = generate_random_links(nc=2, dtype=dtype)
    assert np.array_equal(read_raw(encode_lime(build_ildg_records(links, **changes))).links, links)


@pytest.mark.parametrize(
    ("record", "expected_plaquette"),
    [
        ({"xlf-info": b"plaquette = 0.75\n trajectory nr = 3"}, 0.75),
        ({"scidac-record-xml": encode_xml(plaq="7.5e-01", linktr=0.1)}, 0.75),
        ({"grid-format": encode_xml(plaquette=0.75)}, 0.75),
        ({"grid-format": encode_xml(plaquette=0)}, None),
        ({"xlf-info": b"plaquette = nan"}, None),
    ],
)
def test_read_parses_advisory_plaquette(read_raw, record, expected_plaquette):
    file = read_raw(encode_lime(record | ILDG_RECORDS))
    assert (file.advisory_plaquette, file.plaquette, file.link_trace) == (expected_plaquette, None, None)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ({"ildg-binary-data": ILDG_RECORDS["ildg-binary-data"]}, "no readable metadata: give `dims="),
        (ILDG_RECORDS | {"ildg-binary-data": None}, "0 ILDG or SciDAC data records"),
        (ILDG_RECORDS | SCIDAC_RECORDS, "2 ILDG or SciDAC data records"),
        (COMBINED_RECORDS | build_ildg_records(LINKS, lx=3, ly=2), "x extent is 3 in the ILDG record but 2"),
        (build_scidac_records(LINKS, volfmt=1), "multi-file"),
        (build_ildg_records(generate_random_links(nc=4)), r"SU\(4\).*supported formats"),
        (build_scidac_records(generate_random_links(nc=4)), r"SU\(4\).*supported formats"),
        (build_ildg_records(LINKS, field="sp4gauge"), "sp4gauge"),
        (build_ildg_records(LINKS, rows=1), "rows per SU.*got 1"),
        (build_ildg_records(LINKS, rows=2), "too long"),
        (build_ildg_records(LINKS, lz=None), "too long"),
        (build_ildg_records(LINKS, lx=999999999, lt=999999999), "truncated"),
        (
            ILDG_RECORDS | {"scidac-checksum": ILDG_RECORDS["scidac-checksum"].replace(b"sumb", b"sumc")},
            "checksum mismatch",
        ),
        (ILDG_RECORDS | {"ildg-binary-data": LINKS[::-1].astype(">c16").tobytes()}, "checksum mismatch"),
    ],
)
def test_invalid_input_raises_input_error(read_raw, records, cause):
    with pytest.raises(InputError, match=cause):
        read_raw(encode_lime(records))


@pytest.mark.parametrize("nc", [2, 3])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_dims_option_describes_file_without_metadata(read_field, nc, dtype):
    links = generate_random_links((4, 4, 4, 8), nc, dtype, spread=0.2)
    content = encode_lime({"ildg-binary-data": encode_rows(links)})
    assert np.array_equal(read_field(content, dims=(4, 4, 4, 8), group=f"su{nc}").links, links)
    with pytest.raises(InputError, match=r"`group=` is SU\(.\), but the file has"):
        read_field(content, dims=(4, 4, 4, 8), group=f"su{5 - nc}")
    with pytest.raises(InputError, match="seam at z"):
        read_field(content, dims=(4, 4, 8, 4))
    with pytest.raises(InputError, match="the axes or the extents are misnamed"):
        read_field(encode_lime({"ildg-binary-data": encode_rows(LINKS)}), dims=(2, 3, 4, 5))


def test_read_rejects_dims_that_contradict_metadata(read_field):
    with pytest.raises(InputError, match=r"`dims=` is \(5, 4, 3, 2\), but the file has \(2, 3, 4, 5\)"):
        read_field(encode_lime(ILDG_RECORDS), dims=(5, 4, 3, 2))


def test_read_limits_record_count(read_raw):
    with pytest.raises(InputError, match="more than 1000 LIME records"):
        read_raw(encode_lime({"note": b""}) * 1001)
