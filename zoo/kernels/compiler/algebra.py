"""Site algebra for any number of colours: complex numbers and colour matrices made of traced values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from wilsonzoo.kernels.compiler.tracing import Operand, Value, make_constant, map_values


class Complex:
    """A traced complex number. Iteration yields `re` and `im`."""

    def __init__(self, re: Value, im: Value) -> None:
        self.re = re
        self.im = im

    def __iter__(self) -> Iterator[Value]:
        return iter((self.re, self.im))

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __neg__(self) -> Complex:
        return Complex(-self.re, -self.im)

    def __mul__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex):
            return Complex(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)
        return Complex(self.re * other, self.im * other)

    def conj(self) -> Complex:
        return Complex(self.re, -self.im)

    def add_product(self, a: Complex, b: Complex | Value) -> Complex:
        """Return self + `a` `b`, evaluated in the order that compiles to fused multiply-adds only."""
        if isinstance(b, Complex):
            return Complex(self.re + a.re * b.re - a.im * b.im, self.im + a.re * b.im + a.im * b.re)
        return Complex(self.re + a.re * b, self.im + a.im * b)


type MatrixRow = list[Complex]


def compute_dot(a: Sequence[Complex], b: Sequence[Complex], initial: Complex | None = None) -> Complex:
    """Return `initial` + Σ_k a_k b_k. Neither `a` nor `b` is conjugated."""
    total = a[0] * b[0] if initial is None else initial.add_product(a[0], b[0])
    for a_k, b_k in zip(a[1:], b[1:], strict=True):
        total = total.add_product(a_k, b_k)
    return total


def conjugate_row(row: Sequence[Complex]) -> MatrixRow:
    return [entry.conj() for entry in row]


def compute_squared_norm(entries: Sequence[Complex]) -> Value:
    return compute_dot(entries, conjugate_row(entries)).re


def normalise_row(row: MatrixRow) -> MatrixRow:
    scale = 1 / compute_squared_norm(row).sqrt()
    return [entry * scale for entry in row]


def compute_cofactor_row(*rows: MatrixRow) -> MatrixRow:
    """Return the conjugated cofactors of Nc − 1 `rows`. For orthonormal rows, this completes an SU(Nc) matrix."""
    if len(rows) == 1:
        return conjugate_row([-rows[0][1], rows[0][0]])
    a, b = rows
    return conjugate_row([(a[j] * b[k]).add_product(-a[k], b[j]) for j, k in ((1, 2), (2, 0), (0, 1))])


class Matrix:
    """A traced complex matrix, which need not be square. Iteration yields its `rows`."""

    def __init__(self, *rows: MatrixRow) -> None:
        self.rows = list(rows)

    @staticmethod
    def from_scalar(value: float, colours: int) -> Matrix:
        """Return `value` times the unit matrix of size `colours`, in every lane."""
        zero = make_constant(0).broadcast_to_lanes()
        diagonal = make_constant(value).broadcast_to_lanes()
        return Matrix(*([Complex(diagonal if i == j else zero, zero) for j in range(colours)] for i in range(colours)))

    @staticmethod
    def from_components(components: Sequence[Value], column_count: int) -> Matrix:
        """Return the matrix whose real `components` are in the order `[row, column, re/im]`."""
        entries = [Complex(*components[k : k + 2]) for k in range(0, len(components), 2)]
        return Matrix(*(entries[k : k + column_count] for k in range(0, len(entries), column_count)))

    def __iter__(self) -> Iterator[MatrixRow]:
        return iter(self.rows)

    def __add__(self, other: Matrix) -> Matrix:
        return Matrix(*([a + b for a, b in zip(*rows, strict=True)] for rows in zip(self, other, strict=True)))

    def __sub__(self, other: Matrix) -> Matrix:
        return self + Matrix(*([-entry for entry in row] for row in other))

    def __mul__(self, factor: Complex | Operand) -> Matrix:
        return Matrix(*([entry * factor for entry in row] for row in self))

    def __matmul__(self, other: Matrix) -> Matrix:
        columns = list(zip(*other, strict=True))
        return Matrix(*([compute_dot(row, column) for column in columns] for row in self))

    def add_product(self, a: Matrix, b: Matrix) -> Matrix:
        """Return self + `a` `b`, using fused multiply-adds only."""
        columns = list(zip(*b, strict=True))
        return Matrix(
            *([compute_dot(a.rows[i], columns[j], entry) for j, entry in enumerate(row)] for i, row in enumerate(self))
        )

    @property
    def H(self) -> Matrix:
        """The Hermitian conjugate."""
        return Matrix(*(conjugate_row(column) for column in zip(*self, strict=True)))

    def conjugate_if(self, condition: Value) -> Matrix:
        """Return the Hermitian conjugate of this square matrix if `condition` is true, and otherwise the matrix."""
        return map_values(lambda conjugate, plain: conjugate.where(condition, plain), self.H, self)

    @property
    def entries(self) -> list[Complex]:
        """The entries in row-major order."""
        return [entry for row in self for entry in row]

    @property
    def components(self) -> list[Value]:
        """The real components in the order `[row, column, re/im]`."""
        return [component for entry in self.entries for component in entry]

    def compute_real_trace(self) -> Value:
        return reduce(Value.__add__, (row[i].re for i, row in enumerate(self)))

    def subtract_trace(self) -> Matrix:
        mean = reduce(Complex.__add__, (row[i] for i, row in enumerate(self))) * (1 / len(self.rows))
        return Matrix(
            *([entry - mean if i == j else entry for j, entry in enumerate(row)] for i, row in enumerate(self))
        )

    def reconstruct_last_row(self) -> Matrix:
        """Return the SU(Nc) matrix with the same first Nc − 1 rows.

        If this matrix has a last row, LLVM eliminates the instructions that computed it as dead code.
        """
        leading_rows = self.rows[: len(self.rows[0]) - 1]
        return Matrix(*leading_rows, compute_cofactor_row(*leading_rows))

    def reunitarise_rows(self) -> Matrix:
        """Return the Gram–Schmidt orthonormalisation, which removes rounding errors from a matrix close to SU(Nc)."""
        rows = [normalise_row(self.rows[0])]
        if len(self.rows) == 3:
            overlap = -compute_dot(conjugate_row(rows[0]), self.rows[1])
            rows.append(normalise_row([b.add_product(a, overlap) for a, b in zip(rows[0], self.rows[1], strict=True)]))
        return Matrix(*rows).reconstruct_last_row()
