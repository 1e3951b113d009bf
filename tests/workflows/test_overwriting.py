"""No command replaces a file that it did not write, and an interrupted one still resumes."""

import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import build_network_spec, build_run
from helpers import create_interrupting_progress

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.files import write_atomically
from wilsonzoo.store import model_directory
from wilsonzoo.trainers import loop
from wilsonzoo.workflows.figures import write_paper_figures

RECIPE = """
name = "tiny"
model = { kind = "shifts", beta = 3.75, dims = [4, 4, 4], loops = ["2x2"] }
data = { chain = { seed = 1, thermalisation = 2, separation = 1 } }
training = { steps = 3, batch = 4 }
"""
MODEL = "shifts-su2-3d-b3.75"
MODEL_FILES = ["model.safetensors", "test_vector.safetensors", "README.md", "config.json"]
USER_DATA = b"the only copy"


@pytest.fixture
def recipe(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(RECIPE)
    return path


@pytest.fixture
def output_directory(tmp_path):
    path = tmp_path / "output"
    path.mkdir()
    return path


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def interrupt_before_writing(patch, name):
    def write_or_interrupt(path, content):
        if path.name == name:
            raise KeyboardInterrupt
        write_atomically(path, content)

    patch.setattr(model_directory, "write_atomically", write_or_interrupt)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        *((("train", "recipe.toml"), name) for name in MODEL_FILES),
        *((("pull", model), name) for name in MODEL_FILES for model in (MODEL, "ape")),
        (("schema",), "recipe.schema.json"),
        (("demo",), "potential.png"),
        (("generate", "--dims", "4,4,4", "--beta", "5", "-n", "1"), "cfg.00001.nersc"),
    ],
)
def test_command_rejects_existing_file(cli, recipe, output_directory, arguments, name):
    (output_directory / name).write_bytes(USER_DATA)
    cli(*arguments, "-o", output_directory, status=2)
    assert read_files(output_directory) == {name: USER_DATA}


@pytest.mark.parametrize("name", MODEL_FILES)
def test_save_rejects_existing_file(output_directory, name):
    (output_directory / name).write_bytes(USER_DATA)
    with pytest.raises(InputError):
        wilsonzoo.save(wilsonzoo.load("straight"), output_directory)
    assert read_files(output_directory) == {name: USER_DATA}


def test_resumed_training_rejects_other_weights(recipe, output_directory, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        wilsonzoo.train(recipe, output_directory, progress=create_interrupting_progress(1))
    (output_directory / "model.safetensors").write_bytes(USER_DATA)
    expected = read_files(output_directory)
    with pytest.raises(InputError, match="another model"):
        wilsonzoo.train(recipe, output_directory)
    assert read_files(output_directory) == expected


@pytest.mark.parametrize("name", MODEL_FILES)
def test_training_resumes_after_interrupted_save(recipe, output_directory, monkeypatch, name):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_before_writing(patch, name)
        wilsonzoo.train(recipe, output_directory)
    wilsonzoo.train(recipe, output_directory)
    assert read_files(output_directory).keys() == set(MODEL_FILES)
    assert all(check.passed for check in wilsonzoo.verify(output_directory))


@pytest.mark.parametrize("model", [MODEL, "ape"])
def test_interrupted_pull_resumes(output_directory, monkeypatch, model):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_before_writing(patch, "config.json")
        wilsonzoo.pull(model, output_directory)
    wilsonzoo.pull(model, output_directory)
    assert wilsonzoo.load(output_directory).config == wilsonzoo.load(model).config


def test_schema_replaces_generated_files(cli, output_directory):
    cli("schema", "-o", output_directory)
    expected = read_files(output_directory)
    for name, content in expected.items():
        (output_directory / name).write_bytes(content.replace(b"description", b"outdated"))
    cli("schema", "-o", output_directory)
    assert read_files(output_directory) == expected


def test_figures_replace_other_content_only_with_overwrite(output_directory):
    samples = synthetic.build_single_operator([0.5], [1.0]).sample(np.random.default_rng(0), 20, 7, 1e-4)
    run = build_run(samples[:, None], spec=build_network_spec(1, 1))
    r = run.config.measurement.separations
    (output_directory / "figure3.png").write_bytes(USER_DATA)
    with pytest.warns(UserWarning, match="no figure 1"):
        with pytest.raises(InputError, match="not overwritten"):
            write_paper_figures([run], output_directory, r=r)
        assert read_files(output_directory) == {"figure3.png": USER_DATA}
        paths = write_paper_figures([run], output_directory, r=r, overwrite=True)
        assert write_paper_figures([run], output_directory, r=r) == paths
    assert (output_directory / "figure3.png").read_bytes().startswith(b"\x89PNG")
