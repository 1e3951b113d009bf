"""Header formatting and argument validation that the NERSC and ILDG writers share."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from wilsonzoo.errors import InputError
from wilsonzoo.formats.common import Links, quote_text


def is_header_line(key: str, value: str) -> bool:
    """Return whether `key = value` is a valid line of a NERSC header."""
    return bool(re.fullmatch(r"[^\s=]+", key)) and (key + value).isprintable() and "END_HEADER" not in key + value


def format_header_lines(header: Mapping[str, str]) -> str:
    """Return one `key = value` line for each item of `header`."""
    return "".join(f"{key} = {value}\n" for key, value in header.items())


def check_writable(path: Path, links: Links, plaquette: float, link_trace: float, header: Mapping[str, str]) -> None:
    """Raise `InputError` if the arguments, which are those of `write_nersc`, would give an unreadable file."""
    dimension_count = links.ndim - 3
    site_shapes = [(dimension_count, nc, nc) for nc in (2, 3)]
    if dimension_count not in (3, 4) or links.shape[-3:] not in site_shapes or links.size == 0:
        raise InputError(f"{path}: expected SU(2) or SU(3) links [t, (z,) y, x, mu, row, col], got shape {links.shape}")
    if links.dtype.type not in (np.complex64, np.complex128):
        raise InputError(f"{path}: links must be complex64 or complex128, got {links.dtype}")
    if not math.isfinite(plaquette + link_trace):
        raise InputError(f"{path}: plaquette and link_trace must be finite, got {plaquette} and {link_trace}")
    for key, value in header.items():
        if not is_header_line(key, value):
            raise InputError(f"{path}: {quote_text(key)} = {quote_text(value)} is not a valid header line")
