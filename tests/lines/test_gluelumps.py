"""Gluelumps: the operators' irreps, the adjoint source, and their analysis."""

import numpy as np
import pytest
import torch
from cubic_symmetry import ELEMENTS, compute_characters, compute_operators
from helpers import (
    apply_open_boundary,
    build_test_interpolator,
    compute_relative_error,
    draw_gauge_field,
    draw_group_elements,
)
from reference.lattice import compute_gauge_transform, compute_transporter

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.schemas.channels import GLUELUMP_CHANNELS

# The textbook's character table of the rotations of a cube, for the classes E, C3, C2, C4 and C2'.
CHARACTERS = {
    "A1": (1, 1, 1, 1, 1),
    "A2": (1, 1, 1, -1, -1),
    "E": (2, -1, 2, 0, 0),
    "T1": (3, 0, -1, 1, -1),
    "T2": (3, 0, -1, -1, 1),
}


def build_model(channels=GLUELUMP_CHANNELS, loops=((1, 1),)):
    return build_test_interpolator(
        inputs={"kind": "gluelump-loops", "loops": loops, "channels": channels, "spacing": 0.1}
    )


def get_class_index(rotation):
    is_diagonal = np.count_nonzero(rotation.diagonal()) == 3
    return {3: 0, 0: 1, 1: 3, -1: 2 if is_diagonal else 4}[np.trace(rotation)]


def load_network(field):
    return wilsonzoo.load("gluelumps-su3").calibrate(field, spacing=0.17, channels="all")


@pytest.mark.parametrize("is_network", [False, True])
@pytest.mark.parametrize("conjugates", [False, True])
def test_operators_have_characters_of_their_irreps(conjugates, is_network):
    """Each class of O_h has one element here."""
    field = draw_gauge_field((3, 3, 3, 2), 3, spread=0.4)
    model = load_network(field) if is_network else build_model()
    sizes = [CHARACTERS[channel[:-2]][0] for channel in GLUELUMP_CHANNELS]
    multiplets = [slice(stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes), strict=True)]
    parities = [round(np.linalg.det(element)) for element in ELEMENTS]
    classes = {
        (parity, get_class_index(parity * element)): element for parity, element in zip(parities, ELEMENTS, strict=True)
    }
    assert len(classes) == 10
    for (parity, class_index), element in classes.items():
        expected = [
            CHARACTERS[channel[:-2]][class_index]
            * (parity if channel[-2] == "-" else 1)
            * (-1 if conjugates and channel[-1] == "-" else 1)
            for channel in GLUELUMP_CHANNELS
        ]
        assert compute_characters(model, field, (0, 0, 0), element, conjugates, multiplets) == pytest.approx(
            expected, abs=1e-3
        )


@pytest.mark.parametrize("is_network", [False, True])
def test_operators_are_traceless(is_network):
    field = draw_gauge_field((3, 3, 3, 2), 3)
    phi = compute_operators(load_network(field) if is_network else build_model(), field, (0, 0, 0))
    assert phi.diagonal(0, -2, -1).sum(-1).abs().max() < 1e-6 * phi.abs().max()


@pytest.mark.parametrize("boundary", ["periodic", "open"])
def test_correlator_is_that_of_adjoint_source(boundary):
    field = draw_gauge_field((3, 3, 3, 5), 3, spread=0.3)
    field = apply_open_boundary(field) if boundary == "open" else field
    model = build_model(["T1+-"])
    phi = compute_operators(model, field, (0, 0, 0)).cdouble()
    line = compute_transporter(field.links, [(3, 1)] * 2)
    expected = torch.einsum("ktzyxii->t", phi @ line @ phi.roll(-2, 1).mH @ line.mH).real / (3 * 3 * 27)
    actual = model.correlators(field, None, 2)[0][..., 2, 0, 0]
    assert compute_relative_error(actual, expected if boundary == "open" else expected.mean()) < 1e-5


@pytest.mark.parametrize("temporal_links", ["thin", "hyp2"])
def test_correlators_are_gauge_invariant_on_slabs_and_match_float64(temporal_links):
    model = build_model(["T1+-", "E++", "A2--"], [(0, 1), (2, 2)])
    field = draw_gauge_field((14, 4, 3, 3), 3, spread=0.3)
    transformed = compute_gauge_transform(field, draw_group_elements(field.dims[::-1], 3, 1))
    assert len(model.plan_passes(field, 1e-9)[0].slabs_by_axis[2]) > 1
    actual = model.correlators(transformed, None, 2, temporal_links, memory=1e-9)[0]
    assert compute_relative_error(actual, model.double().correlators(field, None, 2, temporal_links)[0]) < 1e-5


