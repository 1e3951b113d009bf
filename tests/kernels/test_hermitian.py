"""Layers on packed Hermitian fields equal the same layers on their matrices."""

import pytest
import torch
from helpers import compute_relative_error, draw_lane_field

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.layers.bilinear import apply_bilinear_kernel
from wilsonzoo.kernels.layers.convolution import apply_convolution_kernel
from wilsonzoo.kernels.layers.hermitian import compute_unpacked_reference, pack_hermitian
from wilsonzoo.kernels.layout import from_lanes, to_lanes

pytestmark = pytest.mark.parametrize("colours", [2, 3])
GRID = Grid((3, 4, 5))
PHASES = torch.tensor([0, 1], dtype=torch.int32)


def draw_packed_field(colours):
    return pack_hermitian(draw_lane_field(16, GRID.sites, 2, colours, 0).float(), phases=PHASES)


def test_packing_keeps_hermitian_or_antihermitian_part(colours):
    matrices = from_lanes(draw_lane_field(16, GRID.sites, 2, colours, 0))
    expected = to_lanes((matrices + matrices.mH * torch.tensor([1, -1])[:, None, None]) / 2)
    packed = draw_packed_field(colours)
    assert compute_relative_error(compute_unpacked_reference(packed, phases=PHASES), expected) < 1e-6
    assert packed.norm().item() == pytest.approx(expected.norm().item(), rel=1e-5)


def test_packed_product_holds_anticommutator_and_commutator(colours):
    packed = draw_packed_field(colours)
    weights = torch.tensor([[0.0, 1, 1, 0, 0, 0, 0], [0, 1, -1, 0, 0, 0, 0]])
    actual = from_lanes(compute_unpacked_reference(apply_bilinear_kernel(packed, packed, weights), phases=PHASES))
    a, b = from_lanes(compute_unpacked_reference(packed)).unbind(2)
    assert compute_relative_error(actual, torch.stack([a @ b + b @ a, a @ b - b @ a], 2)) < 1e-5


def test_packed_convolution_equals_that_of_matrices(colours):
    packed = draw_packed_field(colours)
    links = draw_lane_field(16, GRID.sites, 3, colours, 1, unitary=True).float()
    unit = to_lanes(torch.eye(colours, dtype=torch.complex64).expand(16, GRID.sites, 1, -1, -1))
    weights = torch.randn(3, 15, generator=torch.Generator().manual_seed(2))
    options = {"grid": GRID, "displacement": (0, 0, 0), "axes": (0, 1, 2)}
    actual = compute_unpacked_reference(apply_convolution_kernel(packed, weights, links, unit, **options))
    expected = apply_convolution_kernel(compute_unpacked_reference(packed), weights, links, unit, **options)
    assert compute_relative_error(actual, expected) < 1e-5
