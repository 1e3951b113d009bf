"""Coulomb gauge, as an operator: g†(x) g(x + r), where g fixes the gauge of a time slice.

The Gribov copy that a slice converges to depends on the initial g. That is therefore built covariantly from the slice's
links, and each slice stops independently: g†(x) g(x + r) is covariant, and independent of the other slices.
"""

import torch
from torch import Tensor

from wilsonzoo.errors import InputError
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.allocator import allocate_like
from wilsonzoo.kernels.gauge.gauge_fixing import (
    build_pure_gauge_links,
    compute_gauge_violation,
    compute_tree_frame,
    overrelax_frame,
)
from wilsonzoo.kernels.gauge.paths import compute_path_sums
from wilsonzoo.kernels.layout import create_slice_scalars, from_lanes, to_lanes
from wilsonzoo.lattice.paths import build_plaquette, to_path_sum

SWEEPS_PER_TEST = 20
MAX_TESTS_PER_EXTENT = 25
"""At β = 6.0, θ = 1e-10 takes one or two tests for each site of the longest extent."""


def compute_coulomb_links(links: Tensor, grid: Grid, tolerance: float) -> Tensor:
    """Return the links g†(x) g(x + μ), whose straight lines are the operator, from a lane field of spatial `links`."""
    return build_pure_gauge_links(compute_coulomb_frame(links, grid, tolerance), grid)


def compute_coulomb_frame(links: Tensor, grid: Grid, tolerance: float) -> Tensor:
    """Return the g that reduces θ = ⟨tr (∂·A)²⟩ / Nc of `links` to `tolerance` on each slice, by overrelaxation."""
    if links.is_cpu and len(links) > 1:  # One block at a time stays in the cache.
        return torch.cat([compute_coulomb_frame(block, grid, tolerance) for block in links.split(1)])
    links = links.contiguous()
    max_extent = max(grid.extents)
    frame = compute_tree_frame(links, grid, _compute_root_frame(links, grid))
    rows = allocate_like(links[:, :, :, :-1]).copy_(links[:, :, :, :-1])
    omegas = create_slice_scalars(links, 2 / (1 + 0.5 / max_extent))
    for _ in range(MAX_TESTS_PER_EXTENT * max_extent):
        for _ in range(SWEEPS_PER_TEST):
            overrelax_frame(frame, rows, grid, omegas)
        theta = compute_gauge_violation(frame, rows, grid)
        omegas.masked_fill_(theta <= tolerance, 0)
        if (max_theta := theta.max().item()) <= tolerance:
            return frame
    raise InputError(
        f"Coulomb gauge fixing does not converge: θ = {max_theta:.1e} after"
        f" {MAX_TESTS_PER_EXTENT * max_extent * SWEEPS_PER_TEST} sweeps. Choose a tolerance above {tolerance:g}"
    )


def _compute_root_frame(links: Tensor, grid: Grid) -> Tensor:
    """Return g at site 0: the colour basis in which a plaquette of `links` at that site is diagonal.

    That leaves diagonal phases free, which commute with every operation of a sweep, including Gram–Schmidt.
    """
    strength = compute_path_sums(
        links, grid=grid, sums=(to_path_sum(build_plaquette((0, 1), (1, 1))),), finish="antihermitian"
    )
    basis = torch.linalg.eigh(from_lanes(strength[:, :1].cpu().double()) * 1j).eigenvectors.mH
    determinant = torch.linalg.det(basis)[..., None, None]
    return to_lanes(basis / determinant ** (1 / links.shape[3]), links.shape[-1]).to(links)
