"""Times the layers against plain PyTorch and the multiply-add peak of one core. SU(3), width 18, complex weights."""

import math
from functools import partial

import numba
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks import plain
from benchmarks.timing import (
    THREAD_COUNT,
    format_dims,
    format_speedup,
    generate_configuration,
    measure_median_seconds,
    print_table,
    time_call,
)
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.cpu import get_cpu_features
from wilsonzoo.kernels.layers.mixing import compute_channel_overlaps, mix_fields
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lines.layers import compute_wilson_line

REGISTER_FLOAT_COUNT = 16 if "+avx512f" in get_cpu_features() else 8 if "+avx2" in get_cpu_features() else 4
ACCUMULATOR_COUNT = 12 if REGISTER_FLOAT_COUNT == 8 else 24
"""Enough independent sums to fill every multiply-add pipeline without spilling registers."""

WIDTH = plain.WIDTH
MIX_FLOPS = 9 * (6 if REGISTER_FLOAT_COUNT == 16 else 8)
"""Operations for a complex number times a colour matrix, added to another.
With AVX-512 the mix takes three multiply-adds instead of four, and only those count."""
PRODUCT_FLOPS = 9 * 22
"""Operations for a product of two colour matrices."""
LAYER_FLOPS = {
    "convolution": WIDTH * 7 * WIDTH * MIX_FLOPS + 6 * (2 * WIDTH + 2) * PRODUCT_FLOPS,
    "bilinear": WIDTH * (WIDTH * WIDTH + WIDTH) * MIX_FLOPS + WIDTH * WIDTH * PRODUCT_FLOPS,
}


@intrinsic
def _emit_multiply_adds(_, iteration_count, start):
    def emit_code(context, builder, signature, arguments):
        vector = ir.VectorType(ir.FloatType(), REGISTER_FLOAT_COUNT)
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fma.v{REGISTER_FLOAT_COUNT}f32"
        )
        half = vector([0.5] * REGISTER_FLOAT_COUNT)
        initial_values = (
            builder.insert_element(vector([k] * REGISTER_FLOAT_COUNT), arguments[1], cgutils.int32_t(0))
            for k in range(ACCUMULATOR_COUNT)
        )
        accumulators = [cgutils.alloca_once_value(builder, value) for value in initial_values]
        with cgutils.for_range(builder, arguments[0]):
            for accumulator in accumulators:
                builder.store(builder.call(fma, [builder.load(accumulator), half, half]), accumulator)
        total = half
        for accumulator in accumulators:
            total = builder.fadd(total, builder.load(accumulator))
        result = ir.FloatType()(0)
        for k in range(REGISTER_FLOAT_COUNT):
            result = builder.fadd(result, builder.extract_element(total, cgutils.int32_t(k)))
        return result

    return numba.float32(numba.int64, numba.float32), emit_code


@numba.njit
def run_multiply_adds(iteration_count, start):
    return _emit_multiply_adds(iteration_count, start)


def measure_peak_flops():
    """Return the operations per second of the fastest of many short runs: interference can only slow a run down."""
    iteration_count = 100_000
    seconds = min(time_call(lambda: run_multiply_adds(iteration_count, 1.0)) for _ in range(100))
    return 2 * REGISTER_FLOAT_COUNT * ACCUMULATOR_COUNT * iteration_count / seconds


