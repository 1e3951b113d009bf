"""The command uses no more threads than the batch system allocates."""

import os
import subprocess
import sys
import threading

import pytest
import torch

import wilsonzoo
from wilsonzoo.ensembles import configuration
from wilsonzoo.runtime.threads import compute_thread_settings, count_usable_cores

AFFINITY_PROGRAM = """
import atexit, os
from wilsonzoo.cli.main import main

def print_affinity_sizes():
    sizes = [len(os.sched_getaffinity(int(thread))) for thread in os.listdir("/proc/self/task")]
    print(*sizes)

atexit.register(print_affinity_sizes)
main()
"""


@pytest.mark.parametrize(
    ("environment", "core_count", "counts"),
    [
        ({}, 8, {}),
        ({"OMP_NUM_THREADS": "8"}, 8, {}),
        ({"OMP_NUM_THREADS": "64"}, 8, {"OMP": "8"}),
        ({"OMP_NUM_THREADS": "2,1", "MKL_NUM_THREADS": "8"}, 8, {"MKL": "2", "OPENBLAS": "2"}),
        ({"SLURM_CPUS_PER_TASK": "4", "OPENBLAS_NUM_THREADS": "1"}, 8, {"OMP": "4", "MKL": "4"}),
        ({"OMP_NUM_THREADS": "", "SLURM_CPUS_PER_TASK": "0"}, 8, {}),
    ],
)
def test_thread_settings_apply_smallest_limit(environment, core_count, counts):
    expected = {f"{library}_NUM_THREADS": count for library, count in counts.items()}
    assert compute_thread_settings(environment, core_count) == expected | {
        "OMP_WAIT_POLICY": "passive",
        "OMP_PROC_BIND": "false",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_command_with_thread_limit_1_runs_single_unpinned_thread(ensemble, tmp_path):
    variables = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2", "OMP_PROC_BIND": "true"}
    command = sys.executable, "-c", AFFINITY_PROGRAM, "apply", "straight", *ensemble[:2], "-o", tmp_path
    output = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-1] == str(count_usable_cores())


@pytest.mark.parametrize(
    ("thread_count", "expected_reads"), [(1, [(True, 1)] * 6), (2, [(True, 2)] * 4 + [(False, 1)] * 2)]
)
def test_prefetch_uses_single_thread_if_several_are_allowed(
    ensemble, threads, monkeypatch, thread_count, expected_reads
):
    def read_gauge(*arguments, **keywords):
        reads.append((threading.current_thread() is caller, torch.get_num_threads()))
        return wilsonzoo.read_gauge(*arguments, **keywords)

    reads = []
    caller = threading.current_thread()
    monkeypatch.setattr(configuration, "read_gauge", read_gauge)
    threads(thread_count)
    wilsonzoo.apply("straight", ensemble[:6])  # The caller reads a sample of three files, and the first.
    assert (reads, torch.get_num_threads()) == (expected_reads, thread_count)
