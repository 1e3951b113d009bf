"""Times one evaluation of a deformed loop against the paper's whole-lattice Q in plain PyTorch, and the training."""

import tempfile
from functools import cache, partial, reduce
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from helpers import draw_gauge_field

import wilsonzoo
from benchmarks.timing import THREAD_COUNT, build_markov_chain, format_speedup, measure_median_seconds, print_table
from wilsonzoo.lattice.placed_paths import build_site_placements

BETA = 3.75
LOOP = (8, 8)
BATCH_SIZE = 32
RECIPE = """
name = "window"
data.chain = { seed = 1, thermalisation = 100, separation = 1, overrelaxation = 1 }
training = { steps = 100, learning_rate = 0.01, clip = 100, batch = 96 }

[model]
beta = 3.75
dims = [16, 16, 16]
loops = ["8x8"]
tree = { along_loop = true, order = ["xy", "z"], growth = "two-sided" }
window = { plane = 2, normal = 3, hollow = true }
"""


@cache
def generate_su2_configuration(extent):
    """Return a field on `extent`³. It is fully thermalised, because `apply` tests the action on it."""
    return next(build_markov_chain((extent,) * 3, seed=3, thermalisation=30, overrelaxation=1))


def multiply_matrices(a, b):
    """Return the product of 2×2 matrices `[row, column, …]`. Written out, it is several times faster than `@`."""
    return a[:, :1] * b[0] + a[:, 1:] * b[1]


def invert_matrix(U):
    return torch.stack([torch.stack([U[1, 1], -U[0, 1]]), torch.stack([-U[1, 0], U[0, 0]])])


def compute_whole_lattice_Q(U, shifts):
    """Return Eqs. 10 and 11 on U[row, column, mu, batch, x, y, z], with no colour frame."""
    G = torch.eye(2, dtype=U.dtype).view(2, 2, 1, 1, 1, 1).expand(2, 2, U.shape[3], 1, 1, 1)
    for mu, tree in enumerate((U[:, :, 0, ..., :1, :1], U[:, :, 1, ..., :1], U[:, :, 2])):
        layers = [G]
        for link in tree.split(1, 3 + mu)[:-1]:
            layers.append(multiply_matrices(layers[-1], link))
        G = torch.cat(layers, 3 + mu)
    U = [multiply_matrices(multiply_matrices(G, U[:, :, mu]), invert_matrix(G).roll(-1, 3 + mu)) for mu in range(3)]
    factors = torch.stack([-shifts[0], -shifts[1], shifts[1], shifts[0]]).exp().unflatten(0, (2, 2))
    shifted = [U[mu] * factors[:, :, mu, None] for mu in range(3)]

    def sum_plaquettes(V):
        def compute_half_plaquette(mu, nu):
            return multiply_matrices(V[mu], V[nu].roll(-1, 3 + mu))

        return sum(
            (compute_half_plaquette(mu, nu) * invert_matrix(compute_half_plaquette(nu, mu)).transpose(0, 1)).sum((0, 1))
            for mu, nu in combinations(range(3), 2)
        )

    r, t = LOOP
    x_links, y_links = shifted[:2]
    forward_path = [x_links[..., x, 0, 0] for x in range(r)] + [y_links[..., r, y, 0] for y in range(t)]
    return_path = [y_links[..., 0, y, 0] for y in range(t)] + [x_links[..., x, t, 0] for x in range(r)]
    element = multiply_matrices(
        reduce(multiply_matrices, forward_path), invert_matrix(reduce(multiply_matrices, return_path))
    )[0, 0]
    return (element * (BETA / 2 * (sum_plaquettes(shifted) - sum_plaquettes(U)).sum((1, 2, 3))).exp()).real


def prepare_evaluations(name, field, stride=1):
    """Return a function that evaluates the deformed loop at origins `stride` apart, and the number of evaluations."""
    model = wilsonzoo.load(name)
    target = model.select_target(LOOP, field.dims)
    origins = build_site_placements(field.dims, model.list_orientations(target, field.dims), stride)
    call = partial(
        model.build_contour(target).sample_observable,
        model.prepare_links(field),
        origins,
        BETA,
        np.random.default_rng(0),
    )
    return call, len(origins.planes) * len(origins.origins)


