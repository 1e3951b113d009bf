"""`list`, `show`, `schema` and the content of cards."""

import json
import re
import subprocess
import sys
import tomllib
from importlib.resources import files

import jsonschema
import pytest
from helpers import build_test_interpolator

from wilsonzoo.analysis.scale import compute_lattice_spacing
from wilsonzoo.cards.document import MarkdownFormat
from wilsonzoo.cards.environment import get_environment
from wilsonzoo.cards.render import render_readme
from wilsonzoo.cards.summary import ModelFilter, build_summary
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.recipe import parse_recipe
from wilsonzoo.store.model_directory import CATALOG, find_config, list_bundled_models

NETWORK = {"group": "su3", "dims": (4, 4, 4, 4), "separations": [1, 2], "inputs": {"kind": "plaquettes", "width": 1}}


def extract_code(text, language):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ("--kind shifts", "shifts-su2-3d-b3.75", "ape"),
        ("--group su3", "ape", "shifts-su2-3d-b3.75"),
        ("--beta 6", "straight", "shifts-su2-3d-b3.75"),
        ("--r 3,12", "shifts-su2-3d-b3.75", "shifts-su2-3d-b3.75-paper"),
        ("--loop 5x3", "shifts-su2-3d-b3.75", "ape"),
        ("5x3", "shifts-su2-3d-b3.75", "shifts-su2-3d-b3.75-paper"),
        ("GEVP smeared", "ape", "straight"),
    ],
)
def test_list_filters(online, options, present, absent):
    names = [model["name"] for model in online("list", *options.split(), "--json")]
    assert present in names and absent not in names


def test_misspelled_name_gets_suggestion(online):
    assert "did you mean 'straight'" in online("list", "strait")
    assert "did you mean 'straight'" in online("show", "strait", status=2)
    assert "'lines' or 'shifts'" in online("list", "--kind", "line", status=2)


def test_browsing_imports_no_heavy_libraries():
    program = """
import sys
from wilsonzoo.cli.main import app
for arguments in (["--help"], ["list", "--group", "su2"], ["show", "shifts-su2-3d-b3.75"], ["assess", "--help"],
                  ["list", "--spacing", "0.08"], ["show", "lines-su3-b6.0"]):
    app(arguments, standalone_mode=False)
print({"torch", "numpy", "scipy", "matplotlib", "huggingface_hub"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.endswith("set()\n")


@pytest.mark.parametrize(("beta", "r0"), [(5.8, 3.665), (6.0, 5.368), (6.281, 8.292), (5.0, None), (None, None)])
def test_summary_states_necco_sommer_spacing(beta, r0):
    summary = build_summary("test", build_test_interpolator(**NETWORK, beta=beta).config)
    assert summary["lattice_spacing_fm"] == (r0 and round(0.5 / r0, 3))


@pytest.mark.parametrize(("group", "dimension_count"), [("SU(2)", 4), ("SU(3)", 3)])
def test_lattice_spacing_is_unknown_for_other_theories(group, dimension_count):
    assert compute_lattice_spacing(group, dimension_count, 6.0) is None


def test_beta_filter_excludes_network_with_unknown_action():
    config = build_test_interpolator(**NETWORK).config
    assert ModelFilter().matches_model("test", config)
    assert not ModelFilter(beta=6).matches_model("test", config)
    assert "unknown action" in render_readme(config, "test")


@pytest.mark.parametrize("name", [name for name in list_bundled_models() if find_config(name).provenance])
def test_card_contains_training_recipe(name):
    config = find_config(name)
    recipe = parse_recipe(tomllib.loads(extract_code(render_readme(config, name), "toml")), name)
    assert (recipe.model, recipe.training) == (config.spec, config.provenance.training)
    assert recipe.data.chain == config.provenance.chain
    assert recipe.data.ensembles == config.provenance.ensembles


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_card_is_current(name):
    assert render_readme(find_config(name), name) == (CATALOG / name / "README.md").read_text(encoding="utf-8")


def test_template_escapes_values_by_default():
    template = get_environment().from_string("*{{ text }}* {{ text ~ '!' }}")
    assert template.render(text="<b>\n", output=MarkdownFormat()) == "*&#60;b&#62;&#92;n* &#60;b&#62;&#92;n&#33;"


def test_card_names_parent_model():
    data = json.loads((CATALOG / "shifts-su2-3d-b3.75" / "config.json").read_text())
    data["provenance"]["parent"] = {"name": "ancestor", "sha256": "ab" * 32}
    assert re.search(f"ancestor.*{'ab' * 32}", render_readme(ModelConfig(**data), "./child"))


def test_schemas_accept_bundled_files_and_reject_unknown_key(online, tmp_path):
    online("schema", "-o", tmp_path)
    config, recipe, spec = (json.loads(path.read_text()) for path in sorted(tmp_path.iterdir()))
    for name in list_bundled_models():
        data = json.loads((CATALOG / name / "config.json").read_text())
        jsonschema.validate(data, config)
        jsonschema.validate(data["spec"], spec)
    for path in (files("wilsonzoo.trainers") / "recipes").iterdir():
        data = tomllib.loads(path.read_text())
        jsonschema.validate(data, recipe)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({**data, "trainning": {}}, recipe)
