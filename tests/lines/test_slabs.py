"""Measurements on spatial slabs, with time boundaries, and with smeared temporal links."""

from functools import cache
from unittest.mock import ANY, patch

import numpy as np
import pytest
import torch
from helpers import (
    TRUNK,
    apply_open_boundary,
    build_ape_model,
    build_test_interpolator,
    compute_relative_error,
    draw_gauge_field,
    randomize_weights,
)
from reference.lattice import compute_transporter, shift_matrices

from wilsonzoo import GaugeField, InputError, apply
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.compiler import allocator
from wilsonzoo.kernels.gauge.projection import project_to_group
from wilsonzoo.kernels.layout import from_lanes
from wilsonzoo.lattice.multihit import compute_multihit_links
from wilsonzoo.lines.correlators import MeasurementRegion
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.schemas.lines import HYP_PARAMETERS
from wilsonzoo.trainers.lines.patches import PatchSampler

SMEARED = {
    "kind": "smeared",
    "width": 2,
    "base": 2,
    "lines": [0, 3],
    "staples": [2],
    "links": [1],
    "clovers": [1, 2],
    "trunk": TRUNK,
}
DEEP = SMEARED | {"trunk": [*TRUNK, *[{"kind": "convolution", "width": 2}] * 2]}
PLAQUETTES = {"kind": "plaquettes", "width": 2}


def build_network(dims, inputs, convolution_count):
    layers = [{"kind": "convolution", "width": 2}] * convolution_count + [{"kind": "bilinear", "width": 2}]
    spec = {"group": "su3", "beta": 6, "dims": dims, "separations": [1, 2], "weights": "complex"}
    return randomize_weights(build_test_interpolator(**spec, inputs=inputs, layers=layers), 0).requires_grad_(False)


def count_slabs(model, field, memory):
    """Return the number of slabs along each axis."""
    passes = model.plan_passes(field, memory)
    return [len(slabs) for execution_pass in passes for slabs in execution_pass.slabs_by_axis.values()]


@pytest.mark.parametrize("dims", [(13, 14, 4, 17), (15, 13, 3)])
@pytest.mark.parametrize("kind", [None, "ape", (SMEARED, 0), (SMEARED, 2), (DEEP, 0), (PLAQUETTES, 1)])
def test_slab_correlators_match_whole_slice(dims, kind):
    if isinstance(kind, tuple):
        model = build_network(dims, *kind)
    else:
        model = build_ape_model([0, 2], hybrids=[(1, 2), (2, 1)] if kind else [])
    field = draw_gauge_field(dims, 3, spread=0.3)
    expected = model.correlators(field, [1, 2], 2)
    assert min(count_slabs(model, field, 1e-9)[:2]) > 1
    for r, C in model.correlators(field, [1, 2], 2, memory=1e-9).items():
        assert compute_relative_error(C, expected[r]) < 1e-12


def test_run_resumes_with_another_memory_budget(tmp_path):
    model = build_ape_model([0, 2])
    fields = [draw_gauge_field((8, 8, 4, 4), 3, seed, spread=0.3) for seed in (1, 2)]
    assert count_slabs(model, fields[0], None) == [1, 1, 1]
    assert min(count_slabs(model, fields[0], 1e-6)) > 2
    apply(model, fields[:1], tmp_path, r=2)
    assert len(apply(model, fields[1:], tmp_path, r=2, memory=1e-6).records) == 2
    for invalid_memory in 0, -1, 8000, float("nan"):
        with pytest.raises(InputError, match="`memory=` is in GB"):
            apply(model, fields, memory=invalid_memory)


def test_apply_passes_memory_budget_to_planner():
    model = build_ape_model([0, 2])
    with patch.object(model, "plan_passes", wraps=model.plan_passes) as plan_passes:
        apply(model, [draw_gauge_field((8, 8, 4, 4), 3, spread=0.3)], r=2, memory=1e-6)
    plan_passes.assert_called_with(ANY, 1e-6, (2,))


def test_lattice_beyond_memory_limit_is_refused_before_run_is_created(tmp_path, monkeypatch):
    monkeypatch.setattr(allocator, "get_memory_limit_bytes", lambda: 4e8)
    with pytest.raises(InputError, match=r"on 8x8x4x4 needs about 0\.45\d GB of memory, but the limit is 0\.4 GB"):
        apply(build_ape_model([0, 2]), [draw_gauge_field((8, 8, 4, 4), 3, spread=0.3)], tmp_path / "run")
    assert not list(tmp_path.glob("run/*"))


def test_slabs_are_made_thinner_to_meet_memory_limit(monkeypatch):
    monkeypatch.setattr(allocator, "get_memory_limit_bytes", lambda: 4.52e8)
    assert min(count_slabs(build_ape_model([0, 2]), draw_gauge_field((8, 8, 4, 4), 3), None)) > 1


