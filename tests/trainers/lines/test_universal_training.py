import pytest
import tomli_w
import torch
from helpers import create_interrupting_progress
from universal_models import UNIVERSAL_SPEC

import wilsonzoo
from wilsonzoo import ChainSpec, InputError, MarkovChain
from wilsonzoo.trainers import loop

ENSEMBLES = [
    {"beta": 5.7, "dims": (6, 4, 4, 8)},
    {"beta": 5.9, "dims": (6, 6, 4, 8), "weight": 2},
    {"beta": 2.6, "dims": (4, 4, 4, 8), "action": "iwasaki", "weight": 0.5},
]
ON_AXIS_INPUTS = {key: value for key, value in UNIVERSAL_SPEC["inputs"].items() if key != "off_axis_factors"}
RECIPE = {
    "name": "tiny",
    "model": UNIVERSAL_SPEC | {"inputs": ON_AXIS_INPUTS},
    "data": {"chain": {"seed": 4, "thermalisation": 20, "separation": 1}, "ensembles": ENSEMBLES},
    "training": {
        "optimiser": "soap",
        "steps": 24,
        "learning_rate": 0.01,
        "multihit": True,
        "loss": {"t_max": 2, "regulator": 0.002, "orthogonality": 0.01},
    },
}


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("universal") / "recipe.toml"
    path.write_text(tomli_w.dumps(RECIPE))
    return path


@pytest.fixture(scope="module")
def trained(recipe):
    return wilsonzoo.train(recipe, recipe.with_name("tiny"))


def compute_hybrid_mass(model, paths, r=2):
    [C] = (C.mean(0) for C in wilsonzoo.apply(model, paths, r=r, t_max=1, channels="Pi_u").correlators().values())
    return -torch.tensor(C[1, 0, 0] / C[0, 0, 0]).log().item()


def test_training_lowers_mass_at_other_coupling(recipe, trained, ensemble, tmp_path):
    short_recipe = tmp_path / "recipe.toml"
    short_recipe.write_text(recipe.read_text().replace("steps = 24", "steps = 1"))
    untrained = wilsonzoo.train(short_recipe, tmp_path / "untrained")
    assert compute_hybrid_mass(trained, ensemble[:3]) < compute_hybrid_mass(untrained, ensemble[:3]) - 0.1


def test_off_axis_training_lowers_mass_and_keeps_other_weights(trained, ensemble, tmp_path):
    recipe = RECIPE | {"start": str(trained), "model": UNIVERSAL_SPEC}
    masses = []
    for steps in (1, 16):
        recipe["training"] = RECIPE["training"] | {"off_axis": True, "steps": steps}
        (tmp_path / "recipe.toml").write_text(tomli_w.dumps(recipe))
        model = wilsonzoo.load(wilsonzoo.train(tmp_path / "recipe.toml", tmp_path / str(steps)))
        masses.append(compute_hybrid_mass(model, ensemble[:3], "1:1:1"))
    assert masses[1] < masses[0] - 0.1
    for name, weights in wilsonzoo.load(trained).state_dict().items():
        assert torch.equal(model.state_dict()[name], weights)

    (tmp_path / "recipe.toml").write_text(tomli_w.dumps(RECIPE | {"model": UNIVERSAL_SPEC}))
    with pytest.raises(InputError, match="trained on a finished trunk"):
        wilsonzoo.train(tmp_path / "recipe.toml", tmp_path / "other")


def test_resumed_training_gives_same_weights(recipe, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        wilsonzoo.train(recipe, tmp_path, progress=create_interrupting_progress(13))
    wilsonzoo.train(recipe, tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (trained / "model.safetensors").read_bytes()


def test_training_chain_is_refused(trained):
    field = next(MarkovChain(ChainSpec(group="su3", seed=4, thermalisation=20, **ENSEMBLES[0])))
    with pytest.raises(InputError, match="the chain that the model was trained on"):
        wilsonzoo.apply(trained, [field], spacing=0.15)


def test_fine_tuning_takes_quarter_of_configurations(trained, ensemble, tmp_path):
    tuned = wilsonzoo.fine_tune(trained, ensemble, tmp_path / "tuned", steps=2)
    lowest, highest = wilsonzoo.load(tuned).spec.universal.spacings
    assert 0.1 < lowest < highest < 1.25 * lowest < 0.18
    with pytest.warns(UserWarning, match="left out 3"):
        assert len(wilsonzoo.apply(tuned, ensemble, r=1, t_max=1).records) == 9
    with pytest.raises(InputError, match="a quarter of 3 configurations"):
        wilsonzoo.fine_tune(trained, ensemble[:3], tmp_path / "other")
