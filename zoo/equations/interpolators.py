"""The layers and the correlation matrix of arXiv:2604.07226, "Neural network interpolators for Wilson loops".

A field is a complex tensor `[t, site, channel, row, column]`. The elements `phi` transform like the straight Wilson
line `S` from x to x + r, which has one channel. `U` holds the spatial links, with U_μ in channel μ. A layer has one
matrix `weights` of shape `[output, term]`, whose last column is −b.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from wilsonzoo.grid import Displacement, Grid


def mix_channels(weights: Tensor, terms: Tensor) -> Tensor:
    """Return the field Σ_k w_ik terms_k(x), for `weights` of shape `[i, k]`."""
    return torch.einsum("ik,txkab->txiab", weights.to(terms.dtype), terms)


def subtract_traces(matrices: Tensor) -> Tensor:
    """Return the traceless parts of `matrices` `[…, row, column]`."""
    return matrices - matrices.diagonal(0, -2, -1).mean(-1, keepdim=True).expand(matrices.shape[:-1]).diag_embed()


def build_unit_field(like: Tensor) -> Tensor:
    """Return one channel of unit matrices on the sites of the field `like`. This is S at r = 0."""
    unit = torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
    return unit.expand(*like.shape[:2], 1, -1, -1)


def insert_along_line(loops: Tensor, weights: Tensor, U: Tensor, *, grid: Grid, axis: int, r: int) -> Tensor:
    """Eq. 8, mixed by the first layer: ψ_i(x) = Σ_l,p w_ilp S_l(x) F_p(x + l) S_l†(x), for l = 0…r.

    F are the closed `loops`, which in the paper are the plaquettes, and S_l is the line of l steps along `axis`.
    `weights` is `[i, (l, p)]` with p fastest. The elements of the paper are φ_i = ψ_i S.
    """
    link = U[:, :, axis, None]
    weights_by_position = weights.split([loops.shape[2]] * (r + 1), 1)
    psi = mix_channels(weights_by_position[r], loops)
    for position_weights in reversed(weights_by_position[:r]):
        psi = mix_channels(position_weights, loops) + link @ grid.shift(psi, axis, 1) @ link.mH
    return psi


def apply_linear_layer(phi: Tensor, weights: Tensor, S: Tensor) -> Tensor:
    """Eq. 9: φ'_i(x) = Σ_j w_ij φ_j(x) − b_i S(x). The columns of `weights` are j, then the bias."""
    return mix_channels(weights, torch.cat([phi, S], 2))


def apply_bilinear_layer(phi: Tensor, weights: Tensor, S: Tensor, *, factors: Tensor) -> Tensor:
    """Eq. 10: φ'_i(x) = Σ_j,k w_ijk f_j(x) S†(x) f_k(x) + Σ_j w̃_ij φ_j(x) − b_i S(x).

    In the paper the `factors` f are `phi` itself. The columns of `weights` are (j, k) with k fastest, then j, then
    the bias.
    """
    products = (factors @ S.mH)[:, :, :, None] @ factors[:, :, None, :]
    return apply_linear_layer(torch.cat([products.flatten(2, 3), phi], 2), weights, S)


def apply_convolution_layer(
    phi: Tensor,
    weights: Tensor,
    S: Tensor,
    U: Tensor,
    *,
    grid: Grid,
    r: Displacement,
    axes: Sequence[int],
    hop_length: int = 1,
) -> Tensor:
    """Eq. 11: φ'_i(x) = Σ_j,μ w_ijμ U_μ(x) φ_j(x + μ) U_−μ(x + μ + r) − b_i S(x), with U_−μ(x + μ) = U_μ†(x).

    μ is 0, then forward and backward along each of `axes`. The columns of `weights` are (μ, j) with j fastest, then
    the bias. The paper has `hop_length` = 1; otherwise `U` holds straight lines of that many links.
    """
    terms = [phi]
    for axis in axes:
        forward_link = U[:, :, axis, None]
        backward_link = grid.shift(forward_link, axis, -hop_length).mH
        for step, U_mu in ((hop_length, forward_link), (-hop_length, backward_link)):
            terms.append(U_mu @ grid.shift(phi, axis, step) @ grid.translate(U_mu, r).mH)
    return apply_linear_layer(torch.cat(terms, 2), weights, S)


def compute_correlation_matrix(phi: Tensor, near_links: Tensor, far_links: Tensor, t_max: int) -> Tensor:
    """Eq. 20 and Eq. 21: C_ij(s, t) = Σ_x tr[φ_i(x, s) T(x + r) φ_j†(x, s + t) T†(x)], for t = 0…`t_max`.

    T is the temporal Wilson line from the source time s to s + t, with time periodic. `near_links` and `far_links`
    are its links at x and at x + r, with one channel each. The result is `[s, t, i, j]` in complex128. Its mean over
    s, divided by the number of sites, is the paper's C_ij(t) on one configuration.
    """
    sinks = phi.to(torch.complex128).conj()
    sources = phi
    matrices = []
    for t in range(t_max + 1):
        if t > 0:
            sources = (near_links.mH @ sources @ far_links).roll(1, 0)
        by_sink_time = torch.einsum("sxiab,sxjab->sij", sources.to(sinks.dtype), sinks)
        matrices.append(by_sink_time.roll(-t, 0))
    return torch.stack(matrices, 1)