def generate_mixing_rows():
    """Yield the rates of the mixing kernels.

    Within a layer the terms are in the core's cache. So each time is that of a call on a few sites, minus that of a
    call on one site.
    """

    def build_row(name, rate):
        return name, rate / 1e9, f"{rate / measure_peak_flops():.0%}"

    yield "Multiply-adds in registers", measure_peak_flops() / 1e9, "100%"
    matrix = torch.randn(1024, 1024)
    yield build_row(
        "torch's product of 1024×1024 matrices", 2 * 1024**3 / measure_median_seconds((1, lambda: matrix @ matrix))[0]
    )
    for layer, term_count, site_count in ("convolution", 7 * WIDTH + 1, 5), ("bilinear", WIDTH * WIDTH + WIDTH + 1, 3):
        terms = allocate_tensor(site_count, term_count, 3, 3, 2, 16).normal_()
        out = allocate_tensor(site_count, WIDTH, 3, 3, 2, 16).normal_()
        weights = torch.randn(WIDTH, term_count, dtype=torch.complex64)
        gradient_mask = torch.ones(weights.shape, dtype=torch.bool)
        for task, flops, calls in (
            ("Mixing", MIX_FLOPS, [partial(mix_fields, weights, terms[:n], out[:n]) for n in (1, site_count)]),
            (
                "The weights' gradient",
                72,
                [
                    partial(compute_channel_overlaps, out[:n], terms[:n], weights.dtype, gradient_mask)
                    for n in (1, site_count)
                ],
            ),
        ):
            single_site_seconds, total_seconds = (measure_median_seconds((1, call), repeats=501)[0] for call in calls)
            operation_count = (site_count - 1) * 16 * WIDTH * term_count * flops
            yield build_row(f"{task}, {layer}", operation_count / (total_seconds - single_site_seconds))


@torch.no_grad()
def run_forward(layer, psi, weights):
    return layer(psi)


def run_forward_backward(layer, psi, weights):
    torch.autograd.grad(layer(psi), (psi, weights), psi.detach())


def generate_layer_rows(dims):
    field = generate_configuration(dims)
    r = min(3, dims[0] // 2)
    network = plain.build_paper_model(dims, [r]).operators.get_head(r)
    U = plain.extract_links(field)
    line = compute_wilson_line(to_lanes(field.by_site()[:, :, :3]), field.grid, Geometry.along_axis(0, r, 3))
    hops = plain.compute_transporters(U, plain.compute_straight_line(U, 0, r), 0, r)
    psi = to_lanes(torch.randn(dims[-1], field.grid.sites, WIDTH, 3, 3, dtype=torch.complex64)).requires_grad_()

    def to_plain_layout(lanes):
        return from_lanes(lanes.detach())[: dims[-1]].movedim(2, 0).unflatten(2, dims[-2::-1]).contiguous()

    plain_psi = to_plain_layout(psi).requires_grad_()
    convolution, bilinear = network.layers[1:3]
    site_count = math.prod(dims)
    for name, layer, baseline in (
        ("convolution", convolution, partial(plain.apply_convolution, hops=hops, weight=convolution.weight)),
        ("bilinear", bilinear, partial(plain.apply_bilinear, weight=bilinear.weight)),
    ):
        kernel = partial(layer, line=line)
        with torch.no_grad():
            torch.testing.assert_close(to_plain_layout(kernel(psi)), baseline(plain_psi), rtol=1e-4, atol=1e-3)
        for task, run_layer, baseline_repeats in (
            ("forward", run_forward, 3),
            ("with backward", run_forward_backward, 1),
        ):
            kernel_call = partial(run_layer, kernel, psi, layer.weight)
            baseline_call = partial(run_layer, baseline, plain_psi, layer.weight)
            (baseline_seconds,) = measure_median_seconds((1, baseline_call), repeats=baseline_repeats, warm_up=False)
            serial_seconds, parallel_seconds = measure_median_seconds(
                (1, kernel_call), (THREAD_COUNT, kernel_call), repeats=5
            )
            flop_rate = LAYER_FLOPS[name] * site_count / serial_seconds
            peak_fraction = f"{flop_rate / measure_peak_flops():.0%}" if task == "forward" else ""
            per_site = baseline_seconds / site_count * 1e6, serial_seconds / site_count * 1e6
            yield (
                format_dims(dims),
                f"{name}, {task}",
                *per_site,
                format_speedup(baseline_seconds, serial_seconds),
                peak_fraction,
                format_speedup(serial_seconds, parallel_seconds),
            )


def benchmark_mixing(context):
    print_table(("One thread", "GFLOP/s", "Of the peak"), generate_mixing_rows())


def benchmark_layers(context):
    header = "Lattice", "Layer", "PyTorch, µs/site", "Kernel, µs/site", "Ratio", "Of the peak"
    lattices = context.select_lattices((8, 8, 8, 32), (7, 9, 11, 15))
    print_table(
        (*header, f"Gain from {THREAD_COUNT} threads"), (row for dims in lattices for row in generate_layer_rows(dims))
    )
