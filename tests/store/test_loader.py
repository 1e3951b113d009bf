import hashlib
import json
import os

import pytest
import safetensors.torch
import torch
from helpers import TRUNK, build_test_interpolator, draw_gauge_field, randomize_weights

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.store import limits
from wilsonzoo.store.loader import build_current_config
from wilsonzoo.store.model_directory import build_model_files, find_model, list_bundled_models

WEIGHT_KEY = "operators.r1.layers.0.weight"


@pytest.fixture
def model():
    inputs = {"kind": "smeared", "width": 2, "base": 1, "clovers": [0], "trunk": TRUNK}
    spec = {"group": "su2", "beta": 2, "dims": (4, 4, 4), "separations": [1, 2], "weights": "complex"}
    return randomize_weights(
        build_test_interpolator(**spec, inputs=inputs, layers=[{"kind": "bilinear", "width": 3}]), 0
    )


@pytest.fixture
def directory(model, tmp_path):
    wilsonzoo.save(model, tmp_path / "model")
    return tmp_path / "model"


def edit_config(directory, change):
    config = json.loads((directory / "config.json").read_text())
    change(config)
    (directory / "config.json").write_text(json.dumps(config))


def test_load_rebuilds_frozen_model(model, directory):
    loaded = wilsonzoo.load(directory)
    field = draw_gauge_field((4, 5, 6), 2)
    assert torch.equal(loaded.lines(field, 2, 1), model.lines(field, 2, 1))
    assert not loaded.training
    assert not any(weights.requires_grad for weights in loaded.parameters())


def test_save_resolves_lazy_conjugation(model, tmp_path):
    layer = model.operators.get_head(1).layers[0]
    layer.weight = torch.nn.Parameter(layer.weight.detach().conj())
    wilsonzoo.save(model, tmp_path)
    assert torch.equal(wilsonzoo.load(tmp_path).state_dict()[WEIGHT_KEY], layer.weight.resolve_conj())


def test_classical_operator_saves_no_weights(tmp_path):
    wilsonzoo.save(wilsonzoo.load("ape"), tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["README.md", "config.json", "test_vector.safetensors"]
    assert wilsonzoo.load(tmp_path).spec == wilsonzoo.load("ape").spec


def test_load_accepts_bom_and_crlf(model, directory):
    config = directory / "config.json"
    config.write_bytes(config.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert wilsonzoo.load(directory).spec == model.spec


def test_load_rejects_wrong_hash(directory):
    content = (directory / "model.safetensors").read_bytes()
    (directory / "model.safetensors").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(InputError, match="sha256"):
        wilsonzoo.load(directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop(WEIGHT_KEY), "is absent"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "'extra'"),
        (lambda tensors: tensors.update({WEIGHT_KEY: tensors[WEIGHT_KEY][:1]}), r"\[1, 7\], but"),
        (lambda tensors: tensors.update({WEIGHT_KEY: tensors[WEIGHT_KEY].real.clone()}), "float32"),
        (lambda tensors: tensors[WEIGHT_KEY].fill_(torch.nan), "NaN"),
    ],
)
def test_load_rejects_mismatched_weights(directory, change, message):
    tensors = safetensors.torch.load_file(directory / "model.safetensors")
    change(tensors)
    content = safetensors.torch.save(tensors)
    (directory / "model.safetensors").write_bytes(content)
    edit_config(
        directory, lambda config: config.update(sha256={"model.safetensors": hashlib.sha256(content).hexdigest()})
    )
    with pytest.raises(InputError, match=message):
        wilsonzoo.load(directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.update(format_version=99, novelty=1), "upgrade wilsonzoo"),
        (lambda config: config["spec"].update(layer=[]), "did you mean 'layers'"),
        (lambda config: config["spec"]["layers"][0].update(width=10**9), "layers.0.width"),
        (lambda config: config["sha256"].update({"../other": "0" * 64}), "sha256"),
        (lambda config: config["sha256"].clear(), "states no sha256"),
        (lambda config: config.update(license='mit"\nlibrary_name: "other'), "license"),
    ],
)
def test_load_rejects_invalid_config(directory, change, message):
    edit_config(directory, change)
    with pytest.raises(InputError, match=message):
        wilsonzoo.load(directory)


