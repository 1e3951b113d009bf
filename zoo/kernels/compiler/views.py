"""The views through which a kernel body accesses tensors. The annotation of a parameter selects its view type.

All are C-contiguous. `get_view` fixes some leading axes. Indexing all leading axes loads or stores one item, whose
`item_rank` axes have extents known at compile time. There are no bounds checks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, Self

import torch
from llvmlite import ir
from numba.core import cgutils
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import Complex, Matrix, MatrixRow
from wilsonzoo.kernels.compiler.tracing import (
    DOUBLE,
    INDEX,
    WORD,
    Index,
    Value,
    get_builder,
    get_lane_count,
    get_thread_lane,
    limit_register_pressure,
    make_constant,
)

_FLOATS_PER_CACHE_LINE = 16

type Indices = tuple[Index, ...]


class View[Item]:
    """A pointer to items of `item_shape`, with the run-time extents `shape`. Offsets are in units of `element`."""

    item_rank: ClassVar[int] = 0
    has_lanes: ClassVar[bool] = False
    """Whether the last axis of an item is the lane."""
    is_per_worker: ClassVar[bool] = False
    """Whether the tensor's first axis is the worker index. Each worker then gets a view of its entry only."""

    def __init__(self, pointer: Any, element: Any, shape: Sequence[Value], item_shape: tuple[int, ...]) -> None:
        self.pointer = pointer
        self.element = element
        self.shape = list(shape)
        self.item_shape = item_shape
        self._alignment = 8 if element in (DOUBLE, INDEX) else 4

    def get_view(self, *indices: Index) -> Self:
        """Return the view in which the first axes are fixed to `indices`."""
        offset = make_constant(0, INDEX)
        for axis, extent in enumerate(self.shape):
            offset = offset * extent + (indices[axis] if axis < len(indices) else 0)
        for size in self.item_shape:
            offset = offset * size
        return type(self)(self.get_address(offset), self.element, self.shape[len(indices) :], self.item_shape)

    def get_view_from(self, start: Index) -> Self:
        """Return the view whose first axis begins at `start`. Its `shape` is unchanged."""
        return type(self)(self.get_view(start).pointer, self.element, self.shape, self.item_shape)

    def __getitem__(self, indices: Index | Indices) -> Item:
        return self._get_item_view(indices).load()

    def __setitem__(self, indices: Index | Indices, item: Item) -> None:
        self._get_item_view(indices).store(item)

    def load(self) -> Item:
        raise NotImplementedError

    def store(self, item: Item) -> None:
        raise NotImplementedError

    def prefetch_item(self, *indices: Index) -> None:
        """On a CPU, prefetch the item of 4-byte numbers at `indices`, which may be out of bounds.

        The target is the L2 cache, which supports far more outstanding loads than the L1 cache.
        """
        if get_thread_lane() is not None:
            return
        builder = get_builder()
        byte_pointer = ir.IntType(8).as_pointer()
        item = self.get_view(*indices)
        signature = ir.FunctionType(ir.VoidType(), [byte_pointer, WORD, WORD, WORD])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for offset in range(0, math.prod(self.item_shape), _FLOATS_PER_CACHE_LINE):
            address = builder.bitcast(item.get_address(offset), byte_pointer)
            builder.call(function, [address, WORD(0), WORD(2), WORD(1)])

    def get_address(self, offset: Index, width: int = 1) -> Any:
        """Return an LLVM pointer to a vector of `width` elements at `offset`, or to a scalar if `width` is 1."""
        builder = get_builder()
        address = builder.gep(self.pointer, [make_constant(offset, INDEX).ir])
        return address if width == 1 else builder.bitcast(address, ir.VectorType(self.element, width).as_pointer())

    def load_scalar(self, offset: Index) -> Value:
        return Value(get_builder().load(self.get_address(offset)))

    def load_aligned_vector(self, offset: Index, width: int) -> list[Value]:
        """Return `width` 4-byte numbers from one load of a GPU thread. They must be aligned to their total size."""
        vector = get_builder().load(self.get_address(offset, width), align=4 * width)
        return [Value(get_builder().extract_element(vector, WORD(k))) for k in range(width)]

    def load_lanes(self, offset: Index) -> Value:
        """Return the value whose lane k is the element at `offset` + k."""
        return Value(get_builder().load(self._get_lanes_address(offset), align=self._alignment))

    def store_lanes(self, offset: Index, value: Value) -> None:
        """Store lane k of `value` at `offset` + k."""
        get_builder().store(value.broadcast_to_lanes().ir, self._get_lanes_address(offset), align=self._alignment)

    def _get_lanes_address(self, offset: Index) -> Any:
        lane = get_thread_lane()
        return self.get_address(offset, get_lane_count()) if lane is None else self.get_address(lane + offset)

    def _get_item_view(self, indices: Index | Indices) -> Self:
        indices = indices if isinstance(indices, tuple) else (indices,)
        if len(indices) < len(self.shape):
            raise IndexError(f"expected {len(self.shape)} indices, got {len(indices)}: use `get_view` for a subarray")
        return self.get_view(*indices)


class ScalarArray(View[Value]):
    """Scalars that are uniform across lanes. 32-bit integers are loaded as 64-bit indices."""

    def load(self) -> Value:
        value = self.load_scalar(0)
        return value.to(INDEX) if self.element == WORD else value

    def store(self, item: Value) -> None:
        get_builder().store(item.ir, self.pointer)


