"""The output of the commands. Results go to standard output; progress, warnings and errors to standard error."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from wilsonzoo.cards.document import Caller, Formatted, OutputFormat, escape_control_characters
from wilsonzoo.errors import KEYWORD_REFERENCE
from wilsonzoo.runtime.distributed import get_process_rank
from wilsonzoo.runtime.progress import Progress, ignore_progress

_LOG_INTERVAL_SECONDS = 30
"""The minimum interval between two lines of progress if standard error is not a terminal."""

_REDIRECTED_WIDTH = 160
"""The maximum width of a table if standard output is not a terminal."""


def escape_terminal_text(value: object) -> Text:
    """Return `value`, which may come from a user's file, as text without active markup or control characters."""
    return Text(escape_control_characters(value))


def print_message(message: object, *, stderr: bool = False) -> None:
    """Print `message` literally, as one line."""
    Console(stderr=stderr).print(escape_terminal_text(message), soft_wrap=True)


def format_options(message: object) -> str:
    """Return `message` with each reference to a Python keyword, such as `t_max=4`, as its option: `--t-max 4`."""

    def format_option(match: re.Match[str]) -> str:
        value = "" if match["value"] == "True" else match["value"].strip('"')
        return f"`--{match['name'].replace('_', '-')} {value}".rstrip() + "`"

    return KEYWORD_REFERENCE.sub(format_option, str(message))


def print_json(data: Any) -> None:
    print(json.dumps(data, allow_nan=False))


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print `title` and a table whose cells are displayed literally."""
    if title:
        print_message(title)
    _create_table_console().print(_build_table(header, list(rows)))


def _build_table(header: Sequence[str] | None, rows: Sequence[Sequence[object]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_header=header is not None, show_edge=False, pad_edge=False)
    for name in header or [""] * len(rows[0]):
        table.add_column(escape_terminal_text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(escape_terminal_text, row))
    return table


def _create_table_console() -> Console:
    console = Console()
    return console if console.is_terminal else Console(width=_REDIRECTED_WIDTH)


class TerminalFormat(OutputFormat):
    """A model card as `show` prints it: without figures and URLs, and with no code but shell commands."""

    def escape_text(self, value: object) -> str:
        return escape_control_characters(value)

    def format_heading(self, title: str, level: int) -> str:
        return f"{escape_control_characters(title)}\n{'=' * len(title)}\n"

    def format_cells(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        console = _create_table_console()
        with console.capture() as capture:
            console.print(_build_table(header, rows))
        return capture.get().removesuffix("\n")

    def format_code(self, language: str, caption: str = "", *, caller: Caller) -> str:
        return "".join(f"    {line}\n" for line in caller().splitlines()) if language == "sh" else ""

    def format_link(self, text: str, url: str) -> Formatted:
        return Formatted(escape_control_characters(text))


@contextmanager
def display_progress() -> Iterator[Progress]:
    """Yield a callback that draws a progress bar on a terminal, or else logs a line every `_LOG_INTERVAL_SECONDS`.

    Ranks other than 0 report nothing.
    """
    if get_process_rank():
        yield ignore_progress
        return
    from rich import progress  # Commands without a progress bar skip this import.

    console = Console(stderr=True)
    last_log_time = time.monotonic()
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=None)

        def report_progress(completed: int, total: int | None, description: str) -> None:
            nonlocal last_log_time
            if completed == 0:
                bar.reset(task)
            bar.update(task, completed=completed, total=total, description=description)
            if not console.is_terminal and time.monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                print_message(f"{completed}/{total or '?'} {description}", stderr=True)

        yield report_progress
