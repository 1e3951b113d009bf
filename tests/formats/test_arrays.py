"""`.npy` and HDF5 files, whose axes the user names."""

import io
from importlib.util import find_spec

import numpy as np
import pytest
from formats.builders import encode_hdf5, encode_npy, encode_pyquda, generate_random_links
from hypothesis import given, settings
from hypothesis import strategies as st

from wilsonzoo import InputError, read_gauge
from wilsonzoo.formats import reordering

pytestmark = pytest.mark.filterwarnings("error")

LINKS = generate_random_links((4, 3, 4, 5), spread=0.2)
AXIS_NAMES = ["t", "z", "y", "x", "mu", "row", "col"]
STANDARD_AXES = " ".join(AXIS_NAMES)
CONTAINERS = {
    "npy": encode_npy,
    "Fortran order": lambda array: encode_npy(np.asfortranarray(array)),
    "HDF5": lambda array: encode_hdf5({"a/U": array, "beta": 6.0}),
    "chunks": lambda array: encode_hdf5({"U": array}, chunks=(2, 3, 2, 3, 2, 3, 2), compression="gzip"),
}


@settings(max_examples=60)
@given(
    axis_order=st.permutations(range(7)),
    direction_order=st.permutations(range(4)),
    container=st.sampled_from(list(CONTAINERS) if find_spec("h5py") else ["npy", "Fortran order"]),
    dtype=st.sampled_from(["<c8", ">c8", "<c16", ">c16"]),
    block_size=st.sampled_from([500, 2**16]),
)
def test_read_accepts_any_axis_order(read_field, axis_order, direction_order, container, dtype, block_size):
    array = np.ascontiguousarray(LINKS[..., direction_order, :, :].transpose(axis_order), dtype)
    axes = ",".join(AXIS_NAMES[axis] for axis in axis_order)
    directions = "".join("xyzt"[mu] for mu in direction_order)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reordering, "_BLOCK_ELEMENT_COUNT", block_size)
        field = read_field(CONTAINERS[container](array), axes=axes, directions=directions)
    assert np.array_equal(field.links, LINKS.astype(dtype))


@pytest.mark.parametrize("container", ["npy", "HDF5"])
@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (LINKS, {}, r"shape \(5, 4, 3, 4, 4, 3, 3\).*give `axes=`"),
        (LINKS, {"axes": "t z y mu x"}, "misnamed"),
        (LINKS, {"axes": "t z y x mu col row"}, "exchange row and col"),
        (LINKS, {"axes": "x y z t mu"}, 'directions="tzyx"'),
        (LINKS, {"axes": STANDARD_AXES, "directions": "xyz"}, "expected a permutation of xyzt"),
        (LINKS.real, {"axes": STANDARD_AXES}, "complex"),
        (LINKS[0, 0], {"axes": STANDARD_AXES}, "6 or 7 axes"),
        (LINKS[:0], {"axes": STANDARD_AXES}, "invalid extents"),
        (generate_random_links(nc=4), {"axes": STANDARD_AXES}, r"only SU\(2\) and SU\(3\)"),
    ],
)
def test_invalid_input_raises_input_error(read_field, container, array, options, cause):
    with pytest.raises(InputError, match=cause):
        read_field(CONTAINERS[container](array), **options)


def test_read_gauge_suggests_layout_key(path):
    with pytest.raises(InputError, match="did you mean 'axes'"):
        read_gauge(path, axis=STANDARD_AXES)


def test_read_does_not_unpickle_objects(read_field, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    with pytest.raises(InputError, match="got object"):
        read_field(encode_npy(np.full((1, 1, 1, 1, 4, 3, 3), Marker())), axes=STANDARD_AXES)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{}, {"chunks": True}])
def test_read_infers_pyquda_axes(read_field, options):
    field = read_field(encode_pyquda(LINKS, **options))
    assert field.format == "hdf5"
    assert np.array_equal(field.links, LINKS)


def test_read_requires_axes_for_other_direction_datasets(read_field):
    content = encode_hdf5({name: LINKS[..., mu, :, :].transpose(3, 2, 1, 0, 4, 5) for mu, name in enumerate("XYZT")})
    with pytest.raises(InputError, match="`axes=`"):
        read_field(content)
    assert np.array_equal(read_field(content, axes="x y z t").links, LINKS)


def test_dataset_option_selects_field(read_field):
    content = encode_hdf5({"cfg/1": LINKS.conj(), "cfg/2": LINKS})
    for name in None, "cfg":
        with pytest.raises(InputError, match="`dataset=`, one of 'cfg/1', 'cfg/2'"):
            read_field(content, axes=STANDARD_AXES, dataset=name)
    assert np.array_equal(read_field(content, axes=STANDARD_AXES, dataset="/cfg/2").links, LINKS)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("link", "not followed"), ("virtual", "virtual"), ("external", "external"), ("unwritten", "above the limit")],
)
def test_read_rejects_external_hdf5_data(read_field, tmp_path, kind, cause):
    h5py = pytest.importorskip("h5py")
    other_path = str(tmp_path / "other.h5")
    raw_path = tmp_path / "raw"
    (tmp_path / "other.h5").write_bytes(encode_hdf5({"U": LINKS}))
    raw_path.write_bytes(LINKS.tobytes())
    with h5py.File(stream := io.BytesIO(), "w") as file:
        if kind == "link":
            file["U"] = h5py.ExternalLink(other_path, "U")
        elif kind == "virtual":
            layout = h5py.VirtualLayout(LINKS.shape, LINKS.dtype)
            layout[...] = h5py.VirtualSource(other_path, "U", LINKS.shape)
            file.create_virtual_dataset("U", layout)
        elif kind == "external":
            file.create_dataset("U", LINKS.shape, LINKS.dtype, external=[(str(raw_path), 0, LINKS.nbytes)])
        else:
            file.create_dataset("U", (999, 999, 999, 999, 4, 3, 3), LINKS.dtype, chunks=(1, 1, 1, 9, 4, 3, 3))
    with pytest.raises(InputError, match=cause):
        read_field(stream.getvalue(), axes=STANDARD_AXES, dataset="U")
