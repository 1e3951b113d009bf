"""Read files of reweighting factors: text tables and openQCD's binary `ms1.dat`."""

import math
from collections.abc import Sequence
from pathlib import Path

from wilsonzoo.ensembles.factor_columns import combine_factor_columns
from wilsonzoo.ensembles.factor_table import parse_configuration, parse_number, parse_table
from wilsonzoo.ensembles.ms1 import is_ms1_file, parse_log_factors
from wilsonzoo.errors import InputError, prefix_errors
from wilsonzoo.files import read_bytes

type FactorRow = tuple[str | int | None, float]
"""A configuration's name or number (None if the file gives neither), and its reweighting factor."""

MAX_LOG_FACTOR = 200.0
"""Bound on |ln w| of the largest factor, so that sums of w² stay within the range of float64."""


def parse_factor(value: object) -> float:
    """Convert `value` to a finite float, or raise `InputError`."""
    number = parse_number(str(value).strip())
    if number is None or not math.isfinite(number):
        raise InputError(f"the reweighting factor {str(value)[:40]!r} is not a finite number")
    return float(number)


def read_factor_file(path: Path) -> list[FactorRow]:
    """Return the rows of the file at `path`. Factors are never rescaled, so rows of several files are comparable."""
    return read_factor_files([path], allow_rescaling=False)[0]


def read_factor_files(paths: Sequence[Path], *, allow_rescaling: bool = True) -> list[list[FactorRow]]:
    """Return the rows of each file in `paths`, which must be all the factor files of one ensemble.

    openQCD stores logarithms. If their exponentials would overflow or underflow, all files are divided by one common
    constant. That raises `InputError` if `allow_rescaling` is false or if any of the files is a text table.
    """
    rows: dict[Path, list[FactorRow]] = {}
    log_factors: dict[Path, dict[int, float]] = {}
    for path in paths:
        content = read_bytes(path)
        with prefix_errors(path):
            if is_ms1_file(content):
                log_factors[path] = parse_log_factors(content, path.name)
            else:
                rows[path] = _parse_text_rows(content)
    maxima = {path: max(logarithms.values()) for path, logarithms in log_factors.items()}
    offset = max(maxima.values(), default=0.0)
    if abs(offset) <= MAX_LOG_FACTOR:
        offset = 0.0
    elif rows or not allow_rescaling:
        raise InputError(
            f"{max(maxima, key=maxima.__getitem__)}: the largest factor is exp({offset:.6g}), outside "
            f"exp(±{MAX_LOG_FACTOR:g}); a common normalisation requires the ms1.dat files of all replicas together"
        )
    for path, logarithms in log_factors.items():
        rows[path] = [(number, math.exp(logarithm - offset)) for number, logarithm in logarithms.items()]
    return [rows[path] for path in paths]


def _parse_text_rows(content: bytes) -> list[FactorRow]:
    table = parse_table(content)
    factors = combine_factor_columns(table)
    return [(parse_configuration(row, table), factor) for row, factor in zip(table.rows, factors, strict=True)]