def generate_four_dimensional_rows(extents):
    """Yield the time of one evaluation on each volume. It does not depend on the links, so these are random."""
    for name, colours in (("shifts-su2-4d-b2.5", 2), ("shifts-su3-4d-b6.0", 3)):
        tile = draw_gauge_field((4,) * 4, colours, spread=0.3).links
        fields = (wilsonzoo.GaugeField(tile.cfloat().repeat(*[n // 4] * 4, 1, 1, 1)) for n in extents)
        tasks = [prepare_evaluations(name, field, field.dims[0] // 4) for field in fields]
        times = measure_median_seconds(*((1, call) for call, _ in tasks), repeats=3)
        yield name, *(1e6 * seconds / count for seconds, (_, count) in zip(times, tasks, strict=True))


def benchmark_shifts(context):
    max_extent = 16 if context.tiny else 64
    small_field = generate_su2_configuration(16)
    paper_model = wilsonzoo.load("shifts-su2-3d-b3.75-paper")
    shifts = paper_model.shifts(paper_model.select_target(LOOP, small_field.dims))
    links = small_field.links.permute(4, 5, 3, 2, 1, 0)
    batch = links[:, :, :, None].expand(-1, -1, -1, BATCH_SIZE, -1, -1, -1).contiguous()
    tasks = {
        f"Whole lattice in plain PyTorch, 16³, batch of {size}": (
            partial(compute_whole_lattice_Q, batch[:, :, :, :size].contiguous(), shifts),
            size,
        )
        for size in (4, BATCH_SIZE)
    }
    tasks["Whole lattice, 16³"] = prepare_evaluations("shifts-su2-3d-b3.75-paper", small_field, 2)
    tasks["Window, 16³"] = prepare_evaluations("shifts-su2-3d-b3.75", small_field)
    for stride in (2, 4):
        tasks[f"Window, {max_extent}³, stride {stride}"] = prepare_evaluations(
            "shifts-su2-3d-b3.75", generate_su2_configuration(max_extent), stride
        )
    task_seconds = measure_median_seconds(*((1, call) for call, _ in tasks.values()), repeats=3)
    microseconds = {
        name: 1e6 * time / count for (name, (_, count)), time in zip(tasks.items(), task_seconds, strict=True)
    }
    rows = ((name, time, time / microseconds["Window, 16³"]) for name, time in microseconds.items())
    print_table(("One evaluation of 8×8, one thread", "µs", "Relative to the window on 16³"), rows)
    extents = (12,) if context.tiny else (12, 16, 32)
    print_table(("One evaluation of 8×8, µs", *(f"{n}⁴" for n in extents)), generate_four_dimensional_rows(extents))

    def train_window():
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "recipe.toml").write_text(RECIPE)
            wilsonzoo.train(Path(directory, "recipe.toml"), Path(directory, "model"))

    def generate_tasks():
        yield "Training the 8×8 window, 100 steps", train_window, True
        for name in ("shifts-su2-3d-b3.75", "shifts-su2-3d-b3.75-paper"):
            model = wilsonzoo.load(name)
            for extent in (8,) if context.tiny else (8, 16, 32):
                measure = partial(wilsonzoo.apply, model, generate_su2_configuration(extent))
                yield f"`apply {name}`, all loops, one {extent}³", measure, extent == 8

    timings = (
        (name, *measure_median_seconds((1, call), (THREAD_COUNT, call), repeats=1, warm_up=warm_up))
        for name, call, warm_up in generate_tasks()
    )
    header = "Work", "One thread, s", f"Gain from {THREAD_COUNT} threads"
    rows = ((name, serial, format_speedup(serial, parallel)) for name, serial, parallel in timings)
    print_table(header, rows)
