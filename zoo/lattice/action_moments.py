"""The sums over links with which `shifts.action` tests the action by Schwinger–Dyson identities.

Derivatives are with respect to one link, along generators iλ_a with tr λ_a λ_b = 2 δ_ab. A closed path M that starts
with that link has the value p = Re tr M / Nc, the gradient −Im tr(λ_a M) / Nc, and −∇²p = 2 (Nc² − 1) p / Nc.
"""

import math
from functools import lru_cache
from itertools import combinations

import torch
from torch import Tensor

from wilsonzoo.kernels.observables.link_rows import SUM_SIZES, count_row_colours, unpack_rows
from wilsonzoo.kernels.observables.placements import Placements
from wilsonzoo.kernels.operator import disable_tf32
from wilsonzoo.lattice.paths import Direction, list_directions, reverse_direction
from wilsonzoo.lattice.placed_paths import BACKWARD, FORWARD, MAX_BATCH_SITE_COUNT, build_link_placements, sum_paths


def compute_action_moments(links: Tensor, dims: tuple[int, ...]) -> Tensor:
    """Return Σ m mᵀ over `links`, for m = (1, −∇²f_k …, ∇f_k · ∇f_0 …).

    The f_k are the sums of all plaquettes, of all 1×2 rectangles, of the squared plaquettes, and for each axis but
    the last of the plaquettes that do not extend along it.
    """
    batches = build_link_placements(dims).split(MAX_BATCH_SITE_COUNT)
    return torch.stack([_sum_batch_moments(links, placements) for placements in batches]).sum(0)


@disable_tf32()
def _sum_batch_moments(links: Tensor, placements: Placements) -> Tensor:
    dimensions = len(placements.dims)
    colours = count_row_colours(links.shape[-1])
    projection = _build_projection(colours).to(links)
    sides = list_directions(range(1, dimensions))
    plaquettes = torch.stack(
        [
            sum_paths(links, placements, [[FORWARD, side, BACKWARD, reverse_direction(side)]]) @ projection
            for side in sides
        ]
    )
    rectangles = sum_paths(links, placements, [path for side in sides for path in _list_rectangles(side)]) @ projection
    if min(placements.dims) <= 2:  # On an extent of 2, both ends of a rectangle are the same link.
        rectangles = torch.zeros_like(rectangles)
    P, gradients = plaquettes[..., 0], plaquettes[..., 1:]
    force = gradients.sum(0)
    slopes = (gradients * force).sum(-1)
    excludes_axis = torch.tensor(
        [
            [[axis not in (plane[0], plane[side]) for plane in placements.planes] for side, _ in sides]
            for axis in range(dimensions - 1)
        ],
        device=links.device,
    )

    def list_terms(linear: Tensor, rectangle: Tensor, squared: Tensor) -> list[Tensor]:
        return [
            linear.sum(0),
            rectangle,
            squared.sum(0),
            *((linear * mask[..., None]).sum(0) for mask in excludes_axis),
        ]

    casimir = 2 * (colours**2 - 1) / colours
    squared_laplacians = 2 * (casimir * P * P - gradients.square().sum(-1))
    laplacians = list_terms(casimir * P, casimir * rectangles[..., 0], squared_laplacians)
    products = list_terms(slopes, (force * rectangles[..., 1:]).sum(-1), 2 * P * slopes)
    m = torch.stack([torch.ones_like(P[0]), *laplacians, *products]).flatten(1).double()
    return m @ m.T


def _list_rectangles(side: Direction) -> list[list[Direction]]:
    """Return the three rectangles that start with the link along axis 0, and extend towards `side`."""
    back = reverse_direction(side)
    return [
        [FORWARD, side, side, BACKWARD, back, back],
        [FORWARD, FORWARD, side, BACKWARD, BACKWARD, back],
        [FORWARD, side, BACKWARD, BACKWARD, back, FORWARD],
    ]


@lru_cache(maxsize=2)
def _build_projection(colours: int) -> Tensor:
    """Return the matrix from the components of a sum of closed paths to its value and its gradient."""
    unit = torch.eye(colours, dtype=torch.complex128)
    generators = [torch.diag(unit[:k].sum(0) - k * unit[k]) * math.sqrt(2 / (k * (k + 1))) for k in range(1, colours)]
    for i, j in combinations(range(colours), 2):
        entries = (phase * torch.outer(unit[i], unit[j]) for phase in (1, 1j))
        generators += [entry + entry.mH for entry in entries]
    M = unpack_rows(torch.eye(SUM_SIZES[colours], dtype=torch.float64))
    return torch.einsum("aij,cji->ca", torch.cat([unit[None], 1j * torch.stack(generators)]), M).real / colours
