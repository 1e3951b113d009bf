"""The construction and validation of a `GaugeField`, and the detection of its boundary."""

import numpy as np
import pytest
import torch
from helpers import draw_gauge_field, draw_group_elements
from hypothesis import given, settings
from hypothesis import strategies as st

from wilsonzoo import GaugeField, InputError

FIELD = draw_gauge_field((3, 4, 5, 6), 3, spread=0.3)
STANDARD_AXES = "t z y x mu row col"


def randomize_gauge(links):
    g = draw_group_elements(links.shape[:4], 3, seed=1)
    return torch.stack([g @ links[..., mu, :, :] @ g.roll(-1, 3 - mu).mH for mu in range(4)], -3)


RANDOM_GAUGE_LINKS = randomize_gauge(FIELD.links)


@pytest.mark.parametrize(
    ("axes", "permutation"),
    [
        (STANDARD_AXES, (0, 1, 2, 3, 4, 5, 6)),
        ("mu,x,y,z,t", (4, 3, 2, 1, 0, 5, 6)),
        (("b", "a", "t", "x", "y", "z", "mu"), (6, 5, 0, 3, 2, 1, 4)),
    ],
)
@pytest.mark.parametrize(
    "convert", [lambda t: t, lambda t: t.numpy().astype(">c16"), lambda t: t.conj().resolve_conj().conj()]
)
def test_from_array_reorders_named_axes(axes, permutation, convert):
    field = GaugeField.from_array(convert(FIELD.links.permute(permutation)), axes=axes)
    assert field.dims == (3, 4, 5, 6)
    assert torch.equal(field.links, FIELD.links)


def test_from_array_copies_three_dimensional_links():
    expected = draw_gauge_field((4, 5, 3), 2)
    array = expected.links.numpy().copy()
    field = GaugeField.from_array(array, "t y x mu")
    array[:] = 0
    assert (field.group, field.dims, field.fingerprint) == ("SU(2)", (4, 5, 3), expected.fingerprint)


def test_from_array_detects_direction_order():
    with pytest.raises(InputError, match=r"directions.*txyz"):
        GaugeField.from_array(RANDOM_GAUGE_LINKS.roll(1, -3), STANDARD_AXES)
    assert torch.equal(
        GaugeField.from_array(RANDOM_GAUGE_LINKS.roll(1, -3), STANDARD_AXES, directions="txyz").links,
        RANDOM_GAUGE_LINKS,
    )


def modify_link(transform):
    links = FIELD.links.numpy().copy()
    links[2, 1, 1, 1, 3] = transform(links[2, 1, 1, 1, 3])
    return links


@pytest.mark.parametrize(
    ("links", "axes", "message"),
    [
        (modify_link(lambda U: U * np.nan), STANDARD_AXES, "NaN"),
        (modify_link(lambda U: U * 0), STANDARD_AXES, r"not in SU\(3\).*time slice 2"),
        (modify_link(lambda U: U * 1.001), STANDARD_AXES, r"not in SU\(3\)"),
        (modify_link(lambda U: U * 1j), STANDARD_AXES, r"not in SU\(3\)"),
        (FIELD.links.real, STANDARD_AXES, "complex"),
        (FIELD.links, "t z y y mu row col", "once"),
        (FIELD.links, "mu z y x t row col", "mu has length 6"),
        (np.zeros((2, 2, 2, 2, 4, 4, 4), complex), STANDARD_AXES, r"not SU\(2\) or SU\(3\)"),
    ],
)
def test_invalid_input_raises_input_error(links, axes, message):
    with pytest.raises(InputError, match=message):
        GaugeField.from_array(links, axes)


def test_fingerprint_depends_on_links_but_not_precision():
    assert GaugeField(FIELD.links.cfloat()).fingerprint == FIELD.fingerprint
    assert GaugeField(FIELD.links.roll(1, 0)).fingerprint != FIELD.fingerprint


def test_from_array_rejects_transposed_matrices_and_wrong_directions():
    with pytest.raises(InputError, match="exchange row and col"):
        GaugeField.from_array(RANDOM_GAUGE_LINKS.mT, STANDARD_AXES)
    with pytest.raises(InputError, match='directions="ytxz"'):
        GaugeField.from_array(RANDOM_GAUGE_LINKS[..., [1, 3, 0, 2], :, :], STANDARD_AXES, directions="zxty")


def apply_boundary(kind, links=RANDOM_GAUGE_LINKS):
    """Return a copy of `links` with the boundary `kind` in time, as openQCD stores it."""
    links = links.clone()
    if kind == "open":
        links[-1, ..., -1, :, :] = 0
    if kind in ("fixed", "fixed and seam"):
        links[0, ..., :-1, :, :] = torch.tensor([0.3j, -0.1j, -0.2j], dtype=links.dtype).exp().diag()
    if kind in ("seam", "fixed and seam"):
        links[-1, ..., -1, :, :] = draw_group_elements(links.shape[1:-3], links.shape[-1], seed=7)
    return links


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize(
    ("kind", "boundary"),
    [("open", "open"), ("fixed", "schroedinger"), ("seam", "schroedinger"), ("fixed and seam", "schroedinger")],
)
def test_boundary_detection_is_gauge_invariant_and_rejects_other_slices(kind, boundary, dtype):
    for links in apply_boundary(kind, FIELD.links), randomize_gauge(apply_boundary(kind, FIELD.links)):
        assert GaugeField(links.to(dtype)).boundary == boundary
        with pytest.raises(InputError, match=r"(t = [12]|along t on time slice 1).*misnamed"):
            GaugeField(links.to(dtype).roll(2, 0))
        with pytest.raises(InputError, match=r"(at|along) y.*misnamed"):
            GaugeField.from_array(links.to(dtype), "y z t x mu", directions="xtzy")


def test_open_boundary_allows_low_adjacent_plaquettes():
    links = draw_gauge_field((10, 10, 10, 8), 3, spread=0.1).links.clone()
    links[[0, -2], ..., -1, :, :] = draw_group_elements((2, 10, 10, 10), 3, seed=2, spread=0.4)
    assert GaugeField(apply_boundary("open", links)).boundary == "open"
    with pytest.raises(InputError, match="seam at t = 0"):
        GaugeField(links)


def test_averages_include_zero_links():
    field = GaugeField(apply_boundary("open"))
    assert field.temporal_plaquettes == pytest.approx([*GaugeField(RANDOM_GAUGE_LINKS).temporal_plaquettes[:-1], 0])
    assert field.averages.plaquette_temporal == pytest.approx(np.mean(field.temporal_plaquettes))


@settings(max_examples=150)
@given(
    dims=st.lists(st.integers(1, 6), min_size=3, max_size=4),
    colours=st.sampled_from([2, 3]),
    spread=st.sampled_from([0, 1e-5, 3e-4, 1e-3, 3e-3, 0.1, 0.4, 1, 10]),
    seed=st.integers(0, 99),
)
def test_homogeneous_fields_are_periodic(dims, colours, spread, seed):
    assert GaugeField(draw_gauge_field(dims, colours, seed, spread).links.cfloat()).boundary == "periodic"
