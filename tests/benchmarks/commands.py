"""Times each feature through the Python API, and each command as a whole process."""

import math
import tempfile
import time
from functools import partial

import wilsonzoo
from benchmarks.timing import (
    THREAD_COUNT,
    build_markov_chain,
    ensure_gauge_file,
    format_dims,
    format_speedup,
    generate_configuration,
    measure_median_seconds,
    print_table,
    time_command,
)

MEASUREMENTS = (
    ("straight", {}),
    ("straight", {"temporal_links": "hyp2"}),
    ("straight", {"temporal_links": "multihit"}),
    ("straight", {"multilevel": 4}),
    ("ape", {}),
    ("ape", {"r": "2:2:0"}),
    ("ape", {"r": 3}),
    ("ape-gluelumps", {"r": None}),
    ("gluelumps-su3", {"r": None}),
    ("coulomb", {}),
    ("lines-su3", {}),
    ("lines-su3", {"channels": "Sigma_g+"}),
    ("lines-su3", {"time_axes": "all", "t_max": 3}),
    ("lines-su3-b6.0", {}),
)


def generate_to_temporary_directory(spec):
    with tempfile.TemporaryDirectory() as directory:
        wilsonzoo.generate(spec, 1, directory)


def generate_api_rows(dims, warm_up):
    spec = build_markov_chain(dims, seed=3, thermalisation=0).spec
    calls = {"`generate`, 10 updates": partial(generate_to_temporary_directory, spec)}
    for name, options in MEASUREMENTS:
        task = ", ".join([f"`apply {name}`", *(f"{key} {value}" for key, value in options.items())])
        limits = {"r": range(1, min(8, min(dims[:-1]) // 2) + 1), "t_max": min(8, dims[-1] // 2)}
        calls[task] = partial(wilsonzoo.apply, wilsonzoo.load(name), generate_configuration(dims), **limits | options)
    for task, call in calls.items():
        serial_seconds, parallel_seconds = measure_median_seconds(
            (1, call), (THREAD_COUNT, call), repeats=1, warm_up=warm_up
        )
        yield (
            format_dims(dims),
            task,
            serial_seconds,
            serial_seconds / math.prod(dims) * 1e6,
            format_speedup(serial_seconds, parallel_seconds),
        )


def benchmark_api(context):
    """Time the API with r and t up to half the extents, at most 8. `potential` and `network` cover a large lattice."""
    lattices = enumerate(context.select_lattices((8,) * 4, (11, 13, 9, 30)))
    header = "Lattice", "One configuration", "One thread, s", "µs/site", f"Gain from {THREAD_COUNT} threads"
    print_table(header, (row for index, dims in lattices for row in generate_api_rows(dims, warm_up=index == 0)))


def generate_cli_rows(directory, dims):
    files = [ensure_gauge_file(directory, dims, seed) for seed in range(3, 13)]
    model = "lines-su3"
    wilsonzoo.apply(model, files[0])  # Fills the kernel cache on disk.
    start = time.time()
    yield f"`apply {model}`, {len(files)} configurations", time_command("apply", model, *files, "-o", directory / "run")
    first_record_time = min(record.stat().st_mtime for record in (directory / "run" / "configurations").iterdir())
    yield "… until the first is measured and stored", first_record_time - start
    dims_option = ",".join(map(str, dims))
    for name, *arguments in (
        ("list",),
        ("show", model),
        ("inspect", files[0]),
        ("convert", files[0], "-o", directory / "converted.lime"),
        ("generate", "--dims", dims_option, "--beta=6", "--seed=1", "-n", 1, "-o", directory / "generated"),
        ("analyze", directory / "run"),
        ("verify", model),
        ("recommend", *files, "-n", 4),
        ("train", "--from", model, *files, "--steps", 5, "-o", directory / "tuned"),
    ):
        suffix = ", 5 steps of fine-tuning" if name == "train" else ""
        yield f"`{name}`{suffix}", time_command(name, *arguments)


def benchmark_cli(context):
    (dims,) = context.select_lattices((8,) * 4)
    print_table(
        (f"Whole process, {format_dims(dims)}, {THREAD_COUNT} threads", "Seconds"),
        generate_cli_rows(context.directory, dims),
    )
