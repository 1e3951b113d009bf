"""Times `lines-su3` against MILC, and against the number of channels, separations and time slices."""

import math
from dataclasses import replace
from functools import partial

import torch

import wilsonzoo
from benchmarks.timing import (
    THREAD_COUNT,
    ensure_gauge_file,
    format_dims,
    format_speedup,
    generate_configuration,
    measure_median_seconds,
    print_table,
    time_call,
)
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.compiler.allocator import use_memory_pool
from wilsonzoo.kernels.layout import select_lane_count
from wilsonzoo.lattice.geometry import list_orientations
from wilsonzoo.lines.correlators import MeasurementRegion
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.schemas.geometry import get_vector, to_separation

MODEL = "lines-su3"
ORIENTATION_SEPARATIONS = (3, "2:2:0", "2:2:1", 5, "3:3:3", "4:3:0")
FINE_SPACING = 0.06
"""The spacing at β = 6.281. It sets the number of smearing steps, whatever the configuration's own coupling."""


def benchmark_potential(context):
    """Time the model against the measurement that it replaces, both for all r and t up to 16, with the file's read."""
    (dims,) = context.select_lattices((20, 20, 20, 40))
    t_max = min(16, dims[-1] // 2)
    file = ensure_gauge_file(context.directory, dims)
    rows = []
    for peer in context.build_peers("milc_loops"):
        rows.append(("MILC: 60 APE steps and the loops", sum(peer.time_loops(file, dims, 60, t_max)[:2])))
    for channels in (None, "Sigma_g+", "all"):
        model = wilsonzoo.load(MODEL).calibrate(wilsonzoo.read_gauge(file), spacing=FINE_SPACING, channels=channels)
        wilsonzoo.apply(model, generate_configuration((4, 4, 4, dims[-1])))  # Compiles the kernels.
        seconds = time_call(partial(wilsonzoo.apply, model, file, t_max=t_max))
        rows.append((f"`{MODEL}`, channels {channels or 'by default'}", seconds))
    header = f"One {format_dims(dims)} configuration, one thread", "Seconds", "Speed-up over the first row"
    print_table(header, ((task, seconds, format_speedup(rows[0][1], seconds)) for task, seconds in rows))


def generate_separation_rows(model, dims):
    """Yield the time of the trunk and the lines along x, where a cubic lattice for the same r would be too large."""
    field = generate_configuration(dims)
    slices = replace(model.prepare_slices(field), lane_count=select_lane_count(dims[-1], torch.device("cpu")))
    lines = TemporalLines(slices.compute_temporal_links()).regroup_lanes(dims[-1], slices.lane_count)
    region = MeasurementRegion(model.smear_blocks(slices, [0]), lines, dims[-1], 0, SpatialSlab(field.grid))
    counts = [dims[0] * quarter // 8 or 1 for quarter in range(5)]
    with use_memory_pool():
        calls = [(1, partial(model.measure_region, region, range(1, count + 1), dims[-1] // 2)) for count in counts]
        times = [seconds / math.prod(dims) * 1e6 for seconds in measure_median_seconds(*calls, repeats=2)]
    for index, (count, microseconds) in enumerate(zip(counts, times, strict=True)):
        step = count - counts[index - 1]
        yield count, microseconds, (microseconds - times[index - 1]) / step if step > 0 else ""


def generate_extent_rows(model, lattices):
    calls = [(1, partial(model.correlators, generate_configuration(dims), None, 4)) for dims in lattices]
    for dims, seconds in zip(lattices, measure_median_seconds(*calls, repeats=2), strict=True):
        yield format_dims(dims), seconds / math.prod(dims) * 1e6


def generate_orientation_rows(model, dims):
    """Yield the time of one orientation: with what all separations share, and in addition to that of r = 1."""
    field = generate_configuration(dims)
    separations = [r for r in map(to_separation, ORIENTATION_SEPARATIONS) if get_vector(r)[0] <= dims[0] // 2]
    selections = [[1], *([r] for r in separations), *([1, r] for r in separations)]
    calls = [(1, partial(model.correlators, field, selection, dims[-1] // 2)) for selection in selections]
    base, *times = (seconds / math.prod(dims) * 1e6 for seconds in measure_median_seconds(*calls, repeats=3))
    for r, alone, together in zip(separations, times, times[len(separations) :], strict=False):
        count = len(list_orientations(r, 3))
        yield str(r), count, alone / count, (together - base) / count


def generate_thread_rows(model, lattices):
    for dims in lattices:
        call = partial(wilsonzoo.apply, model, generate_configuration(dims))
        serial, parallel = measure_median_seconds((1, call), (THREAD_COUNT, call), repeats=1, warm_up=False)
        yield format_dims(dims), serial / math.prod(dims) * 1e6, format_speedup(serial, parallel)


def benchmark_scaling(context):
    model = wilsonzoo.load(MODEL).calibrate(generate_configuration((8,) * 4), spacing=0.093)
    (dims,) = context.select_lattices((48, 6, 6, 16))
    header = f"Largest r along x of {format_dims(dims)}", "µs/site", "For each further r"
    print_table(header, generate_separation_rows(model, dims))
    (dims,) = context.select_lattices((12, 12, 12, 16))
    header = f"Separation on {format_dims(dims)}", "Orientations", "µs/site for each, alone", "As a further separation"
    print_table(header, generate_orientation_rows(model, dims))
    lattices = context.select_lattices(*((10, 10, 10, slice_count) for slice_count in (16, 8, 20, 40)))
    print_table(("Lattice, t ≤ 4", "µs/site"), generate_extent_rows(model, lattices))
    lattices = context.select_lattices((16,) * 4, (18, 22, 14, 24))
    print_table(("Lattice", "µs/site", f"Gain from {THREAD_COUNT} threads"), generate_thread_rows(model, lattices))
