"""Plaquettes, link traces and unitarity in float64, for links in file layout. Lanes are sites of a time slice."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.algebra import Matrix, compute_dot, compute_squared_norm, conjugate_row
from wilsonzoo.kernels.compiler.launch import Kernel, get_device_copy, uses_fused_kernels
from wilsonzoo.kernels.compiler.link_views import MatrixArray
from wilsonzoo.kernels.compiler.tracing import LANES, Value, parallel_range, serial_range
from wilsonzoo.kernels.compiler.views import LaneArray, LaneTable, WorkerArray
from wilsonzoo.kernels.compiler.workspace import allocate_per_worker
from wilsonzoo.kernels.layout import ceil_div

_MIN_SLICES_PER_WORKER = 4
_MAX_GPU_PART_COUNT = 128


class LinkStatistics(NamedTuple):
    """Means of Re tr / Nc. The plane (mu, nu) with mu < nu has the index nu (nu − 1) / 2 + mu."""

    by_time: Tensor
    """`[t, plane]`: the mean of the plaquettes that start on each time slice."""
    by_site: Tensor
    """`[site, plane]`: the mean over time of the plaquettes that start on each spatial site."""
    traces: Tensor
    """`[t, mu]`: the mean of the links."""
    defects: Tensor
    """`[t, mu]`: the maximum distance of a link from SU(Nc)."""


def _compute_squared_defect(U: Matrix) -> Value:
    """Return a squared distance of `U` from SU(Nc), where the first rows are orthonormal and determine the last."""
    leading_rows = Matrix(*U.rows[:-1])
    gram = leading_rows @ leading_rows.H
    for i, row in enumerate(gram):
        row[i].re = row[i].re - 1
    return compute_squared_norm(gram.entries + (U - U.reconstruct_last_row()).rows[-1])


@Kernel
def _accumulate_statistics(
    t: Value,
    links: MatrixArray,
    forward_sites: LaneTable,
    lane_mask: LaneArray,
    time_sums: LaneArray,
    site_sums: WorkerArray,
    link_sums: LaneArray,
) -> None:
    """Accumulate the time slice `t`. An item of `link_sums` is the sum of traces and the maximum squared defect."""
    part_count = time_sums.shape[1]
    for part in parallel_range(part_count):
        part_time_sums = time_sums.get_view(t, part)
        part_link_sums = link_sums.get_view(t, part)
        time_axis = links.shape[2] - 1
        for block in serial_range(forward_sites.shape[0], start=part, step=part_count):
            sites = forward_sites[block, time_axis]
            [weight] = lane_mask[block]
            for nu in serial_range(time_axis + 1):
                U = links.get_view(t).gather(sites, nu)
                trace, defect = part_link_sums[nu]
                part_link_sums[nu] = [
                    trace + U.compute_real_trace() * weight,
                    defect.maximum(_compute_squared_defect(U)),
                ]
                links_after_nu = links.get_view(t.where(nu < time_axis, (t + 1) % links.shape[0]))
                for mu in serial_range(nu):
                    U_mu = links.get_view(t).gather(sites, mu)
                    mu_nu_path = U_mu @ links.get_view(t).gather(forward_sites[block, mu], nu)
                    nu_mu_path = U @ links_after_nu.gather(forward_sites[block, nu], mu)
                    plaquette = compute_dot(mu_nu_path.entries, conjugate_row(nu_mu_path.entries)).re * weight
                    plane = nu * (nu - 1) // 2 + mu
                    part_time_sums[plane] = [part_time_sums[plane][0] + plaquette]
                    site_sums[block, plane] = [site_sums[block, plane][0] + plaquette]


@lru_cache(maxsize=4)
def _build_site_tables(grid: Grid) -> tuple[Tensor, Tensor]:
    """Return the spatial site of x + mu as `[block, mu, lane]`, and a mask `[block, 1, lane]` that is 0 for padding."""
    sites = torch.arange(ceil_div(grid.sites, LANES) * LANES).view(-1, 1, LANES)
    axes = range(len(grid.extents))
    unit_vectors = [tuple(int(mu == axis) for mu in axes) for axis in axes]
    shift_tables = [*map(grid.get_shift_table, unit_vectors), grid.get_site_indices()]
    return torch.cat([table[sites % grid.sites] for table in shift_tables], 1), (sites < grid.sites).double()


def compute_link_statistics(links: Tensor, grid: Grid) -> LinkStatistics:
    """Return the statistics, on the CPU, of complex `links` `[t, site, mu, row, column]` on any device."""
    slice_count, site_count, axis_count, colours, _ = links.shape
    forward_sites, lane_mask = _build_site_tables(grid)
    block_count = len(forward_sites)
    plane_count = math.comb(axis_count, 2)
    parts = 1 if uses_fused_kernels(links) else min(_MAX_GPU_PART_COUNT, block_count)
    time_sums = links.new_zeros(slice_count, parts, plane_count, 1, LANES, dtype=torch.float64)
    link_sums = links.new_zeros(slice_count, parts, axis_count, 2, LANES, dtype=torch.float64)
    site_sums = allocate_per_worker(
        links, slice_count, block_count, plane_count, 1, LANES, dtype=torch.float64, parts=parts, zero=True
    )
    lane_mask = get_device_copy(lane_mask, links.device)
    arguments = (torch.view_as_real(links), forward_sites, lane_mask, time_sums, site_sums, link_sums)
    _accumulate_statistics(slice_count, *arguments, grain_size=_MIN_SLICES_PER_WORKER, parts=parts)
    trace_sums, squared_defects = link_sums.unbind(3)
    return LinkStatistics(
        time_sums.sum((1, 3, 4)).cpu() / (site_count * colours),
        site_sums.sum((0, 3)).mT.flatten(0, 1)[:site_count].cpu() / (slice_count * colours),
        trace_sums.sum((1, 3)).cpu() / (site_count * colours),
        squared_defects.amax((1, 3)).cpu().sqrt(),
    )
