"""The torch-free estimates in `store.limits` agree with the networks that are built."""

import pytest
from helpers import TRUNK

from wilsonzoo.lines.layers import EquivariantLinear
from wilsonzoo.methods import build_model
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.store.limits import count_field_sites, estimate_layer_weight_counts, estimate_unet_weight_count
from wilsonzoo.store.model_directory import find_config, list_bundled_models

BUNDLED_CONFIGS = [find_config(name) for name in list_bundled_models()]
ALL_LAYER_KINDS = ModelConfig(
    name="all-layer-kinds",
    spec={
        "kind": "lines",
        "group": "su3",
        "dims": (4,) * 4,
        "separations": [1, 4],
        "inputs": {"kind": "smeared", "width": 5, "base": 9, "clovers": [0, 1], "links": [2], "trunk": TRUNK},
        "layers": [
            {"kind": "bilinear", "width": 7},
            {"kind": "bilinear", "width": 6, "factors": 3},
            {"kind": "convolution", "width": 4},
            {"kind": "linear", "width": 2},
        ],
    },
)


def parametrize_configs(kind, *extra_configs):
    configs = [config for config in BUNDLED_CONFIGS if config.spec.kind == kind and config.provenance]
    configs = [config for config in configs if not getattr(config.spec, "universal", None)]
    assert configs
    return pytest.mark.parametrize("config", [*configs, *extra_configs], ids=lambda config: config.name)


def count_weights(module):
    return sum(tensor.numel() for tensor in module.state_dict().values())


def count_weights_without_columns(layer, column_count):
    assert isinstance(layer, EquivariantLinear)
    return count_weights(layer) - column_count * len(layer.weight)


@parametrize_configs("lines", ALL_LAYER_KINDS)
def test_layer_estimates_omit_only_biases_and_start_paths(config):
    model = build_model(config)
    encoder = model.operators.insertions
    expected = [0]
    if config.spec.trunk:
        expected = [encoder.whitening.numel(), count_weights(encoder.first)]
        expected += [count_weights_without_columns(layer, 1) for layer in encoder.layers]
    for head in model.operators.heads:
        expected.append(count_weights_without_columns(head.inputs, head.inputs.start_path_count))
        expected += [count_weights_without_columns(layer, 1) for layer in head.layers]
    assert list(estimate_layer_weight_counts(config.spec)) == expected
    assert 0.75 * count_weights(model) < sum(expected) <= count_weights(model)


def test_universal_estimate_bounds_stored_weights():
    config = find_config("lines-su3")
    weight_count = count_weights(build_model(config))
    assert weight_count < sum(estimate_layer_weight_counts(config.spec)) < 2 * weight_count


@parametrize_configs("shifts")
def test_shift_field_weights_match_estimates(config):
    """A window also stores the faces that coincide on its minimal lattice, and a mirrored one less than all."""
    spec = config.spec
    weight_count = count_weights(build_model(config).fields)
    site_count = count_field_sites(spec.model_copy(update={"decoders": None}))
    if spec.field.kind == "unet":
        assert estimate_unet_weight_count(spec) == pytest.approx(weight_count, rel=0.25)
    elif spec.field.mirrored:
        assert weight_count < 2 * (COLOUR_COUNTS[spec.group] - 1) * len(spec.dims) * site_count
    elif spec.window:
        assert 6 * site_count < weight_count < 9 * site_count
    else:
        assert weight_count == 6 * site_count


@pytest.mark.parametrize(("extent", "channel_count"), [(8, 16), (16, 8), (32, 4)])
def test_unet_estimate_is_within_25_percent(extent, channel_count):
    field = {"kind": "unet", "channels": channel_count}
    spec = {"kind": "shifts", "beta": 3.75, "dims": (extent,) * 3, "loops": "1x1,2x2", "field": field}
    config = ModelConfig(name="unet", spec=spec)
    assert estimate_unet_weight_count(config.spec) == pytest.approx(count_weights(build_model(config)), rel=0.25)
