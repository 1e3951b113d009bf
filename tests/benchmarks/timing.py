"""Timers, table formatting and gauge configurations that the benchmarks share."""

import math
import subprocess
import sys
import time
from functools import cache
from statistics import median

import torch

import wilsonzoo

THREAD_COUNT = torch.get_num_threads()
"""The number of threads that the process is granted. Comparisons with other codes use one thread."""

BETA = {"SU(3)": 6.0, "SU(2)": 3.75}


def time_call(function):
    """Return the wall-clock seconds of one call of `function`."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_median_seconds(*calls, repeats=5, warm_up=True):
    """Return the median time of each `(thread_count, function)` in `calls`.

    The calls are interleaved, so that a drift in the machine's speed cancels in ratios. With `warm_up`, an additional
    first round, which may compile kernels, is discarded.
    """
    samples_by_call = [[] for _ in calls]
    for _ in range(repeats + 1 if warm_up else repeats):
        for (thread_count, function), samples in zip(calls, samples_by_call, strict=True):
            torch.set_num_threads(thread_count)
            samples.append(time_call(function))
    torch.set_num_threads(1)
    return [median(samples[-repeats:]) for samples in samples_by_call]


def print_table(header, rows):
    """Print `header` and `rows` as a Markdown table, as the manual shows it."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(format_cell, row))} |", flush=True)


def format_cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def format_speedup(baseline_seconds, seconds):
    return f"{format_cell(baseline_seconds / seconds)}×"


def format_dims(dims):
    return "×".join(map(str, dims))


def build_markov_chain(dims, links=None, **sampling):
    """Return a chain that starts from `links`: SU(3) for four `dims`, and SU(2) for three."""
    group = "SU(3)" if len(dims) == 4 else "SU(2)"
    return wilsonzoo.MarkovChain(wilsonzoo.ChainSpec(group=group, dims=dims, beta=BETA[group], **sampling), links)


@cache
def generate_configuration(dims, seed=3):
    """Return a gauge field. A large lattice starts from a tiled smaller one, which saves most of the thermalisation."""
    if math.prod(dims) <= 2**17 or any(extent % 2 for extent in dims):
        return next(build_markov_chain(dims, seed=seed, thermalisation=15, separation=1, overrelaxation=1))
    tile = generate_configuration(tuple(extent // 2 for extent in dims), seed)
    links = tile.links.repeat(*[2] * len(dims), 1, 1, 1)
    return next(build_markov_chain(dims, links, seed=seed, thermalisation=0, separation=1, overrelaxation=0))


def ensure_gauge_file(directory, dims, seed=3):
    """Return the path of `generate_configuration(dims, seed)` as a NERSC file, which the other codes also read."""
    path = directory / "x".join(map(str, dims)) / f"cfg.{seed}"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        wilsonzoo.convert(generate_configuration(dims, seed), path, to="nersc", precision=32, drop_row=True)
    return path


def time_command(*arguments, environment=None):
    """Return the wall-clock seconds of a whole `wilsonzoo` process with `arguments`."""
    command = sys.executable, "-m", "wilsonzoo", *map(str, arguments)
    return time_call(lambda: subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True))
