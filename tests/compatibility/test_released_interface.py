"""The Python names, keywords and command-line options of the released version still exist."""

import inspect
import pkgutil
import tomllib
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import wilsonzoo

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
RELEASED = tomllib.loads((DATA_DIRECTORY / "released_interface.toml").read_text())


def assert_signature_compatible(function, released_parameters):
    """Every call that the released signature accepts must bind to the same parameters, with the same defaults."""
    released = inspect.signature(eval(f"lambda {released_parameters}: None")).parameters
    actual = {name: value for name, value in inspect.signature(function).parameters.items() if name != "self"}
    for index, (name, expected) in enumerate(released.items()):
        if expected.kind is expected.VAR_KEYWORD:
            assert any(parameter.kind is expected.kind for parameter in actual.values())
            continue
        assert name in actual
        if expected.kind is expected.POSITIONAL_OR_KEYWORD:
            assert (list(actual).index(name), actual[name].kind) == (index, expected.kind)
        if expected.default is ...:
            assert actual[name].default is not expected.empty
        elif expected.default is not expected.empty:
            assert actual[name].default == expected.default
    for name in actual.keys() - released.keys():
        parameter = actual[name]
        assert parameter.default is not parameter.empty or parameter.kind is parameter.VAR_KEYWORD


@pytest.mark.parametrize(("name", "parameters"), RELEASED["signatures"].items())
def test_function_keeps_signature(name, parameters):
    assert_signature_compatible(pkgutil.resolve_name(name), parameters)


@pytest.mark.parametrize(("name", "parameters"), RELEASED["model_methods"].items())
def test_model_method_keeps_signature(name, parameters):
    model_name, method_name = name.split(":")
    assert_signature_compatible(getattr(wilsonzoo.load(model_name), method_name), parameters)


@pytest.mark.parametrize(("name", "fields"), RELEASED["schema_fields"].items())
def test_schema_keeps_fields(name, fields):
    assert set(fields.split()) <= getattr(wilsonzoo, name).model_fields.keys()


def test_objects_keep_attributes():
    fixtures = DATA_DIRECTORY / "format_v1"
    spectrum = wilsonzoo.analyze(fixtures / "runs/periodic")
    loops = wilsonzoo.analyze(fixtures / "runs/shifts")
    objects = {
        "field": wilsonzoo.read_gauge(fixtures / "ensembles/su2/cfg.00001.nersc"),
        "interpolator": wilsonzoo.load("ape"),
        "spectrum": spectrum,
        "level": spectrum.level(r=2, n=0, channel="Pi_u"),
        "loops": loops,
        "loop": loops.loop(r=2, t=2),
    }
    for kind, attributes in RELEASED["attributes"].items():
        attrgetter(*attributes.split())(objects[kind])
    assert objects["level"].sector.path == "r2/Pi_u"
    assert issubclass(wilsonzoo.InputError, ValueError)


@pytest.mark.parametrize(("name", "parameters"), RELEASED["commands"].items())
def test_command_keeps_options(name, parameters):
    command = typer.main.get_command(pkgutil.resolve_name("wilsonzoo.cli.main:app")).commands[name]
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    options = {spelling for parameter in command.params for spelling in parameter.opts}
    released_options = {word for word in parameters.split() if word.startswith("-")}
    assert released_options <= options
    assert len(arguments) == len(parameters.split()) - len(released_options)
