"""Times the kernels on a GPU, beside plain PyTorch on the same card."""

import math
import tempfile
import time
from functools import partial
from itertools import islice
from statistics import median

import torch

import wilsonzoo
from benchmarks import plain
from benchmarks.timing import format_dims, print_table
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.gauge.heat_bath import sweep_links
from wilsonzoo.kernels.layout import to_lanes
from wilsonzoo.lattice.smearing import apply_ape_step
from wilsonzoo.schemas.recipe import Loss
from wilsonzoo.trainers.lines.loss import compute_total_loss

PAPER_DIMS = (20, 20, 20, 40)
R = 7


def measure_gpu_seconds(function, repeats=3, warm_up=None):
    """Return the median time of `function`, after one untimed call of `warm_up`, by default `function` itself."""
    (warm_up or function)()
    times = []
    for _ in range(repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times)


def build_gpu_chain(dims, group="su3", beta=6.281, **sampling):
    spec = wilsonzoo.ChainSpec(group=group, dims=dims, beta=beta, seed=3, **{"thermalisation": 50} | sampling)
    return wilsonzoo.MarkovChain(spec, device="cuda")


def generate_hardware_rows():
    matrix = torch.randn(8192, 8192, device="cuda")
    yield "copy, read and written", f"{2 * matrix.nbytes / measure_gpu_seconds(matrix.clone, 9) / 1e12:.2f} TB/s"
    yield "float32 matrix product", f"{2 * 8192**3 / measure_gpu_seconds(lambda: matrix @ matrix) / 1e12:.1f} TFLOP/s"


def generate_paper_rows():
    """Yield the times of the paper's network. Plain PyTorch is timed along one axis, and multiplied by three."""
    field = next(build_gpu_chain(PAPER_DIMS))
    model = plain.build_paper_model(PAPER_DIMS, [R]).cuda()
    baseline = plain.PlainNetwork(model, R)
    U = plain.extract_links(field, "cuda")

    def backpropagate_loss(C):
        compute_total_loss(C.cpu(), 0, Loss())[0].backward()

    tasks = ("measuring one r", id, None), ("training step, three axes", backpropagate_loss, 20)
    for task, consume_correlators, slice_count in tasks:
        with torch.set_grad_enabled(consume_correlators is backpropagate_loss):

            def run_kernels(consume_correlators=consume_correlators):
                consume_correlators(model.correlators(field, [R], plain.T_MAX)[R])

            def run_baseline(U=U, consume_correlators=consume_correlators, slice_count=slice_count):
                consume_correlators(baseline.compute_correlators(U, plain.T_MAX, [0], slice_count))

            warm_up = partial(run_baseline, U[:, :, :2, :2].contiguous())
            baseline_seconds = 3 * measure_gpu_seconds(run_baseline, 1, warm_up)
            kernel_seconds = measure_gpu_seconds(run_kernels)
        yield task, f"{kernel_seconds:.3f}", f"{baseline_seconds:.1f}", f"{baseline_seconds / kernel_seconds:.0f}×"


def build_link_row(dims):
    """Return the ns per link of a heat-bath sweep, an overrelaxation sweep and an APE step on `dims`."""
    markov_chain = build_gpu_chain(dims)
    field = next(markov_chain)
    spatial_links = to_lanes(field.by_site()[:, :, :-1])
    site_count = math.prod(dims)

    def run_sweep(heat_bath):
        sweep_links(markov_chain._rows, Grid(dims), heat_bath=heat_bath, beta=6.0)

    times = [measure_gpu_seconds(partial(run_sweep, heat_bath), 9) / 4 for heat_bath in (True, False)]
    times.append(measure_gpu_seconds(lambda: apply_ape_step(spatial_links, field.grid, 0.15), 9) / 3)
    return format_dims(dims), *(f"{direction_seconds / site_count * 1e9:.2f}" for direction_seconds in times)


def generate_command_rows(model_names, dims, file_count, **theory):
    """Yield the seconds per configuration of `generate` and of `apply`, on files and with default options."""
    spec = build_gpu_chain(dims, **theory).spec
    with tempfile.TemporaryDirectory() as directory:
        files = wilsonzoo.generate(spec, 1, directory, device="cuda")

        def extend_ensemble():
            files.extend(wilsonzoo.generate(spec, file_count, directory, device="cuda")[1:])

        generate_seconds = measure_gpu_seconds(extend_ensemble, 1, warm_up=lambda: None)
        yield format_dims(dims), "`generate`, 10 updates", f"{generate_seconds / (file_count - 1):.3f}"
        for name in model_names:
            apply_model = partial(wilsonzoo.apply, wilsonzoo.load(name, "cuda"))
            small_field = next(islice(build_gpu_chain(tuple(min(extent, 16) for extent in dims), **theory), 1))
            apply_seconds = measure_gpu_seconds(
                partial(apply_model, files), 1, warm_up=partial(apply_model, small_field)
            )
            yield format_dims(dims), f"`apply {name}`", f"{apply_seconds / file_count:.3f}"


def main():
    print_table((torch.cuda.get_device_name(), "Rate"), generate_hardware_rows())
    print_table(
        (f"The paper's network, {format_dims(PAPER_DIMS)}", "Kernels, s", "PyTorch, s", "Ratio"), generate_paper_rows()
    )
    header = "SU(3), ns/link", "Heat bath", "Overrelaxation", "APE step"
    print_table(header, map(build_link_row, ((16,) * 4, (11, 13, 15, 30), (32, 32, 32, 64))))
    rows = [
        *generate_command_rows(["straight", "coulomb", "ape", "lines-su3", "lines-su3-b6.281"], PAPER_DIMS, 4),
        *generate_command_rows(["ape", "lines-su3-b6.0"], (11, 13, 12, 30), 4, beta=6.0),
        *generate_command_rows(["shifts-su2-3d-b3.75"], (32, 32, 32), 4, group="su2", beta=3.75),
        *generate_command_rows(["shifts-su3-4d-b6.0"], (16, 16, 16, 16), 2, beta=6.0),
    ]
    print_table(("Lattice", "One configuration", "Seconds"), rows)


if __name__ == "__main__":
    main()
