"""Write the fixtures in `format_v1/` with wilsonzoo at commit 5f7e8f4, the release of format version 1.

Usage, with that commit installed: `python write_format_v1.py /data/format_v1`, then copy the directory here. Runs store
the absolute paths of their gauge files, so the committed runs are also runs whose ensemble has been moved.
The fixtures are never regenerated with a later commit.
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

import wilsonzoo
from wilsonzoo.runs.binning import binned
from wilsonzoo.trainers import loop
from wilsonzoo.workflows.assessment_runs import measure_runs

SU3_CHAIN = {"group": "su3", "dims": (4, 4, 4, 4), "beta": 5.8, "seed": 11, "thermalisation": 40, "separation": 3}
SU2_CHAIN = {"group": "su2", "dims": (4, 4, 4), "beta": 3.75, "seed": 12, "thermalisation": 40, "separation": 3}
CONFIGURATION_COUNT = 12
CHECKPOINT_STEP = 3

LINES_RECIPE = """name = "{name}"

[model]
group = "su3"
beta = 5.8
dims = [4, 4, 4, 4]
separations = [1, 2]
{network}

[data]
{data}

[training]
steps = 6
learning_rate = 0.004
optimiser = "{optimiser}"
loss = {{ t_max = 2 }}
"""
SMEARED_NETWORK = """states = { "Sigma_g+" = 1, Pi_u = 1 }
layers = [{ kind = "bilinear", width = { "Sigma_g+" = 1, Pi_u = 1 }, factors = { "Sigma_g+" = 1, Pi_u = 1 } }]

