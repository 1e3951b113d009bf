"""Write the generated files of the site into its source directory."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from typer.cli import get_docs_for_click

from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.workflows.site.catalogue import render_catalogue
from wilsonzoo.workflows.site.manifest import check_replaceable, replace_generated_files
from wilsonzoo.workflows.site.schema_reference import render_schema_reference

_PACKAGE_ROOTS = ("wilsonzoo", "wilsonzoo.schemas", "wilsonzoo.trainers")
_API_INTRODUCTION = """# Python

Invalid input raises [`InputError`][wilsonzoo.InputError]. [`load`][wilsonzoo.load] returns an
[`Interpolator`][wilsonzoo.Interpolator] or [`ShiftFields`][wilsonzoo.ShiftFields]. [`analyze`][wilsonzoo.analyze]
returns a [`Spectrum`][wilsonzoo.analysis.Spectrum] or [`WilsonLoops`][wilsonzoo.WilsonLoops]."""

PUBLIC_MEMBERS = {
    "wilsonzoo.GaugeField": (
        "links wilson_beta format seed boundary from_array dims group plaquette fingerprint grid by_site"
    ),
    "wilsonzoo.Interpolator": "config spec channels lines correlators",
    "wilsonzoo.MarkovChain": "links",
    "wilsonzoo.Run": (
        "config path records reweighting bin_size open correlators matrices sectors stacked in_order only "
        "start add reweight"
    ),
    "wilsonzoo.ShiftFields": "shifts loops_for",
}
"""The members that the reference shows of the classes that also have members for use by other packages."""


def write_pages(docs_directory: Path, root_command: Any, configs: Mapping[str, ModelConfig]) -> None:
    """Write the catalogue of `configs` to `models/`, and the reference to `reference/`.

    `root_command` is Typer's command group. Only files that an earlier call generated are replaced or deleted. If any
    other file has the name of a page, `InputError` is raised and nothing is written.
    """
    files_by_directory = {
        docs_directory / "models": render_catalogue(configs),
        docs_directory / "reference": {
            "api.md": _render_api_reference().encode(),
            "cli.md": _render_cli_reference(root_command).encode(),
            "spec.md": render_schema_reference().encode(),
            **_read_source_files(),
        },
    }
    for directory, files in files_by_directory.items():
        check_replaceable(directory, files)
    for directory, files in files_by_directory.items():
        replace_generated_files(directory, files)


def _render_api_reference() -> str:
    """Return a mkdocstrings directive for each public name."""
    directives = [
        _format_directive(f"{package}.{name}")
        for package in ("wilsonzoo", "wilsonzoo.analysis")
        for name in import_module(package).__all__
    ]
    return "\n\n".join([_API_INTRODUCTION, *directives])


def _format_directive(qualified_name: str) -> str:
    if members := PUBLIC_MEMBERS.get(qualified_name):
        return f"::: {qualified_name}\n    options:\n      members: [{', '.join(members.split())}]"
    return f"::: {qualified_name}"


def _render_cli_reference(root_command: Any) -> str:
    """Return Typer's Markdown for each command that is not hidden."""
    sections = ["# Command line", "The exit status is 0 on success, 2 for invalid input, and 1 otherwise."]
    for name, command in root_command.commands.items():
        if not command.hidden:
            context = typer.Context(command)
            sections.append(get_docs_for_click(obj=command, ctx=context, indent=1, call_prefix="wilsonzoo", title=name))
    return "\n\n".join(sections)


def _read_source_files() -> dict[str, bytes]:
    """Return the source for mkdocstrings, whose static analysis requires directories named like their import paths."""
    files = {}
    for package in _PACKAGE_ROOTS:
        root = Path(import_module(package).__path__[0])
        for path in (*root.rglob("*.py"), *root.rglob("*.pyi")):
            files[Path(".source", *package.split("."), path.relative_to(root)).as_posix()] = path.read_bytes()
    return files
