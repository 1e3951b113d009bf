"""HiRep files with boundaries in time."""

import numpy as np
import pytest
from formats import builders

from wilsonzoo import InputError

pytestmark = pytest.mark.filterwarnings("error")

TIME_EXTENT = 8


def compute_header_plaquette(links, spatial_weights, temporal_weights, divisor):
    """Return the sum of the plaquettes with a weight for each time slice, as HiRep normalises it."""
    total = 0
    for mu in range(4):
        for nu in range(mu):
            U = links[..., mu, :, :]
            V = links[..., nu, :, :]
            loops = U @ np.roll(V, -1, 3 - mu) @ (V @ np.roll(U, -1, 3 - nu)).conj().mT
            slice_means = np.einsum("...ii", loops).real.mean((1, 2, 3)) / links.shape[-1]
            total += np.dot(temporal_weights if mu == 3 else spatial_weights, slice_means)
    return total / (6 * divisor)


@pytest.mark.parametrize("nc", [2, 3])
@pytest.mark.parametrize(("cs", "ct"), [(1, 1), (1.1, 0.9)])
def test_read_accepts_open_boundary(read_field, nc, cs, ct):
    links = builders.generate_random_links((4, 4, 4, TIME_EXTENT), nc, spread=0.2)
    links[-1, ..., 3, :, :] = 0
    spatial_weights = [cs / 2, *[1] * 6, cs / 2]
    temporal_weights = [ct, *[1] * 5, ct, 0]
    plaquette = compute_header_plaquette(links, spatial_weights, temporal_weights, TIME_EXTENT - 1)
    field = read_field(builders.encode_hirep(links, plaquette, quaternions=nc == 2))
    assert field.boundary == "open"
    np.testing.assert_allclose(field.links, links, rtol=0, atol=1e-14)
    with pytest.raises(InputError, match="the header states plaquette"):
        read_field(builders.encode_hirep(links, plaquette + 0.1))


@pytest.mark.parametrize("angle", [0, 0.1])
@pytest.mark.parametrize("writer", ["basic", "rotated", "converter"])
def test_read_drops_schroedinger_padding(read_field, writer, angle):
    links = builders.generate_random_links((4, 4, 4, TIME_EXTENT + 2), spread=0.2, gauge=False)
    padding = 0 if writer == "converter" else np.eye(3)
    links[0] = padding
    links[-1, ..., 3, :, :] = padding
    links[1, ..., :3, :, :] = np.diag(np.exp(1j * angle * np.array([-1, 0, 1])))
    links[-1, ..., :3, :, :] = np.diag(np.exp(1j * angle * np.array([-3, 1, 2])))
    expected_links = links[1:-1].copy()
    if writer == "converter":
        is_even = np.indices((4, 4, 4)).sum(0) % 2 == 0
        links[1, is_even, :3] = 0
        links[-1, ~is_even, :3] = 0
    ct = 0.9 if writer == "basic" else 1
    divisor = TIME_EXTENT + 2 if writer == "rotated" else TIME_EXTENT
    plaquette = compute_header_plaquette(links, [0, 0, *[1] * 7, 0], [0, ct, *[1] * 6, ct, 0], divisor)
    field = read_field(builders.encode_hirep(links, plaquette))
    assert (field.boundary, field.dims) == ("schroedinger", (4, 4, 4, TIME_EXTENT))
    assert np.array_equal(field.links, expected_links)
    with pytest.raises(InputError, match="the header states plaquette"):
        read_field(builders.encode_hirep(links, plaquette / 2))


def test_read_keeps_all_slices_of_unit_field(read_field):
    field = read_field(builders.encode_hirep(builders.generate_random_links((2, 2, 2, 6), spread=0, gauge=False)))
    assert (field.boundary, field.dims) == ("periodic", (2, 2, 2, 6))
