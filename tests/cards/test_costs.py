"""The estimates of time and memory, against measurements of the performance page that they are not computed from."""

import pytest
from assessed_configs import build_assessed_config
from universal_models import UNIVERSAL_SPEC

from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.store.model_directory import find_config, list_bundled_models
from wilsonzoo.workflows.site.costs import create_estimator, describe_estimates


def estimate_cost(name, dims):
    configs = {name: find_config(name) for name in list_bundled_models()}
    return create_estimator(name, configs, None).estimate_cost(dims)


@pytest.mark.parametrize(
    ("name", "dims", "seconds"),
    [
        ("lines-su3", (20, 20, 20, 40), 24.5),
        ("lines-su3-b6.0", (11, 13, 9, 30), 4.31),
        ("lines-su3-b6.281-paper", (20, 20, 20, 40), 2 * 57.4),
    ],
)
def test_time_estimate_agrees_with_published_time(name, dims, seconds):
    assert estimate_cost(name, dims).seconds == pytest.approx(seconds, rel=1 / 3)


@pytest.mark.parametrize(("dims", "peak_bytes"), [((32, 32, 32, 64), 7.0e9), ((48, 48, 48, 96), 16.8e9)])
def test_memory_estimate_is_slightly_above_published_peak(dims, peak_bytes):
    assert 1 <= estimate_cost("lines-su3", dims).peak_bytes / peak_bytes < 1.2


def test_estimate_covers_separations_that_fit():
    assert estimate_cost("lines-su3-b6.281-paper", (12, 12, 12, 12)).separations == [3]
    assert estimate_cost("lines-su3-b6.281-paper", (4, 4, 4, 4)) is None


def test_universal_estimate_uses_nearest_timed_spacing():
    configs = {"universal": build_assessed_config("universal", {5.8: (0.5,), 6.281: (0.5,)}, UNIVERSAL_SPEC)}
    assert [create_estimator("universal", configs, spacing).spacing for spacing in (0.07, 0.12)] == [0.06, 0.136]
    cost = create_estimator("universal", configs, 0.07).estimate_cost((4, 4, 4, 16))
    assert (cost.separations, cost.seconds) == ([1, 2], pytest.approx(8 / 4**3))


def test_gpu_timing_is_named_but_never_scaled():
    config = build_assessed_config("network", {6.0: (0.5,)})
    assert "No GPU time has been measured" in describe_estimates({"network": config})
    configs = {"network": ModelConfig.parse(config.to_json().replace(b"a CPU", b"NVIDIA H100"), "test")}
    assert "GPU times are on the cards of network" in describe_estimates(configs)
    assert create_estimator("network", configs, None) is None
