"""Updates, smearing, loops and gauge fixing against the other codes, on one thread.

Each comparison also checks that both codes compute the same value.
"""

import math
from functools import cache, partial

import torch

import wilsonzoo
from benchmarks.peers import STAPLE_WEIGHT
from benchmarks.timing import (
    THREAD_COUNT,
    build_markov_chain,
    ensure_gauge_file,
    format_cell,
    format_dims,
    format_speedup,
    generate_configuration,
    measure_median_seconds,
    print_table,
    time_call,
)
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.gauge.heat_bath import pack_links, sweep_links
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.lattice.coulomb import compute_coulomb_links
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.schemas.chain import RECTANGLE_COEFFICIENTS
from wilsonzoo.schemas.model import ModelConfig

THETA = 1e-10
GLU_ACCURACY = 8
"""GLU tests a Fourier-accelerated gradient. With a tolerance of 1e-8, it ends with θ near 1e-10 on its worst slice."""


def build_header(unit):
    return "Lattice", "Work", unit, f"Fastest peer, {unit}", "Ratio", f"Gain from {THREAD_COUNT} threads"


def check_agreement(quantity, actual, expected, tolerance):
    if not abs(actual - expected) <= tolerance:
        raise RuntimeError(f"{quantity} differs from the peer's: expected {expected} ± {tolerance}, got {actual}")


class RowBuilder:
    """Builds the table rows that compare wilsonzoo with the fastest peer.

    If no peer supports a lattice, the reference is the time per link or site on the last lattice that one supported.
    """

    def __init__(self):
        self.references = {}

    def build_row(self, dims, task, serial_seconds, parallel_seconds, peer_seconds, *, scale):
        """Return a row. `peer_seconds` maps peer names to times, and `scale` converts seconds to the table's unit."""
        lattice = f"{'SU(3)' if len(dims) == 4 else 'SU(2)'} {format_dims(dims)}"
        if peer_seconds:
            name = min(peer_seconds, key=peer_seconds.get)
            self.references[task, len(dims)] = peer_seconds[name] * scale, name, dims
        if (task, len(dims)) not in self.references:
            return lattice, task, serial_seconds * scale, "", "", format_speedup(serial_seconds, parallel_seconds)
        reference_time, name, reference_dims = self.references[task, len(dims)]
        peer_cell = (
            f"{format_cell(reference_time)} ({name}{'' if peer_seconds else f' on {format_dims(reference_dims)}'})"
        )
        return (
            lattice,
            task,
            serial_seconds * scale,
            peer_cell,
            format_speedup(reference_time, serial_seconds * scale),
            format_speedup(serial_seconds, parallel_seconds),
        )


def time_wilsonzoo_sweeps(thread_count, dims, heat_bath_count, overrelaxation_count):
    """Return the seconds and the final plaquette, like a peer's `time_sweeps`."""
    torch.set_num_threads(thread_count)
    markov_chain = build_markov_chain(
        dims, seed=1, thermalisation=0, separation=heat_bath_count, overrelaxation=overrelaxation_count
    )
    fields = []
    return time_call(lambda: fields.append(next(markov_chain))), fields[0].plaquette


def measure_sweep_seconds(time_sweeps, dims, sweep_count, repeats):
    """Return the seconds of a heat-bath sweep and of an overrelaxation sweep, and the plaquette after the heat baths.

    The times are differences between the fastest of `repeats` runs with and without `sweep_count` additional sweeps.
    """
    schedules = (1, 0), (1 + sweep_count, 0), (1, sweep_count)
    runs = [[time_sweeps(dims, *schedule) for schedule in schedules] for _ in range(repeats)]
    base_run, heat_bath_run, overrelaxation_run = map(min, zip(*runs, strict=True))
    base_seconds, base_plaquette = base_run
    heat_bath_seconds, heat_bath_plaquette = heat_bath_run
    overrelaxation_seconds, overrelaxation_plaquette = overrelaxation_run
    check_agreement("the plaquette after overrelaxation", base_plaquette, overrelaxation_plaquette, 1e-4)
    return (
        (heat_bath_seconds - base_seconds) / sweep_count,
        (overrelaxation_seconds - base_seconds) / sweep_count,
        heat_bath_plaquette,
    )


