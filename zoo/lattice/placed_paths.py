"""Paths along any axes at every site of a periodic lattice, on links `[site, channel, component]` of `link_rows`."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from wilsonzoo.kernels.observables.link_rows import (
    GROUP_SIZES,
    SUM_SIZES,
    count_row_colours,
    orthonormalise_rows,
)
from wilsonzoo.kernels.observables.placements import Placements, Plane, integrate_placed_links, sum_paths_at_origins
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.geometry import build_frame
from wilsonzoo.lattice.paths import Direction, list_directions, reverse_direction

FORWARD = (0, 1)
BACKWARD = (0, -1)
MAX_BATCH_SITE_COUNT = 2**15
"""Limits the memory of intermediate results for each link."""


def extract_link_rows(field: GaugeField, prototype: Tensor) -> Tensor:
    """Return the reunitarised links of `field`, in the dtype and on the device of `prototype`."""
    rows = torch.view_as_real(field.links[..., :-1, :].resolve_conj()).to(prototype)
    return orthonormalise_rows(rows.reshape(-1, len(field.dims), GROUP_SIZES[field.colours]))


@lru_cache(maxsize=8)
def build_site_placements(dims: tuple[int, ...], planes: tuple[Plane, ...], stride: int = 1) -> Placements:
    """Return `planes` placed at each site of `dims` whose coordinates are multiples of `stride`, in site order."""
    origins = torch.cartesian_prod(*(torch.arange(0, extent, stride, dtype=torch.int32) for extent in reversed(dims)))
    return Placements(dims, planes, origins.flip(1))


def build_link_placements(dims: tuple[int, ...]) -> Placements:
    """Return a placement for each link: at each site, with the shape's axis 0 along each direction in turn."""
    return build_site_placements(dims, tuple(build_frame(mu, len(dims)) for mu in range(len(dims))))


def build_path_rows(
    dimensions: int,
    directions: Sequence[Direction],
    link_sets: Sequence[int] | None = None,
    lengths: Sequence[int] | None = None,
) -> list[list[int]]:
    """Return the descriptors of the path from the origin along `directions`.

    `link_sets` has, for each step, the index of the set of links that it uses, by default 0. `lengths` has the number
    of lattice spacings that such a link spans, by default 1.
    """
    position = [0] * dimensions
    rows = []
    for step, (axis, sign) in enumerate(directions):
        distance = sign * (lengths[step] if lengths else 1)
        position[axis] += min(distance, 0)
        rows.append([axis + dimensions * (link_sets[step] if link_sets else 0), sign < 0, *position])
        position[axis] += max(distance, 0)
    return rows


def sum_paths(links: Tensor, placements: Placements, paths: Sequence[Sequence[Direction]]) -> Tensor:
    """Return the sum of `paths`, which have equal lengths, as `[plane, origin, component]`."""
    table = torch.tensor([build_path_rows(len(placements.dims), path) for path in paths])
    return sum_paths_at_origins(links, placements=placements, paths=table)


def compute_thin_and_multihit_links(links: Tensor, dims: tuple[int, ...], beta: float) -> Tensor:
    """Return two sets of links: `links`, and their exact means at fixed staples under the Wilson action at `beta`."""
    dimensions = len(dims)
    sides = list_directions(range(1, dimensions))
    staples = torch.tensor([build_path_rows(dimensions, [side, FORWARD, reverse_direction(side)]) for side in sides])
    [link] = torch.tensor(build_path_rows(dimensions, [FORWARD]))
    result = links.new_empty(len(links), 2, dimensions, SUM_SIZES[count_row_colours(links.shape[-1])])
    batches = build_link_placements(dims).split(MAX_BATCH_SITE_COUNT)
    for placements, part in zip(batches, result.split(MAX_BATCH_SITE_COUNT), strict=True):
        part.copy_(integrate_placed_links(links, placements, link, staples, beta).permute(1, 2, 0, 3))
    return result.flatten(1, 2)
