"""Launch kernel bodies on the device of their tensor arguments."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from wilsonzoo.errors import InputError
from wilsonzoo.kernels.compiler import cuda
from wilsonzoo.kernels.compiler.cpu import CpuBackend
from wilsonzoo.kernels.compiler.specialization import (
    KernelBody,
    KernelSpecialization,
    get_argument_types,
    pack_arguments,
)
from wilsonzoo.kernels.compiler.views import LaneTable, ScalarArray

BACKENDS: dict[str, CpuBackend | cuda.CudaBackend] = {
    "cpu": CpuBackend(),
    **({"cuda": cuda.CudaBackend()} if cuda.is_cuda_build() else {}),
}
"""The backend of each device type that runs kernels. On other devices, operators run their PyTorch definitions."""

_device_copies: Any = WeakIdKeyDictionary()


def get_backend(device: torch.device) -> CpuBackend | cuda.CudaBackend:
    """Return the backend of `device`, or raise `InputError` if it has none."""
    if device.type not in BACKENDS:
        raise InputError(f"no kernels run on {device.type}: move the links to the CPU or to an NVIDIA GPU")
    return BACKENDS[device.type]


def uses_fused_kernels(tensor: Tensor) -> bool:
    """Return whether a layer is one kernel on the device of `tensor`, as a worker's cache holds all terms of a site."""
    return get_backend(tensor.device).fuses_layers


def get_device_copy(table: Tensor, device: torch.device) -> Tensor:
    """Return the constant tensor `table` on `device`. The copy is cached for the lifetime of `table`."""
    if table.device == device:
        return table
    copies: dict[torch.device, Tensor] = _device_copies.setdefault(table, {})
    if device not in copies:
        copies[device] = table.to(device, non_blocking=True)
    return copies[device]


class Kernel:
    """A decorator for a body `(item, *arguments, **constants)`. Calling the result runs the body on independent items.

    Arguments are contiguous tensors or Python numbers. A `ScalarArray` or `LaneTable` on the CPU is a constant table,
    which is copied to the device of the other tensors. The body is compiled once for each combination of keyword
    constants, element types and item shapes.
    """

    def __init__(self, body: KernelBody) -> None:
        self.body = body

    def __call__(
        self, item_count: int, *arguments: Any, grain_size: int = 16, parts: int = 1, **constants: Any
    ) -> None:
        """Run the body on `range(item_count)`.

        `grain_size` is the minimum number of items for which another CPU thread is worth waking. On a GPU, each
        `parallel_range` of the body is distributed over `parts` threads per lane.
        """
        tensors = (argument for argument in arguments if isinstance(argument, Tensor))
        device = next((tensor.device for tensor in tensors if not tensor.is_cpu), torch.device("cpu"))
        backend = get_backend(device)
        device_arguments = list(arguments)
        worker_count = (
            backend.count_workers(device, item_count, parts, grain_size) if backend.fuses_layers else item_count
        )
        for index, (view_type, argument) in enumerate(zip(get_argument_types(self.body), arguments, strict=True)):
            if not isinstance(argument, Tensor):
                continue
            if argument.device != device:
                if view_type not in (ScalarArray, LaneTable):
                    raise ValueError(
                        f"{self.body.__name__}: expected argument {index} on {device}, got {argument.device}"
                    )
                device_arguments[index] = get_device_copy(argument, device)
            if view_type.is_per_worker:
                worker_count = min(worker_count, len(argument))
        layouts, words = pack_arguments(self.body, device_arguments)
        if item_count:
            specialization = KernelSpecialization(self.body, layouts, tuple(constants.items()))
            backend.launch(specialization, device, count=item_count, workers=worker_count, parts=parts, words=words)