def test_network_is_gauge_invariant_and_matches_float64_with_gradients():
    field = draw_gauge_field((3, 4, 3, 3), 3, spread=0.3)
    transformed = compute_gauge_transform(field, draw_group_elements(field.dims[::-1], 3, 1))
    results = []
    for dtype, gauge_copy in ((torch.float32, transformed), (torch.float64, field)):
        model = load_network(field).to(dtype)
        inference = model.correlators(gauge_copy, None, 1)[0]
        weights = model.operators.network.head[0].mixing.weight.requires_grad_()
        model.correlators(gauge_copy, None, 1)[0].sum().backward()
        results.append((inference, weights.grad))
    for actual, expected in zip(*results, strict=True):
        assert compute_relative_error(actual, expected) < 2e-4


def test_training_keeps_trunk_of_lines_and_fine_tuning_changes_head(ensemble, cli, tmp_path):
    parent = wilsonzoo.load("gluelumps-su3").operators.network
    lines_weights = wilsonzoo.load("lines-su3").operators.network.trunk.state_dict()
    assert all(torch.equal(weight, lines_weights[name]) for name, weight in parent.trunk.state_dict().items())
    cli("train", "--from", "gluelumps-su3", *ensemble[:4], "--steps", 2, "-o", "tuned")
    tuned = wilsonzoo.load(tmp_path / "tuned").operators.network
    assert torch.equal(tuned.trunk.first.weight, parent.trunk.first.weight)
    assert not torch.equal(tuned.head[-1].mixing.weight, parent.head[-1].mixing.weight)


def test_multihit_lines_are_refused():
    field = draw_gauge_field((3, 3, 3, 3), 3)
    links = field.by_site().cfloat()
    lines = TemporalLines.from_multihit_links(build_model().prepare_slices(field).compute_temporal_links(), links)
    with pytest.raises(InputError, match="multihit links are wrong"):
        build_model().correlators(field, None, 1, lines)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temporal_links": "multihit"}, "multihit links are wrong"),
        ({"r": 2}, "no separation"),
        ({"off_axis": True}, "no separation"),
        ({"channels": "Pi_u"}, "unknown channel"),
    ],
)
def test_invalid_options_are_refused(ensemble, options, message):
    with pytest.raises(InputError, match=message):
        wilsonzoo.apply("ape-gluelumps", ensemble[:1], **options)


def test_su2_has_no_channel_of_positive_charge_conjugation():
    with pytest.raises(InputError, match=r"SU\(2\) has no gluelump E\+\+"):
        wilsonzoo.apply("ape-gluelumps", [draw_gauge_field((4, 4, 4, 4), 2)], channels="T1+-,E++")


def test_analysis_gives_masses_splittings_and_joint_plot(ensemble, cli, tmp_path):
    cli("apply", "ape-gluelumps", *ensemble, "-o", "gluelumps", "--t-max", 3)
    cli("apply", "ape", *ensemble, "-o", "hybrids", "--r", "1,2", "--t-max", 3, "--temporal-links", "multihit")
    result = cli("analyze", "gluelumps", "--window", "0-0", "--hybrids", "hybrids", "--json")
    assert result["potential"] is None
    lightest, *others = result["levels"]
    assert (lightest["r"], lightest["vector"], lightest["channel"], lightest["gap"]) == (0, [0, 0, 0], "T1+-", None)
    assert 1.5 < lightest["energy"][0] < 1.9
    assert [level["channel"] for level in others] == ["T1--", "T2--"]
    for level in others:
        assert level["gap"][0] == pytest.approx(level["energy"][0] - lightest["energy"][0])
    assert (tmp_path / "gluelumps" / "hybrids.png").stat().st_size > 10_000

    cli("apply", "straight", ensemble[0], "-o", "hyp", "--temporal-links", "hyp2")
    assert "different self-energies" in cli("analyze", "gluelumps", "--hybrids", "hyp", status=2)
    assert "belongs to a run of gluelumps" in cli("analyze", "hybrids", "--hybrids", "hyp", status=2)
    assert "the run has `--channels" in cli(
        "apply", "ape-gluelumps", ensemble[0], "-o", "gluelumps", "--channels", "all", status=2
    )