@pytest.mark.parametrize(
    ("name", "device", "message"),
    [
        ("shifts-su2-3d-b3.7", "cpu", "did you mean 'shifts-su2-3d-b3.75'"),
        ("ape", "gpu", "not a device"),
        ("ape", "cuda:99", "not available"),
    ],
)
def test_load_rejects_unknown_name_or_device(name, device, message):
    with pytest.raises(InputError, match=message):
        wilsonzoo.load(name, device)


def build_lines_spec(r, layers, width=64):
    inputs = {"kind": "smeared", "width": width, "base": 99, "clovers": [0], "trunk": TRUNK}
    spec = {"kind": "lines", "group": "su3", "dims": (4,) * 4, "separations": list(range(1, r + 1)), "inputs": inputs}
    return {**spec, "layers": [{"kind": "bilinear", "width": width}] * layers}


def build_shifts_spec(extent, **overrides):
    return {"kind": "shifts", "beta": 3.75, "dims": (extent,) * 3, "loops": "1x1,1x2,2x2,2x3,3x3", **overrides}


@pytest.mark.parametrize(
    "spec",
    [
        build_lines_spec(64, layers=64),
        build_lines_spec(64, layers=1, width=1) | {"layers": [{"kind": "bilinear", "width": 64, "factors": 64}] * 3},
        build_shifts_spec(8, decoders={"count": 4}),
        build_shifts_spec(32, field={"kind": "unet", "channels": 64}),
    ],
)
def test_load_rejects_huge_spec_before_building(tmp_path, monkeypatch, spec):
    (tmp_path / "config.json").write_text(json.dumps({"name": "huge", "spec": spec}))
    monkeypatch.delattr("wilsonzoo.store.loader.build_model")
    with pytest.raises(InputError, match="the spec asks for"):
        wilsonzoo.load(tmp_path)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_load_rejects_symlink_fifo_and_huge_file(directory, tmp_path, file):
    outside_path = (directory / file).rename(tmp_path / file)
    (directory / file).symlink_to(outside_path)
    with pytest.raises(InputError, match="leaves the directory"):
        wilsonzoo.load(directory)
    (directory / file).unlink()
    os.mkfifo(directory / file)
    with pytest.raises(InputError, match="no file"):
        wilsonzoo.load(directory)
    os.truncate(outside_path.replace(directory / file), limits.MAX_FILE_BYTES[file] + 1)
    with pytest.raises(InputError, match="may have at most"):
        wilsonzoo.load(directory)


def test_save_keeps_user_readme(model, tmp_path):
    (tmp_path / "README.md").write_text("# My project")
    with pytest.raises(InputError, match="not a generated card"):
        wilsonzoo.save(model, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["# My project"]


def test_load_rejects_pickle(directory):
    torch.save({"weight": torch.ones(1)}, directory / "model.safetensors")
    digest = hashlib.sha256((directory / "model.safetensors").read_bytes()).hexdigest()
    edit_config(directory, lambda config: config["sha256"].update({"model.safetensors": digest}))
    with pytest.raises(InputError, match="cannot be read"):
        wilsonzoo.load(directory)


def test_current_config_depends_only_on_weights(model, directory):
    assert build_current_config(wilsonzoo.load(directory)) == build_current_config(model)


def test_save_preserves_model_and_rng_state(model, tmp_path):
    expected_config = build_current_config(model)
    rng_state = torch.get_rng_state()
    wilsonzoo.save(model, tmp_path)
    assert build_current_config(model) == expected_config
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert model.state_dict()[WEIGHT_KEY].dtype == torch.complex64


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_directory_is_complete_and_current(name):
    directory = find_model(name)
    assert (directory.config.name, directory.config.license) == (name, "mit")
    actual_files = {file.name: file.read_bytes() for file in directory.path.iterdir()}
    assert "test_vector.safetensors" in actual_files
    assert actual_files == build_model_files(directory.config, directory.read_hashed_files(), name), (
        f"run `wilsonzoo card {name}`"
    )
