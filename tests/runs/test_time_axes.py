"""`time_axes="all"`: each axis of an isotropic, periodic lattice serves as time."""

import numpy as np
import pytest
import torch
from helpers import apply_open_boundary, build_ape_model, draw_gauge_field

import wilsonzoo
from wilsonzoo import GaugeField, InputError


@pytest.mark.parametrize("dims", [(4, 6, 5, 7), (4, 5, 6)])
def test_smallest_loop_is_mean_of_all_plaquettes(dims):
    field = draw_gauge_field(dims, 3, spread=0.3)
    run = wilsonzoo.apply("straight", [field], time_axes="all")
    assert run.config.measurement.t_max == 2
    assert run.correlators()[1][0, 1, 0, 0] == pytest.approx(field.plaquette, abs=1e-6)


@pytest.mark.parametrize("temporal_links", ["thin", "multihit", "hyp2"])
def test_result_is_mean_over_relabelled_axes(ensemble, temporal_links):
    field = wilsonzoo.read_gauge(ensemble[0])
    model = build_ape_model([1, 3], hybrids=[(1, 1)])
    options = {"r": 2, "t_max": 3, "temporal_links": temporal_links, "wilson_beta": 5.8}
    terms = []
    for shift in range(4):  # The cyclic permutations give each axis as time, with other spatial orders than `apply`.
        order = [(mu + shift) % 4 for mu in range(4)]
        links = field.links.permute(*(3 - mu for mu in reversed(order)), 4, 5, 6)[..., torch.tensor(order), :, :]
        terms.append(wilsonzoo.apply(model, [GaugeField(links.contiguous())], **options).correlators()[2])
    actual = wilsonzoo.apply(model, [field], time_axes="all", **options).correlators()[2]
    np.testing.assert_allclose(actual, np.mean(terms, 0), atol=2e-6)


def test_multilevel_slabs_fill_every_axis(ensemble):
    run = wilsonzoo.apply("straight", ensemble[:1], time_axes="all", multilevel=2)
    assert (run.config.measurement.slab, run.config.measurement.t_max) == (2, 3)
    with pytest.raises(InputError, match="slabs of 3 slices"):
        wilsonzoo.apply("straight", ensemble[:1], time_axes="all", multilevel=2, slab=3)


@pytest.mark.parametrize(
    ("dims", "options", "message"),
    [
        ((6, 6, 6, 4), {}, "time extent 4 is the shortest"),
        ((4, 4, 4, 8), {"t_max": 3}, "at most half the shortest extent, 2"),
        ((4, 4, 4, 8), {"anisotropy": 2}, "needs an isotropic lattice"),
        ((4, 4, 4, 8), {"time_axes": "x"}, "time_axes"),
    ],
)
def test_unsuitable_lattice_is_refused(dims, options, message):
    with pytest.raises(InputError, match=message):
        wilsonzoo.apply("straight", [draw_gauge_field(dims, 3, spread=0.3)], **{"time_axes": "all"} | options)


def test_open_boundary_is_refused(ensemble):
    with pytest.raises(InputError, match="periodic in time, not open"):
        wilsonzoo.apply("straight", [apply_open_boundary(wilsonzoo.read_gauge(ensemble[0]))], time_axes="all")


def test_run_keeps_its_time_axes(cli):
    cli("generate", "--group", "su2", "--dims", "4x4x4x4", "--beta", 2.3, "--seed", 1, "-n", 2, "-o", "fields")
    cli("apply", "straight", "fields", "-o", "run", "--time-axes", "all")
    assert "time" in cli("apply", "straight", "fields", "-o", "run", status=2)
    assert "isotropic" in cli("analyze", "run", "--anisotropy", 2, status=2)
