import json
from pathlib import Path

import numpy as np
import pytest
from formats.builders import (
    build_ildg_records,
    encode_lime,
    encode_nersc,
    encode_npy,
    encode_openqcd,
    generate_random_links,
)
from typer.testing import CliRunner

from wilsonzoo import GaugeField, InputError, read_gauge
from wilsonzoo.cli.files import app
from wilsonzoo.formats import read_file
from wilsonzoo.workflows import convert as workflow
from wilsonzoo.workflows.convert import convert

pytestmark = pytest.mark.filterwarnings("error")

LINKS = generate_random_links((2, 4, 2, 4), spread=0.2)
WILSON_HEADER = {"ACTION": "wilson", "FERMIONS": "none", "BETA": "5.85"}


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cfg").write_bytes(encode_nersc(LINKS))
    return Path("cfg")


def list_file_names():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize(("dims", "nc"), [((5, 6, 7, 9), 3), ((5, 3, 4), 2)])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_convert_preserves_links_and_header(source, dims, nc, dtype):
    links = generate_random_links(dims, nc, dtype)
    keys = WILSON_HEADER | {"SEQUENCE_NUMBER": "7", "NOTE": "a <b> & é = c"}
    source.write_bytes(encode_nersc(links, **keys))
    convert(source, "new/a.lime")
    convert("new/a.lime", "b")
    for name, expected in ("new/a.lime", ("ILDG", "SciDAC")), ("b", ("NERSC", "NERSC")):
        file = read_file(Path(name))
        assert (file.format, file.checksum, file.links.dtype) == (*expected, dtype)
        assert np.array_equal(file.links, links)
        assert keys.items() <= file.header.items()
        assert read_gauge(name).wilson_beta == 5.85
    assert build_ildg_records(links)["ildg-binary-data"] in Path("new/a.lime").read_bytes()


@pytest.mark.parametrize(("precision", "dtype"), [(32, np.complex64), (64, np.complex128)])
def test_convert_applies_precision_and_drop_row(precision, dtype):
    field = GaugeField.from_array(LINKS.astype(np.complex64), "t z y x mu", wilson_beta=6.0)
    convert(field, "out", precision=precision, drop_row=True)
    file = read_file(Path("out"))
    assert (file.links.dtype, file.header["DATATYPE"]) == (dtype, "4D_SU3_GAUGE")
    assert (read_gauge("out").fingerprint, read_gauge("out").wilson_beta) == (field.fingerprint, 6.0)


@pytest.mark.parametrize(("name", "number"), [("H101r000n012", "12"), ("cfg.h", "1"), ("cfg.12.bz2", "12")])
def test_convert_takes_sequence_number_from_file_name(source, name, number):
    convert(source.rename(name), "out")
    assert read_file(Path("out")).header["SEQUENCE_NUMBER"] == number


def test_convert_preserves_beta_and_lfn_without_marking_action(source):
    notes = {"xlf-info": b" beta = 3.90, kappa = 0.16", "ildg-data-lfn": b"lfn://ldg/cfg.1\0"}
    source.write_bytes(encode_lime(build_ildg_records(LINKS) | notes))
    convert(source, "out", to="ILDG")
    assert read_file(Path("out")).header == {"BETA": "3.90", "ILDG_LFN": "lfn://ldg/cfg.1"}
    assert read_gauge("out").wilson_beta is None


@pytest.mark.parametrize("options", [{"to": "ildg"}, {"drop_row": True}])
def test_convert_preserves_open_boundary(source, options):
    links = LINKS.copy()
    links[-1, ..., 3, :, :] = 0
    source.write_bytes(encode_openqcd(links))
    convert(source, "out", **options)
    assert (read_gauge("out").boundary, read_file(Path("out")).header["BOUNDARY_4"]) == ("open", "OPEN")


@pytest.mark.parametrize(
    ("header", "options", "cause"),
    [
        ({}, {"to": "milc"}, "`to=` must be"),
        ({}, {"precision": 16}, "`precision=` must be"),
        ({}, {"to": "ildg", "drop_row": True}, "NERSC only"),
        ({}, {"wilson_beta": float("nan")}, "β must be"),
        ({"PLAQUETTE": 0.9}, {}, "header states plaquette"),
        (WILSON_HEADER, {"wilson_beta": 6.0}, "made at β = 5.85"),
        ({"BETA": "2.13"}, {"wilson_beta": 6.0}, "header states β = 2.13"),
        ({"ACTION": "iwasaki"}, {"wilson_beta": 6.0}, "ACTION = iwasaki"),
    ],
)
def test_failed_convert_creates_no_file(source, header, options, cause):
    source.write_bytes(encode_nersc(LINKS, **header))
    with pytest.raises(InputError, match=cause):
        convert(source, "out", **options)
    assert list_file_names() == ["cfg"]


def test_convert_does_not_overwrite_concurrent_output(source, monkeypatch):
    def write_with_concurrent_output(path, *_, **__):
        path.write_text("ours")
        Path("out").write_text("theirs")

    monkeypatch.setattr(workflow, "write_nersc", write_with_concurrent_output)
    for output_path in source, "out":
        with pytest.raises(InputError, match="exists already"):
            convert(source, output_path)
    assert (list_file_names(), Path("out").read_text(), source.read_bytes()) == (
        ["cfg", "out"],
        "theirs",
        encode_nersc(LINKS),
    )


def test_convert_works_without_hard_links(source, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", raise_permission_error)
    convert(source, "out")
    assert list_file_names() == ["cfg", "out"]
    assert np.array_equal(read_gauge("out").links, LINKS)


def test_convert_and_inspect_commands(source):
    def run_command(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    source.write_bytes(encode_npy(np.roll(LINKS, 1, 4)))
    layout_options = "--axes", "t,z,y,x,mu", "--directions", "txyz", "--dims", "2x4x2x4", "--group", "su3"
    assert "SU(3) on 2x4x2x4" in run_command("convert", "cfg", "-o", "out.ildg", "--wilson-beta", "6", *layout_options)
    before = json.loads(run_command("inspect", "cfg", "--json", *layout_options))
    after = json.loads(run_command("inspect", "out.ildg", "--json"))
    assert (before["format"], before["boundary"]) == ("npy", "periodic")
    assert after == before | {"format": "ILDG", "checksum": "SciDAC", "wilson_beta": 6.0}
