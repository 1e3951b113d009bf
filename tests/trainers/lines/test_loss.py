"""The loss of arXiv:2604.07226 and the whitening, on synthetic correlation matrices."""

import numpy as np
import pytest
import scipy.linalg
import torch

from wilsonzoo.schemas.recipe import Loss
from wilsonzoo.trainers.lines.initialization import compute_whitening
from wilsonzoo.trainers.lines.loss import (
    compute_gevp_eigenvalues,
    compute_orthogonality_loss,
    compute_time_weights,
    compute_total_loss,
)

ENERGIES = torch.tensor([0.6, 1.1, 1.1, 1.5], dtype=torch.float64)


def build_correlators(overlaps, t_max=3):
    return torch.stack([overlaps * (-ENERGIES * t).exp() @ overlaps.mH for t in range(t_max + 1)])


def draw_overlaps(operator_count, dtype=torch.complex128):
    return torch.randn(operator_count, len(ENERGIES), dtype=dtype, generator=torch.Generator().manual_seed(0))


def test_time_weights_match_paper():
    weights = compute_time_weights(19)
    assert weights.sum().item() == pytest.approx(19)
    assert weights[:6].sum().item() / 19 == pytest.approx(0.67, abs=0.005)


@pytest.mark.parametrize("t0", [0, 1])
@pytest.mark.parametrize("operator_count", [4, 6])
def test_eigenvalues_decay_with_energies_in_singular_basis(operator_count, t0):
    expected = (-torch.arange(1, 4 - t0)[:, None] * ENERGIES).exp()
    assert torch.allclose(
        compute_gevp_eigenvalues(build_correlators(draw_overlaps(operator_count)), t0)[:, :4], expected
    )


def test_total_loss_is_weighted_sum_of_levels():
    C = build_correlators(draw_overlaps(3), t_max=2)
    levels = [scipy.linalg.eigh(C[t], C[0], eigvals_only=True)[::-1] for t in (1, 2)]
    level_weights = np.exp(-0.6 * np.arange(3))
    expected_levels = -1.6 * levels[0] - 0.4 * levels[1]
    physical_loss = level_weights @ expected_levels / level_weights.sum()
    penalties = 2 * sum((C[0, i, i].real - 1) ** 2 for i in range(3)) + 3 * compute_orthogonality_loss(C[0])
    totals, level_losses = compute_total_loss(torch.stack([2 * C, C]), 0, Loss(regulator=2, orthogonality=3))
    assert [*level_losses[1].tolist(), totals[1].item()] == pytest.approx(
        [*expected_levels, physical_loss + penalties.item()]
    )
    assert compute_orthogonality_loss(torch.tensor([[4, 1j], [-1j, 1]])).item() == pytest.approx(0.25)


def test_gradient_is_correct_at_degenerate_levels():
    def compute_loss(amplitudes):
        return compute_total_loss(build_correlators(amplitudes), 0, Loss())[0]

    assert torch.autograd.gradcheck(compute_loss, draw_overlaps(4).requires_grad_())


def test_whitening_is_orthonormal_and_leaves_redundant_fields_small():
    gram = build_correlators(draw_overlaps(6, torch.float64), t_max=0)[0]
    W = compute_whitening(gram)
    assert torch.linalg.eigvalsh(W @ gram @ W.T).tolist() == pytest.approx([0, 0, 1, 1, 1, 1], abs=0.01)
