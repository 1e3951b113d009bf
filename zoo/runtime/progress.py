"""The callback through which long-running operations report their progress."""

from collections.abc import Callable

Progress = Callable[[int, int | None, str], None]
"""Called with the number of completed items, the total or None if it is unknown, and a short description."""


def ignore_progress(completed: int, total: int | None, description: str) -> None:
    """Discard a progress report."""
