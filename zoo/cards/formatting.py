"""Plain-text formatting of the numbers in cards and catalogue tables."""

from collections.abc import Iterable

from wilsonzoo.analysis.notation import format_value_error
from wilsonzoo.schemas.quality import Machine, Measured

MISSING = "–"
"""The content of a table cell that has no value."""


def format_ranges(numbers: Iterable[float]) -> str:
    """Return ascending `numbers` with consecutive values merged into ranges, such as "1–8, 12"."""
    ranges: list[list[float]] = []
    for number in numbers:
        if ranges and isinstance(number, int) and ranges[-1][-1] == number - 1:
            ranges[-1].append(number)
        else:
            ranges.append([number])
    return ", ".join(f"{values[0]}–{values[-1]}" if len(values) > 1 else str(values[0]) for values in ranges)


def format_dimensions(extents: Iterable[int]) -> str:
    return "×".join(map(str, extents))


def format_estimate(estimate: Measured) -> str:
    """Return `estimate` as "0.7013(16)". An error at the level of floating-point rounding is omitted."""
    if estimate is None:
        return MISSING
    value, error = estimate
    return format_value_error(value, error if error and error > 1e-12 * max(abs(value), 1) else None)


def format_thread_count(thread_count: int) -> str:
    return f"{thread_count} threads" if thread_count > 1 else f"{thread_count} thread"


def format_machine(machine: Machine) -> str:
    return f"wilsonzoo {machine.wilsonzoo_version} on {machine.hardware}, {format_thread_count(machine.threads)}"


def format_ratio(ratio: float | None) -> str:
    """Return `ratio` with two decimals, or with two significant digits if it is below 0.1."""
    if ratio is None:
        return MISSING
    return f"{ratio:.2f}" if abs(ratio) >= 0.1 else f"{ratio:.2g}"


def format_significant(value: float) -> str:
    """Return `value` to two significant digits. Between 10⁻⁴ and 10⁶ it has no exponent."""
    return f"{float(f'{value:.2g}'):,g}"


def format_duration(seconds: float) -> str:
    """Return `seconds` to two significant digits, in seconds, minutes or hours."""
    value, unit = seconds, "s"
    if seconds >= 90 * 60:
        value, unit = seconds / 3600, "h"
    elif seconds >= 90:
        value, unit = seconds / 60, "min"
    return f"{format_significant(value)} {unit}"
