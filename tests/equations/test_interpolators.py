"""The equations on an off-axis displacement. `tests/lines/test_paper.py` checks whole networks along the axes."""

import pytest
import torch
from helpers import compute_relative_error, draw_gauge_field
from reference.lattice import compute_transporter

from wilsonzoo.equations.interpolators import apply_bilinear_layer, apply_convolution_layer, compute_correlation_matrix

FIELD = draw_gauge_field((3, 4, 2, 5), 3)
DISPLACEMENT = (1, 1, 0)
PATH = [(0, 1), (1, 1)]
OTHER_PATH = [(1, 1), (0, 1)]


def compute_path(directions):
    """Return the product of links along `directions` as `[t, site, 1, row, col]`."""
    return compute_transporter(FIELD.links, directions).flatten(1, 3)[:, :, None]


def reverse_path(directions):
    return [(axis, -sign) for axis, sign in reversed(directions)]


def test_convolution_terms_are_staples():
    phi = compute_path(OTHER_PATH)
    S = compute_path(PATH)
    actual = apply_convolution_layer(phi, torch.eye(4), S, FIELD.by_site(), grid=FIELD.grid, r=DISPLACEMENT, axes=[2])
    staples = [compute_path([(2, sign), *OTHER_PATH, (2, -sign)]) for sign in (1, -1)]
    assert compute_relative_error(actual, torch.cat([phi, *staples, S], 2)) < 1e-12


def test_bilinear_term_returns_along_reference_path():
    phi = compute_path(OTHER_PATH)
    S = compute_path(PATH)
    product = compute_path(OTHER_PATH + reverse_path(PATH) + OTHER_PATH)
    actual = apply_bilinear_layer(phi, torch.eye(3), S, factors=phi)
    assert compute_relative_error(actual, torch.cat([product, phi, S], 2)) < 1e-12


@pytest.mark.parametrize("t", range(3))
def test_correlation_matrix_sums_wilson_loops_by_source_time(t):
    phi = torch.cat([compute_path(PATH), compute_path(OTHER_PATH)], 2)
    links = compute_path([(3, 1)])
    C = compute_correlation_matrix(phi, links, FIELD.grid.translate(links, DISPLACEMENT), t_max=2)
    loops = compute_path(PATH + [(3, 1)] * t + reverse_path(OTHER_PATH) + [(3, -1)] * t)
    assert compute_relative_error(C[:, t, 0, 1], loops.diagonal(dim1=-2, dim2=-1).sum((1, 2, 3))) < 1e-12
