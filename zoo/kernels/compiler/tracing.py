"""Traced values and control flow for kernel bodies.

A kernel body is an ordinary Python function. numba runs it once, while compiling, on `Value`s that record each
operation as an LLVM instruction. Python loops and conditions are therefore unrolled, while `serial_range` and `run_if`
emit control flow. The same body compiles for both targets: on a CPU a value holds all lanes in a SIMD
register, and on a GPU it holds the single lane of its thread.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

LANES = 16
"""The default number of lanes. A kernel has as many as its arguments."""
FLOAT = ir.FloatType()
DOUBLE = ir.DoubleType()
WORD = ir.IntType(32)
INDEX = ir.IntType(64)

type Operand = Value | float
type Index = Value | int


@dataclass(frozen=True)
class GpuThread:
    """A GPU thread: its `lane`, and its `part` of the `part_count` parts into which `parallel_range` is split."""

    lane: Value
    part: Value
    part_count: Value


@dataclass(frozen=True)
class Trace:
    """The function under construction. `thread` is None if values hold all lanes."""

    builder: Any
    thread: GpuThread | None
    lane_count: int


_active_trace: ContextVar[Trace] = ContextVar("active_trace")


def get_builder() -> Any:
    """Return the LLVM IR builder of the active trace."""
    return _active_trace.get().builder


def get_lane_count() -> int:
    """Return the number of lanes of the kernel that is being traced."""
    return _active_trace.get().lane_count


def get_thread_lane() -> Value | None:
    """Return the lane of the GPU thread that is being traced, or None if values hold all lanes."""
    thread = _active_trace.get().thread
    return None if thread is None else thread.lane


def _define_arithmetic(float_instruction: str, integer_instruction: str) -> Callable[[Value, Operand], Value]:
    def emit_operation(self: Value, other: Operand) -> Value:
        if self.is_integer:
            return Value(getattr(get_builder(), integer_instruction)(*_broadcast_operands(self, other)))
        return Value(getattr(get_builder(), float_instruction)(*_broadcast_operands(self, other), flags=("contract",)))

    return emit_operation


def _define_comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def emit_operation(self: Value, other: Operand) -> Value:
        compare = get_builder().icmp_signed if self.is_integer else get_builder().fcmp_ordered
        return Value(compare(symbol, *_broadcast_operands(self, other)))

    return emit_operation


class Value:
    """A traced float, integer or boolean, either uniform across lanes or per lane. Method names follow torch."""

    def __init__(self, instruction: Any) -> None:
        self.ir = instruction
        self.is_vector = isinstance(instruction.type, ir.VectorType)
        self.element = instruction.type.element if self.is_vector else instruction.type
        self.is_integer = isinstance(self.element, ir.IntType)

    __add__ = __radd__ = _define_arithmetic("fadd", "add")
    __sub__ = _define_arithmetic("fsub", "sub")
    __mul__ = __rmul__ = _define_arithmetic("fmul", "mul")
    __truediv__ = __floordiv__ = _define_arithmetic("fdiv", "udiv")
    __mod__ = _define_arithmetic("frem", "urem")
    __and__ = _define_arithmetic("", "and_")
    __or__ = _define_arithmetic("", "or_")
    __xor__ = _define_arithmetic("", "xor")
    __lshift__ = _define_arithmetic("", "shl")
    __rshift__ = _define_arithmetic("", "lshr")
    __lt__ = _define_comparison("<")
    __le__ = _define_comparison("<=")
    __gt__ = _define_comparison(">")
    __ge__ = _define_comparison(">=")

    def __rsub__(self, other: float) -> Value:
        return make_constant(other, self.element) - self

    def __rtruediv__(self, other: float) -> Value:
        return make_constant(other, self.element) / self

    def __neg__(self) -> Value:
        return (0 if self.is_integer else -0.0) - self

    def __invert__(self) -> Value:
        return self ^ 1

    def __bool__(self) -> bool:
        raise TypeError("a traced value cannot be converted to bool at compile time: use `run_if` or `where`")

    def where(self, condition: Value, other: Operand) -> Value:
        """Return this value where `condition` is true, and `other` elsewhere."""
        value = self.broadcast_to_lanes() if condition.is_vector else self
        return Value(get_builder().select(condition.ir, *_broadcast_operands(value, other)))

    def maximum(self, other: Operand) -> Value:
        return self.where(self > other, other)

    def abs(self) -> Value:
        return self.maximum(-self)

    def sqrt(self) -> Value:
        name = f"llvm.sqrt.{f'v{get_lane_count()}' if self.is_vector else ''}{self.element.intrinsic_name}"
        signature = ir.FunctionType(self.ir.type, [self.ir.type])
        function = cgutils.get_or_insert_function(get_builder().module, signature, name)
        return Value(get_builder().call(function, [self.ir]))

    def all(self) -> Value:
        """Return whether this boolean is true in every lane."""
        if not self.is_vector:
            return self
        bits = ir.IntType(get_lane_count())
        return Value(get_builder().icmp_signed("==", get_builder().bitcast(self.ir, bits), bits(-1)))

    def to(self, element: Any) -> Value:
        """Return this number converted to the LLVM type `element`. Integers are zero-extended."""
        if element == self.element:
            return self
        if not self.is_integer:
            instruction = "fpext" if element == DOUBLE else "fptrunc"
        elif isinstance(element, ir.IntType):
            instruction = "zext" if element.width > self.element.width else "trunc"
        else:
            instruction = "sitofp"
        return self._emit_cast(instruction, element)

    def view(self, element: Any) -> Value:
        """Return the bits of this value reinterpreted as the LLVM type `element`."""
        return self._emit_cast("bitcast", element)

    def broadcast_to_lanes(self) -> Value:
        """Return this value in every lane: a vector on a CPU, and the value itself in a GPU thread."""
        if self.is_vector or get_thread_lane() is not None:
            return self
        undefined = ir.Constant(ir.VectorType(self.element, get_lane_count()), ir.Undefined)
        vector = get_builder().insert_element(undefined, self.ir, WORD(0))
        return Value(shuffle_vectors(vector, undefined, [0] * get_lane_count()))

    def extract_lanes(self) -> list[Value]:
        """Return one scalar for each lane that this value holds."""
        if not self.is_vector:
            return [self]
        return [Value(get_builder().extract_element(self.ir, WORD(lane))) for lane in range(get_lane_count())]

    def _emit_cast(self, instruction: str, element: Any) -> Value:
        target = ir.VectorType(element, get_lane_count()) if self.is_vector else element
        return Value(getattr(get_builder(), instruction)(self.ir, target))


def make_constant(number: Operand, element: Any = FLOAT) -> Value:
    """Return a Python `number` as a constant of the LLVM type `element`. A `Value` is returned unchanged."""
    return number if isinstance(number, Value) else Value(element(number))


def get_lane_index() -> Value:
    """Return the value that equals k in lane k."""
    lane = get_thread_lane()
    indices = list(range(get_lane_count()))
    return Value(ir.Constant(ir.VectorType(INDEX, len(indices)), indices)) if lane is None else lane


def shuffle_vectors(first: Any, second: Any, indices: list[int]) -> Any:
    """Return the elements at `indices` of the concatenation of the LLVM vectors `first` and `second`."""
    return get_builder().shuffle_vector(first, second, ir.Constant(ir.VectorType(WORD, len(indices)), indices))


def _broadcast_operands(first: Value, other: Operand) -> tuple[Any, Any]:
    """Return `first` and `other` as LLVM values of the same type, broadcast to vectors if either is a vector."""
    second = make_constant(other, first.element)
    if first.is_vector or second.is_vector:
        first = first.broadcast_to_lanes()
        second = second.broadcast_to_lanes()
    return first.ir, second.ir


def map_values[Tree](function: Callable[..., Any], tree: Tree, *others: Any) -> Tree:
    """Return `tree`, a structure of lists, complex numbers and matrices, with `function` applied to each `Value`.

    `others` have the same structure, and supply the further arguments of `function`.
    """
    node: Any = tree
    if isinstance(node, Value):
        node = function(node, *others)
    else:
        children = [map_values(function, *group) for group in zip(node, *others, strict=True)]
        node = children if isinstance(node, list) else type(node)(*children)
    result: Tree = node
    return result


class Variable[Tree]:
    """A mutable value, or structure of values, for assignments inside `serial_range` or `run_if`."""

    def __init__(self, initial: Tree) -> None:
        self._slots = map_values(lambda value: Value(cgutils.alloca_once(get_builder(), value.ir.type)), initial)
        self.value = initial

    @property
    def value(self) -> Tree:
        return map_values(lambda slot: Value(get_builder().load(slot.ir)), self._slots)

    @value.setter
    def value(self, new_value: Tree) -> None:
        map_values(lambda slot, value: Value(get_builder().store(value.ir, slot.ir)), self._slots, new_value)


def serial_range(
    stop: Index, *, start: Index = 0, step: Index = 1, until: Variable[Value] | None = None
) -> Iterator[Value]:
    """Emit a loop over `range(start, stop, step)` that exits early once `until` is true in every lane."""
    counter = Variable(make_constant(start, INDEX))
    condition_block = get_builder().append_basic_block()
    body_block = get_builder().append_basic_block()
    exit_block = get_builder().append_basic_block()
    get_builder().branch(condition_block)
    get_builder().position_at_end(condition_block)
    index = counter.value
    should_continue = index < stop if until is None else (index < stop) & ~until.value.all()
    get_builder().cbranch(should_continue.ir, body_block, exit_block)
    get_builder().position_at_end(body_block)
    yield index
    counter.value = index + step
    get_builder().branch(condition_block)
    get_builder().position_at_end(exit_block)


def parallel_range(stop: Index) -> Iterator[Value]:
    """Emit a loop over `range(stop)`, whose iterations a GPU distributes over the kernel's `parts`.

    Code outside the loop runs in every part. Parts are not synchronised, so no part may read what another writes.
    """
    thread = _active_trace.get().thread
    return serial_range(stop) if thread is None else serial_range(stop, start=thread.part, step=thread.part_count)


def run_if(condition: Value) -> AbstractContextManager[Any]:
    """Emit a block that runs only if `condition` is true. `condition` must be uniform across lanes."""
    block: AbstractContextManager[Any] = get_builder().if_then(condition.ir)
    return block


def limit_register_pressure() -> None:
    """On a CPU, keep the compiler from moving or merging loads across this point. No instruction is emitted.

    A matrix does not fit in the registers, and to load it again is cheaper than to spill it.
    """
    if get_thread_lane() is None:
        get_builder().fence("seq_cst", "singlethread")


@contextmanager
def activate_trace(llvm_builder: Any, thread: GpuThread | None, lane_count: int) -> Iterator[None]:
    """Record the operations on values in `llvm_builder`, for the GPU `thread`, or for all lanes if that is None."""
    token = _active_trace.set(Trace(llvm_builder, thread, lane_count))
    try:
        yield
    finally:
        _active_trace.reset(token)
