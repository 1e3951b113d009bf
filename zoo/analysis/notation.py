"""Measured numbers, written as physicists write them: 0.7013(16)."""

import math
from typing import NamedTuple


class Spacings(NamedTuple):
    """The symbols of the spatial and temporal lattice spacings, in plain text and in TeX."""

    space: str
    time: str

    @property
    def scale_labels(self) -> dict[str, str]:
        return {"r0": f"r0/{self.space}", "r1": f"r1/{self.space}", "sqrt_sigma": f"{self.space}√σ"}


def get_spacings(anisotropic: bool) -> Spacings:
    return Spacings("a_s", "a_t") if anisotropic else Spacings("a", "a")


def format_product(spacing: str, quantity: str) -> str:
    """Join the symbols `spacing` and `quantity`, with a space after a subscript: "aE", "a_t E"."""
    return f"{spacing} {quantity}" if "_" in spacing else spacing + quantity


SCALE_LABELS = get_spacings(anisotropic=False).scale_labels


class Estimate(NamedTuple):
    """A value and its standard error, which is None where the data cannot give one."""

    value: float
    """The central value."""
    error: float | None
    """The standard error (1σ), or None."""

    def __str__(self) -> str:
        return format_value_error(self.value, self.error)

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


def create_estimate(value: float, error: float) -> Estimate | None:
    """Return an `Estimate` of plain floats, or None if `value` is not finite. A non-finite `error` becomes None."""
    if not math.isfinite(value):
        return None
    return Estimate(float(value), float(error) if math.isfinite(error) else None)


def format_channel_symbol(channel: str) -> str:
    """Return the Unicode symbol of `channel`, such as Σg⁺ for "Sigma_g+"."""
    for word, letter in {"Sigma_": "Σ", "Pi_": "Π", "Delta_": "Δ", "+": "⁺", "-": "⁻"}.items():
        channel = channel.replace(word, letter)
    return channel


def format_level_name(channel: str | None, n: int) -> str:
    """Return the label of level `n` in `channel`, such as "Σg⁺, n = 0"."""
    return f"{format_channel_symbol(channel)}, n = {n}" if channel else f"n = {n}"


def format_value_error(value: float, error: float | None) -> str:
    """Return `value` with two digits of `error` in parentheses, in units of the value's last digit.

    An error between 1 and 10 keeps its decimal point.
    """
    if error is None or not math.isfinite(value + error):
        return f"{value:z.6g}"
    if error == 0:
        return f"{value:z.6g}(0)"
    power = _get_exponent(max(abs(value), error))
    if not -4 <= power <= 5:
        return f"{format_value_error(value / 10.0**power, error / 10.0**power)}e{power:+03d}"
    decimals = 1 - _get_exponent(error)
    if decimals <= 0:
        return f"{round(value, decimals):z.0f}({round(error, decimals):.0f})"
    digits = f"{error:.1e}"[:3]
    return f"{value:z.{decimals}f}({digits if decimals == 1 else digits.replace('.', '')})"


def _get_exponent(number: float) -> int:
    """Return the decimal exponent of `number` after rounding to two digits: −1 for 0.0996."""
    return int(f"{number:.1e}".partition("e")[2])
