"""The multi-state loss of arXiv:2604.07226, as a function of the correlation matrices C[…, t, i, j]."""

import torch
from torch import Tensor

from wilsonzoo.schemas.recipe import Loss

_SINGULAR_THRESHOLD = 1e-9
"""Eigenvalues of C(0) below this fraction of the largest are rounding errors."""

_UNRESOLVED_THRESHOLD = 0.02
"""Directions that have decayed by t0 to this fraction of the slowest one are noise on a single configuration."""


def compute_time_weights(t_max: int) -> Tensor:
    """Eq. 18: W_t = 6 (t_max − t + 1)² / ((1 + t_max)(1 + 2 t_max)) for t = 1…t_max, with Σ_t W_t = t_max."""
    return 6 * torch.arange(t_max, 0, -1, dtype=torch.float64) ** 2 / ((1 + t_max) * (1 + 2 * t_max))


def compute_orthonormal_basis(matrix: Tensor, threshold: float) -> Tensor:
    """Return columns v with v† `matrix` v = 1, for eigenvalues above `threshold` times the largest, and else zero."""
    values, vectors = torch.linalg.eigh(matrix)
    basis: Tensor = vectors * values.rsqrt().where(values > threshold * values[..., -1:].abs(), 0)[..., None, :]
    return basis


def compute_gevp_eigenvalues(C: Tensor, t0: int) -> Tensor:
    """Eq. 22: the eigenvalues of C(t) v_n = λ_n(t, t0) C(t0) v_n, for `C` of shape `[…, t, i, j]`.

    The result is `[…, t − t0 − 1, n]`, largest first, and zero for directions that are not resolved.
    Only eigenvalues are differentiated: the derivative of eigenvectors diverges at a doublet.
    """
    C = (C + C.mH) / 2
    with torch.no_grad():
        basis = compute_orthonormal_basis(C[..., :1, :, :], _SINGULAR_THRESHOLD)
        if t0:
            basis = basis @ compute_orthonormal_basis(basis.mH @ C[..., t0, None, :, :] @ basis, _UNRESOLVED_THRESHOLD)
    reference, later_matrices = (basis.mH @ C[..., t0:, :, :] @ basis).tensor_split([1], -3)
    inverse = torch.linalg.inv(torch.linalg.cholesky(reference + torch.diag_embed(~basis.any(-2))))
    eigenvalues: Tensor = torch.linalg.eigvalsh(inverse @ later_matrices @ inverse.mH).flip(-1)
    return eigenvalues


def compute_level_losses(eigenvalues: Tensor) -> Tensor:
    """Eq. 16 for each level: L_phys,n = −Σ_t W_t λ_n(t), from `eigenvalues` `[…, t, n]` to `[…, n]`."""
    return -compute_time_weights(eigenvalues.shape[-2]) @ eigenvalues


def average_level_losses(level_losses: Tensor, state_decay: float) -> Tensor:
    """Return the mean of `level_losses` `[…, n]` over n, with weights ∝ exp(−`state_decay` · n)."""
    return level_losses @ (-state_decay * torch.arange(level_losses.shape[-1], dtype=torch.float64)).softmax(0)


def compute_regulator_loss(C0: Tensor) -> Tensor:
    """Eq. 17 with N = 1 and without its weight: L_reg = Σ_i (C_ii(0) − 1)², for `C0` of shape `[…, i, j]`."""
    return (C0.diagonal(0, -2, -1).real - 1).square().sum(-1)


def compute_orthogonality_loss(C0: Tensor) -> Tensor:
    """Eq. 23: L_ortho = Σ_i>j |C_ij(0)|² / (C_ii(0) C_jj(0)), for `C0` of shape `[…, i, j]`."""
    norms = C0.diagonal(0, -2, -1).real
    return ((C0 * C0.conj()).real / (norms[..., None] * norms[..., None, :])).tril(-1).sum((-2, -1))


def compute_total_loss(C: Tensor, t0: int, settings: Loss) -> tuple[Tensor, Tensor]:
    """Eq. 19 for one channel: L = L_phys + L_reg + L_ortho as `[…]`, and L_phys of each level as `[…, n]`."""
    level_losses = compute_level_losses(compute_gevp_eigenvalues(C, t0))
    C0 = C[..., 0, :, :]
    regulator_loss = settings.regulator * compute_regulator_loss(C0)
    penalties = regulator_loss + settings.orthogonality * compute_orthogonality_loss(C0)
    return average_level_losses(level_losses, settings.state_decay) + penalties, level_losses
