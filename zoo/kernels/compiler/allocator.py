"""Memory allocation for lane fields. On a CPU, page faults on new memory would take a third of the run time."""

import math
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wilsonzoo.runtime.memory import get_memory_limit_bytes

CPU_MEMORY_BUDGET_BYTES = 1.3e9
"""The default budget for intermediate results on a CPU."""

MIN_FREE_GPU_BYTES = 2**28
"""Memory that is assumed to be free on every GPU. Smaller requests skip the slow query of free memory."""

_CACHE_LINE_BYTES = 64
_MIN_POOLED_BYTES = 2**17
_HUGE_PAGE_BYTES = 2**21

_ARENA_BYTES = 2**31
"""The virtual size of an arena. Only the pages that tensors have touched are resident."""


class _Arena:
    """A buffer of `size` bytes with first-fit allocation."""

    def __init__(self, size: int) -> None:
        self._memory = _allocate_aligned(size)
        self._stop_by_start: dict[int, int] = {}
        """The byte ranges that are in use."""

    def allocate_buffer(self, size: int) -> NDArray[np.uint8] | None:
        """Return `size` bytes that are released on garbage collection, or None if no free range is large enough."""
        offset = 0
        # A finalizer may remove a range at any time, so iterate over a copy.
        for start, stop in sorted(self._stop_by_start.copy().items()):
            if offset + size <= start:
                break
            offset = stop
        if offset + size > len(self._memory):
            return None
        padding = -size % _CACHE_LINE_BYTES
        buffer = self._memory[offset : offset + size]
        self._stop_by_start[offset] = offset + size + padding
        weakref.finalize(buffer, self._stop_by_start.pop, offset)
        return buffer


class _MemoryPool:
    """Arenas of at least `arena_bytes` each. An arena is added whenever none has a large enough free range."""

    def __init__(self, arena_bytes: int) -> None:
        self._arena_bytes = arena_bytes
        self._arenas: list[_Arena] = []

    def allocate_buffer(self, size: int) -> NDArray[np.uint8]:
        for arena in self._arenas:
            if (buffer := arena.allocate_buffer(size)) is not None:
                return buffer
        self._arenas.append(_Arena(max(size, self._arena_bytes)))
        return self.allocate_buffer(size)


_active_pool: ContextVar[_MemoryPool | None] = ContextVar("active_pool", default=None)


@contextmanager
def use_memory_pool(arena_bytes: int = _ARENA_BYTES) -> Iterator[None]:
    """Reuse the memory of this thread's freed tensors for its new ones. A nested call uses the outer call's pool.

    A tensor that outlives the context keeps its whole arena of `arena_bytes` allocated.
    """
    token = _active_pool.set(_active_pool.get() or _MemoryPool(arena_bytes))
    try:
        yield
    finally:
        _active_pool.reset(token)


def _allocate_aligned(size: int) -> NDArray[np.uint8]:
    """Return `size` bytes from NumPy, which requests huge pages while torch does not.

    A large buffer is aligned to huge pages, since faults on small pages at its ends would take a third of the
    allocation time.
    """
    alignment = _HUGE_PAGE_BYTES if size >= _HUGE_PAGE_BYTES else _CACHE_LINE_BYTES
    buffer = np.empty(size + 2 * alignment, np.uint8)
    return buffer[-buffer.ctypes.data % alignment :][:size]


def _allocate_buffer(size: int) -> NDArray[np.uint8]:
    pool = _active_pool.get()
    return _allocate_aligned(size) if pool is None or size < _MIN_POOLED_BYTES else pool.allocate_buffer(size)


def allocate_tensor(*shape: int, dtype: torch.dtype = torch.float32, device: torch.device | None = None) -> Tensor:
    """Return an uninitialised tensor of `shape` that is aligned to a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if not size or (device is not None and device.type != "cpu"):
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.from_numpy(_allocate_buffer(size)).view(dtype).view(shape)


def allocate_like(tensor: Tensor) -> Tensor:
    """Return an uninitialised contiguous tensor with the shape, dtype and device of `tensor`."""
    return allocate_tensor(*tensor.shape, dtype=tensor.dtype, device=tensor.device)


def allocate_field(like: Tensor, channel_count: int) -> Tensor:
    """Return an uninitialised lane field with `channel_count` channels on the blocks and sites of `like`."""
    return allocate_tensor(*like.shape[:2], channel_count, *like.shape[3:], device=like.device)


def concatenate_chunks(chunks: Iterable[Tensor], length: int, dim: int = 0) -> Tensor:
    """Return `torch.cat(chunks, dim)`, whose size along `dim` is `length`.

    Chunks that require no gradient are copied as they are generated, so they are not all in memory at once.
    """
    remaining_chunks = iter(chunks)
    first_chunk = next(remaining_chunks)
    if first_chunk.shape[dim] == length:
        return first_chunk
    if first_chunk.requires_grad:
        return torch.cat([first_chunk, *remaining_chunks], dim)
    shape = (*first_chunk.shape[:dim], length, *first_chunk.shape[dim + 1 :])
    result = allocate_tensor(*shape, dtype=first_chunk.dtype, device=first_chunk.device)
    offset = 0
    for chunk in chain([first_chunk], remaining_chunks):
        result.narrow(dim, offset, chunk.shape[dim]).copy_(chunk)
        offset += chunk.shape[dim]
    return result


def get_device_limit_bytes(device: torch.device) -> float:
    """Return the size of all the memory that this process may use on `device`."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else get_memory_limit_bytes()


def get_memory_budget_bytes(device: torch.device) -> float:
    """Return the memory budget in bytes for intermediate results on `device`.

    On a GPU this is half of the memory that is either free, or reserved by torch but not allocated.
    """
    if device.type != "cuda":
        return CPU_MEMORY_BUDGET_BYTES
    statistics = torch.cuda.memory_stats_as_nested_dict(device)
    cached_bytes = statistics["reserved_bytes"]["all"]["current"] - statistics["allocated_bytes"]["all"]["current"]
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return float(free_bytes + cached_bytes) / 2
