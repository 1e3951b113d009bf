"""Grows the paper's network at its four widths on a small lattice, and compares them on other configurations.

PYTHONPATH=tests python -m studies.widths [STEPS [LAYERS]]
"""

import sys
import tempfile
import tomllib
from importlib.resources import files
from itertools import islice
from pathlib import Path

import tomli_w
from benchmarks.timing import print_table

import wilsonzoo

DIMS = (6, 4, 4, 32)
R = 3
CONFIGURATION_COUNT = 10


def build_recipe(width, step_count, layer_count):
    data = tomllib.loads((files("wilsonzoo.trainers") / "recipes" / "lines-su3-b6.281-paper-growth.toml").read_text())
    model = data["model"]
    training = data["training"]
    hidden_layers = [layer | {"width": width} for layer in model["layers"][: 2 + layer_count]]
    model |= {"dims": DIMS, "separations": [R], "layers": [*hidden_layers, model["layers"][-1]]}
    model["inputs"]["width"] = width
    training["steps"] = step_count
    training["growth"]["layers"] = layer_count
    training["growth"]["alone"]["steps"] = step_count // 10
    training["growth"]["together"]["steps"] = step_count // 3
    return data


def generate_rows(step_count, layer_count):
    spec = wilsonzoo.ChainSpec(group="su3", dims=(8, 8, 8, 16), beta=6.281, seed=1, separation=5)
    fields = list(islice(wilsonzoo.MarkovChain(spec), CONFIGURATION_COUNT))

    def measure_initial_masses(model):
        levels = wilsonzoo.analyze(wilsonzoo.apply(model, fields, r=R, t_max=1)).levels
        return [level.effective_mass[0] for level in levels[:3]] + [""] * (3 - len(levels))

    for width in 10, 14, 18, 26:
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "recipe.toml").write_text(tomli_w.dumps(build_recipe(width, step_count, layer_count)))
            model = wilsonzoo.load(wilsonzoo.train(Path(directory, "recipe.toml"), Path(directory, "model")))
        yield f"Width {width}", *measure_initial_masses(model), f"{model.config.provenance.seconds:.0f}"
    for name in "coulomb", "straight":
        yield f"`{name}`", *measure_initial_masses(name), ""


def main(step_count="90", layer_count="2"):
    print_table(
        (f"m_eff(0) at r = {R}", "n = 0", "n = 1", "n = 2", "Training, s"),
        generate_rows(int(step_count), int(layer_count)),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
