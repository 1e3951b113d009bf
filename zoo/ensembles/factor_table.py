"""Split a text file of reweighting factors into a header and rows of numbers."""

import codecs
import csv
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import pairwise

from wilsonzoo.errors import InputError, prefix_errors

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eEdD][-+−]?\d{1,4})?")
_NUMBER_PREFIX = re.compile(r"[-+−]?([.,]?\d|(nan|inf|infinity|n/?a)$|#)", re.IGNORECASE)
_NUMBER_CHARACTERS = str.maketrans(",−dD", ".-ee")
# A spreadsheet's error value, such as #DIV/0! or #N/A, is an invalid factor and not a comment.
_COMMENT = re.compile(r"(^|\s)(?!#(N/A|[A-Z/0]+[!?])\s*$)[#%].*")
_PADDING = "\"' \t\N{NO-BREAK SPACE}"

MAX_LINE_LENGTH = 10_000
MAX_CONFIGURATION_NUMBER = 2**63 - 1


@dataclass(frozen=True)
class TableRow:
    line_number: int
    configuration: str | None
    """The text of the first column, or None in a table with one column."""
    values: list[Decimal]
    """The other columns, with the precision that they were printed in."""


@dataclass(frozen=True)
class Table:
    rows: list[TableRow]
    headings: list[str]
    """One heading for each of a row's values, or an empty list if the file has no header of that width."""
    has_decimal_comma: bool

    @cached_property
    def has_integer_configuration(self) -> bool:
        return any((row.configuration or "").isdecimal() for row in self.rows)


def parse_number(text: str) -> Decimal | None:
    """Return the value of `text`, or None. Fortran's 1.0D+00 is a number; 1,5 and Python's 1_000 are not."""
    if "," in text or not _NUMBER.fullmatch(text):
        return None
    return Decimal(text.translate(_NUMBER_CHARACTERS))


def parse_configuration(row: TableRow, table: Table) -> str | int | None:
    """Return the configuration number or name in the first column of `row`."""
    text = row.configuration
    if text is None:
        return None
    number = parse_number(text)
    if number is None and not re.fullmatch(r"[\d\s.]*[,\s][\d\s.,]*", text):
        return text
    has_thousands_separator = re.fullmatch(r"\d{1,3}\.\d{3}", text) and (
        table.has_decimal_comma or table.has_integer_configuration
    )
    if number is None or has_thousands_separator or not 0 <= number <= MAX_CONFIGURATION_NUMBER or number % 1:
        raise InputError(
            f"line {row.line_number}: the first column must be a configuration's name, or its number without "
            f"thousands separators, got {text[:40]!r}"
        )
    return int(number)


def parse_table(content: bytes) -> Table:
    """Parse `content`. Comments, empty rows and the title and header lines above the data are skipped."""
    header, lines = _split_header(content)
    is_single_column = _is_decimal_comma_column(lines, header)
    rows: list[TableRow] = []
    decimal_marks: set[str] = set()
    for line_number, line in lines.items():
        with prefix_errors(f"line {line_number}"):
            cells = [line.strip(_PADDING)] if is_single_column else _split_cells(line)
            if re.search(r"[^,\s] +,\d+$", line) and ";" not in line:
                raise InputError(f"the comma in {line[:60]!r} may be a decimal mark or a separator: write a point")
            configuration = cells.pop(0) if len(cells) > 1 else None
            row = TableRow(line_number, configuration, [_parse_value(cell) for cell in cells])
            decimal_marks.update(re.findall("[.,]", "".join(cells)))
            if len(decimal_marks) > 1:
                raise InputError(f"decimal points and decimal commas are mixed at {line[:60]!r}: use one of them")
            rows.append(row)
            _validate_row_width(row, rows[0], line)
    headings = _split_headings(header)
    value_count = len(rows[0].values)
    column_count = value_count if rows[0].configuration is None else value_count + 1
    return Table(rows, headings[-value_count:] if len(headings) == column_count else [], "," in decimal_marks)


