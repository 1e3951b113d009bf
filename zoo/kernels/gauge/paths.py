"""Weighted sums of products of links along paths: lines, plaquettes, clovers and staple sums.

A *step* is (channel of the link field, hop). A path is a tuple of steps, starting at the site where the result is
stored. A sum is a tuple of pairs (coefficient, path).
"""

from functools import lru_cache
from itertools import accumulate
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from wilsonzoo.equations.interpolators import build_unit_field, subtract_traces
from wilsonzoo.grid import Grid, Strides
from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import Value, Variable, parallel_range, run_if, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray
from wilsonzoo.kernels.gauge.projection import project_to_group, project_traced_matrices
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.kernels.operator import Operator

PathSteps = tuple[tuple[int, int], ...]
PathSum = tuple[tuple[float, PathSteps], ...]
PathProjection = Literal["project", "antihermitian", "traceless"] | None


def _compute_reference(
    links: Tensor,
    /,
    *,
    grid: Grid,
    sums: tuple[PathSum, ...],
    finish: PathProjection = None,
    at: Tensor | None = None,
    strides: Strides | None = None,
) -> Tensor:
    U = from_lanes(links)

    def multiply_links(steps: PathSteps) -> Tensor:
        if not steps:
            return build_unit_field(U)
        channel, hop = steps[0]
        index, is_backward = divmod(hop, 2)
        stride = strides[index] if strides else grid.build_displacement(index, 1)
        stride = tuple(-step for step in stride) if is_backward else stride
        link = grid.translate(U[:, :, channel, None], stride).mH if is_backward else U[:, :, channel, None]
        if len(steps) == 1:
            return link
        return link @ grid.translate(multiply_links(steps[1:]), stride)

    def sum_paths(path_sum: PathSum) -> Tensor:
        return torch.stack([coefficient * multiply_links(steps) for coefficient, steps in path_sum]).sum(0)

    M = torch.cat([sum_paths(path_sum) for path_sum in sums], 2)
    if at is not None:
        M = M[:, at.to(M.device)]
    if finish == "project":
        M = project_to_group(M)
    elif finish == "antihermitian":
        M = (M - M.mH) / 2
    elif finish == "traceless":
        M = subtract_traces(M)
    return to_lanes(M)


def load_hop_link(links: Field, neighbours: ScalarArray, site: Value, channel: Value, hop: Value) -> Matrix:
    """Return U(x) for a forward `hop` along μ, or U†(x − μ) for a backward one. U is `channel`, and x is `site`."""
    is_backward = hop & 1 > 0
    link_site = neighbours[site, hop].where(is_backward, site)
    links.prefetch_item(link_site + 1, channel)
    return links.get_view(link_site, channel).load_oriented(is_backward)


@Kernel
def _sum_paths(
    item: Value,
    links: Field,
    origins: ScalarArray,
    neighbours: ScalarArray,
    path_offsets: ScalarArray,
    step_offsets: ScalarArray,
    coefficients: ScalarArray,
    steps: ScalarArray,
    out: Field,
    *,
    finish: PathProjection,
) -> None:
    links = links.get_view(item // origins.shape[0])
    origin = origins[item % origins.shape[0]]

    def traverse_link(site: Variable[Value], step: Value) -> Matrix:
        """Return the link of `step`, and advance `site` along it."""
        link = load_hop_link(links, neighbours, site.value, steps[step, 0], steps[step, 1])
        site.value = neighbours[site.value, steps[step, 1]]
        return link

    for channel in parallel_range(out.shape[1]):
        total = Variable(Matrix.from_scalar(0, links.colours))
        for path in serial_range(path_offsets[channel + 1], start=path_offsets[channel]):
            site = Variable(origin)
            product = Variable(Matrix.from_scalar(1, links.colours))
            start = step_offsets[path]
            stop = step_offsets[path + 1]
            with run_if(start < stop):
                product.value = traverse_link(site, start)
            for step in serial_range(stop, start=start + 1):
                product.value = product.value @ traverse_link(site, step)
            total.value = total.value + product.value * coefficients[path]
        M = total.value
        if finish == "project":
            [M] = project_traced_matrices([M])
        elif finish == "antihermitian":
            M = (M - M.H) * 0.5
        elif finish == "traceless":
            M = M.subtract_trace()
        out[item, channel] = M


class _PathTables(NamedTuple):
    """Path sums in compressed sparse row form. Both offset tables end with the total count."""

    path_offsets: Tensor
    """The index of the first path of each sum."""
    step_offsets: Tensor
    """The index of the first step of each path."""
    coefficients: Tensor
    steps: Tensor


@lru_cache(maxsize=256)
def _build_path_tables(sums: tuple[PathSum, ...]) -> _PathTables:
    coefficients, paths = zip(*(term for path_sum in sums for term in path_sum), strict=True)
    return _PathTables(
        path_offsets=torch.tensor([0, *accumulate(map(len, sums))]),
        step_offsets=torch.tensor([0, *accumulate(map(len, paths))]),
        coefficients=torch.tensor(coefficients, dtype=torch.float32),
        steps=torch.tensor([step for path in paths for step in path], dtype=torch.int64).view(-1, 2),
    )


def _run_forward(
    links: Tensor,
    /,
    *,
    grid: Grid,
    sums: tuple[PathSum, ...],
    finish: PathProjection = None,
    at: Tensor | None = None,
    strides: Strides | None = None,
) -> Tensor:
    origins = grid.get_site_indices() if at is None else at
    out = allocate_tensor(len(links), len(origins), len(sums), *links.shape[3:], device=links.device)
    neighbours = grid.get_stride_table(strides) if strides else grid.get_neighbour_table()
    arguments = (links, origins, neighbours, *_build_path_tables(sums), out.flatten(0, 1))
    _sum_paths(len(links) * len(origins), *arguments, parts=len(sums), finish=finish)
    return out


compute_path_sums = Operator(_compute_reference, _run_forward)
"""Return a lane field with one channel for each of `sums`, from the lane field `links`.

`finish` selects the projection to SU(Nc), or the anti-Hermitian or traceless part. If `at` is a table of site indices,
the output has those sites only. With `strides`, the hops 2k and 2k + 1 go by ± `strides[k]`.
"""
