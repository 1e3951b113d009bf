"""Limits on a Markov chain, checked before its links are allocated."""

import math
import os
import resource

import torch

from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import COLOUR_COUNTS, Group

MAX_CONFIGURATION_COUNT = 10**6


def check_configuration_count(count: int) -> None:
    if not 1 <= count <= MAX_CONFIGURATION_COUNT:
        raise InputError(
            f"the number of configurations must be at least 1 and at most {MAX_CONFIGURATION_COUNT}, not {count}"
        )


def check_chain_memory(group: Group, dims: tuple[int, ...], device: torch.device) -> None:
    """Refuse a lattice whose chain state and one configuration, both complex64, exceed the memory of `device`."""
    colour_count = COLOUR_COUNTS[group]
    row_count = 2 * colour_count - 1  # The chain state omits the last row of each link.
    required_bytes = math.prod(dims) * len(dims) * row_count * colour_count * torch.complex64.itemsize
    limit_bytes = _get_memory_limit(device)
    if required_bytes > limit_bytes:
        raise InputError(
            f"an {group} chain with dims {'x'.join(map(str, dims))} needs at least {required_bytes / 2**30:.1f} GiB, "
            f"but the memory limit on {device} is {limit_bytes / 2**30:.1f} GiB"
        )


def _get_memory_limit(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    address_space_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    return physical_bytes if address_space_bytes == resource.RLIM_INFINITY else min(physical_bytes, address_space_bytes)