def _split_header(content: bytes) -> tuple[str, dict[int, str]]:
    """Return the last header or comment line above the data, and the data lines by line number."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    header = ""
    lines: dict[int, str] = {}
    for line_number, raw_line in enumerate(text.splitlines(), 1):
        if len(raw_line) > MAX_LINE_LENGTH or "\0" in raw_line:
            raise InputError(
                f"line {line_number} has a null byte or more than {MAX_LINE_LENGTH} characters: "
                "expected a text table or an openQCD ms1.dat file"
            )
        line = _COMMENT.sub("", raw_line).strip().lstrip("; \t").rstrip(",; \t")
        is_empty = not line.strip(_PADDING + ",;")
        if not is_empty and (lines or _is_data_line(line)):
            lines[line_number] = line
        elif not lines and re.search(r"\w", raw_line):
            header = raw_line.strip("#%,; \t") if is_empty else line
    if not lines:
        raise InputError("holds no reweighting factors")
    return header, lines


def _is_data_line(line: str) -> bool:
    """Return whether `line` starts with a number or ends in a possibly malformed one."""
    words = re.findall(r"[^\s,;\"']+", line)
    return bool(words and (_NUMBER.fullmatch(words[0]) or _NUMBER_PREFIX.match(words[-1])))


def _is_decimal_comma_column(lines: dict[int, str], header: str) -> bool:
    """Decide whether lines such as `1,25` hold one factor each, or a configuration number and an integer factor."""
    texts = [line.strip(_PADDING) for line in lines.values()]
    if "," in header or not all(_NUMBER.fullmatch(text) for text in texts):
        return False
    pairs = [text.split(",") for text in texts if "," in text]
    if len(pairs) < len(texts) or any(line.startswith('"') for line in lines.values()):
        return True
    if any(not left.isdecimal() or re.match(r"0\d", right) for left, right in pairs):
        return True
    if any(previous[0] == current[0] for previous, current in pairwise(pairs)):
        return True
    for line_number, (left, right) in zip(lines, pairs, strict=True):
        if right != "1":
            raise InputError(
                f"line {line_number}: '{left},{right}' may be the factor {left}.{right} or configuration {left} "
                f"with the factor {right}: write factors with a decimal point"
            )
    return False


def _split_cells(line: str) -> list[str]:
    """Split `line` at semicolons if it has any, else at whitespace or commas, whichever precedes the last number."""
    unquoted_line = re.sub(r'"[^"]*"', "0", line)
    *leading_words, last_word = unquoted_line.split()
    ends_after_whitespace = leading_words and _NUMBER.fullmatch(last_word) and not leading_words[-1].endswith(",")
    if ";" in unquoted_line:
        cells = next(csv.reader([line], delimiter=";", skipinitialspace=True))
    elif "," in unquoted_line and not ends_after_whitespace:
        cells = next(csv.reader([line.lstrip(",")], skipinitialspace=True))
    else:
        cells = _split_at_whitespace(line)
    return [cell.strip(_PADDING) for cell in cells]


def _split_at_whitespace(line: str) -> list[str]:
    """Split off the last word and the numbers before it. The rest is one cell, since a name may contain spaces."""
    words = list(re.finditer(r'"[^"]*"(?!\S)|\S+', line))
    index = len(words) - 1
    while index > 1 and _NUMBER.fullmatch(words[index - 1][0].strip(_PADDING)):
        index -= 1
    if index == 0:
        return [line]
    return [line[: words[index].start()].rstrip().removesuffix(":"), *(word[0] for word in words[index:])]


def _split_headings(header: str) -> list[str]:
    for delimiter in ";,\t":
        if delimiter in header:
            return [heading.strip(_PADDING) for heading in header.strip(delimiter).split(delimiter)]
    return header.split()


def _parse_value(cell: str) -> Decimal:
    value = parse_number(cell.replace(",", "."))
    if value is None or not math.isfinite(value):
        raise InputError(f"the reweighting factor {cell[:40]!r} is not a finite number")
    return value


def _validate_row_width(row: TableRow, first_row: TableRow, line: str) -> None:
    if (row.configuration is None) != (first_row.configuration is None):
        raise InputError(f"either every line names its configuration, or none does; got {line[:60]!r}")
    if len(row.values) != len(first_row.values):
        raise InputError(
            f"expected {len(first_row.values) + 1} columns as in line {first_row.line_number}, "
            f"got {len(row.values) + 1} in {line[:60]!r}"
        )
