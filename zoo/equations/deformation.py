"""The deformed observable of arXiv:2309.00600, extended from SU(2) to SU(3).

Links are complex tensors `[…, link, Nc, Nc]`, and are shifted to Ũ = exp(−L) U exp(−R) with real, diagonal and
traceless L and R. The shifts `delta` have Δ_1 = L + R and Δ_2 = L − R along their first axis, for one Cartan generator
after the other. In SU(2) that is Eq. 6, Eq. 8 and Eq. 9, which shift the Bronzan angles φ_i to φ_i + iΔ_i.

Shifts can damp only one diagonal element of the loop, so each element of the trace has its own *contour*: the same
shifts, with the colours permuted cyclically. In SU(2) the second contour gives the complex conjugate, and is omitted.
"""

import math
from functools import reduce
from itertools import product

import torch
from torch import Tensor

CARTAN_GENERATORS = {2: [[1, -1]], 3: [[1, -0.5, -0.5], [0, math.sqrt(0.75), -math.sqrt(0.75)]]}
"""The diagonals of the generators for each Nc. These are part of the function of every stored shift field."""

type TermIndices = list[tuple[int, ...]]
"""For each term of the trace of a plaquette, the colour index at its four corners."""


def count_contours(colours: int) -> int:
    """Return the number of contours, which is also that of the diagonal elements of a plaquette that are summed."""
    return 1 if colours == 2 else colours


def list_term_indices(colours: int, *, has_unit_sides: bool = False) -> TermIndices:
    """Return the terms of tr P. With `has_unit_sides`, only those that are not zero if U2 and U4 are 1."""
    indices = product(range(count_contours(colours)), *[range(colours)] * 3)
    return [(i, j, k, m) for i, j, k, m in indices if not has_unit_sides or (j, m) == (k, i)]


def compute_tree_transporters(tree_links: Tensor, parents: Tensor) -> Tensor:
    """Eq. 11, for any maximal tree: the g(x) for which g(x) U_μ(x) g†(x + μ) = 1 on each link of the tree.

    Site 0 is the root. `tree_links[…, k, :, :]` leads from site `parents[k]` to site k + 1. The result is
    `[…, site, Nc, Nc]`: the product of the links from the root to each site.
    """
    unit = torch.eye(tree_links.shape[-1], dtype=tree_links.dtype, device=tree_links.device)
    g = torch.cat([unit.expand_as(tree_links[..., :1, :, :]), tree_links], -3)
    ancestors = torch.cat([parents.new_zeros(1), parents])
    for _ in range(len(parents).bit_length()):  # Each iteration doubles the length of the products.
        g = g[..., ancestors, :, :] @ g
        ancestors = ancestors[ancestors]
    return g


def compute_side_shifts(delta: Tensor) -> tuple[Tensor, Tensor]:
    """Return the diagonals of L and R as `[…, colour]`, for `delta` of shape `[2 (Nc − 1), …]`."""
    generators = delta.new_tensor(CARTAN_GENERATORS[len(delta) // 2 + 1])
    delta_1, delta_2 = (torch.tensordot(delta[k::2], generators, ([0], [0])) for k in range(2))
    return (delta_1 + delta_2) / 2, (delta_1 - delta_2) / 2


def compute_link_factors(L: Tensor, R: Tensor, is_backward: Tensor) -> Tensor:
    """Eq. 8 and Eq. 9: the real factors `[link, Nc, Nc]` that map each entry of U to that of Ũ.

    `L` and `R` are `[link, colour]`. Where `is_backward` is true, the factors map U⁻¹ to Ũ⁻¹.
    """
    exponents = L[:, :, None] + R[:, None, :]
    return torch.where(is_backward[:, None, None], exponents.mT, -exponents).exp()


def compute_corner_shifts(L: Tensor, R: Tensor) -> Tensor:
    """Return c as `[plaquette, corner, colour]`, where the shifts of two links meet at a corner as exp(c).

    `L` and `R` are `[side, plaquette, colour]`, for the sides of P = U1 U2 U3⁻¹ U4⁻¹.
    """
    return torch.stack([L[3] - L[0], -R[0] - L[1], R[2] - R[1], L[2] + R[3]], 1)


def compute_term_exponents(corner_shifts: Tensor, indices: TermIndices) -> Tensor:
    """Return x = c0_i + c1_j + c2_k + c3_m as `[plaquette, term]`, for the terms with these `indices`."""
    selection = torch.nn.functional.one_hot(torch.tensor(indices), corner_shifts.shape[-1])
    return corner_shifts.flatten(1) @ selection.flatten(1).T.to(corner_shifts)


def compute_action_change(plaquette_links: Tensor, corner_shifts: Tensor) -> Tensor:
    """Eq. 5: (−S(Ũ) + S(U)) / β = Σ_P (tr P̃ + tr P̃⁻¹ − 2 Re tr P) / 2Nc = Σ_P,T Re T (cosh x − 1) + i Im T sinh x.

    T are the terms of tr P / Nc, and x their exponents. This form loses no digits for small shifts.
    `plaquette_links` is `[…, plaquette, side, Nc, Nc]`, and the result is complex `[…]`.
    """
    U1, U2, U3, U4 = plaquette_links.unbind(-3)
    colours = U1.shape[-1]
    indices = list_term_indices(colours)
    terms = [U1[..., i, j] * U2[..., j, k] * (U3[..., m, k] * U4[..., i, m]).conj() for i, j, k, m in indices]
    T = torch.stack(terms, -1) / count_contours(colours)
    x = compute_term_exponents(corner_shifts, indices)
    return torch.complex((T.real * 2 * (x / 2).sinh() ** 2).sum((-2, -1)), (T.imag * x.sinh()).sum((-2, -1)))


def compute_loop_element(loop_links: Tensor) -> Tensor:
    """Return the observable O: the (1,1) element of the ordered product of `loop_links` `[…, step, Nc, Nc]`."""
    return reduce(torch.matmul, loop_links.unbind(-3))[..., 0, 0]


def compute_deformed_observable(deformed_loop: Tensor, log_weight: Tensor) -> Tensor:
    """Eq. 10: Q = O(Ũ) exp(−S(Ũ) + S(U)), from O(Ũ) as `deformed_loop` and the exponent as `log_weight`."""
    return deformed_loop * log_weight.exp()