class WeightArray(View["Value | Complex"]):
    """Real numbers `[…, 1]` or complex numbers `[…, 2]` that are uniform across lanes."""

    item_rank = 1

    def load_components(self) -> list[Value]:
        """Return the real components of one item, which may have any length."""
        return [self.load_scalar(k) for k in range(self.item_shape[0])]

    def load(self) -> Value | Complex:
        if self.item_shape == (1,):
            return self.load_scalar(0)
        components = self.load_components() if get_thread_lane() is None else self.load_aligned_vector(0, 2)
        return Complex(*components)


def to_weight_array(weights: Tensor) -> Tensor:
    """Return real or complex `weights` in the layout of `WeightArray`."""
    components = torch.view_as_real(weights.resolve_conj()) if weights.is_complex() else weights[..., None]
    return components.contiguous()


class VectorArray(View[list[Value]]):
    """A fixed number of floats `[…, component]` that are uniform across lanes. That number is 1, 2 or 4."""

    item_rank = 1

    def load(self) -> list[Value]:
        [width] = self.item_shape
        if get_thread_lane() is None or width == 1:
            return [self.load_scalar(k) for k in range(width)]
        return self.load_aligned_vector(0, width)


class LaneArray(View[list[Value]]):
    """A fixed number of real components for each lane, `[…, component, lane]`."""

    item_rank = 2
    has_lanes = True

    def load(self) -> list[Value]:
        return [self.load_lanes(component * get_lane_count()) for component in range(self.item_shape[0])]

    def store(self, item: list[Value]) -> None:
        for component, value in enumerate(item):
            self.store_lanes(component * get_lane_count(), value)


class WorkerArray(LaneArray):
    """A `LaneArray` that is private to a worker. A real accumulator has one component, and a complex one has two."""

    is_per_worker = True


class LaneTable(View[list[Value]]):
    """Indices `[…, lane]`. An item is a list with one index for each lane that the thread holds."""

    item_rank = 1
    has_lanes = True

    def load(self) -> list[Value]:
        lane = get_thread_lane()
        return [self.load_scalar(k).to(INDEX) for k in (range(get_lane_count()) if lane is None else [lane])]

    def load_words(self) -> Value:
        """Return the indices of one item as a single value with 32-bit lanes."""
        return self.load_lanes(0)


class Field(View[Matrix]):
    """Colour matrices `[…, row, column, re/im, lane]`."""

    item_rank = 4
    has_lanes = True

    @property
    def colours(self) -> int:
        return self.item_shape[1]

    @property
    def entry_count(self) -> int:
        return self.item_shape[0] * self.item_shape[1]

    def load_entry(self, index: Index) -> Complex:
        """Return the entry with the row-major `index` of one matrix."""
        return Complex(*(self.load_lanes((index * 2 + k) * get_lane_count()) for k in range(2)))

    def store_entry(self, index: Index, entry: Complex) -> None:
        for k, component in enumerate(entry):
            self.store_lanes((index * 2 + k) * get_lane_count(), component)

    def load_row(self, i: Index) -> MatrixRow:
        return [self.load_entry(i * self.colours + j) for j in range(self.colours)]

    def load_conjugate_column(self, j: Index) -> MatrixRow:
        """Return row `j` of the Hermitian conjugate of one matrix."""
        return [self.load_entry(j + i * self.colours).conj() for i in range(self.colours)]

    def store_row(self, i: Index, row: MatrixRow) -> None:
        for j, entry in enumerate(row):
            self.store_entry(i * self.colours + j, entry)

    def load(self) -> Matrix:
        return Matrix(*(self.load_row(i) for i in range(self.item_shape[0])))

    def store(self, item: Matrix) -> None:
        for i, row in enumerate(item):
            self.store_row(i, row)

    def multiply_row(self, row: MatrixRow, *, dagger: bool = False, start: MatrixRow | None = None) -> MatrixRow:
        """Return `start` plus `row` times one matrix, or with `dagger` its conjugate, in few registers."""
        totals = start
        for k, factor in enumerate(row):
            limit_register_pressure()
            entries = self.load_conjugate_column(k) if dagger else self.load_row(k)
            if totals is None:
                totals = [factor * entry for entry in entries]
            else:
                totals = [total.add_product(factor, entry) for total, entry in zip(totals, entries, strict=True)]
        assert totals
        return totals

    def store_product(self, first: Matrix, *factors: Matrix) -> None:
        """Store the product of `first` and `factors` row by row, which needs far fewer registers than all at once."""
        for i, row in enumerate(first):
            self.store_row(i, reduce(Matrix.__matmul__, factors, Matrix(row)).rows[0])

    def load_oriented(self, dagger: Value) -> Matrix:
        """Return one matrix, or its Hermitian conjugate if `dagger` is true, without a branch."""
        n = self.colours
        sign = make_constant(-1).where(dagger, 1)
        row_stride = make_constant(1, INDEX).where(dagger, n)
        column_stride = make_constant(n, INDEX).where(dagger, 1)
        rows = ([self.load_entry(row_stride * i + column_stride * j) for j in range(n)] for i in range(n))
        return Matrix(*([Complex(entry.re, entry.im * sign) for entry in row] for row in rows))


class ScratchField(Field):
    """A `Field` that is private to a worker."""

    is_per_worker = True
