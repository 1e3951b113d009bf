"""Every spec key, command option and public name has a description, which the reference pages show."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from itertools import pairwise

import pytest
from typer.main import get_command

from wilsonzoo.cli.main import app
from wilsonzoo.workflows.schemas import build_json_schema
from wilsonzoo.workflows.site.pages import PUBLIC_MEMBERS

PUBLIC_OBJECTS = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in map(import_module, ("wilsonzoo", "wilsonzoo.analysis"))
    for name in package.__all__
}
PUBLIC_TYPES = {name: value for name, value in PUBLIC_OBJECTS.items() if inspect.isclass(value)}


@pytest.mark.parametrize("schema_name", ["recipe", "spec", "config"])
def test_every_table_and_key_has_description(schema_name):
    schema = build_json_schema(schema_name)
    tables = {name: table for name, table in {**schema["$defs"], schema_name: schema}.items() if "properties" in table}
    entries = tables | {
        f"{name}.{key}": entry for name, table in tables.items() for key, entry in table["properties"].items()
    }
    assert len(entries) > len(tables) > 0
    assert [name for name, entry in entries.items() if not entry.get("description")] == []


def test_every_command_and_parameter_has_help():
    commands = get_command(app).commands
    entries = commands | {
        f"{name} {parameter.opts[0]}": parameter for name, command in commands.items() for parameter in command.params
    }
    assert len(entries) > len(commands) > 0
    assert [name for name, entry in entries.items() if not entry.help] == []


def parse_definition(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def test_every_public_name_has_docstring():
    """The source is read, since dataclasses and named tuples generate a `__doc__`."""
    assert [name for name, value in PUBLIC_OBJECTS.items() if not ast.get_docstring(parse_definition(value))] == []


def list_described_attributes(public_type):
    """Return the attributes that have a docstring, or that a class docstring names, in `public_type` and its bases."""
    names = set()
    for base in public_type.__mro__:
        if not base.__module__.startswith("wilsonzoo"):
            continue
        definition = parse_definition(base)
        names.update(re.findall(r"`(\w+)[`\[ ]", ast.get_docstring(definition) or ""))
        for node in ast.walk(definition):
            if isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
                names.add(node.name)
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                for statement, successor in pairwise(node.body):
                    has_docstring = isinstance(successor, ast.Expr) and isinstance(successor.value, ast.Constant)
                    if has_docstring and isinstance(statement, ast.Assign | ast.AnnAssign):
                        target = statement.target if isinstance(statement, ast.AnnAssign) else statement.targets[0]
                        names.add(ast.unparse(target).removeprefix("self."))
    return names


def list_public_attributes(name, public_type):
    """Return the fields, properties and methods of `public_type` that the reference shows."""
    if name in PUBLIC_MEMBERS:
        return set(PUBLIC_MEMBERS[name].split())
    bases = [base for base in public_type.__mro__ if base.__module__.startswith("wilsonzoo")]
    statements = [statement for base in bases for statement in parse_definition(base).body]
    names = {statement.name for statement in statements if isinstance(statement, ast.FunctionDef)}
    names |= {statement.target.id for statement in statements if isinstance(statement, ast.AnnAssign)}
    return {name for name in names if not name.startswith("_")} - {"forward", "model_config", "parse", "to_json"}


@pytest.mark.parametrize("name", PUBLIC_TYPES)
def test_every_public_attribute_has_description(name):
    public_type = PUBLIC_TYPES[name]
    assert sorted(list_public_attributes(name, public_type) - list_described_attributes(public_type)) == []
