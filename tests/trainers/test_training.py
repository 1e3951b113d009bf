import os
import shutil
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
import torch
from helpers import build_ape_model, create_interrupting_progress

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.store.model_directory import find_model, list_bundled_models
from wilsonzoo.trainers import loop
from wilsonzoo.trainers.checkpoint import TrainingState
from wilsonzoo.trainers.lines import stages
from wilsonzoo.trainers.lines.loss import compute_gevp_eigenvalues

MODEL = """
name = "tiny"

[model]
group = "su3"
beta = 5.8
dims = [6, 6, 6, 8]
separations = [1, 2]
states = 2
layers = [{ kind = "convolution", width = 3 }, { kind = "bilinear", width = 2 }]
"""
SMEARED = 'inputs = { kind = "smeared", width = 3, base = 2, lines = [5], links = [0], clovers = [2], '
SMEARED += 'trunk = [{ kind = "linear", width = 6 }] }\n'
PLAQUETTES = 'weights = "complex"\ninputs = { kind = "plaquettes", width = 3 }\n'
CHAIN = "[data]\nchain = { seed = 9, thermalisation = 20, separation = 1 }\n"
FILES = '[data]\nfiles = ["mes données"]\n'
WIDE = '{ kind = "bilinear", width = 64 }, '
TRAINING = "[training]\nsteps = 8\nlearning_rate = 0.02\n"
NOISE_REDUCTION = "multihit = true\nwindows = 4\n"
SOAP = 'optimiser = "soap"\n'
GROWING = "[training]\nsteps = 2\ngrowth = { layers = 1, alone = { steps = 2 }, together = { steps = 4 } }\n"


@pytest.fixture
def write_recipe(tmp_path, ensemble):
    (tmp_path / "mes données").mkdir()
    for path in ensemble[:3]:
        shutil.copy(path, tmp_path / "mes données")

    def write_text(text):
        (tmp_path / "recipe.toml").write_bytes(text.encode())
        return tmp_path / "recipe.toml"

    return write_text


def compute_effective_mass(model, paths, r):
    C = torch.stack([model.correlators(wilsonzoo.read_gauge(path), [r], 1)[r] for path in paths]).mean(0)
    return -compute_gevp_eigenvalues(C, 0)[0, 0].log().item()


@pytest.mark.parametrize(("inputs", "start", "gain"), [(SMEARED, 2, 0.02), (PLAQUETTES, 0, 0.25)])
def test_training_lowers_effective_mass_on_held_out_data(write_recipe, tmp_path, ensemble, inputs, start, gain):
    path = write_recipe(
        MODEL + inputs + CHAIN + TRAINING.replace("8", "60") + "loss = { regulator = 0.01, orthogonality = 0.01 }"
    )
    model = wilsonzoo.load(wilsonzoo.train(path, tmp_path / "model"))
    assert (
        compute_effective_mass(model, ensemble, 2)
        < compute_effective_mass(build_ape_model([start]), ensemble, 2) - gain
    )
    assert not (tmp_path / "model" / loop.CHECKPOINT).exists()


@pytest.mark.parametrize(("inputs", "data"), [(SMEARED, CHAIN), (PLAQUETTES, FILES)])
@pytest.mark.parametrize("training", [TRAINING, TRAINING + NOISE_REDUCTION + SOAP, GROWING])
def test_resumption_is_exact(write_recipe, tmp_path, monkeypatch, inputs, data, training):
    path = write_recipe(MODEL + inputs + data + training)
    uninterrupted = wilsonzoo.train(path, tmp_path / "uninterrupted")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    for step in (2, 5):
        with pytest.raises(KeyboardInterrupt):
            wilsonzoo.train(path, tmp_path / "resumed", progress=create_interrupting_progress(step))
    steps = []
    resumed = wilsonzoo.train(path, tmp_path / "resumed", progress=lambda done, *_: steps.append(done))
    assert steps == [6, 7, 8]
    assert (resumed / "model.safetensors").read_bytes() == (uninterrupted / "model.safetensors").read_bytes()
    assert find_model(resumed).config.provenance.history == find_model(uninterrupted).config.provenance.history


