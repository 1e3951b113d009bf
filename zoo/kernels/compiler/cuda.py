"""Load and launch kernels on torch's CUDA stream."""

import ctypes
import math
from functools import cache
from typing import Any

import torch

from wilsonzoo.errors import DeviceError
from wilsonzoo.kernels.compiler.allocator import MIN_FREE_GPU_BYTES, get_memory_budget_bytes
from wilsonzoo.kernels.compiler.ptx import load_cubin
from wilsonzoo.kernels.compiler.specialization import KernelSpecialization
from wilsonzoo.kernels.compiler.tracing import LANES

_BLOCK_SIZE = 128
_THREADS_PER_PROCESSOR = 1024
"""The number of resident threads on a multiprocessor. More workers would only add per-worker buffers."""

_MAX_CHUNK_BYTES = 2**31


def is_cuda_build() -> bool:
    """Return whether torch is built for NVIDIA's CUDA. A ROCm build also names its devices "cuda"."""
    return torch.version.cuda is not None


@cache
def _import_driver() -> Any:
    from cuda.bindings import driver

    return driver


def _call_driver(function_name: str, *arguments: Any) -> Any:
    """Call a function of the CUDA driver API, and return its result if it has one."""
    status, *results = getattr(_import_driver(), function_name)(*arguments)
    if status:
        raise DeviceError(f"CUDA's {function_name} failed with {status.name}")
    return results[0] if results else None


@cache
def _get_primary_context(device_index: int) -> Any:
    """Return the device's primary context, which is the one that torch uses."""
    return _call_driver("cuDevicePrimaryCtxRetain", _call_driver("cuDeviceGet", device_index))


@cache
def _load_function(specialization: KernelSpecialization, device_index: int) -> Any:
    cubin = load_cubin(specialization, torch.cuda.get_device_capability(device_index))
    module = _call_driver("cuModuleLoadData", cubin)
    return _call_driver("cuModuleGetFunction", module, specialization.register_name("cuda").encode())


@cache
def _count_resident_threads(device_index: int) -> int:
    return int(torch.cuda.get_device_properties(device_index).multi_processor_count) * _THREADS_PER_PROCESSOR


class CudaBackend:
    """The CUDA backend. A worker has a thread for each lane and part, and runs a grid-stride loop over the items."""

    fuses_layers = False

    def count_workers(self, device: torch.device, count: int, parts: int, grain_size: int) -> int:
        """Return the number of workers for `count` items, limited by the resident threads of `device`."""
        return max(1, min(count, _count_resident_threads(device.index) // (LANES * parts)))

    def get_chunk_bytes(self, device: torch.device, total_bytes: int) -> float:
        """Return how many of the `total_bytes` of a layer's terms may be stored on `device` at a time."""
        return (
            total_bytes
            if total_bytes < MIN_FREE_GPU_BYTES
            else min(_MAX_CHUNK_BYTES, get_memory_budget_bytes(device) / 4)
        )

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
        """Queue `count` items for `workers` · `parts` threads in each lane on the current stream, without waiting."""
        grid_shape = (math.ceil(workers * parts * specialization.lane_count / _BLOCK_SIZE), 1, 1)
        block_shape = (_BLOCK_SIZE, 1, 1)
        values = (count, workers, parts, *words)
        value_types = (ctypes.c_longlong,) * len(values)
        with torch.cuda.device(device.index):
            _call_driver("cuCtxSetCurrent", _get_primary_context(device.index))  # Autograd's threads may have none yet.
            function = _load_function(specialization, device.index)
            stream = torch.cuda.current_stream().cuda_stream
            _call_driver("cuLaunchKernel", function, *grid_shape, *block_shape, 0, stream, (values, value_types), 0)
