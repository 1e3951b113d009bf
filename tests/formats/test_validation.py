"""Fermion phases and scrambled axes, through files and through `GaugeField.from_array`."""

import os
from itertools import permutations

import numpy as np
import pytest
import torch
from formats import builders
from reference.lattice import compute_reference_wilson_loop

from wilsonzoo import ChainSpec, GaugeField, InputError, MarkovChain

pytestmark = pytest.mark.filterwarnings("error")

AXES = "t z y x mu"
DIMS = (4, 4, 4, 6)


@pytest.fixture(params=["from_array", "npy", "nersc", "nersc-reduced"])
def load_links(request, read_field):
    """Return a function from links to a field. NERSC headers have the plaquette of the links without phases."""

    def load_field(links, header_plaquette):
        if request.param == "from_array":
            return GaugeField.from_array(links, AXES)
        if request.param == "npy":
            return read_field(builders.encode_npy(links), axes=AXES)
        return read_field(builders.encode_nersc(links, request.param == "nersc-reduced", PLAQUETTE=header_plaquette))

    return load_field


def apply_staggered_phases(links, direction_order):
    """Multiply each link by (−1) to the sum of the coordinates that precede its direction in `direction_order`."""
    coordinates = np.indices(links.shape[:4])[::-1]
    result = links.copy()
    for index, mu in enumerate(direction_order):
        result[coordinates[direction_order[:index]].sum(0) % 2 == 1, mu] *= -1
    return result


@pytest.mark.parametrize("nc", [2, 3])
@pytest.mark.parametrize("direction_order", [[0, 1, 2, 3], [3, 0, 1, 2]])
def test_staggered_phases_are_rejected(load_links, nc, direction_order):
    links = builders.generate_random_links(DIMS, nc, spread=0.2)
    with pytest.raises(InputError, match="staggered phases"):
        load_links(apply_staggered_phases(links, direction_order), builders.compute_plaquette(links))


@pytest.mark.parametrize("t", [0, -1])
def test_su3_antiperiodic_sign_is_rejected(load_links, t):
    links = builders.generate_random_links(DIMS, spread=0.2)
    plaquette = builders.compute_plaquette(links)
    links[t, ..., 3, :, :] *= -1
    with pytest.raises(InputError, match="antiperiodic boundary in t"):
        load_links(links, plaquette)


def test_su2_antiperiodic_sign_preserves_wilson_loops(load_links):
    links = builders.generate_random_links(DIMS, 2, spread=0.2)
    expected_loop = compute_reference_wilson_loop(torch.from_numpy(links), 2, 3, 0, 3)
    plaquette = builders.compute_plaquette(links)
    links[-1, ..., 3, :, :] *= -1
    field = load_links(links, plaquette)
    assert field.boundary == "periodic"
    assert compute_reference_wilson_loop(field.links, 2, 3, 0, 3) == pytest.approx(expected_loop, abs=1e-12)


def test_constructor_names_determinant_phases():
    links = builders.generate_random_links(DIMS, spread=0.2)
    antiperiodic_links = links.copy()
    antiperiodic_links[:, :, -1, :, 1] *= -1
    cases = {
        "staggered phases": apply_staggered_phases(links, [0, 1, 2, 3]),
        "antiperiodic boundary in y": antiperiodic_links,
        r"phase 0\.3,.*U\(1\)": links * np.exp(0.1j),
    }
    for message, invalid_links in cases.items():
        with pytest.raises(InputError, match=message):
            GaugeField(torch.from_numpy(invalid_links))


@pytest.mark.parametrize("nc", [2, 3])
def test_from_array_rejects_every_scrambled_axis_order(nc):
    links = builders.generate_random_links(DIMS, nc, spread=0.2)
    for order in list(permutations(range(5)))[1:]:
        with pytest.raises(InputError, match="misnamed"):
            GaugeField.from_array(links.transpose(*order, 5, 6).reshape(links.shape), AXES)


def test_from_array_rejects_one_scrambled_direction():
    links = builders.generate_random_links(DIMS, spread=0.2)
    links[..., 0, :, :] = links[..., 0, :, :].swapaxes(1, 2).copy()
    with pytest.raises(InputError, match="misnamed: the plaquettes of the spatial planes range"):
        GaugeField.from_array(links, AXES)


def test_random_links_require_format_with_metadata(read_field):
    links = builders.generate_random_links(DIMS)
    with pytest.raises(InputError, match="misnamed, or the links are random"):
        read_field(builders.encode_npy(links), axes=AXES)
    assert read_field(builders.encode_nersc(links)).fingerprint == GaugeField(torch.from_numpy(links)).fingerprint


def test_strong_coupling_is_accepted(load_links):
    spec = ChainSpec(group="su3", dims=DIMS, beta=1.0, seed=1, thermalisation=5, separation=1)
    field = next(iter(MarkovChain(spec)))
    assert field.plaquette < 0.08
    assert load_links(field.links.numpy(), field.plaquette).fingerprint == field.fingerprint


def test_commands_accept_latin1_file_names(cli, tmp_path):
    source = tmp_path / os.fsdecode(b"donn\xe9es.1")
    output = tmp_path / os.fsdecode(b"copi\xe9e.1")
    source.write_bytes(builders.encode_yang_mills(builders.generate_random_links(spread=0.2)))
    assert "holds SU(3)" in cli("convert", source, "-o", output)
    assert cli("inspect", output, "--json")["fingerprint"] == cli("inspect", source, "--json")["fingerprint"]
    assert "exists already" in cli("convert", source, "-o", output, status=2)
    source.write_bytes(b"plaquette 0.59\n")
    assert "not recognised" in cli("inspect", source, status=2)
