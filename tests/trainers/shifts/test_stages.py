"""The training of shift fields: loss, convergence, transfer, resumption and invalid recipes."""

import cmath
import math
from importlib.resources import files

import pytest
import torch
from helpers import create_interrupting_progress, generate_wilson_fields

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.schemas.shifts import Target
from wilsonzoo.shifts.observable import Samples
from wilsonzoo.trainers import loop
from wilsonzoo.trainers.shifts.loss import compute_log_variance_loss

RECIPE = """
name = "tiny"
data.chain = {{ seed = 4, thermalisation = 20, separation = 1, overrelaxation = 1 }}
model = {{ beta = 3.75, {} }}
training = {{ batch = 48, {} }}
"""
TUBE = 'tree = { along_loop = true, order = ["xy", "z"], growth = "two-sided" }, window = { hollow = true }'
MODEL_WITH_DECODERS = (
    'dims = [4, 4, 4], loops = ["2x2"], field = { kind = "unet", channels = 4 }, decoders = { count = 2, channels = 4 }'
)
STAGES = "steps = 3, then = [{ steps = 3 }, { steps = 2 }]"


def train_recipe(directory, model, training, name="model", **options):
    (directory / "recipe.toml").write_text(RECIPE.format(model, training))
    return wilsonzoo.train(directory / "recipe.toml", directory / name, **options)


def measure_variance_ratio(model, extent):
    run = wilsonzoo.apply(model, generate_wilson_fields((extent,) * 3, 30_000 // extent**3), stride=extent // 4)
    return wilsonzoo.analyze(run).loops[0].variance_ratio.value


def test_losses_are_log_variances_without_overflow():
    log_weight = torch.tensor([1000 + 1j, 1001 - 2j], dtype=torch.complex128)
    samples = Samples(log_weight[:, None], torch.tensor([[0.3 + 0.4j], [0.1j]], dtype=torch.complex128))
    first, second = ((0.3 + 0.4j) * cmath.exp(1j)).real, (0.1j * cmath.exp(1 - 2j)).real
    for kind, expected in (("modulus", (0.25 + 0.01 * math.e**2) / 2), ("real", (first - second) ** 2 / 2)):
        assert compute_log_variance_loss(samples, kind).item() - 2000 == pytest.approx(math.log(expected))


def test_training_on_real_part_reduces_variance(tmp_path):
    training = 'steps = 200, learning_rate = 0.01, loss = "real"'
    assert measure_variance_ratio(train_recipe(tmp_path, f'dims = [8, 8, 8], loops = ["2x2"], {TUBE}', training), 8) > 2


@pytest.mark.parametrize(
    ("model", "learning_rate", "min_variance_ratio"),
    [
        ('loops = ["2x2"]', 0.02, 2.0),
        ('loops = ["2x2"], field.kind = "unet"', 0.005, 2.0),
        (f'loops = ["4x4"], {TUBE}', 0.02, 7.0),
    ],
)
def test_training_reduces_variance_for_each_parametrisation(tmp_path, model, learning_rate, min_variance_ratio):
    trained = train_recipe(tmp_path, f"dims = [8, 8, 8], {model}", f"steps = 200, learning_rate = {learning_rate}")
    assert measure_variance_ratio(trained, 8) > min_variance_ratio


def test_transfer_example_doubles_trained_field(tmp_path):
    parent_directory = train_recipe(
        tmp_path, 'dims = [8, 8, 8], loops = ["3x5"]', "steps = 200, learning_rate = 0.02", "my-fields"
    )
    text = (files("wilsonzoo.trainers") / "recipes" / "transfer-example.toml").read_text()
    (tmp_path / "transfer.toml").write_text(text.replace("steps = 300", "steps = 40"))
    doubled = wilsonzoo.load(wilsonzoo.train(tmp_path / "transfer.toml", tmp_path / "doubled"))
    assert torch.equal(doubled.shifts(Target((3, 5))), wilsonzoo.load(parent_directory).shifts(Target((3, 5))))
    assert doubled.loops_for((16, 16, 16)) == [(6, 10)]
    assert measure_variance_ratio(doubled, 16) > 1.5 * measure_variance_ratio(parent_directory, 8) > 4

    for old, new, message in (('["3x5"]', '["3x4"]', "has loops = "), ("channels = 16", "channels = 8", "16 channels")):
        (tmp_path / "transfer.toml").write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            wilsonzoo.train(tmp_path / "transfer.toml", tmp_path / "other")


def test_resumption_is_exact_within_and_between_stages(tmp_path, monkeypatch):
    uninterrupted = train_recipe(tmp_path, MODEL_WITH_DECODERS, STAGES, "whole")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    for step in (2, 3, 5, 7):
        with pytest.raises(KeyboardInterrupt):
            train_recipe(tmp_path, MODEL_WITH_DECODERS, STAGES, progress=create_interrupting_progress(step))
    resumed = train_recipe(tmp_path, MODEL_WITH_DECODERS, STAGES)
    assert (resumed / "model.safetensors").read_bytes() == (uninterrupted / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MODEL_WITH_DECODERS, "3 stages to train"),
        ('dims = [8, 8, 8], loops = ["8x8"]', "needs a lattice of at least"),
        ('dims = [6, 6, 6], loops = ["2x2"], field.kind = "unet"', "halves the lattice"),
        ('dims = [8, 8, 8], loops = ["2x2"], tree.order = ["x", "y"]', "each of x, y and z"),
        ('dims = [8, 8, 8], loops = ["2x2"], window = {}', "two-sided"),
        ('dims = [8, 8, 8], loops = ["2x2"], group = "su3"', r"for SU\(2\) in 3"),
        (f'dims = [8, 8, 8, 8], loops = ["2x2"], {TUBE}', "each of x, y, z and w"),
        ('dims = [8, 8, 8], loops = ["2x2"], field = { kind = "direct", mirrored = true }', "needs a `window`"),
        ('dims = [8, 8, 8], loops = ["2x2"], bases = 0.5', "did you mean 'base'"),
    ],
)
def test_train_rejects_invalid_recipe(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        train_recipe(tmp_path, model, "steps = 1")
