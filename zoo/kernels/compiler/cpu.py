"""Compile kernels with numba, and run them on a pool of CPU threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import torch
from llvmlite import binding

from wilsonzoo.kernels.compiler.specialization import KernelSpecialization, run_kernel


def get_kernel_thread_count() -> int:
    """Return the number of threads for kernels. It is torch's, set by `torch.set_num_threads` or `OMP_NUM_THREADS`."""
    return torch.get_num_threads()


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return a pool that is cached by `process_id`, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), "wilsonzoo")


@cache
def get_cpu_features() -> str:
    """Return the instruction sets that numba compiles for, as "+avx2,-avx512f,…"."""
    configured_features = numba.config.CPU_FEATURES
    return str(binding.get_host_cpu_features().flatten() if configured_features is None else configured_features)


def has_avx512() -> bool:
    """Return whether the CPU has 32 registers of 16 floats. With AVX2 or NEON they hold a quarter of that."""
    return "+avx512f" in get_cpu_features()


@cache
def compile_for_cpu(specialization: KernelSpecialization) -> Callable[..., None]:
    """Return the numba function `(thread_index, schedule, words)`; see `KernelSpecialization.emit_kernel`."""
    name = specialization.register_name(get_cpu_features())

    def run_entry_point(thread_index: int | None, schedule: tuple[int, int, int], words: tuple[int, ...]) -> None:
        run_kernel(name, thread_index, schedule, words)

    run_entry_point.__qualname__ = name
    function: Any = numba.njit(nogil=True)(run_entry_point)
    with suppress(RuntimeError):  # Raised if no cache directory is writable. Each process then recompiles.
        function.enable_caching()
    return function  # type: ignore[no-any-return]


class CpuBackend:
    """The CPU backend. A worker is a thread that runs a contiguous range of items, with all their lanes and parts."""

    fuses_layers = True

    def count_workers(self, device: torch.device, count: int, parts: int, grain_size: int) -> int:
        """Return the number of workers for `count` items, with at least `grain_size` items for each."""
        return max(1, min(get_kernel_thread_count(), count // grain_size))

    def launch(
        self,
        specialization: KernelSpecialization,
        device: torch.device,
        *,
        count: int,
        workers: int,
        parts: int,
        words: tuple[int, ...],
    ) -> None:
        """Run `count` items on `workers` threads, including the calling thread, and wait for all of them."""
        function = compile_for_cpu(specialization)
        schedules = [(count * worker // workers, count * (worker + 1) // workers, worker) for worker in range(workers)]
        futures = [_get_thread_pool(os.getpid()).submit(function, None, schedule, words) for schedule in schedules[1:]]
        try:
            function(None, schedules[0], words)
        finally:
            if futures:
                wait(futures)
        for future in futures:
            future.result()
