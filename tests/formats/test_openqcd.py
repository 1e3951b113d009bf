import struct

import numpy as np
import pytest
from formats.builders import apply_gauge_transformation, compute_plaquettes, encode_openqcd, generate_random_links

from wilsonzoo.errors import InputError

LINKS = generate_random_links((4, 6, 4, 8), spread=0.2)


def build_boundary_link(angles):
    return np.diag(np.exp(1j * np.array([*angles, -sum(angles)])))


def build_schroedinger_links(initial_angles, final_angles):
    """Return the stored links and openQCD's mean plaquette, for boundary values at time 0 (None if free) and at T."""
    links = generate_random_links((4, 6, 4, 9), spread=0.2, gauge=False)
    links[-1, ..., :3, :, :] = build_boundary_link(final_angles)
    links[-1, ..., 3, :, :] = 0
    if initial_angles is not None:
        links[0, ..., :3, :, :] = build_boundary_link(initial_angles)
    else:
        g = np.broadcast_to(np.eye(3, dtype=complex), (9, 4, 6, 4, 3, 3)).copy()
        g[0] = generate_random_links((4, 6, 4, 1), seed=3)[0, ..., 0, :, :]
        links = apply_gauge_transformation(links, g)
    return links[:-1], np.mean(compute_plaquettes(links)) * 9 / 8


def test_read_detects_open_boundary(read_field):
    links = LINKS.copy()
    links[-1, ..., 3, :, :] = 0
    field = read_field(encode_openqcd(links))
    assert (field.format, field.boundary) == ("openqcd", "open")
    assert np.array_equal(field.links, links)


@pytest.mark.parametrize(
    ("initial_angles", "final_angles"), [((0, 0), (0, 0)), ((-0.1, 0), (-0.4, 0.1)), (None, (0.1, 0.2))]
)
def test_read_detects_schroedinger_and_open_sf_boundaries(read_field, initial_angles, final_angles):
    links, header_plaquette = build_schroedinger_links(initial_angles, final_angles)
    field = read_field(encode_openqcd(links, header_plaquette))
    assert field.boundary == "schroedinger"
    assert np.array_equal(field.links, links)
    with pytest.raises(InputError, match="the header states plaquette"):
        read_field(encode_openqcd(links, header_plaquette + 0.03))


def test_read_rejects_ddalphaamg_order(read_field):
    content = encode_openqcd(LINKS)[:24] + LINKS[..., ::-1, :, :].astype("<c16").tobytes()
    with pytest.raises(InputError, match=r"the header states plaquette.*DDalphaAMG"):
        read_field(content)


@pytest.mark.parametrize("value", [0, np.nan, 3e300])
def test_read_rejects_invalid_header_plaquette(read_field, value):
    with pytest.raises(InputError, match="the header states plaquette"):
        read_field(encode_openqcd(LINKS, value))


def test_read_rejects_block_files(read_raw):
    with pytest.raises(InputError, match="not recognised"):
        read_raw(struct.pack("<12id", 8, 8, 8, 8, 4, 4, 4, 4, 0, 0, 0, 0, 1.7) + bytes(576 * 4**4))
