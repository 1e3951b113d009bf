"""The catalogue of the site: a page and an archive for each model, the table of all models, and the chooser's files."""

import html
import io
import zipfile
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from wilsonzoo.cards.document import Formatted, MarkdownFormat
from wilsonzoo.cards.formatting import format_dimensions
from wilsonzoo.cards.kinds import create_view
from wilsonzoo.cards.render import render_card
from wilsonzoo.plots.cards import draw_card_figures
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.store.model_directory import build_model_files, find_model, list_bundled_models
from wilsonzoo.workflows.site.chooser import draw_overview, render_chooser_data
from wilsonzoo.workflows.site.costs import COST_COLUMNS, COST_LEGEND, create_estimator, format_cost_cells
from wilsonzoo.workflows.site.model_table import render_model_table

_PRODUCTION_LATTICES = ((16, 16, 16, 32), (24, 24, 24, 48), (32, 32, 32, 64), (48, 48, 48, 96))
_SEARCH_BOOST = 4
_REPRODUCTION_SEARCH_BOOST = 0.25


class _PageFormat(MarkdownFormat):
    """Markdown with figures. The SVG of each panel that the card shows is collected in `images`, by file name."""

    def __init__(
        self, model_name: str, panels_by_figure: Mapping[str, list[Figure]], contents: Mapping[str, str]
    ) -> None:
        self.model_name = model_name
        self.panels_by_figure = panels_by_figure
        self.contents = contents
        self.images: dict[str, bytes] = {}

    def format_figure(self, name: str, caption: str) -> Formatted:
        images = _render_panels(f"{self.model_name}.{name}", self.panels_by_figure[name])
        self.images |= images
        caption = html.escape(caption)
        elements = "".join(f'<img src="{file_name}" alt="{caption}">' for file_name in images)
        return Formatted(f'<figure class="panels">{elements}<figcaption>{caption}</figcaption></figure>')

    def format_site_content(self, name: str) -> Formatted:
        return Formatted(self.contents[name])


def render_catalogue(configs: Mapping[str, ModelConfig]) -> dict[str, bytes]:
    """Return the content of each generated file, by name. The keys of `configs` are the models' names."""
    files = {"index.md": render_model_table(configs).encode(), "chooser-data.js": render_chooser_data(configs).encode()}
    files |= _render_panels("overview", draw_overview(configs))
    for name, config in configs.items():
        contents = {"costs": _render_costs(name, configs), "download": ""}
        if name in list_bundled_models():
            archive = files[f"{name}.zip"] = _build_archive(name)
            contents["download"] = (
                f"It is installed with wilsonzoo, and is also here as [{name}.zip]({name}.zip) "
                f"({len(archive) / 1000:.0f} kB), which unpacks to a model's directory. "
            )
        output = _PageFormat(name, draw_card_figures(config), contents)
        boost = _REPRODUCTION_SEARCH_BOOST if create_view(config).is_reproduction else _SEARCH_BOOST
        files[f"{name}.md"] = f"---\nsearch:\n  boost: {boost}\n---\n\n{render_card(config, name, output)}".encode()
        files |= output.images
    return files


def _render_costs(name: str, configs: Mapping[str, ModelConfig]) -> str:
    """Return the estimates for `_PRODUCTION_LATTICES` as Markdown, or nothing if the model has no timing."""
    estimator = create_estimator(name, configs, None)
    if estimator is None:
        return ""
    rows = [
        [format_dimensions(dims), *format_cost_cells(estimator.estimate_cost(dims))] for dims in _PRODUCTION_LATTICES
    ]
    return f"{COST_LEGEND}\n\n{MarkdownFormat().format_table(('lattice', *COST_COLUMNS), rows)}"


def _build_archive(name: str) -> bytes:
    """Return a ZIP file of the directory of the bundled model `name`. Its entries have a fixed date."""
    directory = find_model(name)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for file_name, content in build_model_files(directory.config, directory.read_hashed_files(), name).items():
            entry = zipfile.ZipInfo(f"{name}/{file_name}")
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _render_panels(prefix: str, panels: Sequence[Figure]) -> dict[str, bytes]:
    """Return the SVG of each of `panels`, by a file name that starts with `prefix`."""
    images = {}
    for index, panel in enumerate(panels):
        stream = io.BytesIO()
        panel.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
        images[f"{prefix}.{index}.svg"] = stream.getvalue()
    return images
