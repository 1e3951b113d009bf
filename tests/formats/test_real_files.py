"""Files written by other lattice codes, against the numbers in their manifest."""

import json

import pytest
import torch

from wilsonzoo import InputError, read_gauge
from wilsonzoo.ensembles.discovery import list_gauge_files
from wilsonzoo.formats import read_file
from wilsonzoo.schemas.layout import FileLayout

pytestmark = pytest.mark.filterwarnings("error")

EXPECTED_ERRORS = {
    "limebare_latticeqcdjl_su4_f64_4x4x4x4.ildg": r"contains SU\(4\) links",
    "glu_su2_8x6x4_b3.75.nersc_small": "GAUGE_SMALL",
    "bad_link_order.oqcd": r"plaquette = 0\.573937.*give 0\.035687.*DDalphaAMG",
}
FORMAT_NAMES = {"lime,": "ildg", "bonati": "yang-mills"}
WITHOUT_CHECKSUM = "nersc_converted", "ildg_foreign", "limebare", "hirep", "npy", "openqcd"


def test_real_files_match_manifest(gauge_files):
    manifest = json.loads((gauge_files / "manifest.json").read_text())["files"]
    assert {path.name for path in list_gauge_files([gauge_files]).paths} == {entry["file"] for entry in manifest}
    for entry in manifest:
        path = gauge_files / entry["file"]
        layout = None
        if path.name in EXPECTED_ERRORS:
            with pytest.raises(InputError, match=EXPECTED_ERRORS[path.name]):
                read_gauge(path)
            continue
        name = entry["format"].split()[0].lower()
        if name in ("npy", "lime,"):
            with pytest.raises(InputError, match="`axes=`" if name == "npy" else "`dims=.*`group=`"):
                read_gauge(path)
            layout = FileLayout(axes="mu,t,z,y,x,a,b", dims=entry["dims"], group=entry["group"])
        field = read_gauge(path, layout)
        checksum = read_file(path, layout).checksum
        metadata = field.format, field.group, list(field.dims), field.boundary
        assert metadata == (FORMAT_NAMES.get(name, name), entry["group"], entry["dims"], "periodic"), path
        assert (checksum is None) == (path.name.startswith(WITHOUT_CHECKSUM) or name == "hirep"), path
        expected = [entry[key] for key in field.averages._fields[1:]]
        tolerance = 1e-8 if field.links.dtype == torch.complex64 else 1e-12
        assert field.averages[1:] == pytest.approx(expected, abs=tolerance), path
        assert read_gauge(path, layout, single=True).fingerprint == field.fingerprint, path


@pytest.mark.parametrize(
    "names",
    [
        ("glu_su3_4x6x8x10_b5.8.ildg", "glu_su3_4x6x8x10_b5.8.hirep"),
        ("ildg_chroma_su3_f64_weakfield_4x4x4x8.lime", "npy_mu_t_z_y_x_su3_weakfield_4x4x4x8.npy"),
    ],
)
def test_links_are_equal_across_formats(gauge_files, names):
    assert torch.equal(*(read_gauge(gauge_files / name, axes="mu t z y x").links for name in names))
