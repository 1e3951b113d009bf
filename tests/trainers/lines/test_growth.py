"""The model that a stage of a growing network trains."""

import pytest
from helpers import build_test_interpolator

from wilsonzoo.trainers.lines.growth import omit_pending_layers


@pytest.mark.parametrize(("pending_count", "expected_indices"), [(0, [0, 1, 2]), (1, [0, 2]), (2, [2])])
def test_partial_model_shares_weights_and_leaves_model_unchanged(pending_count, expected_indices):
    layers = [{"kind": kind, "width": 2} for kind in ("convolution", "bilinear", "linear")]
    inputs = {"kind": "plaquettes", "width": 2}
    model = build_test_interpolator(group="su2", dims=(4, 4, 4), separations=[1, 2], inputs=inputs, layers=layers)
    partial_model = omit_pending_layers(model, pending_count)
    for head, partial_head in zip(model.operators.heads, partial_model.operators.heads, strict=True):
        assert len(head.layers) == 3
        assert partial_head.inputs is head.inputs
        assert list(partial_head.layers) == [head.layers[index] for index in expected_indices]
