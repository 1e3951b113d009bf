"""The quantum numbers of each output."""

import numpy as np
import pytest
import torch
from channel_characters import CHARACTERS, assert_characters
from helpers import build_test_interpolator, compute_relative_error, draw_gauge_field, randomize_weights
from pydantic import ValidationError

import wilsonzoo
from wilsonzoo.lines.encoder import FIELD_BOUND
from wilsonzoo.schemas.channels import CHANNELS

ALL_CHANNELS = dict.fromkeys(CHANNELS, 1)
SPEC = {
    "group": "su3",
    "dims": (4, 4, 4, 2),
    "separations": (1, 2),
    "inputs": {
        "kind": "smeared",
        "width": ALL_CHANNELS,
        "base": 2,
        "lines": (0,),
        "staples": (1,),
        "links": (0, 4),
        "clovers": (1,),
        "trunk": [
            {"kind": "linear", "width": ALL_CHANNELS},
            {"kind": "convolution", "width": ALL_CHANNELS},
            {"kind": "bilinear", "width": ALL_CHANNELS, "factors": {"Pi_u": 1, "Pi_g": 1, "Sigma_u-": 1}},
        ],
    },
    "layers": [
        {"kind": "bilinear", "width": ALL_CHANNELS},
        {"kind": "convolution", "width": ALL_CHANNELS | {"Pi_u": 2}},
    ],
}


@pytest.mark.parametrize(("r", "axis"), [(1, 0), (2, 1), (2, 2)])
def test_random_network_has_channel_characters(r, axis):
    model = randomize_weights(build_test_interpolator(**SPEC), 1).requires_grad_(False)
    for weights in model.parameters():
        weights *= 4
    assert set(model.channels) == set(CHARACTERS)
    assert_characters(model, r, axis)


def test_hybrid_operators_have_channel_characters():
    inputs = {"kind": "ape", "steps": (0, 2), "hybrids": [(1, 1), (2, 2)], "staple_weight": 0.1}
    assert_characters(build_test_interpolator(inputs=inputs), 2, 1)


@pytest.mark.parametrize("name", ["lines-su3-b5.8", "lines-su3-b6.0", "lines-su3-b6.281"])
def test_bundled_model_has_channel_characters(name):
    model = wilsonzoo.load(name)
    assert model.spec.levels == {"Sigma_g+": 2, "Pi_u": 1, "Sigma_u-": 1, "Delta_g": 1}
    assert_characters(model, 2, 0)


def test_correlators_are_block_diagonal_and_average_doublets():
    model = randomize_weights(build_test_interpolator(**SPEC), 2).requires_grad_(False)
    field = draw_gauge_field((4, 4, 4, 2), 3, spread=0.3)
    phi = torch.stack([model.lines(field, 2, axis).flatten(1) for axis in range(3)], 1).flatten(1).cdouble()
    gram = (phi @ phi.mH).real / (phi.shape[1] / 3)
    C = model.correlators(field, [2], 1)[2][0]
    blocks = []
    for channel in model.spec.blocks:
        indices = np.flatnonzero(np.array(model.channels) == channel)
        dimension = CHARACTERS[channel][0]
        blocks.append(sum(gram[indices[k::dimension]][:, indices[k::dimension]] for k in range(dimension)) / dimension)
    assert compute_relative_error(C, torch.block_diag(*blocks)) < 1e-6


def test_equivariant_gradient_matches_reference():
    field = draw_gauge_field((4, 4, 4, 2), 3, spread=0.3)
    gradients = []
    for dtype in (torch.float32, torch.float64):
        model = randomize_weights(build_test_interpolator(**SPEC), 3).to(dtype)
        (model.correlators(field, [2], 1)[2] * torch.arange(11)).sum().backward()
        gradients.append([weights.grad for weights in model.parameters() if weights.grad is not None])
    assert len(gradients[0]) == 7
    for actual, expected in zip(*gradients, strict=True):
        assert compute_relative_error(actual, expected) < 1e-4


def test_hybrid_operators_are_zero_in_three_dimensions():
    model = wilsonzoo.load("ape")
    C = model.correlators(draw_gauge_field((4, 4, 4), 2, spread=0.3), [2], 1)[2]
    line_count = len(model.spec.inputs.steps)
    assert C[0].diagonal()[:line_count].tolist() == pytest.approx([1] * line_count, abs=1e-5)
    assert not C[:, line_count:].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layers": [{"kind": "linear", "width": 3}]}, "either all widths name their channels"),
        ({"weights": "complex"}, "real weights"),
        ({"dims": (4, 4, 4)}, "four dimensions"),
        ({"states": {"Sigma_u-": 2}}, "2 states in Sigma_u- need as many operators"),
        ({"states": {"Sigma_g": 1}}, "unknown channel 'Sigma_g'; did you mean 'Sigma_g[+-]'"),
        ({"states": {"Pi_u": 0}}, "Pi_u = 0: expected an integer"),
    ],
)
def test_spec_rejects_inconsistent_channels(change, message):
    with pytest.raises(ValidationError, match=message):
        build_test_interpolator(**SPEC | change)


def test_field_bound_limits_outputs_at_defects(monkeypatch):
    """Random links have many defects that survive smearing."""
    model = wilsonzoo.load("lines-su3-b6.281")
    field = draw_gauge_field((6, 6, 6, 2), 3, spread=3)
    assert model.lines(field, 2).abs().max() < 10
    monkeypatch.setattr("wilsonzoo.lines.encoder.FIELD_BOUND", 1e15)
    assert model.lines(field, 2).abs().max() > 1e3


def test_field_bound_has_value_of_stored_networks():
    """`FIELD_BOUND` is not in a model's spec, and a test vector may be too smooth to reach it."""
    assert FIELD_BOUND == 3.0
