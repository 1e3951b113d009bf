import pytest
import torch
from helpers import (
    TRUNK,
    apply_open_boundary,
    build_test_interpolator,
    compute_relative_error,
    randomize_weights,
    write_field,
)

import wilsonzoo
from wilsonzoo import GaugeField, InputError
from wilsonzoo.store.model_directory import find_model
from wilsonzoo.trainers import tuning
from wilsonzoo.trainers.lines.loss import compute_gevp_eigenvalues, compute_total_loss
from wilsonzoo.trainers.lines.patches import PatchSampler

NETWORK = """
[model]
group = "su3"
beta = 5.8
dims = [6, 6, 6, 8]
separations = [2]
layers = [{ kind = "convolution", width = 3 }, { kind = "bilinear", width = 2 }]
inputs = { kind = "smeared", width = 3, base = 1, lines = [5], links = [0], clovers = [2], trunk = [TRUNK] }
""".replace("TRUNK", '{ kind = "linear", width = 6 }')
RECIPE = 'name = "tiny"\ndata.chain = { seed = 9, thermalisation = 20 }\ntraining = { steps = 2 }\n' + NETWORK


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    recipe = tmp_path_factory.mktemp("parent") / "recipe.toml"
    recipe.write_text(RECIPE)
    return wilsonzoo.train(recipe, recipe.with_name("tiny"))


def compute_effective_mass(model, paths, r):
    C = wilsonzoo.apply(model, paths, r=r, t_max=1).correlators()[r].mean(0)
    return -compute_gevp_eigenvalues(torch.from_numpy(C), 0)[0, 0].log().item()


def test_fine_tune_improves_and_extends_model(parent, ensemble, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "LEARNING_RATE", 0.01)
    tuned = wilsonzoo.fine_tune(parent, ensemble, tmp_path / "mon modèle", r=[2, 3], count=6, steps=40)
    assert compute_effective_mass(tuned, ensemble[6:], 2) < compute_effective_mass(parent, ensemble[6:], 2) - 0.005
    assert compute_effective_mass(tuned, ensemble[6:], 3) < compute_effective_mass("straight", ensemble[6:], 3) - 0.5
    config = find_model(tuned).config
    assert (config.name, config.provenance.parent.name) == ("mon-modèle", "tiny")
    assert str(tmp_path.parent) not in (tuned / "config.json").read_text() + (tuned / "README.md").read_text()

    retuned = wilsonzoo.fine_tune(tuned, ensemble[4:8], tmp_path / "retuned", steps=1)
    with pytest.warns(UserWarning, match="left out 8"):
        assert len(wilsonzoo.apply(retuned, ensemble).records) == 4


@pytest.mark.parametrize(
    "inputs", [{"kind": "plaquettes"}, {"kind": "smeared", "base": 1, "links": [0], "lines": [3], "trunk": TRUNK}]
)
def test_fine_tune_starts_from_parent_weights(ensemble, tmp_path, monkeypatch, inputs):
    monkeypatch.setattr(tuning, "LEARNING_RATE", 1e-12)
    spec = {"group": "su3", "beta": 6, "dims": (4,) * 4, "separations": [2], "weights": "complex"}
    old = randomize_weights(
        build_test_interpolator(**spec, inputs={**inputs, "width": 2}, layers=[{"kind": "bilinear", "width": 2}]), 0
    )
    wilsonzoo.save(old, tmp_path / "old")
    new = wilsonzoo.load(wilsonzoo.fine_tune(tmp_path / "old", ensemble[:2], tmp_path / "new", r=[1, 2, 3], steps=1))
    field = wilsonzoo.read_gauge(ensemble[5])
    assert compute_relative_error(new.lines(field, 2), old.lines(field, 2)) < 1e-6
    assert torch.allclose(
        new.operators.get_head(3).layers[0].weight,
        old.operators.get_head(2).layers[0].weight,
    )


def test_fine_tune_handles_unknown_action_and_open_boundary(parent, ensemble, tmp_path, monkeypatch):
    for index, path in enumerate(ensemble[:4]):
        links = wilsonzoo.read_gauge(path).links.repeat(3, 1, 1, 1, 1, 1, 1)
        write_field(tmp_path / "open" / f"cfg.{index}", apply_open_boundary(GaugeField(links)))
    reference_times = []
    patches = []
    draw_patch = PatchSampler.draw_patch

    def record_loss(C, t0, settings):
        reference_times.append(t0)
        return compute_total_loss(C, t0, settings)

    def record_patch(*arguments):
        patches.append(draw_patch(*arguments))
        return patches[-1]

    monkeypatch.setattr("wilsonzoo.trainers.lines.stages.compute_total_loss", record_loss)
    monkeypatch.setattr(PatchSampler, "draw_patch", record_patch)
    tuned = wilsonzoo.fine_tune(parent, tmp_path / "open", tmp_path / "tuned", steps=2)
    assert set(reference_times) == {1}
    assert all(patch.region.slice_count <= 18 and not patch.is_periodic for patch in patches)
    assert find_model(tuned).config.spec.beta is None
    wilsonzoo.fine_tune(parent, tmp_path / "open", tmp_path / "narrow", steps=1, cut=9)
    assert patches[-1].region.slice_count == 6


def test_recipe_start_is_relative_to_recipe(parent, tmp_path):
    recipe = parent.with_name("next.toml")
    recipe.write_text('start = "tiny"\n' + RECIPE.replace("separations = [2]", "separations = [2, 3]"))
    assert find_model(wilsonzoo.train(recipe, tmp_path / "next")).config.provenance.parent.name == "tiny"
    recipe.write_text(RECIPE.replace("base = 1", "base = 3"))
    smoother = wilsonzoo.load(wilsonzoo.train(recipe, tmp_path / "smoother", start=parent))
    parent_whitening = wilsonzoo.load(parent).operators.insertions.whitening
    assert not torch.allclose(smoother.operators.insertions.whitening, parent_whitening)
    recipe.write_text(RECIPE.replace("links = [0]", "links = [0, 3]"))
    with pytest.raises(InputError, match="starts from tiny, so it too must have as many links = 1"):
        wilsonzoo.train(recipe, tmp_path / "other", start=parent)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ape", {}, "no weights"),
        ("shifts-su2-3d-b3.75-paper", {}, "no windows"),
        ("shifts-su2-3d-b3.75", {}, "in 3 dimensions"),
        (None, {"loops": "2x2"}, "takes no `loops=`"),
        (None, {"r": 4}, "r = 4 does not fit"),
        (None, {"cut": 2}, "take no cut"),
        (None, {"wilson_beta": 6.0}, "made at β = 5.8"),
        (None, {"count": 0}, "count"),
    ],
)
def test_fine_tune_rejects_invalid_input(parent, ensemble, tmp_path, model, options, message):
    with pytest.raises(InputError, match=message):
        wilsonzoo.fine_tune(model or parent, ensemble, tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()
