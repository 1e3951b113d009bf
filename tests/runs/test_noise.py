"""Multihit and multilevel keep the means of thin links, and reject an action that is not the ensemble's."""

from itertools import islice

import numpy as np
import pytest
import torch
from helpers import (
    apply_open_boundary,
    build_ape_model,
    compute_relative_error,
    draw_lane_field,
    generate_wilson_fields,
)

import wilsonzoo
from wilsonzoo import ChainSpec, GaugeField, InputError, MarkovChain
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.observables.correlation import LoopShape, correlate_operators
from wilsonzoo.kernels.observables.two_line_tensor import compute_averaged_correlation
from wilsonzoo.lattice.multihit import compute_multihit_links, compute_multihit_with_moments
from wilsonzoo.lattice.multilevel import iterate_sub_updates
from wilsonzoo.lines.action import find_link_action_mismatch
from wilsonzoo.lines.static_source import TemporalLines

MODEL = build_ape_model([0, 2])


def generate_fields(count, **spec):
    return list(islice(MarkovChain(ChainSpec(seed=2, thermalisation=30, separation=2, **spec)), count))


@pytest.fixture(scope="module")
def fields():
    return generate_fields(40, group="su3", dims=(4, 5, 4, 6), beta=5.6)


def measure_loops(fields, model=MODEL, **options):
    """Return the correlators as `[configuration, r, t, i, j]`."""
    return np.stack(list(wilsonzoo.apply(model, fields, t_max=3, **options).correlators().values()), 1)


def compute_pulls(first, second):
    difference = first - second
    return difference.mean(0) / (difference.std(0, ddof=1) / len(difference) ** 0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"temporal_links": "multihit"},
        {"multilevel": 4},
        {"multilevel": 4, "slab": 1},
        {"multilevel": 4, "slab": 3, "temporal_links": "multihit"},
    ],
    ids=str,
)
def test_noise_reduction_keeps_means_and_lowers_variance(fields, options):
    step = options.get("slab", 2 if "multilevel" in options else 1)
    thin = measure_loops(fields)
    improved = measure_loops(fields, **options)
    assert np.abs(compute_pulls(improved[:, :, step::step], thin[:, :, step::step])).max() < 4
    assert not np.delete(improved, np.s_[::step], 2).any()
    assert improved[:, :, 0, 0, 0] == pytest.approx(1, abs=1e-5)
    if step != 2:
        assert improved[:, 1, 3, 0, 0].std() < 0.95 * thin[:, 1, 3, 0, 0].std()


@pytest.mark.parametrize("dims", [(2, 3, 6), (6, 4, 6)])
@pytest.mark.parametrize("options", [{}, {"multilevel": 3, "slab": 1}], ids=str)
def test_multihit_keeps_means_in_3d_and_at_extent_two(dims, options):
    fields = generate_wilson_fields(dims, 60, beta=3.0)
    improved = measure_loops(fields, temporal_links="multihit", **options)
    assert np.abs(compute_pulls(improved[:, :, 1:], measure_loops(fields)[:, :, 1:])).max() < 4


@pytest.mark.parametrize("options", [{}, {"multilevel": 2, "slab": 1}], ids=str)
def test_multihit_on_both_lines_biases_r_1(fields, options, monkeypatch):
    monkeypatch.setattr(TemporalLines, "get_far_links", lambda self, displacement: self.links)
    wrong = measure_loops(fields, temporal_links="multihit", **options)
    assert abs(compute_pulls(wrong[:, 0, 1, 0, 0], measure_loops(fields)[:, 0, 1, 0, 0])) > 10


def test_multihit_with_open_boundary_keeps_bulk_loops(fields):
    open_loops = measure_loops(
        [apply_open_boundary(field) for field in fields[:2]], temporal_links="multihit", wilson_beta=5.6
    )
    assert not open_loops[:, :, 5, 1:].any()
    means = TemporalLines(compute_multihit_links(fields[0].by_site(), fields[0].grid, 5.6))
    phi = MODEL.correlators(apply_open_boundary(fields[0]), [2], 3, means)[2]
    assert open_loops[0, 1] == pytest.approx(phi.numpy(), abs=1e-6)


@pytest.mark.parametrize("thickness", [1, 2, 3])
def test_sub_updates_freeze_only_spatial_links_of_fixed_slices(fields, thickness):
    before, _, after = iterate_sub_updates(fields[0].by_site(), fields[0].grid, 5.6, thickness, 2, key=1)
    moved = (after - before).abs().amax((-2, -1)) > 1e-5
    expected = torch.ones_like(moved)
    expected[::thickness, :, :-1] = False
    assert torch.equal(moved, expected)


def test_multilevel_record_depends_only_on_its_configuration(fields, threads, tmp_path):
    run = wilsonzoo.apply(MODEL, fields[:12], tmp_path, r=2, t_max=4, multilevel=2)
    threads(2)
    assert measure_loops(fields[5:6], r=2, multilevel=2)[0, 0] == pytest.approx(run.correlators()[2][5, :4], rel=1e-9)
    result = wilsonzoo.analyze(tmp_path)
    assert (result.t0, result.time_step) == (0, 2)
    with pytest.raises(InputError, match="multilevel mismatch: got 3"):
        wilsonzoo.apply(MODEL, fields, tmp_path, r=2, t_max=4, multilevel=3)


