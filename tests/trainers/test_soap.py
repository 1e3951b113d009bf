import pytest
import torch

from wilsonzoo.trainers.soap import Soap

STEP_COUNT = 200


def fit_nearly_parallel_terms(optimiser_class, dtype, seed):
    """Return the relative error of the fitted matrix, and the largest RMS step in units of the learning rate."""
    generator = torch.Generator().manual_seed(seed)
    deviations = torch.randn(12, 64, dtype=dtype, generator=generator)
    common_term = torch.randn(1, 64, dtype=dtype, generator=generator)
    target = torch.randn(3, 12, dtype=dtype, generator=generator)
    terms = common_term + 0.02 * deviations
    parameter = torch.zeros_like(target, requires_grad=True)
    optimiser = optimiser_class([parameter], weight_decay=0)
    max_step = 0.0
    for step in range(STEP_COUNT):
        learning_rate = 0.05 * (1 - step / STEP_COUNT)
        optimiser.param_groups[0]["lr"] = learning_rate
        optimiser.zero_grad()
        ((parameter - target) @ terms).abs().square().mean().backward()
        previous = parameter.detach().clone()
        optimiser.step()
        max_step = max(max_step, (parameter - previous).abs().square().mean().sqrt().item() / learning_rate)
    return ((parameter - target).norm() / target.norm()).item(), max_step


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_soap_converges_with_bounded_steps(dtype):
    for seed in range(30):
        relative_error, max_step = fit_nearly_parallel_terms(Soap, dtype, seed)
        assert relative_error < 0.15, seed
        assert max_step < 2.35, seed


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_adamw_does_not_converge_on_nearly_parallel_terms(dtype):
    relative_error, _ = fit_nearly_parallel_terms(torch.optim.AdamW, dtype, seed=0)
    assert relative_error > 0.3


def test_soap_without_bases_equals_adamw_delayed_by_one_step():
    gradients = torch.randn(40, 3, 4, generator=torch.Generator().manual_seed(1))
    actual = torch.ones(3, 4)
    expected = torch.ones(3, 4)
    options = {"weight_decay": 0.1, "betas": (0.8, 0.95), "eps": 1e-3}
    for parameter, optimiser, sequence in (
        (actual, Soap([actual], max_basis_size=0, **options), gradients),
        (expected, torch.optim.AdamW([expected], **options), gradients[1:]),
    ):
        optimiser.param_groups[0]["lr"] = 0.1
        for gradient in sequence:
            parameter.grad = gradient
            optimiser.step()
    torch.testing.assert_close(actual, expected)


def test_default_max_ratio_is_attained_by_adam():
    """Gradients that grow by β₂/β₁ in each step maximise |m|/√v, by the Cauchy–Schwarz inequality."""
    parameter = torch.zeros(1, dtype=torch.float64)
    soap = Soap([parameter], weight_decay=0)
    beta1, beta2 = soap.betas
    adam = torch.optim.Adam([parameter], lr=1, betas=soap.betas, eps=0)
    for step in range(1000):
        parameter.zero_()
        parameter.grad = torch.full_like(parameter, (beta2 / beta1) ** step)
        adam.step()
    assert soap.max_ratio - 0.01 < -parameter.item() < soap.max_ratio
