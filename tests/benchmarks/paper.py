"""Times the paper's network against plain PyTorch, on one thread: the whole `apply` command, and a training step."""

import math
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import tomli_w
import torch

import wilsonzoo
from benchmarks import plain
from benchmarks.timing import (
    BETA,
    ensure_gauge_file,
    format_dims,
    format_speedup,
    generate_configuration,
    print_table,
    time_call,
    time_command,
)
from wilsonzoo.schemas.recipe import Loss
from wilsonzoo.trainers.lines.loss import compute_total_loss

_MAX_BASELINE_SITE_COUNT = 6000
"""The baseline's time slices are independent, so it is timed on a few, where it is fastest, along one axis."""


def measure_apply_row(context, dims, file_count):
    r = min(3, dims[0] // 2)
    directory = context.directory / f"paper-{format_dims(dims)}"
    site_count = math.prod(dims)
    model = plain.build_paper_model(dims, [r])
    t_max = min(plain.T_MAX, dims[-1] // 2)
    wilsonzoo.save(model, directory / "model")
    slice_count = min(dims[-1], max(1, _MAX_BASELINE_SITE_COUNT * dims[-1] // site_count))
    network = plain.PlainNetwork(model, r)
    U = plain.extract_links(generate_configuration(dims))[:, :slice_count].contiguous()
    with torch.no_grad():
        small_field = generate_configuration((2 * r,) * 3 + (2,))
        expected = model.correlators(small_field, [r], 1)[r]
        actual = network.compute_correlators(plain.extract_links(small_field), 1)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
        baseline_seconds = time_call(partial(network, U, 0)) * 3 * dims[-1] / slice_count * file_count
    files = [ensure_gauge_file(context.directory, dims, seed) for seed in range(3, 3 + file_count)]
    options = "-o", directory / "run", "--t-max", t_max
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    apply_seconds = time_command("apply", directory / "model", *files, *options, environment=environment)
    return (
        format_dims(dims),
        file_count,
        baseline_seconds,
        apply_seconds,
        format_speedup(baseline_seconds, apply_seconds),
    )


def benchmark_network(context):
    """Time `apply`, with start-up, reading, correlators, analysis and plots, against the baseline's layers alone."""
    header = "Lattice", "Configurations", "Layers in PyTorch, s", "Whole `apply`, s", "Ratio"
    lattices = zip(context.select_lattices((20, 20, 20, 40), (9, 11, 13, 15)), (1, 4), strict=False)
    print_table(header, (measure_apply_row(context, dims, file_count) for dims, file_count in lattices))


def read_memory_megabytes(key):
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[key].split()[0]) * 1024e-6


def time_wilsonzoo_step(directory, file, dims, r, t_max):
    """Return the mean seconds of steps 2 and 3 of `train`, from reading `file` to the optimiser's update."""
    training = {"steps": 4, "learning_rate": 1e-4, "sites": math.prod(dims), "loss": {"t_max": t_max}}
    recipe = {
        "name": "paper",
        "model": plain.build_paper_spec(dims, [r]) | {"beta": BETA["SU(3)"]},
        "data": {"files": [str(file)]},
    }
    directory = directory / f"training-{format_dims(dims)}"
    step_times = {}
    directory.mkdir()
    (directory / "recipe.toml").write_text(tomli_w.dumps(recipe | {"training": training}))
    wilsonzoo.train(
        directory / "recipe.toml",
        directory / "model",
        progress=lambda step_count, *_: step_times.update({step_count: time.perf_counter()}),
    )
    return (step_times[3] - step_times[1]) / 2  # The first step may compile, and the last writes a checkpoint.


def time_baseline_step(directory, file, dims, r, t_max):
    network = plain.PlainNetwork(plain.build_paper_model(dims, [r]), r)
    U = plain.extract_links(wilsonzoo.read_gauge(file))
    optimiser = torch.optim.AdamW(network.parameters())

    def run_step():
        compute_total_loss(network.compute_correlators(U, t_max, axes=[0]), 0, Loss(t_max=t_max))[0].backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()

    return time_call(run_step)


def measure_step(time_step, directory, warm_up_problem, *problem):
    """Return the seconds of a step on `problem`, and its peak memory in MB above the usage after `warm_up_problem`."""
    torch.set_num_threads(1)
    time_step(directory, *warm_up_problem)
    initial_megabytes = read_memory_megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's peak.
    return time_step(directory, *problem), read_memory_megabytes("VmHWM") - initial_megabytes


def benchmark_training(context):
    """Time a training step along one axis. The lattice is small, because the baseline needs 0.5 MB per site."""
    (dims,) = context.select_lattices((6, 6, 6, 40))
    warm_up_dims = (4, 2, 2, 4)
    results = []
    warm_up_problem = ensure_gauge_file(context.directory, warm_up_dims), warm_up_dims, 2, 2
    problem = ensure_gauge_file(context.directory, dims), dims, dims[0] // 2, min(plain.T_MAX, dims[-1] // 2)
    for time_step in time_baseline_step, time_wilsonzoo_step:
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            results.append(
                executor.submit(measure_step, time_step, context.directory, warm_up_problem, *problem).result()
            )
    rows = (
        (name, baseline_value, value, format_speedup(baseline_value, value))
        for name, baseline_value, value in zip(("Seconds", "Peak memory, MB"), *results, strict=True)
    )
    print_table((f"A training step on {format_dims(dims)}", "PyTorch", "wilsonzoo", "Ratio"), rows)