def test_multilevel_is_independent_of_memory_and_precision(fields):
    options = {"multilevel": 2, "temporal_links": "multihit"}
    expected = measure_loops(fields[:1], **options)
    assert measure_loops(fields[:1], build_ape_model([0, 2]).double(), **options) == pytest.approx(expected, abs=1e-5)
    assert measure_loops(fields[:1], memory=1e-6, **options) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("colours", "slices", "groups"), [(3, 19, (0, 1, 0)), (2, 3, None)])
def test_two_line_kernels_match_definition(colours, slices, groups, request):
    shape = LoopShape(Grid((4, 3)), (2, 0), slices, 2, imaginary=colours == 3, groups=groups)
    phi, near, far = (draw_lane_field(slices, 12, 3, colours, seed) for seed in range(3))
    expected = compute_averaged_correlation(phi, near, far, shape=shape)
    single = [tensor.float() for tensor in (phi, near, far)]
    assert compute_relative_error(compute_averaged_correlation(*single, shape=shape), expected) < 1e-5
    single_update = compute_averaged_correlation(phi, near[:, :, :1], far[:, :, :1], shape=shape)
    assert (
        compute_relative_error(
            single_update, correlate_operators(phi, torch.cat([near[:, :, :1], far[:, :, :1]], 2), shape=shape)
        )
        < 1e-12
    )
    threads = request.getfixturevalue("as_gpu_threads")
    assert compute_relative_error(compute_averaged_correlation(*single, shape=shape), expected) < 1e-5
    threads.assert_compiled_to_ptx()


def remove_beta(fields):
    return [GaugeField(field.links) for field in fields]


@pytest.mark.parametrize("options", [{"temporal_links": "multihit"}, {"multilevel": 1}], ids=str)
@pytest.mark.parametrize(("beta", "suggestion"), [(5.8, "β ≈ 5.[56]"), (5.4, "β ≈ 5.[56]"), (2.5, "a far higher β")])
def test_apply_rejects_wrong_beta_before_storing(fields, options, beta, suggestion, tmp_path):
    with pytest.raises(InputError, match=f"the links suggest {suggestion}"):
        wilsonzoo.apply(MODEL, remove_beta(fields), tmp_path / "run", wilson_beta=beta, **options)
    assert not (tmp_path / "run").exists()


def test_apply_skips_action_outlier(fields, tmp_path):
    mixed = remove_beta([*generate_fields(1, group="su3", dims=(4, 5, 4, 6), beta=9.0), *fields[:4]])
    with pytest.raises(InputError, match=r"field 0: the links suggest(.|\n)*keeps the other 4"):
        wilsonzoo.apply(MODEL, mixed, tmp_path, wilson_beta=5.6, temporal_links="multihit")


def test_rectangle_moments_detect_other_action(fields):
    moments = sum(compute_multihit_with_moments(field.by_site(), field.grid, 5.6)[1] for field in fields)
    assert moments[0, 0] == 40 * 480
    assert find_link_action_mismatch(moments[None].numpy(), 5.6, 3, 1e-2) is None
    moments[0, 2] += 10 * moments[2, 2].sqrt()
    assert "rectangles" in find_link_action_mismatch(moments[None].numpy(), 5.6, 3, 1e-6)


def test_multilevel_tests_spatial_links(fields):
    """Temporal links in equilibrium with spatial ones from another coupling, as on an anisotropic lattice."""
    foreign = []
    for field in generate_fields(20, group="su3", dims=(4, 5, 4, 6), beta=7.0):
        *_, links = iterate_sub_updates(field.by_site(), field.grid, 5.6, 1, 10, key=len(foreign))
        foreign.append(GaugeField(links.view(field.links.shape), 5.6))
    assert len(measure_loops(foreign, temporal_links="multihit")) == 20
    with pytest.raises(InputError, match="along x, the links suggest"):
        measure_loops(foreign, multilevel=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slab": 2}, "give `multilevel=` too"),
        ({"multilevel": 0}, "multilevel"),
        ({"multilevel": 2, "slab": 4}, "do not fill a time extent of 6"),
        ({"multilevel": 2, "slab": 6}, "less than one slab"),
        ({"multilevel": 2, "temporal_links": "hyp2"}, "not HYP"),
    ],
)
def test_apply_rejects_incompatible_multilevel_options(fields, options, message):
    with pytest.raises(InputError, match=message):
        measure_loops(fields[:1], **options)


def test_noise_reduction_rejects_unknown_action_and_boundaries(fields):
    with pytest.raises(InputError, match="give `wilson_beta=`"):
        measure_loops(remove_beta(fields[:1]), temporal_links="multihit")
    with pytest.raises(InputError, match="periodic in time"):
        measure_loops([apply_open_boundary(fields[0])], multilevel=2, wilson_beta=5.6)
    links = fields[0].links.clone()
    links[0, ..., :3, :, :] = torch.eye(3)
    with pytest.raises(InputError, match="Schrödinger"):
        measure_loops([GaugeField(links, 5.6)], temporal_links="multihit")
