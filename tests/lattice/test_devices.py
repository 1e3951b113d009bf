"""Multihit, multilevel and gauge fixing stay on the device of their links, and agree between devices."""

import numpy as np
import pytest
import torch
from helpers import build_ape_model, compute_relative_error, draw_gauge_field, generate_wilson_fields

import wilsonzoo
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler import cuda
from wilsonzoo.kernels.compiler.launch import BACKENDS
from wilsonzoo.kernels.gauge.gauge_fixing import (
    build_pure_gauge_links,
    compute_gauge_violation,
    compute_tree_frame,
    overrelax_frame,
)
from wilsonzoo.kernels.gauge.heat_bath import pack_links, sweep_links
from wilsonzoo.kernels.layout import to_lanes
from wilsonzoo.kernels.observables.correlation import LoopShape
from wilsonzoo.kernels.observables.two_line_tensor import compute_averaged_correlation
from wilsonzoo.lattice.coulomb import compute_coulomb_links
from wilsonzoo.lattice.coupling import swap_x_and_time
from wilsonzoo.lattice.multihit import compute_multihit_with_moments
from wilsonzoo.lattice.multilevel import iterate_sub_updates, multiply_across_slabs


class NoOpBackend(cuda.CudaBackend):
    """A CUDA backend that launches nothing. torch still raises if meta tensors are mixed with CPU tensors."""

    def count_workers(self, device, count, parts, grain):
        return 1

    def launch(self, *arguments, **keywords):
        pass


def test_outputs_stay_on_input_device(monkeypatch):
    monkeypatch.setitem(BACKENDS, "meta", NoOpBackend())
    field = draw_gauge_field((3, 4, 2, 18), 3)
    links = field.by_site().to("meta", torch.complex64)
    grid = field.grid
    *_, updated = iterate_sub_updates(links, grid, 6.0, 2, 1, key=0)
    lines = to_lanes(multiply_across_slabs(updated[:, :, -1:], 2))
    spatial_links = to_lanes(links[:, :, :-1])
    frame = compute_tree_frame(spatial_links, grid, spatial_links[:, :1, :1])
    overrelax_frame(frame, spatial_links, grid, spatial_links.new_ones(2, 16))
    results = (
        *compute_multihit_with_moments(*swap_x_and_time(links, grid), 6.0),
        compute_averaged_correlation(lines, lines, lines, shape=LoopShape(grid, (1, 0, 0), 9, 2)),
        compute_gauge_violation(frame, spatial_links, grid),
        build_pure_gauge_links(frame, grid),
    )
    assert all(result.is_meta for result in results)


def test_padding_lanes_do_not_update_links_twice(request):
    field = draw_gauge_field((3, 3, 5), 2, spread=0.3)
    vectorized_rows, single_lane_rows = (pack_links(field.links.flatten(0, -4)) for _ in range(2))
    sweep_links(vectorized_rows, Grid(field.dims), heat_bath=False)
    request.getfixturevalue("as_gpu_threads")
    sweep_links(single_lane_rows, Grid(field.dims), heat_bath=False)
    assert (vectorized_rows - single_lane_rows).abs().max() < 1e-4


def test_gpu_links_match_cpu(gpu):
    field = draw_gauge_field((5, 4, 6, 18), 3, spread=0.1)
    links = field.by_site().cfloat()

    def compute_outputs(links):
        means, moments = compute_multihit_with_moments(links, field.grid, 6.0)
        return means, moments, compute_coulomb_links(to_lanes(links[:, :, :-1]), field.grid, 1e-10)

    for actual, expected in zip(compute_outputs(links.to(gpu)), compute_outputs(links), strict=True):
        assert compute_relative_error(actual.cpu(), expected) < 1e-4


@pytest.mark.parametrize("options", [{}, {"multilevel": 1}], ids=str)
def test_gpu_correlators_match_cpu(gpu, options):
    """The tolerance allows for rounding that flips the accept step of the heat bath on a link."""
    fields = generate_wilson_fields((6, 5, 36), 2)
    actual, expected = (
        wilsonzoo.apply(model, fields, t_max=4, temporal_links="multihit", **options).stacked("correlators")
        for model in (build_ape_model([0, 2]).to(gpu), build_ape_model([0, 2]))
    )
    assert np.abs(actual - expected).max() < (1e-3 if options else 1e-5)
