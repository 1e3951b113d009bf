"""Coulomb gauge fixing: convergence, covariance and the independence of time slices."""

import pytest
import torch
from helpers import draw_gauge_field, draw_group_elements
from reference.lattice import compute_gauge_transform, shift_matrices

from wilsonzoo import InputError
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.lattice.coulomb import compute_coulomb_frame, compute_coulomb_links


def get_spatial_lanes(field, dtype=torch.complex64):
    return to_lanes(field.by_site()[:, :, :-1].to(dtype))


@pytest.mark.parametrize(("dims", "colours"), [((4, 5, 3, 17), 3), ((6, 4, 3), 2), ((3, 2, 4, 2), 2), ((5, 5, 2), 3)])
def test_divergence_vanishes_and_links_are_pure_gauge(dims, colours):
    field = draw_gauge_field(dims, colours, spread=0.4)
    spatial_axes = range(len(dims) - 1)
    g = from_lanes(compute_coulomb_frame(get_spatial_lanes(field), field.grid, 1e-10))[: dims[-1]].cdouble()
    g = g.view(field.links[..., 0, :, :].shape)
    fixed_links = compute_gauge_transform(field, g).links
    W = sum(fixed_links[..., mu, :, :] - shift_matrices(fixed_links[..., mu, :, :], mu, -1) for mu in spatial_axes)
    A = (W - W.mH) / 2j
    A = A - torch.eye(colours) * A.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
    assert (A.abs().square().sum((-2, -1)).flatten(1).mean(1) / colours).max() < 1.1e-10
    expected = torch.stack([g.mH @ shift_matrices(g, mu, 1) for mu in spatial_axes], -3).flatten(1, -4)
    assert (
        from_lanes(compute_coulomb_links(get_spatial_lanes(field), field.grid, 1e-10))[: dims[-1]] - expected
    ).abs().max() < 1e-6


@pytest.mark.parametrize("colours", [2, 3])
def test_links_are_covariant_at_loose_tolerance(colours):
    field = draw_gauge_field((4, 4, 3, 6), colours, spread=0.6)
    g = draw_group_elements((6, 3, 4, 4), colours, seed=1)
    before, after = (
        from_lanes(compute_coulomb_links(get_spatial_lanes(input_field, torch.complex128), field.grid, 1.0))[:6].view(
            6, 3, 4, 4, 3, colours, -1
        )
        for input_field in (field, compute_gauge_transform(field, g))
    )
    for mu in range(3):
        assert (after[..., mu, :, :] - g @ before[..., mu, :, :] @ shift_matrices(g, mu, 1).mH).abs().max() < 1e-7


def test_time_slices_are_independent():
    field = draw_gauge_field((4, 5, 3, 17), 3, spread=0.4)
    all_slices = from_lanes(compute_coulomb_links(get_spatial_lanes(field), field.grid, 1e-4))
    for t in (1, 7, 16):
        single_slice = compute_coulomb_links(to_lanes(field.by_site()[t, None, :, :-1].cfloat()), field.grid, 1e-4)
        assert torch.equal(from_lanes(single_slice)[0], all_slices[t])


def test_unreachable_tolerance_raises_input_error():
    field = draw_gauge_field((2, 2, 2, 2), 3)
    with pytest.raises(InputError, match="does not converge"):
        compute_coulomb_links(get_spatial_lanes(field), field.grid, 1e-30)


def test_single_lane_kernels_match_and_compile_for_cuda(request):
    field = draw_gauge_field((3, 2, 4, 3), 3, spread=0.1)
    expected = compute_coulomb_links(get_spatial_lanes(field), field.grid, 1e-10)
    gpu_threads = request.getfixturevalue("as_gpu_threads")
    assert (compute_coulomb_links(get_spatial_lanes(field), field.grid, 1e-10) - expected).abs().max() < 1e-4
    gpu_threads.assert_compiled_to_ptx()