def test_slice_is_not_cut_if_margins_cover_it():
    field = draw_gauge_field((9, 10, 4, 2), 3)
    assert count_slabs(build_network(field.dims, PLAQUETTES, 2), field, 1e-9) == [1, 1, 1]


def compute_loops_by_source(links, r, t):
    rectangles = ([(axis, 1)] * r + [(3, 1)] * t + [(axis, -1)] * r + [(3, -1)] * t for axis in range(3))
    return (
        sum(compute_transporter(links, path).diagonal(dim1=-2, dim2=-1).real.flatten(1).mean(1) for path in rectangles)
        / 3
    )


def test_open_boundary_keeps_source_times_and_zeroes_crossing_loops():
    field = apply_open_boundary(draw_gauge_field((4, 5, 4, 19), 3, spread=0.3))
    C = build_ape_model([0]).correlators(field, [2], 3)[2][..., 0, 0]
    assert (
        compute_relative_error(C, torch.stack([compute_loops_by_source(field.links, 2, t) for t in range(4)], 1)) < 1e-6
    )
    assert (C[16:, 3] == 0).all()
    assert build_ape_model([0]).correlators(field, [2], 3, "hyp2")[2].isfinite().all()


def test_training_patch_excludes_boundary_slices():
    field = apply_open_boundary(draw_gauge_field((4, 5, 4, 19), 3, spread=0.3))
    model = build_ape_model([0])
    training_patches = [
        PatchSampler(model, t_max=2, cut=4).draw_patch(field, axis, 10**6, np.random.default_rng(0))
        for axis in range(3)
    ]
    C = sum(training_patch.compute_correlators(model, [2], 2) for training_patch in training_patches).flatten() / 3
    assert C.tolist() == pytest.approx(
        [compute_loops_by_source(field.links, 2, t)[4 : 15 - t].mean().item() for t in range(3)], 1e-6
    )


@pytest.mark.parametrize("r", [1, 2])
def test_patch_multihit_links_match_whole_lattice(r):
    field = draw_gauge_field((4, 5, 4, 19), 3, spread=0.3)
    model = build_ape_model([0])
    training_patch = PatchSampler(model, t_max=2, cut=4, multihit_beta=5.7).draw_patch(
        field, 1, 10**6, np.random.default_rng(0)
    )
    slices = model.prepare_slices(field)
    temporal_lines = TemporalLines.from_multihit_links(
        compute_multihit_links(slices.links, field.grid, 5.7), slices.links
    )
    region = MeasurementRegion(model.smear_blocks(slices, [1]), temporal_lines, 19, 1, SpatialSlab(field.grid))
    [C] = model.measure_region(region, [r], 2, by_source=True)
    expected = [C[4 : 15 - t, t].mean().item() for t in range(3)]
    assert training_patch.compute_correlators(model, [r], 2).flatten().tolist() == pytest.approx(expected, 1e-6)


def compute_reference_hyp_links(links, alphas):
    """Return the temporal HYP links by the recursion of hep-lat/0103029."""

    @cache
    def compute_decorated_link(mu, excluded):
        staple_directions = [nu for nu in range(4) if nu != mu and nu not in excluded]
        U = links[..., mu, :, :]
        if not staple_directions:
            return U
        staples = 0
        for nu in staple_directions:
            side = compute_decorated_link(nu, (*excluded, mu))
            top = compute_decorated_link(mu, (*excluded, nu))
            shifted_side = shift_matrices(side, mu, 1)
            staples += side @ shift_matrices(top, nu, 1) @ shifted_side.mH
            staples += shift_matrices(side.mH @ top @ shifted_side, nu, -1)
        alpha = alphas[len(excluded)]
        return project_to_group((1 - alpha) * U + alpha / (2 * len(staple_directions)) * staples)

    return compute_decorated_link(3, ())


@pytest.mark.parametrize(("kind", "colours", "slice_count"), [("hyp1", 3, 17), ("hyp2", 3, 4), ("hyp2", 2, 32)])
def test_hyp_links_match_reference(kind, colours, slice_count):
    field = draw_gauge_field((4, 3, 5, slice_count), colours, spread=0.25)
    model = build_ape_model([0, 1])
    expected = compute_reference_hyp_links(field.links, HYP_PARAMETERS[kind])
    assert (
        compute_relative_error(
            from_lanes(model.prepare_slices(field).compute_temporal_links(kind))[:slice_count, :, 0],
            expected.flatten(1, 3),
        )
        < 1e-5
    )
    smeared_field = GaugeField(torch.cat([field.links[..., :3, :, :], expected[..., None, :, :]], -3))
    assert (
        compute_relative_error(model.correlators(field, [1], 3, kind)[1], model.correlators(smeared_field, [1], 3)[1])
        < 1e-5
    )


def test_hyp_links_need_four_dimensions():
    with pytest.raises(InputError, match="four dimensions"):
        build_ape_model([0]).correlators(draw_gauge_field((4, 4, 4), 2), [1], 1, "hyp1")
