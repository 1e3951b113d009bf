"""A kernel body together with its compile-time parameters, and the calling convention of its arguments.

Arguments are passed as 64-bit *words*. A number is one word. A tensor is its address and its leading extents.
"""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from wilsonzoo.kernels.compiler.tracing import (
    DOUBLE,
    FLOAT,
    INDEX,
    LANES,
    WORD,
    GpuThread,
    Value,
    activate_trace,
    get_builder,
    run_if,
    serial_range,
)

type KernelBody = Callable[..., None]
type ArgumentLayout = tuple[Any, int, tuple[int, ...]]
"""The element type of an argument, the number of its leading axes, and the shape of one item."""

_ELEMENT_TYPES = {torch.float32: FLOAT, torch.float64: DOUBLE, torch.int32: WORD, torch.int64: INDEX}
_GLOBAL_ADDRESS_SPACE = 1


@cache
def get_argument_types(body: KernelBody) -> list[Any]:
    """Return the annotations of the run-time arguments of `body`: all positional parameters after the item."""
    hints = get_type_hints(body)
    code = body.__code__
    return [hints[name] for name in code.co_varnames[1 : code.co_argcount]]


def pack_arguments(
    body: KernelBody, arguments: Sequence[Tensor | float]
) -> tuple[tuple[ArgumentLayout, ...], tuple[int, ...]]:
    """Return the layouts of the `arguments` of `body`, which select the specialization, and their words."""
    layouts: list[ArgumentLayout] = []
    words: list[int] = []
    for argument_type, argument in zip(get_argument_types(body), arguments, strict=True):
        if isinstance(argument, Tensor):
            shape = tuple(argument.shape)
            if not argument.is_contiguous() or argument.is_neg():
                raise ValueError(
                    f"{body.__name__}: expected a contiguous tensor without the negative bit, "
                    f"got shape {shape}, strides {argument.stride()} and is_neg={argument.is_neg()}"
                )
            leading_rank = argument.ndim - argument_type.item_rank
            layouts.append((argument.dtype, leading_rank, shape[leading_rank:]))
            words += argument.data_ptr(), *shape[:leading_rank]
        elif isinstance(argument, float):
            layouts.append((float, 0, ()))
            words += struct.unpack("q", struct.pack("d", argument))
        else:
            layouts.append((int, 0, ()))
            words.append(int(argument))
    return tuple(layouts), tuple(words)


@cache
def _compute_source_hash() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


@dataclass(frozen=True)
class KernelSpecialization:
    """The unit of compilation: a `body`, the `layouts` of its arguments, and its keyword `constants`."""

    body: KernelBody
    layouts: tuple[ArgumentLayout, ...]
    constants: tuple[tuple[str, Any], ...]

    def register_name(self, target: str) -> str:
        """Register and return the name under which `run_kernel` looks up this specialization.

        The name hashes `target` and every other input of code generation, so that no disk cache returns code that is
        stale or was compiled for another target.
        """
        cache_key = (self.body.__module__, self.layouts, self.constants, target, _compute_source_hash())
        name = f"{self.body.__name__}_{hashlib.sha256(repr(cache_key).encode()).hexdigest()[:20]}"
        _specializations[name] = self
        return name

    @property
    def word_count(self) -> int:
        return sum(leading_rank + 1 for _, leading_rank, _ in self.layouts)

    @property
    def lane_count(self) -> int:
        """The number of lanes, on which all arguments with lanes agree."""
        arguments = zip(get_argument_types(self.body), self.layouts, strict=True)
        counts = {shape[-1] for view_type, (_, _, shape) in arguments if shape and view_type.has_lanes}
        if len(counts) > 1:
            raise ValueError(f"{self.body.__name__}: expected arguments with one number of lanes, got {sorted(counts)}")
        return max(counts, default=LANES)

    def emit_kernel(
        self, builder: Any, thread_index: Value | None, schedule: Sequence[Value], words: Sequence[Value]
    ) -> None:
        """Append the kernel's instructions to the function that the LLVM IR `builder` is writing.

        If `thread_index` is None, they run all lanes and parts, and `schedule` is (start item, stop item, worker).
        Otherwise `schedule` is (item count, worker count, part count), and they do the work of one of
        worker count · part count · `lane_count` threads.
        """
        lane_count = self.lane_count
        with activate_trace(builder, None, lane_count):
            if thread_index is None:
                start, stop, worker = schedule
                self._emit_items(iter(words), worker, serial_range(stop, start=start))
                return
            item_count, worker_count, part_count = schedule
            worker = thread_index // lane_count // part_count
            thread = GpuThread(thread_index % lane_count, thread_index // lane_count % part_count, part_count)
            with activate_trace(builder, thread, lane_count), run_if(worker < worker_count):
                self._emit_items(iter(words), worker, serial_range(item_count, start=worker, step=worker_count))

    def _emit_items(self, words: Iterator[Value], worker: Value, items: Iterator[Value]) -> None:
        arguments = []
        for argument_type, layout in zip(get_argument_types(self.body), self.layouts, strict=True):
            dtype, leading_rank, item_shape = layout
            word = next(words)
            if argument_type is Value:
                arguments.append(word.view(DOUBLE) if dtype is float else word)
                continue
            element = _ELEMENT_TYPES[dtype]
            shape = [next(words) for _ in range(leading_rank)]
            view = argument_type(_emit_pointer(word, element), element, shape, item_shape)
            arguments.append(view.get_view(worker) if argument_type.is_per_worker else view)
        for item in items:
            self.body(item, *arguments, **dict(self.constants))


def _emit_pointer(address: Value, element: Any) -> Any:
    builder = get_builder()
    if not builder.module.triple.startswith("nvptx"):
        return builder.inttoptr(address.ir, element.as_pointer())
    global_pointer = builder.inttoptr(address.ir, ir.PointerType(element, _GLOBAL_ADDRESS_SPACE))
    return builder.addrspacecast(global_pointer, element.as_pointer())


_specializations: dict[str, KernelSpecialization] = {}


def _resolve_intrinsic(_typing_context: Any, name: Any, thread_index: Any, schedule: Any, words: Any) -> Any:
    """Return the signature and code generator of `run_kernel`, given the numba types of its arguments."""
    if not isinstance(name, types.StringLiteral):
        return None

    def generate_code(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        _, llvm_thread_index, llvm_schedule, llvm_words = values
        _specializations[name.literal_value].emit_kernel(
            builder,
            None if thread_index == types.none else Value(llvm_thread_index),
            [Value(value) for value in cgutils.unpack_tuple(builder, llvm_schedule)],
            [Value(value) for value in cgutils.unpack_tuple(builder, llvm_words)],
        )

    return types.void(name, thread_index, schedule, words), generate_code


run_kernel = intrinsic(prefer_literal=True)(_resolve_intrinsic)
"""`run_kernel(name, thread_index, schedule, words)` inlines a specialization into a function that numba compiles."""
