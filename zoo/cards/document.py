"""The output formats of a card. One template gives the README.md, a page of the site and the output of `show`."""

import html
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_MARKDOWN_SYNTAX = re.compile(r"[\\`*{}\[\]<>&#|$~!@]|(?<![^\W_])_|_(?![^\W_])|^[-+=:? ]|:(?=/)")
_LIST_NUMBER = re.compile(r"(\d+)([.)])(?= |$)")

Caller = Callable[[], str]
"""Renders the body of a Jinja `call` block."""


class Formatted(str):
    """A string that is already in the output format, and is therefore not escaped again."""


class Table(NamedTuple):
    """A table of plain values, which are escaped when it is formatted."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def escape_control_characters(value: object) -> str:
    """Return `value` as a string in which each unprintable character is replaced by its escape sequence."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(value))


def escape_markdown(value: object) -> str:
    """Return `value` as one line of Markdown that displays it literally.

    Character references are used because every dialect reads them as text, which does not hold for backslashes.
    """
    text = _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", escape_control_characters(value))
    if list_number := _LIST_NUMBER.match(text):
        return f"{list_number[1]}&#{ord(list_number[2])};{text[list_number.end() :]}"
    return text


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table of cells that are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _render_body(caller: Caller) -> str:
    return re.sub(r"\n{3,}", "\n\n", caller().strip("\n"))


class OutputFormat(ABC):
    """The elements of a card that differ between outputs. Templates call these methods on the variable `output`."""

    @abstractmethod
    def escape_text(self, value: object) -> str:
        """Return `value` as one line that is displayed literally."""

    @abstractmethod
    def format_heading(self, title: str, level: int) -> str:
        """Return the heading with the line breaks that separate it from its section."""

    @abstractmethod
    def format_cells(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        """Return a table of cells that are escaped already."""

    @abstractmethod
    def format_code(self, language: str, caption: str = "", *, caller: Caller) -> str:
        """Return the body as a code block, after the Markdown `caption`."""

    @abstractmethod
    def format_link(self, text: str, url: str) -> Formatted: ...

    def format_figure(self, name: str, caption: str) -> Formatted:
        """Return the figure `name`. Only the site has figures."""
        return Formatted()

    def format_site_content(self, name: str) -> Formatted:
        """Return the content `name`, which needs more than the config. Only the site has any."""
        return Formatted()

    def format_folded_section(self, title: str, *, caller: Caller) -> str:
        """Return a section that the reader unfolds, in a format that can fold it."""
        return self.format_section(title, caller=caller)

    def format_section(self, title: str, level: int = 2, *, caller: Caller) -> str:
        """Return the heading and the body, with exactly one blank line between paragraphs."""
        return f"{self.format_heading(title, level)}{_render_body(caller)}\n\n"

    def format_table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Formatted:
        escaped_rows = [[self.escape_text(cell) for cell in row] for row in rows]
        return Formatted(self.format_cells([self.escape_text(name) for name in header], escaped_rows))

    def format_properties(self, *header: str, caller: Caller) -> str:
        """Return a table of two columns, with a row for each line "label: value" of the body."""
        return self.format_cells(header, [line.split(": ", 1) for line in caller().splitlines()]) + "\n"


class MarkdownFormat(OutputFormat):
    def escape_text(self, value: object) -> str:
        return escape_markdown(value)

    def format_heading(self, title: str, level: int) -> str:
        return f"{'#' * level} {escape_markdown(title)}\n\n"

    def format_folded_section(self, title: str, *, caller: Caller) -> str:
        # Python-Markdown needs the attribute to parse the body. CommonMark needs the blank lines.
        summary = f"<summary>{html.escape(title)}</summary>"
        return f'<details markdown="1">\n{summary}\n\n{_render_body(caller)}\n\n</details>\n\n'

    def format_cells(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        return format_markdown_table(header, rows)

    def format_code(self, language: str, caption: str = "", *, caller: Caller) -> str:
        return f"{caption}\n\n```{language}\n{caller()}```\n"

    def format_link(self, text: str, url: str) -> Formatted:
        return Formatted(f"[{escape_markdown(text)}]({url})")
