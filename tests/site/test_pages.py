import html
import json
import re
import shutil
import tomllib
from pathlib import Path

import markdown
import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

import wilsonzoo
import wilsonzoo.analysis
from wilsonzoo.cards.render import render_readme
from wilsonzoo.cli.main import app
from wilsonzoo.errors import InputError
from wilsonzoo.store.model_directory import CATALOG, find_config
from wilsonzoo.workflows.site.pages import PUBLIC_MEMBERS, write_pages


def read_article(site, page):
    return re.search(r"<article.*</article>", (site / page).read_text(), re.DOTALL)[0]


def extract_plain_paragraphs(markup):
    return [html.unescape(text) for text in re.findall(r"<p>([^<]*)</p>", markup)]


def test_formulas_are_mathml(built_site):
    page = read_article(built_site, "index.html")
    assert page.count("<math") == 2
    assert "<mfrac>" in page and "<msub>" in page
    assert "<code>$HOME and $PATH</code>" in page


def test_pages_load_no_external_resources(built_site):
    pages = list(built_site.rglob("*.html"))
    assert len(pages) > 8
    for page in pages:
        assert not re.search(r'<(script|link|img|iframe)\b[^>]*(src|href)="(\w+:)?//', page.read_text())


@pytest.mark.parametrize(
    ("name", "figure_names", "numbers"),
    [
        (
            "b6.3",
            {"gain-spacing", "gain-r", "layers", "quality-0"},
            ["-0.00310(42)", "arXiv:2604.07226", "a = 0.059 fm"],
        ),
        ("fields", {"gain", "tree", "quality-0", "training"}, ["2.10(13)e+12", "50%, heavy", "arXiv:2309.00600"]),
        (
            "universal",
            {"gain-spacing", "gain-r", "layers", "quality-0", "quality-1"},
            ["0.06–0.17 fm", "--channels all", "48×48×48×96"],
        ),
    ],
)
def test_model_page_shows_figures_and_numbers(built_site, name, figure_names, numbers):
    page = read_article(built_site, f"models/{name}.html")
    images = re.findall(r'<img src="(.*?)"', page)
    assert {image.split(".")[-3] for image in images} == figure_names
    assert all(b"<svg" in (built_site / "models" / image).read_bytes() for image in images)
    assert [number for number in numbers if number not in html.unescape(page)] == []


def test_pages_escape_config_text(built_site, markup_text):
    assert markup_text in extract_plain_paragraphs(read_article(built_site, "models/b6.3.html"))
    assert (
        sum(
            text.count(markup_text) for text in extract_plain_paragraphs(read_article(built_site, "models/fields.html"))
        )
        == 5
    )
    index = read_article(built_site, "models/index.html")
    assert "<script" not in index and "<strong" not in index and "<math" not in index
    config = find_config("ape").model_copy(update={"description": markup_text.replace("\\n", "\n")})
    assert markup_text in extract_plain_paragraphs(
        MarkdownIt("gfm-like", {"linkify": False}).render(render_readme(config, "ape"))
    )


def test_download_is_a_model_directory_that_verifies(bundled_site, cli):
    [link] = re.findall(r'href="([^"]*\.zip)"', read_article(bundled_site, "models/shifts-su2-3d-b3.75.html"))
    shutil.unpack_archive(bundled_site / "models" / link, "downloads")
    expected = {path.name: path.read_bytes() for path in (CATALOG / "shifts-su2-3d-b3.75").iterdir()}
    assert {path.name: path.read_bytes() for path in Path("downloads/shifts-su2-3d-b3.75").iterdir()} == expected
    cli("verify", "downloads/shifts-su2-3d-b3.75")


def read_search_index(site, page):
    """Return the indexed plain text of each section of `page`, by anchor."""
    entries = json.loads((site / "search/search_index.json").read_text())["docs"]
    return {
        entry["location"].partition("#")[2]: " ".join(html.unescape(re.sub("<.*?>", "", entry["text"])).split())
        for entry in entries
        if entry["location"].startswith(page)
    }