def test_inserted_layer_starts_as_identity_and_trains_alone(write_recipe, tmp_path, monkeypatch):
    snapshots = []
    save_checkpoint = TrainingState.save_checkpoint

    def record_weights(state, *arguments):
        head = state.model.operators.get_head(2)
        snapshots.append({name: weights.clone() for name, weights in head.state_dict().items()})
        save_checkpoint(state, *arguments)

    monkeypatch.setattr(TrainingState, "save_checkpoint", record_weights)
    grown = wilsonzoo.train(write_recipe(MODEL + PLAQUETTES + CHAIN + GROWING), tmp_path / "grown")
    before, alone, together = snapshots
    assert torch.equal(before["layers.0.weight"], torch.eye(3, 22, dtype=torch.complex64))
    assert [name for name in before if not torch.equal(before[name], alone[name])] == ["layers.0.weight"]
    assert not any(torch.equal(alone[name], together[name]) for name in before)
    tuned = wilsonzoo.train(write_recipe(MODEL + PLAQUETTES + CHAIN + TRAINING), tmp_path / "tuned", start=grown)
    grown_provenance = find_model(grown).config.provenance
    tuned_provenance = find_model(tuned).config.provenance
    assert grown_provenance.insertions == tuned_provenance.insertions == (2,)
    assert grown_provenance.level_history == tuned_provenance.level_history
    assert [step for step, _, _ in grown_provenance.level_history[2]] == [8]
    assert tuned_provenance.parent.seconds == grown_provenance.seconds


def build_deeper_recipe(widths):
    added_layers = (
        f'{{ kind = "bilinear", width = {widths[0]}, factors = 2 }}, {{ kind = "convolution", width = {widths[1]} }}'
    )
    layers = MODEL.replace("width = 2 }]", 'width = 2 }, { kind = "convolution", width = 2 }]')
    return layers + SMEARED.replace("width = 6 }", "width = 6 }, " + added_layers) + CHAIN


def test_appended_layers_start_as_identity_and_train(write_recipe, tmp_path, ensemble):
    parent = wilsonzoo.train(write_recipe(MODEL + SMEARED + CHAIN + TRAINING), tmp_path / "parent")

    def train_deeper_model(name, training):
        return wilsonzoo.load(
            wilsonzoo.train(write_recipe(build_deeper_recipe([8, 6]) + training), tmp_path / name, start=parent)
        )

    initial = train_deeper_model("initial", TRAINING.replace("0.02", "1e-12"))
    updated = train_deeper_model("updated", TRAINING + SOAP)
    field = wilsonzoo.read_gauge(ensemble[0])
    torch.testing.assert_close(initial.lines(field, 2), wilsonzoo.load(parent).lines(field, 2))
    for before, after in zip(initial.parameters(), updated.parameters(), strict=True):
        assert (before - after).abs().min() > 1e-8
    for widths in [5, 6], [8, 8]:
        with pytest.raises(InputError, match="further `trunk` must be at least as wide as 6"):
            wilsonzoo.train(write_recipe(build_deeper_recipe(widths) + TRAINING), tmp_path / "rejected", start=parent)


@pytest.mark.parametrize("inputs", [SMEARED, PLAQUETTES])
def test_gradient_checkpointing_preserves_weights(write_recipe, tmp_path, monkeypatch, inputs):
    path = write_recipe(MODEL + inputs + CHAIN + TRAINING.replace("8", "2") + "windows = 3")
    expected = wilsonzoo.load(wilsonzoo.train(path, tmp_path / "expected")).state_dict()
    monkeypatch.setattr(stages._LinesTrainer, "_needs_recomputation", lambda *_: True)
    torch.testing.assert_close(wilsonzoo.load(wilsonzoo.train(path, tmp_path / "recomputed")).state_dict(), expected)


