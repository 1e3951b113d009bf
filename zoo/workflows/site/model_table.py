"""The page with the table of all models. site/assets/catalogue.js sorts it, and filters it by the rows' attributes."""

import html
import json
from collections.abc import Mapping, Sequence

from wilsonzoo.cards.kinds import create_view
from wilsonzoo.cards.summary import COLUMNS, ModelFilter, build_catalogue_row, build_search_text
from wilsonzoo.schemas.model import ModelConfig

_INTRODUCTION = """\
---
hide: [toc]
search:
  exclude: true
---

# Models

These come with the package and need no network. A name goes into `wilsonzoo apply` or `wilsonzoo.load`. The
[chooser](../index.md#choose-a-model) names the best one for your ensemble. Click a heading to sort. For shift fields,
r stands for the sides of the loops.
"""
_SELECT_LABELS = {"kind": "kind", "group": "group", "beta": "β"}
"""The label of each field of `ModelFilter` that has a select."""


def render_model_table(configs: Mapping[str, ModelConfig]) -> str:
    """Return the page's Markdown. The keys of `configs` are the models' names."""
    options = {
        key: sorted({getattr(config.spec, key) for config in configs.values()} - {None}) for key in _SELECT_LABELS
    }
    controls = [
        *(_render_select(key, values) for key, values in options.items()),
        '<label>r <input name="r" type="number" min="1"></label>',
        '<label>words or loop <input name="words" type="search" placeholder="4x4"></label>',
    ]
    form = f'<form class="controls" hidden>{"".join(controls)}<input name="sort" type="hidden"></form>'
    header = "".join(f'<th><button type="button">{name}</button></th>' for name in COLUMNS)
    rows = "".join(_render_row(name, config, options) for name, config in configs.items())
    table = f'<table class="stacking"><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>'
    return f'{_INTRODUCTION}\n<div id="catalogue">{form}{table}<output></output></div>\n'


def _render_select(key: str, values: Sequence[object]) -> str:
    elements = "".join(f'<option value="{value}">{value}</option>' for value in values)
    return f'<label>{_SELECT_LABELS[key]} <select name="{key}"><option value="">all</option>{elements}</select></label>'


def _render_row(name: str, config: ModelConfig, options: Mapping[str, Sequence[object]]) -> str:
    """Return a row whose attribute `data-matches` has, for each control, the values that the model matches."""
    escaped_name, *cells = (html.escape(" ".join(str(value).split())) for value in build_catalogue_row(name, config))
    cells.insert(0, f'<a href="{escaped_name}.html">{escaped_name}</a>')
    content = "".join(f'<td data-label="{label}">{cell}</td>' for label, cell in zip(COLUMNS, cells, strict=True))
    matches: dict[str, object] = {
        key: [str(value) for value in values if ModelFilter.parse({key: value}, name).matches_model(name, config)]
        for key, values in options.items()
    }
    matches |= {"r": create_view(config).separations, "words": build_search_text(name, config)}
    return f'<tr data-matches="{html.escape(json.dumps(matches))}">{content}</tr>'
