"""The first-use check of a device, with the CPU marked as unverified in place of a GPU."""

import json
import shutil
from unittest.mock import Mock

import pytest
import torch
from helpers import draw_gauge_field

import wilsonzoo
from wilsonzoo.errors import DeviceError
from wilsonzoo.store.model_directory import CATALOG

CPU = torch.device("cpu")
SHIFTS_MODEL = "shifts-su2-3d-b3.75"
CHAIN = wilsonzoo.ChainSpec(group="su2", dims=(8, 8, 8), beta=3.75, seed=12345, thermalisation=20)


def load_with_unverified_cpu(model):
    loaded_model = wilsonzoo.load(model)
    verifier = loaded_model.verify_device
    verifier.verified_devices.clear()
    verifier.load_model = Mock(wraps=verifier.load_model)
    return loaded_model


def measure_configuration(model):
    return wilsonzoo.apply(model, next(wilsonzoo.MarkovChain(CHAIN)))


def test_cpu_needs_no_check():
    assert wilsonzoo.load("ape").verify_device.verified_devices == {CPU}


@pytest.mark.parametrize("has_test_vector", [True, False])
def test_device_is_verified_once(tmp_path, has_test_vector):
    directory = shutil.copytree(CATALOG / "ape", tmp_path / "model")
    if not has_test_vector:
        config = json.loads((directory / "config.json").read_text())
        (directory / "config.json").write_text(json.dumps(config | {"sha256": {}}))
    model = load_with_unverified_cpu(directory)
    for _ in range(2):
        model.correlators(draw_gauge_field((4, 4, 4), 2), [1], 1)
    model.verify_device.load_model.assert_called_once_with(CPU)
    assert model.verify_device.verified_devices == {CPU}


def test_check_uses_stored_weights():
    model = load_with_unverified_cpu(SHIFTS_MODEL)
    for parameter in model.parameters():
        parameter.zero_()
    model.verify_device(CPU)
    assert model.verify_device.verified_devices == {CPU}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("ape", '"staple_weight": 0.', '"staple_weight": 1.'), (SHIFTS_MODEL, '"beta": 3.75', '"beta": 3.5')],
)
def test_wrong_outputs_fail_every_measurement(tmp_path, name, old, new):
    """A changed spec gives outputs that differ from the test vector, as a miscompiled kernel would."""
    config_path = shutil.copytree(CATALOG / name, tmp_path / "model") / "config.json"
    config_path.write_text(config_path.read_text().replace(old, new))
    model = load_with_unverified_cpu(config_path.parent)
    for _ in range(2):
        with pytest.raises(DeviceError, match=f"{name} fails its test vector on cpu: .* deviates by"):
            measure_configuration(model)
