"""`verify`, and the `card` command that completes a model's directory."""

import shutil

import pytest
import torch
from helpers import build_test_shift_fields
from workflows.small_models import build_small_interpolator, build_windowed_shifts

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.lines import heads
from wilsonzoo.store import test_vector as vector_module
from wilsonzoo.store.loader import build_current_config
from wilsonzoo.store.model_directory import find_model
from wilsonzoo.workflows.update_model import update_stored_model
from wilsonzoo.workflows.verify import verify


@pytest.mark.parametrize(
    "build_model",
    [
        lambda: build_small_interpolator("complex"),
        lambda: build_windowed_shifts(0.1, "2x3"),
        lambda: build_test_shift_fields(0.1, dims=(4, 4, 4), loops="1x2", decoders={"channels": 2}),
    ],
)
def test_test_vector_depends_on_every_tensor(build_model, tmp_path):
    wilsonzoo.save(build_model(), tmp_path)
    assert [check.deviation < 1e-4 for check in verify(tmp_path)] == [True, True]
    loaded = wilsonzoo.load(tmp_path)
    links = vector_module.build_test_links(loaded)
    before = vector_module.compute_test_outputs(loaded, links)
    for name, tensor in loaded.state_dict().items():
        original = tensor.clone()
        tensor *= 1.1
        after = vector_module.compute_test_outputs(loaded, links)
        assert any((after[key] - before[key]).abs().max() > 1e-4 * before[key].abs().max() for key in before), name
        tensor.copy_(original)


def test_test_vector_stores_shifts_for_large_lattice(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_module, "_MAX_EVALUATED_SITE_COUNT", 64)
    model = build_test_shift_fields(0.1, dims=(4, 4, 4), loops="1x2", decoders={"channels": 2})
    wilsonzoo.save(model, tmp_path)
    assert [key for key in vector_module.compute_test_vector(model) if "8x8x8" in key] == ["shifts 2x4 on 8x8x8"]
    assert all(check.passed for check in verify(tmp_path))


def test_verify_reports_deviation_of_changed_spec(cli, tmp_path):
    wilsonzoo.save(build_small_interpolator(), tmp_path)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"staple_weight": 0.4', '"staple_weight": 0.1'))
    cli("card", tmp_path, "--license", "CC-BY-4.0")
    vector, covariance = cli("verify", tmp_path, "--json", status=1)
    assert 1e-3 < vector["deviation"] < 1
    assert vector["worst"].startswith("correlator r=")
    assert covariance["passed"]
    assert 'license: "cc-by-4.0"' in (tmp_path / "README.md").read_text()
    cli("card", tmp_path, "--new-test-vector")
    assert "FAILED" not in cli("verify", tmp_path)


@pytest.mark.parametrize("broken_product", [lambda psi, S: psi, lambda psi, S: psi * torch.nan])
def test_verify_detects_broken_gauge_covariance(tmp_path, monkeypatch, broken_product):
    wilsonzoo.save(build_small_interpolator(), tmp_path)
    monkeypatch.setattr(heads, "multiply_by_line", broken_product)
    assert [check.passed for check in verify(tmp_path)] == [False, False]


def test_card_completes_directory_with_only_spec_and_weights(tmp_path):
    model = build_small_interpolator()
    complete_directory = tmp_path / "model"
    minimal_directory = tmp_path / "bare" / "model"
    wilsonzoo.save(model, complete_directory)
    shutil.copytree(complete_directory, minimal_directory, ignore=shutil.ignore_patterns("README.md", "test_vector.*"))
    (minimal_directory / "config.json").write_text(
        build_current_config(model).model_dump_json(exclude={"license", "quality"})
    )
    assert wilsonzoo.load(minimal_directory).spec == model.spec
    with pytest.raises(InputError, match="no test vector"):
        verify(minimal_directory)
    (minimal_directory / "README.md").write_text("My own notes")
    with pytest.raises(InputError, match="not a generated card"):
        update_stored_model(minimal_directory)
    (minimal_directory / "README.md").unlink()
    assert update_stored_model(minimal_directory).config == find_model(complete_directory).config
    assert (minimal_directory / "README.md").read_text() == (complete_directory / "README.md").read_text()
