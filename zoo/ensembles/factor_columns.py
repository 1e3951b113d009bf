"""Combine the numeric columns of a table into one reweighting factor for each row."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.ensembles.factor_table import Table
from wilsonzoo.errors import InputError

type Column = Sequence[Decimal]

_NON_FACTOR_HEADING = re.compile(
    r"(?<![a-z])(err(or)?s?|sigma|std(dev|err)?|variance|uncertainty|dw|d?log(w|r)?|ln(w|r)?|plaq\w*|traj\w*"
    r"|replica|index|time|mdu)(?![a-z])",
    re.IGNORECASE,
)
_MAX_COUNTER_VALUE = 10**9
_MIN_SEQUENCE_LENGTH = 5
"""Row count from which regular values identify a counter and are not taken for coincidence."""
_ARITHMETIC_TOLERANCE = 1e-6
"""Relative error of a product that was computed in single precision and printed with more digits."""


def combine_factor_columns(table: Table) -> list[float]:
    """Return the product of each row's values. A column that already holds the product is not multiplied again."""
    columns: list[Column] = list(zip(*(row.values for row in table.rows), strict=True))
    for index in range(len(columns)):
        _validate_column(table, columns[index], index)
    with np.errstate(all="ignore"):
        selected_columns = _select_columns(columns, table)
        values = np.array(selected_columns, dtype=float)
        factors = values.prod(axis=0)
    is_out_of_range = ~np.isfinite(factors) | ((factors == 0) & values.all(axis=0))
    if is_out_of_range.any():
        line_number = table.rows[is_out_of_range.argmax()].line_number
        raise InputError(f"line {line_number}: the product of the factors is outside the range of float64")
    return [float(factor) for factor in factors]


def _select_columns(columns: list[Column], table: Table) -> list[Column]:
    """Return the columns whose product is the factor. A precomputed product may or may not include the signs."""
    signs = [column for column in columns if _is_sign_column(column)]
    magnitudes = [column for column in columns if not _is_sign_column(column)]
    if len(magnitudes) < 2:
        return columns
    *other_magnitudes, last = magnitudes
    if signs and _match_product(last, [*other_magnitudes, *signs]).all():
        return [last]
    for index in (len(magnitudes) - 1, 0):
        candidate = magnitudes[index]
        others = magnitudes[:index] + magnitudes[index + 1 :]
        matches = _match_product(candidate, others)
        if matches.all() or _is_normalised_product(candidate, others):
            return [candidate, *signs]
        if 2 * sum(match and value != 1 for match, value in zip(matches, candidate, strict=True)) > len(matches):
            row_index = int(matches.argmin())
            raise InputError(
                f"line {table.rows[row_index].line_number}: {candidate[row_index]} is not the product of the other "
                "factors, although its column holds that product in most lines: correct it or remove the column"
            )
    return columns


def _validate_column(table: Table, column: Column, index: int) -> None:
    """Raise `InputError` if the heading or the values show that value column `index` holds no factors."""
    first_row = table.rows[0]
    column_number = index + (1 if first_row.configuration is None else 2)
    advice = "keep only the configuration, in column 1, and its factors"
    if table.headings and _NON_FACTOR_HEADING.search(table.headings[index]):
        heading = table.headings[index][:40]
        raise InputError(f"column {column_number} has the heading {heading!r}, which is not a factor: {advice}")
    is_integer = all(abs(value) < _MAX_COUNTER_VALUE and value % 1 == 0 for value in column)
    steps = {current - previous for previous, current in pairwise(column)}
    is_increasing = len(column) >= _MIN_SEQUENCE_LENGTH and min(steps) > 0
    if len(first_row.values) == 1:
        is_counter = is_integer and is_increasing
    else:
        is_counter = (is_integer and not _is_sign_column(column)) or (is_increasing and len(steps) == 1)
    if is_counter:
        raise InputError(
            f"line {first_row.line_number}: column {column_number} ({', '.join(map(str, column[:3]))}, …) holds "
            f"an index, replica or trajectory number, not a factor: {advice}"
        )


def _is_sign_column(column: Column) -> bool:
    return all(abs(value) == 1 for value in column)


def _compute_rounding_errors(column: Column) -> NDArray[np.float64]:
    """Return half a unit of each value's last digit, taking the column's precision where trailing zeros are omitted."""
    smallest_exponent = min(int(value.as_tuple().exponent) for value in column)
    digit_count = max(len(value.as_tuple().digits) for value in column)
    # ±1 and ±1.0 are exact signs, whereas 1.0000 may be a rounded factor.
    if _is_sign_column(column) and digit_count <= 2:
        return np.zeros(len(column))
    exponents = [max(smallest_exponent, value.adjusted() - digit_count + 1) for value in column]
    return 0.5 * np.power(10.0, exponents)


def _compute_product(columns: list[Column]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the product of `columns` in each row, and the bound on its error from rounding."""
    values = np.array(columns, dtype=float)
    errors = np.array([_compute_rounding_errors(column) for column in columns])
    product = values.prod(axis=0)
    return product, (abs(values) + errors).prod(axis=0) - (1 - _ARITHMETIC_TOLERANCE) * abs(product)


def _match_product(candidate: Column, others: list[Column]) -> NDArray[np.bool_]:
    """Return for each row whether `candidate` equals the product of `others` to the printed precision."""
    product, product_error = _compute_product(others)
    value, value_error = _compute_product([candidate])
    return np.isfinite(product) & (abs(value - product) <= product_error + value_error)


def _is_normalised_product(candidate: Column, others: list[Column]) -> bool:
    """Return whether `candidate` is a constant times the product of `others`, as after division by its mean."""
    product, product_error = _compute_product(others)
    value, value_error = _compute_product([candidate])
    ratio = value / product
    ratio_error = (value_error + abs(ratio) * product_error) / abs(product)
    is_defined = np.isfinite(ratio_error)
    if is_defined.sum() < _MIN_SEQUENCE_LENGTH:
        return False
    return bool((ratio - ratio_error)[is_defined].max() <= (ratio + ratio_error)[is_defined].min())
