"""The Jinja environment of the card templates, which escapes every value unless it is `Formatted`."""

import operator
import shlex
from functools import cache
from pathlib import Path

from jinja2 import Environment, FunctionLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from wilsonzoo.analysis.notation import format_channel_symbol
from wilsonzoo.cards.document import Formatted, escape_control_characters
from wilsonzoo.cards.formatting import (
    format_dimensions,
    format_duration,
    format_machine,
    format_ranges,
    format_ratio,
    format_thread_count,
)
from wilsonzoo.cards.gains import build_gain_table, compute_assessed_spacing, compute_gains, select_main_gain

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


@cache
def get_environment() -> Environment:
    """Return the environment. Its templates must be rendered with an `OutputFormat` in the variable `output`."""
    environment = Environment(
        loader=FunctionLoader(_read_template),
        finalize=_escape_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Each process renders few cards, so constant folding costs more time than it saves.
    )
    environment.filters |= {
        "channel_symbol": format_channel_symbol,
        "dimensions": format_dimensions,
        "duration": format_duration,
        "machine": format_machine,
        "number": lambda number: Formatted(f"{number:g}"),
        "ranges": format_ranges,
        "ratio": format_ratio,
        "shell_quote": shlex.quote,
        "thread_count": format_thread_count,
        # For code blocks only, where Markdown has no syntax and would display a character reference literally.
        "verbatim": lambda value: Formatted(escape_control_characters(value)),
    }
    environment.tests["containing"] = operator.contains
    environment.globals |= {
        function.__name__: function
        for function in (build_gain_table, compute_assessed_spacing, compute_gains, select_main_gain)
    }
    return environment


def _read_template(name: str) -> str:
    """Return the source of a template, in which a backslash at the end of a line continues that line."""
    return (_TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8").replace("\\\n", "")


@pass_context
def _escape_value(context: Context, value: object) -> object:
    return value if isinstance(value, Formatted) else context["output"].escape_text(value)