def test_two_ranks_match_single_rank(write_recipe, tmp_path):
    path = write_recipe(MODEL + SMEARED + CHAIN + TRAINING.replace("8", "4") + "windows = 4")
    single_rank = wilsonzoo.load(wilsonzoo.train(path, tmp_path / "single_rank"))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*torchrun, "--nproc-per-node", "2", "-m", "wilsonzoo", "train", path, "-o", tmp_path / "two_ranks"]
    subprocess.run(command, check=True, timeout=300, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    two_ranks = wilsonzoo.load(tmp_path / "two_ranks")
    torch.testing.assert_close(two_ranks.state_dict(), single_rank.state_dict(), atol=1e-4, rtol=0)
    expected_history = np.array(single_rank.config.provenance.history)
    assert np.array(two_ranks.config.provenance.history) == pytest.approx(expected_history, 1e-5)


def test_train_rejects_more_ranks_than_windows(write_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "get_process_count", lambda: 2)
    with pytest.raises(InputError, match="2 ranks need as many"):
        wilsonzoo.train(write_recipe(MODEL + SMEARED + CHAIN + TRAINING), tmp_path / "model")


def test_train_keeps_existing_checkpoint_and_model(write_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    text = MODEL + SMEARED + FILES + TRAINING
    with pytest.raises(KeyboardInterrupt):
        wilsonzoo.train(write_recipe(text), tmp_path / "model", progress=create_interrupting_progress(1))
    with pytest.raises(InputError, match="another recipe"):
        wilsonzoo.train(write_recipe(text + "seed = 1"), tmp_path / "model")
    wilsonzoo.train(write_recipe(text), tmp_path / "model")
    with pytest.raises(InputError, match="already holds a model"):
        wilsonzoo.train(write_recipe(text), tmp_path / "model")


def test_apply_skips_training_files_without_stored_paths(write_recipe, tmp_path, ensemble):
    directory = wilsonzoo.train(write_recipe(MODEL + SMEARED + FILES + TRAINING), tmp_path / "model")
    assert "donn" not in (directory / "config.json").read_text()
    with pytest.warns(UserWarning, match="left out 3"):
        run = wilsonzoo.apply(directory, ensemble)
    assert np.array_equal(run.correlators()[2], wilsonzoo.apply(directory, ensemble[3:]).correlators()[2])


def test_apply_rejects_training_chain(write_recipe, tmp_path, ensemble):
    directory = wilsonzoo.train(write_recipe(MODEL + SMEARED + CHAIN.replace("9", "5") + TRAINING), tmp_path / "model")
    chain = wilsonzoo.ChainSpec(group="su3", dims=(6, 6, 6, 8), beta=5.8, seed=5, thermalisation=0)
    for configuration in (ensemble[0], next(wilsonzoo.MarkovChain(chain))):
        with pytest.raises(InputError, match="seed of the chain that the model was trained on"):
            wilsonzoo.apply(directory, configuration)
    other_lattice = next(wilsonzoo.MarkovChain(chain.model_copy(update={"dims": (4, 4, 4, 4)})))
    assert len(wilsonzoo.apply(directory, other_lattice).records) == 1


def test_read_recipe_accepts_equivalent_spellings(write_recipe):
    expected = loop.read_recipe(write_recipe((MODEL + SMEARED + CHAIN + TRAINING).replace("5.8", "6.0")))
    typed = (
        (MODEL + SMEARED + CHAIN + TRAINING).replace("5.8", "6").replace('"su3"', '"SU(3)"').replace("[1, 2]", "[2, 1]")
    )
    assert loop.read_recipe(write_recipe("\ufeff" + typed.replace("\n", "\r\n"))) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning_rate", "learning_rat", "training: unknown key 'learning_rat'; did you mean 'learning_rate'"),
        ("steps = 8", "steps = ", "not TOML"),
        ("steps = 8", "steps = 8\nloss = { t_max = 8 }", "t_max = 8 does not fit"),
        ("steps = 8", "steps = 8\nloss = { t_max = 1, t0 = 1 }", "t_max above t0"),
        ("[1, 2]", "[4]", "r = 4 does not fit"),
        ("states = 2", "states = 3", "3 states need"),
        ("beta = 5.8", "beta = 6.0", "beta mismatch: got 5.8, expected 6.0"),
        ("beta = 5.8", "beta = nan", "finite"),
        ("beta = 5.8", "", "beta mismatch: got 5.8, expected None"),
        ("mes données", "elsewhere", "no such file"),
        ('files = ["mes données"]', "", "either `chain` or `files`"),
        ("lines = [5]", "lines = [2]", "base level"),
        (TRAINING, GROWING.replace("layers = 1", "layers = 2"), "2 layers before the last that keep the width"),
        ("0.02", "1e30", "diverged"),
        ("separations = [1, 2]\nstates = 2\nlayers = [", f"separations = [1, 2, 3]\nlayers = [{WIDE * 60}", "at most"),
    ],
)
def test_train_rejects_invalid_recipe(write_recipe, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        wilsonzoo.train(write_recipe((MODEL + SMEARED + FILES + TRAINING).replace(old, new)), tmp_path / "model")


def test_bundled_provenance_matches_recipes():
    trained = [config for name in list_bundled_models() if (config := find_model(name).config).provenance]
    assert trained
    for config in trained:
        recipe = loop.read_recipe(files("wilsonzoo.trainers") / "recipes" / f"{config.name}.toml")
        assert config.spec == recipe.model
        assert config.provenance.training == recipe.training
        assert config.provenance.chain == recipe.data.chain
