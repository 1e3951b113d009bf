"""The memory that this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

from wilsonzoo.errors import InputError

_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_memory_limit_bytes() -> float:
    """Return the physical memory, or the lower limit of a container or a batch job. It is infinite if unknown."""
    limits = [math.inf]
    with suppress(AttributeError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _list_cgroup_limit_files():
        with suppress(OSError, ValueError):  # A group without a limit has "max", or no such file.
            limits.append(int(file.read_text()))
    return min(limits)


def _list_cgroup_limit_files() -> list[Path]:
    """Return the files with the limits of this process's control group (version 1 or 2) and of its ancestors."""
    files: list[Path] = []
    with suppress(OSError):
        for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                group = Path(path.lstrip("/"))
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                files += [_CGROUP_ROOT / controllers / ancestor / name for ancestor in (group, *group.parents)]
    return files


def check_memory(task: str, required_bytes: float, limit_bytes: float) -> None:
    """Raise `InputError` if `task`, which starts the message, takes more than `limit_bytes`."""
    if required_bytes > limit_bytes:
        raise InputError(
            f"{task} needs about {required_bytes / 1e9:.3g} GB of memory, but the limit is {limit_bytes / 1e9:.3g} GB"
        )