def test_unknown_latex_command_fails_conversion():
    converter = markdown.Markdown(
        extensions=["pymdownx.arithmatex", "wilsonzoo.workflows.site.formulas"],
        extension_configs={"pymdownx.arithmatex": {"generic": True}},
    )
    with pytest.raises(ValueError, match=r"unknown LaTeX command \\nosuchcommand"):
        converter.convert(r"$a + \nosuchcommand{b}$")


def test_cli_reference_indexes_every_option_with_its_help(built_site):
    sections = read_search_index(built_site, "reference/cli.html")
    for name, command in get_command(app).commands.items():
        assert (name in sections) != command.hidden
        for parameter in [] if command.hidden else command.params:
            assert " ".join((parameter.help or "").replace("`", "").split()) in sections[name]
            if parameter.param_type_name == "option":
                assert all(option in sections[name] for option in parameter.opts)


def test_api_reference_indexes_public_names_and_members(built_site):
    sections = read_search_index(built_site, "reference/api.html")
    expected = {f"{package.__name__}.{name}" for package in (wilsonzoo, wilsonzoo.analysis) for name in package.__all__}
    expected |= {"wilsonzoo.GaugeField.from_array", "wilsonzoo.Interpolator.correlators", "wilsonzoo.ChainSpec.seed"}
    expected |= {"wilsonzoo.analysis.Spectrum.tau_int", "wilsonzoo.analysis.Level.energy"}
    assert expected - sections.keys() == set()
    assert "wilson_beta" in sections["wilsonzoo.apply"]


def test_api_reference_lists_released_members_and_omits_internal_ones(built_site):
    anchors = read_search_index(built_site, "reference/api.html").keys()
    released = tomllib.loads((Path(__file__).parents[1] / "data" / "released_interface.toml").read_text())
    expected = {name.replace(":", ".") for name in released["signatures"] if name.startswith("wilsonzoo:")}
    class_names = {"straight": "Interpolator", "shifts-su2-3d-b3.75": "ShiftFields"}
    for model, method in (name.split(":") for name in released["model_methods"]):
        expected.add(f"wilsonzoo.{class_names[model]}.{method}")
    for key, class_name in {"field": "GaugeField", "interpolator": "Interpolator", "loop": "WilsonLoop"}.items():
        expected |= {f"wilsonzoo.{class_name}.{name}" for name in released["attributes"][key].split()}
    assert expected - anchors == set()
    for class_name, members in PUBLIC_MEMBERS.items():
        listed = {anchor.removeprefix(f"{class_name}.") for anchor in anchors if anchor.startswith(f"{class_name}.")}
        assert listed == set(members.split())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_model_pages(directory, *names):
    write_pages(directory, get_command(app), {name: find_config(name) for name in names})


def test_write_pages_deletes_stale_pages_and_keeps_other_files(tmp_path):
    write_model_pages(tmp_path, "ape", "straight")
    user_files = [tmp_path / "models" / "notes.md", tmp_path / "reference" / ".source" / "notes.py"]
    for path in user_files:
        path.write_text("notes")
    assert list(tmp_path.glob("models/straight.*.svg"))
    write_model_pages(tmp_path, "ape")
    assert not list(tmp_path.glob("models/straight*"))
    assert "straight.html" not in (tmp_path / "models" / "index.md").read_text()
    assert [path.read_text() for path in user_files] == ["notes", "notes"]


@pytest.mark.parametrize(("name", "is_edited_page"), [("models/index.md", False), ("reference/api.md", True)])
def test_write_pages_rejects_user_file_and_writes_nothing(tmp_path, name, is_edited_page):
    if is_edited_page:
        write_model_pages(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("notes")
    expected = read_files(tmp_path)
    with pytest.raises(InputError, match=f"{name}: .*exists"):
        write_model_pages(tmp_path, "ape")
    assert read_files(tmp_path) == expected


def test_schema_reference_lists_keys(built_site):
    page = read_article(built_site, "reference/spec.html")
    assert "staple_weight" in page
    assert "The number of spatial APE steps" in page