def generate_update_rows(lattices, peers, target_update_count):
    """Yield two rows per lattice. All `peers` run on the first lattice, and only the fastest on the others."""
    row_builder = RowBuilder()
    for dims in lattices:
        link_count = math.prod(dims) * len(dims)
        sweep_count = min(50, max(1, target_update_count // link_count))
        repeats = 2 if link_count < target_update_count else 1
        _, plaquette = time_wilsonzoo_sweeps(1, dims, 1 + sweep_count, 0)
        serial_seconds = measure_sweep_seconds(partial(time_wilsonzoo_sweeps, 1), dims, 2 * sweep_count, repeats + 1)
        parallel_seconds = measure_sweep_seconds(
            partial(time_wilsonzoo_sweeps, THREAD_COUNT), dims, 2 * sweep_count, repeats + 1
        )
        peer_results = {
            peer: measure_sweep_seconds(peer.time_sweeps, dims, sweep_count, repeats)
            for peer in peers
            if peer.supports_dims(dims)
        }
        # The tolerance covers statistical noise, and the codes' different rates of thermalisation from a cold start.
        tolerance = 0.01 + math.prod(dims) ** -0.5
        for *_, peer_plaquette in peer_results.values():
            check_agreement("the plaquette after the heat baths", plaquette, peer_plaquette, tolerance)
        for index, task in enumerate(("heat bath", "overrelaxation")):
            peer_seconds = {peer.name: result[index] for peer, result in peer_results.items()}
            yield row_builder.build_row(
                dims, task, serial_seconds[index], parallel_seconds[index], peer_seconds, scale=1e9 / link_count
            )
        if peer_results:
            peers = {find_fastest_peer(peer_results, index) for index in (0, 1)}


def find_fastest_peer(peer_results, task_index):
    return min(peer_results, key=lambda peer: peer_results[peer][task_index])


def benchmark_updates(context):
    su3_lattices = context.select_lattices((16,) * 4, (8,) * 4, (10, 12, 14, 16), (9, 11, 13, 15), (20, 20, 20, 40))
    su2_lattices = context.select_lattices((32,) * 3, (31, 33, 35), (16,) * 3, (64, 64, 96))
    print_table(
        build_header("ns/link"), generate_update_rows(su3_lattices, context.build_peers("milc_update", "glu"), 600_000)
    )
    print_table(
        build_header("ns/link"),
        generate_update_rows(su2_lattices, context.build_peers("glu_su2", "yang_mills"), 2_000_000),
    )
    print_table(("Lattice", "Action", "Heat bath, ns/link", "Overrelaxation, ns/link"), generate_action_rows(context))


def generate_action_rows(context):
    """Yield the one-thread SU(3) sweep times with and without rectangles. Both improved actions run the same code."""
    for dims in context.select_lattices((16,) * 4, (9, 11, 13, 15)):
        for action, beta in (("wilson", 6.0), ("iwasaki", 2.6)):
            spec = wilsonzoo.ChainSpec(
                group="su3", dims=dims, beta=beta, action=action, seed=1, thermalisation=0, separation=2
            )
            links = pack_links(next(wilsonzoo.MarkovChain(spec)).links.flatten(0, -4))
            sweep = partial(sweep_links, links, Grid(dims), beta=beta, c1=RECTANGLE_COEFFICIENTS[action])
            sweep_seconds = measure_median_seconds(
                (1, partial(sweep, heat_bath=True)), (1, partial(sweep, heat_bath=False)), repeats=5
            )
            yield format_dims(dims), action, *(seconds * 1e9 / (4 * math.prod(dims)) for seconds in sweep_seconds)


@cache
def build_ape_model(steps):
    inputs = {"kind": "ape", "steps": [steps], "staple_weight": STAPLE_WEIGHT}
    return Interpolator(ModelConfig(name="ape", spec={"kind": "lines", "inputs": inputs}))


def benchmark_smearing(context):
    """Time an APE step. GLU has a larger tolerance: its SU(3) projection is cheaper than MILC's and wilsonzoo's."""
    row_builder = RowBuilder()

    def generate_rows():
        for dims in context.select_lattices((16,) * 4, (8,) * 4, (10, 12, 14, 16), (9, 11, 13, 15), (20,) * 4):
            steps = max(1, min(20, 200_000 // math.prod(dims)))
            field = generate_configuration(dims)
            short_call = partial(build_ape_model(steps).correlators, field, [1], 1)
            long_call = partial(build_ape_model(4 * steps).correlators, field, [1], 1)
            times = measure_median_seconds(
                (1, short_call), (1, long_call), (THREAD_COUNT, short_call), (THREAD_COUNT, long_call), repeats=3
            )
            peer_seconds = {}
            for peer in context.build_peers("milc_loops", "glu", dims=dims):
                elapsed_seconds, loop = peer.time_smearing(ensure_gauge_file(context.directory, dims), dims, steps)
                tolerance = 1e-4 if peer.name == "MILC" else 5e-3
                check_agreement("the smeared loop", short_call()[1][1].item(), loop, tolerance)
                peer_seconds[peer.name] = elapsed_seconds / steps
            serial_seconds = (times[1] - times[0]) / (3 * steps)
            parallel_seconds = (times[3] - times[2]) / (3 * steps)
            yield row_builder.build_row(
                dims, "APE step", serial_seconds, parallel_seconds, peer_seconds, scale=1e9 / (3 * math.prod(dims))
            )

    print_table(build_header("ns/link"), generate_rows())


def benchmark_loops(context):
    row_builder = RowBuilder()
    straight = wilsonzoo.load("straight")

    def generate_rows():
        for dims in context.select_lattices((16,) * 4, (17, 19, 17, 15), (8,) * 4, (16, 16, 24, 40)):
            max_extent = dims[0] // 2
            peer_seconds = {}
            measure_loops = partial(
                straight.correlators, generate_configuration(dims), range(1, max_extent + 1), max_extent
            )
            serial_seconds, parallel_seconds = measure_median_seconds(
                (1, measure_loops), (THREAD_COUNT, measure_loops), repeats=3
            )
            for peer in context.build_peers("milc_loops", dims=dims):
                file = ensure_gauge_file(context.directory, dims)
                _, peer_seconds[peer.name], peer_loops = peer.time_loops(file, dims, 0, max_extent)
                loops = measure_loops()
                for (r, t), value in peer_loops.items():  # MILC sums its loops in single precision.
                    check_agreement(f"the loop {r}×{t}", loops[r][t].item(), value, 2e-3 * abs(value) + 1e-5)
            task = f"plain loops r, t ≤ {max_extent}"
            yield row_builder.build_row(
                dims, task, serial_seconds, parallel_seconds, peer_seconds, scale=1e6 / math.prod(dims)
            )

    print_table(build_header("µs/site"), generate_rows())


def compute_gauge_functional(links, pure_gauge):
    """Return ⟨Re tr g U g†⟩ / Nc from the spatial `links` U and the links `pure_gauge` that g maps to the identity."""
    return (links * pure_gauge.conj()).real.sum((-2, -1)).mean().item() / links.shape[-1]


def benchmark_coulomb(context):
    """Time Coulomb gauge fixing. The codes reach different Gribov copies, so the functionals agree to three digits."""
    row_builder = RowBuilder()

    def generate_rows():
        for dims in context.select_lattices((16,) * 4, (8,) * 4, (10, 12, 14, 16), (9, 11, 13, 15)):
            field = generate_configuration(dims)
            peer_seconds = {}
            last_result = []
            links = field.by_site()[:, :, :-1]

            def fix_gauge(links=links, grid=field.grid, last_result=last_result):
                last_result[:] = [compute_coulomb_links(to_lanes(links), grid, THETA)]

            serial_seconds, parallel_seconds = measure_median_seconds(
                (1, fix_gauge), (THREAD_COUNT, fix_gauge), repeats=1, warm_up=not row_builder.references
            )
            for peer in context.build_peers("glu", dims=dims):
                file = ensure_gauge_file(context.directory, dims)
                peer_seconds[peer.name], peer_field = peer.time_coulomb_gauge(file, dims, GLU_ACCURACY)
                actual = compute_gauge_functional(links, from_lanes(last_result[0])[: len(links)])
                expected = compute_gauge_functional(peer_field.by_site()[:, :, :-1], torch.eye(3))
                check_agreement("the functional", actual, expected, 3e-3)
            task = f"Coulomb gauge to θ = {THETA}"
            yield row_builder.build_row(
                dims, task, serial_seconds, parallel_seconds, peer_seconds, scale=1e6 / math.prod(dims)
            )

    print_table(build_header("µs/site"), generate_rows())
