"""A small universal interpolator with all channels."""

import torch
from helpers import build_test_interpolator

from wilsonzoo.lines.universal.weights import ConditionalWeights
from wilsonzoo.schemas.channels import CHANNELS

_ALL_CHANNELS = dict.fromkeys(CHANNELS, 1)
_TRUNK_WIDTH = {"T1+-": 1, "T1--": 1, "P+-": 1, "T2--": 1, "T2+-": 1, "P--": 1}
UNIVERSAL_SPEC = {
    "group": "su3",
    "states": {"Sigma_g+": 2},
    "inputs": {
        "kind": "universal",
        "spacings": (0.06, 0.17),
        "channels": ("Sigma_g+", "Pi_u", "Sigma_u-", "Delta_g"),
        "width": _ALL_CHANNELS | {"Sigma_g+": 2},
        "levels": [{"steps": 0}, {"steps": 1}, {"steps": 3}],
        "base": 1,
        "lines": (2,),
        "links": (0, 2),
        "clovers": (1,),
        "staples": (1.0,),
        "off_axis_factors": {"Sigma_g+": 1, "Pi_u": 1, "Sigma_u-": 1, "Sigma_u+": 1, "Pi_g": 1, "Sigma_g-": 1},
        "trunk": [
            {"kind": "linear", "width": _TRUNK_WIDTH},
            {"kind": "bilinear", "width": _TRUNK_WIDTH | {"T2++": 1}, "factors": {"T1+-": 1, "T1--": 1}},
            {"kind": "convolution", "width": _TRUNK_WIDTH | {"T2++": 1}, "hop": 1.5},
        ],
    },
    "layers": [
        {"kind": "bilinear", "width": _ALL_CHANNELS | {"Sigma_g+": 2}, "factors": {"Pi_u": 1, "Sigma_u-": 1}},
    ],
}


def build_universal_model(**changes):
    """Return a frozen, uncalibrated model with random weights."""
    model = build_test_interpolator(**UNIVERSAL_SPEC | changes).requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for module in model.modules():
        if isinstance(module, ConditionalWeights):
            noise = torch.randn(module.weight.shape, generator=generator)
            module.weight += 1.5 * noise / module.weight[0, 0].numel() ** 0.5
    return model
