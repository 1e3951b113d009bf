"""Selection of the torch device."""

import torch

from wilsonzoo.errors import InputError


def resolve_device(device: str | torch.device) -> torch.device:
    """Return `device` as a `torch.device`. Raise `InputError` unless it is the CPU or an available CUDA device."""
    try:
        parsed = torch.device(device)
    except RuntimeError:
        raise InputError(f"{device!r} is not a device: use cpu, cuda or cuda:N") from None
    gpu_count = torch.cuda.device_count() if parsed.type == "cuda" else 0
    if parsed.type != "cpu" and (parsed.index or 0) >= gpu_count:
        raise InputError(f"device {parsed} is not available: torch finds {torch.cuda.device_count()} CUDA devices")
    return parsed
