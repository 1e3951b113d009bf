"""Temporary buffers of kernels: per-worker scratch space and accumulators, and the term buffers of GPU layers."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.allocator import MIN_FREE_GPU_BYTES, allocate_tensor, get_memory_budget_bytes
from wilsonzoo.kernels.compiler.cuda import CudaBackend
from wilsonzoo.kernels.compiler.launch import get_backend


def allocate_per_worker(
    like: Tensor, item_count: int, *shape: int, dtype: torch.dtype = torch.float32, parts: int = 1, zero: bool = False
) -> Tensor:
    """Return `[worker, *shape]` on the device of `like`, for a kernel with `item_count` items and `parts` parts.

    The buffer is uninitialised unless `zero` is set. Its length limits the number of workers of the launch.
    """
    worker_count = get_backend(like.device).count_workers(like.device, item_count, parts, 1)
    bytes_per_worker = math.prod(shape) * dtype.itemsize
    if bytes_per_worker * worker_count > MIN_FREE_GPU_BYTES and not like.is_cpu:
        worker_count = max(1, min(worker_count, int(get_memory_budget_bytes(like.device) / 8 / bytes_per_worker)))
    buffer = allocate_tensor(worker_count, *shape, dtype=dtype, device=like.device)
    if zero and like.is_cpu:
        buffer.numpy().fill(0)  # After `zero_`, torch's threads would spin-wait while the kernel runs.
    elif zero:
        buffer.zero_()
    return buffer


def allocate_scratch(like: Tensor, item_count: int, matrix_count: int) -> Tensor:
    """Return a `ScratchField` of `matrix_count` matrices, like those of the field `like`, for `item_count` items."""
    return allocate_per_worker(like, item_count, matrix_count, *like.shape[-4:])


def allocate_sums(like: Tensor, item_count: int, *shape: int, dtype: torch.dtype, parts: int = 1) -> Tensor:
    """Return a zeroed `WorkerArray` with the lanes of `like`, for which `reduce_sums` has this `shape` and `dtype`."""
    component_count = 2 if dtype.is_complex else 1
    real_dtype = dtype.to_real()
    return allocate_per_worker(
        like, item_count, *shape, component_count, like.shape[-1], dtype=real_dtype, parts=parts, zero=True
    )


def sum_workers_and_lanes(sums: Tensor) -> Tensor:
    """Return the sum of `sums` `[worker, …, lane]` over its first and last axes."""
    if sums.is_cpu:  # After a torch reduction, its threads would spin-wait while the next kernel runs.
        return torch.from_numpy(np.einsum("w...l->...", sums.numpy()))
    return sums.sum(0).sum(-1)


def reduce_sums(sums: Tensor) -> Tensor:
    """Return the real or complex totals of `sums`, which has the layout of `allocate_sums`."""
    components = sum_workers_and_lanes(sums)
    return torch.view_as_complex(components) if components.shape[-1] == 2 else components[..., 0]


def count_chunk_items(device: torch.device, item_count: int, bytes_per_item: int) -> int:
    """Return the size of the fewest equal chunks of `item_count` items that each fit in the memory of a GPU."""
    backend = get_backend(device)
    assert isinstance(backend, CudaBackend)
    chunk_bytes = backend.get_chunk_bytes(device, bytes_per_item * item_count)
    return math.ceil(item_count / math.ceil(item_count / max(1, int(chunk_bytes // bytes_per_item))))


def iterate_chunks(field: Tensor, term_count: int) -> Iterator[tuple[slice, Tensor]]:
    """Split the sites of a `field` `[site, channel, …]` into chunks whose terms fit in the GPU's memory.

    Each chunk is a slice of the sites and a buffer `[site, term_count, …]`. All chunks share the buffer's memory.
    """
    site_count = len(field)
    chunk_size = count_chunk_items(field.device, site_count, term_count * field[0, 0].nbytes)
    buffer = allocate_tensor(chunk_size, term_count, *field.shape[2:], device=field.device)
    for start in range(0, site_count, chunk_size):
        yield slice(start, start + chunk_size), buffer[: site_count - start]
