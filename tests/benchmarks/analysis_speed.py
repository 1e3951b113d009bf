"""Time and peak memory of `wilsonzoo analyze`, plots included, on synthetic runs of the default model's size.

PYTHONPATH=tests python -m benchmarks.analysis_speed [CONFIGURATIONS]

With the default of 6,000 configurations it writes 7 GB of temporary files.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from analysis import synthetic
from analysis.runs import add_correlators, build_empty_run

from benchmarks.timing import print_table

SEPARATION_COUNT = 8
OPERATOR_COUNT = 4
STATE_COUNT = 3
T_MAX = 16
TIME_EXTENT = 64
HEADER = "Configurations", "Time", "`analyze`, s", "CPU, s", "Peak memory, MB"
RESOURCE_USAGE_SCRIPT = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
sys.exit(bool(status))
"""
"""Runs as a small intermediate process, because a child's peak memory starts from that of its parent."""


def write_run(path, configuration_count, boundary):
    rng = np.random.default_rng(0)
    run = build_empty_run(OPERATOR_COUNT, SEPARATION_COUNT, T_MAX, path, TIME_EXTENT, STATE_COUNT, boundary=boundary)
    theories = [synthetic.draw_network_basis(rng, OPERATOR_COUNT) for _ in range(SEPARATION_COUNT)]
    chains = [theory.sample(rng, configuration_count, T_MAX, chain=0.6).real for theory in theories]
    for index in range(configuration_count):
        C = np.stack([chain[index] for chain in chains])
        if boundary == "open":
            C = (
                C[:, None]
                * synthetic.sample_open_correlators(rng, 1, TIME_EXTENT, T_MAX, separations=SEPARATION_COUNT, energy=0)[
                    0
                ]
            )
        add_correlators(run, f"/data/H101r{2 * index // configuration_count:03}n{index + 1}", C)
    np.savetxt(path / "factors.txt", rng.normal(1, 0.2, configuration_count))


def measure_analyze_command(path):
    """Return the wall-clock seconds, CPU seconds and peak memory in MB of `analyze` on the run at `path`."""
    command = [sys.executable, "-m", "wilsonzoo", "analyze", path, "--weights", path / "factors.txt"]
    start = time.perf_counter()
    usage = subprocess.check_output([sys.executable, "-c", RESOURCE_USAGE_SCRIPT, *command])
    return time.perf_counter() - start, *map(float, usage.split())


def generate_rows(configuration_count):
    for boundary in ("periodic", "open"):
        with tempfile.TemporaryDirectory() as directory:
            write_run(Path(directory), configuration_count, boundary)
            yield configuration_count, boundary, *measure_analyze_command(Path(directory))


def benchmark_analysis(context):
    print_table(HEADER, generate_rows(30 if context.tiny else 600))


if __name__ == "__main__":
    print_table(HEADER, generate_rows(int(sys.argv[1]) if sys.argv[1:] else 6000))
