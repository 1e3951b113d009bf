"""The `wilsonzoo` command. Each command imports what it needs, so that help and the catalogue start quickly."""

import sys
import warnings

import typer

from wilsonzoo.cli import analysis, assess, catalog, files, hub, recommend, runs, training
from wilsonzoo.cli.terminal import format_options, print_message
from wilsonzoo.errors import DeviceError, InputError
from wilsonzoo.runtime.threads import limit_thread_counts

app = typer.Typer(
    help="Pretrained models for Wilson loops in lattice gauge theory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command_module in (runs, analysis, recommend, catalog, files, training, assess, hub):
    app.add_typer(command_module.app)


def main() -> None:
    """Run a command, and exit with 0 on success, 2 for invalid input and 1 otherwise. Each rank reports its errors."""
    if "torch" not in sys.modules:
        limit_thread_counts()
    warnings.showwarning = lambda message, *_, **__: print_message(f"warning: {format_options(message)}", stderr=True)
    try:
        app()
    except (InputError, DeviceError, OSError, MemoryError) as error:
        for line in format_options(error).split("\n"):
            print_message(f"error: {line}", stderr=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
