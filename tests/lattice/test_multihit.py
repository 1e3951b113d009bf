"""The one-link integral, against quadrature over the group and against its series."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from helpers import apply_open_boundary, compute_relative_error, draw_gauge_field, draw_group_elements
from reference.lattice import compute_gauge_transform, compute_transporter
from scipy.special import ive

from wilsonzoo import InputError
from wilsonzoo.kernels.gauge.link_integral import compute_link_means
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.lattice.multihit import compute_multihit_links


def compute_means(staples, beta, thin=None):
    """Return the link means for `staples` `[n, row, col]`, each a sum of at most six staples."""
    thin = torch.full_like(staples, math.nan) if thin is None else thin
    fields = (to_lanes(matrices[:, None, None]) for matrices in (thin, staples))
    return from_lanes(compute_link_means(*fields, beta, 6))[: len(staples), 0, 0]


def compute_field_means(field, beta):
    return from_lanes(compute_multihit_links(field.by_site(), field.grid, beta))[: field.dims[-1], :, 0]


def compute_series_mean(J, order=22):
    """Return the mean link in the source `J`, by differentiating the series of the one-link integral Z.

    Z = 2 Σ x^j y^k z^l Q^n / (j! k! l! n! (j + 2k + 3l + n + 2)! (k + 2l + n + 1)!).
    """
    J = J.clone().requires_grad_()
    square = J @ J.mH
    det = torch.linalg.det(J)
    x = square.trace().real
    invariants = torch.stack([x, (x * x - (square @ square).trace().real) / 2, (det * det.conj()).real, 2 * det.real])
    powers = torch.cartesian_prod(*(torch.arange(order // n) for n in (1, 2, 3, 1))).double()
    factorials = torch.cat([powers, powers @ torch.tensor([[1.0, 0], [2, 1], [3, 2], [1, 1]]).double()], 1)
    weights = (-torch.lgamma(factorials + torch.tensor([1, 1, 1, 1, 3, 2])).sum(1)).exp()
    (weights @ (invariants**powers).prod(1)).log().backward()
    return J.grad / 2


@pytest.mark.parametrize(("beta", "spread"), list(product([0.01, 2.0, 6.0], [0.3, 10.0])))
def test_su3_means_match_series(beta, spread):
    staples = draw_group_elements((6, 4), 3, seed=1, spread=spread).sum(0) @ draw_group_elements((4,), 3, seed=2)
    expected = torch.stack([compute_series_mean(S * beta / 6, order=36) for S in staples])
    assert (compute_means(staples, beta) - expected).abs().max() < 1e-9


@pytest.mark.parametrize(
    ("beta", "scale"), [(6.0, 6), (6.0, -3), (6.0, 0), (12.0, -3), (12.0, 3 + 2j), (30.0, 5), (90.0, 6)]
)
def test_su3_means_match_weyl_integral_for_scalar_staples(beta, scale):
    a, b = np.meshgrid(*[np.arange(256) * 2 * np.pi / 256] * 2)
    u, v, w = np.exp(1j * np.stack([a, b, -a - b]))
    action = beta / 3 * ((u + v + w) * np.conj(scale)).real
    weight = abs((u - v) * (u - w) * (v - w)) ** 2 * np.exp(action - action.max())
    unit = torch.eye(3, dtype=torch.complex128)[None]
    assert (compute_means(unit * scale, beta) - unit * np.average(u, weights=weight)).abs().max() < 1e-8


@pytest.mark.parametrize("beta", [0.01, 2.5, 100.0])
def test_su2_means_match_bessel_ratio(beta):
    V = draw_group_elements((20,), 2, seed=3)
    k = torch.linspace(1e-3, 6, 20, dtype=torch.float64)[:, None, None]
    ratio = torch.from_numpy(ive(2, beta * k.numpy()) / ive(1, beta * k.numpy()))
    assert (compute_means(V * k, beta) - V * ratio).abs().max() < 1e-10


@pytest.mark.parametrize(("colours", "beta", "scale"), [(3, 40.0, -3), (3, 1000.0, 6), (2, 1000.0, 6)])
def test_link_stays_thin_if_float64_is_insufficient(colours, beta, scale):
    thin = draw_group_elements((1,), colours, seed=4)
    assert torch.equal(compute_means(torch.eye(colours, dtype=thin.dtype)[None] * scale, beta, thin), thin)


@pytest.mark.parametrize(("dims", "colours"), [((3, 2, 4, 18), 3), ((4, 3, 5), 2), ((2, 5, 3), 3), ((2, 3, 2, 4), 2)])
def test_multihit_links_use_temporal_staples(dims, colours):
    field = draw_gauge_field(dims, colours, spread=0.3)
    time_axis = len(dims) - 1
    paths = [[(mu, sign), (time_axis, 1), (mu, -sign)] for mu in range(time_axis) for sign in (1, -1)]
    staples = sum(compute_transporter(field.links, path) for path in paths).flatten(0, -3)
    assert compute_relative_error(compute_field_means(field, 5.0).flatten(0, 1), compute_means(staples, 5.0)) < 1e-10


def test_float32_means_are_covariant_and_preserve_open_boundary():
    field = apply_open_boundary(draw_gauge_field((3, 2, 4, 5), 3, spread=0.3))
    g = draw_group_elements((5, 4, 2, 3), 3, seed=5)
    before = compute_field_means(field, 6.0)
    links = compute_gauge_transform(field, g).by_site().cfloat()
    after = from_lanes(compute_multihit_links(links, field.grid, 6.0))[:5, :, 0]
    assert (after - g.flatten(1, 3) @ before @ g.flatten(1, 3).roll(-1, 0).mH).abs().max() < 1e-6
    assert not after[-1].any()


def test_multihit_rejects_unit_extent():
    with pytest.raises(InputError, match="extents of at least 2"):
        compute_field_means(draw_gauge_field((4, 1, 4), 2), 3.0)


@pytest.mark.parametrize("colours", [2, 3])
def test_single_lane_means_match_and_compile_for_cuda(colours, request):
    field = draw_gauge_field((3, 2, 2, 5), colours, spread=0.3)
    links = field.by_site().cfloat()
    expected = compute_multihit_links(links, field.grid, 6.0)
    gpu_threads = request.getfixturevalue("as_gpu_threads")
    assert compute_relative_error(compute_multihit_links(links, field.grid, 6.0), expected) < 1e-6
    gpu_threads.assert_compiled_to_ptx()
