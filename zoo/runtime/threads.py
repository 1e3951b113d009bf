"""Limit torch, the kernels and BLAS to the cores that a batch system allocates.

Their runtimes read the environment once, when they are imported.
"""

import os
from collections.abc import Mapping

_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_THREAD_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK")


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def compute_thread_settings(environment: Mapping[str, str], core_count: int) -> dict[str, str]:
    """Return the variables to set in `environment`, for a process with `core_count` cores in its affinity mask.

    No library may use more threads than the smallest limit; by default torch would give MKL_NUM_THREADS precedence.
    OpenMP's threads must sleep when idle, or they spin on the cores that the next kernel needs. OpenMP must not bind
    the main thread to one core, since the kernels' threads would inherit that affinity.
    """

    def parse_thread_count(name: str) -> int:
        """Return the value of the variable `name` for the outermost nesting level, or 0 if it has none."""
        outermost = environment.get(name, "").split(",")[0].strip()
        return int(outermost) if outermost.isdecimal() else 0

    limit = min([core_count, *filter(None, map(parse_thread_count, _THREAD_LIMIT_VARIABLES))])
    counts = {name: str(limit) for name in _THREAD_COUNT_VARIABLES if (parse_thread_count(name) or core_count) > limit}
    return {**counts, "OMP_WAIT_POLICY": environment.get("OMP_WAIT_POLICY", "passive"), "OMP_PROC_BIND": "false"}


def limit_thread_counts() -> None:
    """Apply the thread limits to `os.environ`. This has an effect only before torch and NumPy are imported."""
    os.environ.update(compute_thread_settings(os.environ, count_usable_cores()))
