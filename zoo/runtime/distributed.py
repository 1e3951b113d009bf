"""The ranks that `torchrun` starts. Without it there is only rank 0. torch is imported only when needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from wilsonzoo.errors import InputError

if TYPE_CHECKING:
    import torch


def get_process_rank() -> int:
    return _read_torchrun_variable("RANK", 0) if get_process_count() > 1 else 0


def get_process_count() -> int:
    return _read_torchrun_variable("WORLD_SIZE", 1)


def resolve_rank_device(device: "str | torch.device") -> str:
    """Return `device`, with "cuda" resolved to this rank's GPU. If there are too few, GPUs are shared round-robin."""
    if str(device) != "cuda" or get_process_count() == 1:
        return str(device)
    import torch

    device_count = torch.cuda.device_count()
    return f"cuda:{_read_torchrun_variable('LOCAL_RANK', 0) % device_count}" if device_count else "cuda"


@contextmanager
def join_process_group(device: "str | torch.device", timeout: timedelta | None = None) -> Iterator[None]:
    """Initialise the default process group within the context, with NCCL for a GPU and gloo otherwise.

    This has no effect in a single process, or if the caller has already initialised a process group.
    """
    if get_process_count() == 1:
        yield
        return
    import torch
    from torch import distributed

    if distributed.is_initialized():
        yield
        return
    rank_device = torch.device(resolve_rank_device(device))
    if rank_device.type == "cuda":
        torch.cuda.set_device(rank_device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if rank_device.type == "cuda" else "gloo", timeout=timeout)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def _read_torchrun_variable(name: str, default: int) -> int:
    """Return the environment variable `name` as an integer, or `default` if it is unset.

    Other programs use the same names, so the variable is ignored unless MASTER_ADDR and RANK are both set.
    """
    text = os.environ.get(name) if "MASTER_ADDR" in os.environ and "RANK" in os.environ else None
    if text is not None and not text.isdecimal():
        raise InputError(f"the environment has {name}={text}, but a non-negative integer is expected")
    return default if text is None else int(text)
