"""What the summary of a card states, and that its commands and programs run as written."""

import re
import shlex
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from assessed_configs import build_assessed_config
from helpers import build_test_shift_fields
from universal_models import UNIVERSAL_SPEC, build_universal_model

import wilsonzoo
from wilsonzoo.cards.citations import LINES_PAPERS, SHIFTS_PAPERS, SOFTWARE_AUTHOR, SOFTWARE_TITLE
from wilsonzoo.cards.render import render_readme
from wilsonzoo.plots.lines_card import draw_spectrum
from wilsonzoo.schemas.chain import ChainSpec
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.recipe import parse_recipe
from wilsonzoo.store.model_directory import CATALOG, find_config, list_bundled_models


def extract_code_blocks(card, language):
    return re.findall(rf"```{language}\n(.*?)```", card, re.DOTALL)


def render_summary(config):
    return render_readme(config, config.name).partition("<details")[0]


def check_examples(card, model, cli, capsys):
    """Run all blocks of `card`. The program opens the command's run, and must print an entry of its table."""
    config = find_config(model)
    spec = config.spec
    dims = {"lines": (6, 6, 6, 8), "shifts": (8, 8, 8) if spec.dims and len(spec.dims) == 3 else (8, 8, 4, 4)}[
        spec.kind
    ]
    beta = spec.beta or (2.35 if spec.group == "SU(2)" else 5.8)
    chain = ChainSpec(group=spec.group or "su3", dims=dims, beta=beta, seed=5, thermalisation=30, separation=2)
    wilsonzoo.generate(chain, 12, "cfgs")
    commands = [shlex.split(line) for block in extract_code_blocks(card, "sh") for line in block.splitlines()]
    assert [command[:2] for command in commands] == [["wilsonzoo", name] for name in ("apply", "pull", "show")]
    table, _, bibtex = (cli(*command[1:]) for command in commands)
    [program] = extract_code_blocks(card, "python")
    exec(program, {})
    # So small an ensemble loses the signal of a gluelump.
    pattern = r"signal lost at t = \d" if "gluelumps" in str(model) else r"-?\d\.\d+\(\d+\)"
    assert re.match(pattern, capsys.readouterr().out)[0] in table
    assert find_config("model-copy") == config
    assert [bibtex.replace(f"Version {version('wilsonzoo')}. ", "")] == extract_code_blocks(card, "bibtex")


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_card_examples_run(name, cli, capsys):
    check_examples((CATALOG / name / "README.md").read_text(encoding="utf-8"), name, cli, capsys)


@pytest.mark.parametrize(
    "build_model", [build_universal_model, lambda: build_test_shift_fields(dims=(8, 8, 8), loops="2x2")]
)
def test_saved_card_examples_run(build_model, cli, capsys):
    wilsonzoo.save(build_model(), "test")
    check_examples(Path("test/README.md").read_text(encoding="utf-8"), "test", cli, capsys)


def test_summary_states_gains_and_losses():
    summary = render_summary(build_assessed_config("network", {5.8: (0.7, 1.8), 6.0: (0.3, 0.5)}))
    assert summary.count("| a | Σg⁺ | Σg⁺, n = 1 |") == 2
    assert summary.count("| 0.093 fm | 0.30 | 0.50 |\n| 0.136 fm | 0.70 | 1.80 |") == 2
    assert "At 0.093 fm (30 configurations, r = 1–2): no level has more contamination.\n" in summary
    assert "more contamination in Σg⁺, n = 1. A larger final error in Σg⁺, n = 1.\n" in summary
    assert "`coulomb` at 0.093 fm, the ground state has 0.03 of the contamination and 0.03 of the final" in summary
    assert "took 8 s, and 4 s with `ape`" in summary
    assert "No GPU time has been measured" in summary


def test_universal_card_names_improved_action_and_training_chains():
    data = build_assessed_config("universal", {None: (0.6, 0.7)}, UNIVERSAL_SPEC).model_dump()
    data["quality"][0].update(improved_action=("iwasaki", 2.6), spacing=0.0962)
    ensembles = [{"beta": 2.6, "action": "iwasaki", "dims": (8, 8, 8, 16)}]
    data["provenance"] = find_config("lines-su3-b6.0").provenance.model_dump() | {"ensembles": ensembles}
    config = ModelConfig(**data)
    card = render_readme(config, "universal")
    assert "| 0.096 fm, Iwasaki | 0.60 | 0.70 |" in card
    assert "Iwasaki action at β = 2.6" in card
    recipe = parse_recipe(tomllib.loads(*extract_code_blocks(card, "toml")), "card")
    assert (recipe.model, recipe.data.ensembles) == (config.spec, config.provenance.ensembles)


def test_universal_summary_states_range_and_other_actions():
    summary = render_summary(build_assessed_config("universal", {5.8: (0.5, 0.6), None: (0.6, 0.7)}, UNIVERSAL_SPEC))
    assert "| 0.100 fm, other action | 0.60 | 0.70 |" in summary
    assert "| lattice spacing | 0.06–0.17 fm (r0 = 0.5 fm) |" in summary
    assert "add `--wilson-beta B --temporal-links multihit` for less noise. `--channels all`" in summary


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_summary_is_short_and_marks_reproductions(name):
    summary = render_summary(find_config(name))
    assert len(summary.splitlines()) < 130
    assert "excess" not in summary
    assert ("**A reproduction" in summary) == name.endswith("-paper")
    assert ("worse and slower" in summary) == (name == "lines-su3-b6.281-paper")


def test_energy_plot_shows_energy_column():
    config = build_assessed_config("network", {6.0: (0.3,)})
    [container] = draw_spectrum(config.quality[0]).axes[0].containers
    column = re.findall(r"^\| \d \| ([\d.]+)\(", render_readme(config, "network").partition("| r | aE |")[2], re.M)[:2]
    assert list(container.lines[0].get_ydata()) == pytest.approx(list(map(float, column)))


def test_citations_agree_with_citation_file():
    citation = yaml.safe_load((Path(__file__).parents[2] / "CITATION.cff").read_text())
    assert citation["authors"] == [{"name": SOFTWARE_AUTHOR}]
    assert f"{citation['title']}: {citation['abstract']}" == f"{SOFTWARE_TITLE}."
    for reference, paper in zip(citation["references"], LINES_PAPERS + SHIFTS_PAPERS, strict=True):
        people = [author for author in reference["authors"] if "family-names" in author]
        authors = tuple(f"{person['family-names']}, {person['given-names']}" for person in people)
        assert (reference["title"], reference["url"], authors) == (paper.title, paper.url, paper.authors)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("ape", ["wilsonzoo"]),
        ("lines-su3-b6.0", ["arXiv:2604.07226", "arXiv:2602.02436", "wilsonzoo"]),
        ("shifts-su2-3d-b3.75", ["arXiv:2309.00600", "wilsonzoo"]),
    ],
)
def test_bibtex_has_entries_of_method_and_software(cli, name, keys):
    assert re.findall(r"^@misc\{(.*),$", cli("show", name, "--bibtex"), re.MULTILINE) == keys
