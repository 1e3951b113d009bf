"""The reference page of the keys of recipes and model configs, generated from their JSON Schemas."""

import json
import re
from collections.abc import Iterator
from typing import Any

from wilsonzoo.cards.document import escape_markdown, format_markdown_table
from wilsonzoo.workflows.schemas import build_json_schema

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_INTRODUCTION = """# Recipes and specs

A recipe is a [LinesRecipe](#linesrecipe) or a [ShiftsRecipe](#shiftsrecipe) in TOML, and a model's `config.json` is a
[ModelConfig](#modelconfig). Unknown keys are refused. `wilsonzoo schema` writes the JSON Schemas for an editor."""


def render_schema_reference() -> str:
    """Return the page as Markdown, with one section for each table of keys."""
    config = build_json_schema("config")
    tables = {**build_json_schema("recipe")["$defs"], **config["$defs"], "ModelConfig": config}

    def traverse_tables(name: str) -> Iterator[tuple[str, Any]]:
        """Yield the table `name` and, depth first, the tables that it references, each once."""
        if table := tables.pop(name, None):
            yield name, table
            for reference in re.findall(r"#/\$defs/(\w+)", json.dumps(table["properties"])):
                yield from traverse_tables(reference)

    sections = [
        _format_section(name, table)
        for root_name in ("LinesRecipe", "ShiftsRecipe", "ModelConfig")
        for name, table in traverse_tables(root_name)
    ]
    return "\n\n".join([_INTRODUCTION, *sections]) + "\n"


def _format_section(name: str, table: dict[str, Any]) -> str:
    rows = [
        [
            f"`{key}`",
            _format_type(entry),
            _format_default(entry, key in table.get("required", ())),
            _escape_docstring(entry.get("description", "")).replace("\n\n", " "),
        ]
        for key, entry in table["properties"].items()
    ]
    description = _escape_docstring(table.get("description", ""))
    return f"## {name}\n\n{description}\n\n{format_markdown_table(['key', 'type', 'default', 'meaning'], rows)}"


def _format_default(entry: dict[str, Any], required: bool) -> str:
    default = entry.get("default")
    if required:
        return "required"
    if default is None or isinstance(default, dict):
        return ""
    return f"`{json.dumps(default)}`"


def _format_type(entry: dict[str, Any]) -> str:
    if choices := entry.get("anyOf") or entry.get("oneOf"):
        return " or ".join(_format_type(choice) for choice in choices if choice.get("type") != "null")
    if name := entry.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if values := [entry["const"]] if "const" in entry else entry.get("enum"):
        return ", ".join(f"`{json.dumps(value)}`" for value in values)
    if "prefixItems" in entry:
        return f"({'; '.join(map(_format_type, entry['prefixItems']))})"
    if "items" in entry:
        return f"list of {_format_type(entry['items'])}"
    bounds = ", ".join(f"{sign} {entry[key]:g}" for key, sign in _BOUNDS.items() if key in entry)
    return f"{entry.get('type', 'any')} {bounds}".strip()


def _escape_docstring(text: str) -> str:
    """Escape Markdown syntax in `text`, except for its code spans."""
    paragraphs = (" ".join(paragraph.split()).split("`") for paragraph in text.split("\n\n"))
    return "\n\n".join(
        "".join(f"`{part}`" if index % 2 else escape_markdown(part) for index, part in enumerate(parts))
        for parts in paragraphs
    )