[model.inputs]
kind = "smeared"
width = { "Sigma_g+" = 2, Pi_u = 1 }
base = 1
lines = [3]
staples = [1]
links = [0]
clovers = [1]
trunk = [
  { kind = "linear", width = { "Sigma_g+" = 1, Pi_u = 1 } },
  { kind = "convolution", width = { "Sigma_g+" = 1, Pi_u = 1 } },
]"""
PLAQUETTE_NETWORK = """states = 2
weights = "complex"
inputs = { kind = "plaquettes", width = 2 }
layers = [{ kind = "convolution", width = 2 }, { kind = "bilinear", width = 2 }]"""
SHIFTS_RECIPE = """name = "{name}"
data.chain = {{ seed = 4, thermalisation = 20, separation = 1, overrelaxation = 1 }}
model = {{ beta = 3.75, dims = [4, 4, 4], {model} }}
training = {{ batch = 48, steps = 6{stages} }}
"""
RECIPES = {
    "lines-soap": LINES_RECIPE.format(
        name="lines-soap",
        network=SMEARED_NETWORK,
        data="chain = { seed = 9, thermalisation = 20, separation = 1 }",
        optimiser="soap",
    ),
    "lines-adamw": LINES_RECIPE.format(
        name="lines-adamw", network=PLAQUETTE_NETWORK, data='files = ["../ensembles/su3"]', optimiser="adamw"
    ),
    "shifts-direct": SHIFTS_RECIPE.format(name="shifts-direct", model='loops = ["1x1", "2x2"]', stages=""),
    "shifts-unet": SHIFTS_RECIPE.format(
        name="shifts-unet",
        model='loops = ["2x2"], field = { kind = "unet", channels = 2 }, decoders = { count = 1, channels = 2 }',
        stages=", then = [{ steps = 2 }]",
    ),
}


def write_ensembles():
    """Return all 12 files of each ensemble, by name."""
    su3_spec = wilsonzoo.ChainSpec(**SU3_CHAIN)
    su2_spec = wilsonzoo.ChainSpec(**SU2_CHAIN)
    ensembles = {
        "su3": wilsonzoo.generate(su3_spec, CONFIGURATION_COUNT, "ensembles/su3"),
        "su2": wilsonzoo.generate(su2_spec, CONFIGURATION_COUNT, "ensembles/su2"),
    }
    Path("ensembles/open").mkdir()
    open_spec = wilsonzoo.ChainSpec(**SU2_CHAIN | {"dims": (4, 4, 12), "seed": 13})
    ensembles["open"] = []
    for number, field in enumerate(islice(wilsonzoo.MarkovChain(open_spec), CONFIGURATION_COUNT), 1):
        links = field.links.numpy().copy()
        links[-1, ..., -1, :, :] = 0
        path = Path(f"ensembles/open/cfg.{number}.npy")
        np.save(path, links)
        ensembles["open"].append(path)
    return ensembles


def interrupt_training(done, total, text):
    if done == CHECKPOINT_STEP:
        raise KeyboardInterrupt


def write_models():
    """Train each recipe to its end in `models/`, and up to `CHECKPOINT_STEP` in `checkpoints/`."""
    loop.CHECKPOINT_SECONDS = 0
    Path("recipes").mkdir()
    for name, text in RECIPES.items():
        recipe = Path(f"recipes/{name}.toml")
        recipe.write_text(text)
        wilsonzoo.train(recipe, f"models/{name}")
        with suppress(KeyboardInterrupt):
            wilsonzoo.train(recipe, f"checkpoints/{name}", progress=interrupt_training)
    wilsonzoo.fine_tune("models/lines-soap", "ensembles/su3", "models/fine-tuned", count=1, steps=2)


def write_runs(ensembles, expected):
    """Store 11 configurations in each run, and record its analysis before and after the 12th is added."""
    layout = wilsonzoo.FileLayout(axes="t y x mu")
    factors = {number: 1 + 0.05 * (number % 5 - 2) for number in range(1, CONFIGURATION_COUNT + 1)}
    fields = [wilsonzoo.read_gauge(path) for path in ensembles["su2"]]
    jobs = {
        "periodic": ("models/lines-soap", ensembles["su3"], {}),
        "multihit": ("straight", ensembles["su3"], {"temporal_links": "multihit"}),
        "open": ("straight", ensembles["open"], {"layout": layout, "t_max": 2}),
        "reweighted": ("straight", ensembles["su2"], {"weights": factors}),
        "in-memory": ("straight", fields, {}),
        "shifts": ("models/shifts-direct", ensembles["su2"], {}),
    }
    for name, (model, configurations, options) in jobs.items():
        run = wilsonzoo.apply(model, configurations[:-1], f"runs/{name}", **options)
        extended = wilsonzoo.apply(model, configurations, **options)
        expected["runs"][name] = wilsonzoo.analyze(run).to_dict()
        expected["extended_runs"][name] = wilsonzoo.analyze(extended).to_dict()
    whole = wilsonzoo.apply("straight", ensembles["su2"], weights=factors)
    expected["runs"]["binned"] = wilsonzoo.analyze(binned(whole, 2, "runs/binned")).to_dict()


def write_assessment():
    """Assess a model, which stores `quality` in its config and leaves `assessment.json` beside the runs."""
    chain = wilsonzoo.ChainSpec(**SU3_CHAIN | {"seed": 14})
    measure_runs(["models/lines-soap"], chain, "assessment", count=8, baselines=["ape"], r=[2], t_max=2)
    wilsonzoo.assess("models/lines-soap", chain, "assessment", count=8, baselines=["ape"], r=[2], t_max=2)


def main():
    root = Path(sys.argv[1])
    root.mkdir(parents=True)
    os.chdir(root)
    ensembles = write_ensembles()
    # Only the last two SU(3) files are committed, so only they may be training data.
    Path("ensembles/su3-all").mkdir()
    for path in ensembles["su3"][:-2]:
        shutil.move(path, "ensembles/su3-all")
    write_models()
    for path in Path("ensembles/su3-all").iterdir():
        shutil.move(path, "ensembles/su3")
    Path("ensembles/su3-all").rmdir()
    expected = {"runs": {}, "extended_runs": {}, "models": {}, "ensembles": {}}
    write_runs(ensembles, expected)
    write_assessment()
    for path in (*ensembles["su3"][:-2], *ensembles["open"][:-2]):
        path.unlink()
    for path in sorted(Path("ensembles").glob("*/*.nersc")):
        field = wilsonzoo.read_gauge(path)
        expected["ensembles"][str(path)] = {"plaquette": field.plaquette, "fingerprint": field.fingerprint}
    field = wilsonzoo.read_gauge(ensembles["su3"][-1])
    for name in ("lines-soap", "lines-adamw", "fine-tuned"):
        correlator = wilsonzoo.load(f"models/{name}").correlators(field, [2], 2)[2]
        expected["models"][name] = correlator.real.tolist()
    Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
