import numpy as np
import pytest
from analysis import synthetic

from wilsonzoo.analysis import compute_jackknife_mean
from wilsonzoo.analysis.inflation import (
    compute_blocking_inflation,
    compute_energy_inflation,
    compute_neighbour_inflation,
)


@pytest.mark.parametrize(
    ("rho", "min_significance", "expected"),
    [(-0.3, 0, 1), (0.0, 0, 1), (0.2, 0, 1.5**0.5), (0.39, 2, 1), (0.6, 2, 2), (0.49, 2.5, 1), (1.1, 2, 39**0.5)],
)
def test_neighbour_inflation_applies_threshold_and_clipping(rho, min_significance, expected):
    assert compute_neighbour_inflation(rho, 25, min_significance=min_significance) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rho", "configuration_count", "expected"), [(0.2, 25, 1.5**0.5), (0.05, 100, 1), (0.675, 100, 2)]
)
def test_energy_inflation_shrinks_correlation_of_long_blocks(rho, configuration_count, expected):
    assert compute_energy_inflation(rho, 25, configuration_count) == pytest.approx(expected)


def test_blocking_inflation_restores_error_of_mean():
    tau = 8
    chains = np.random.default_rng(0).standard_normal((100, 4000))
    synthetic.apply_autocorrelation(chains, np.full(99, (2 * tau - 1) / (2 * tau + 1)))
    means = compute_jackknife_mean(chains, 10)
    expected = np.sqrt(np.mean(means.value**2) / np.mean(means.variance))
    assert compute_blocking_inflation(tau, 100, 10) == pytest.approx(expected, rel=0.04)


def test_derived_quantities_inherit_largest_inflation():
    plain = compute_jackknife_mean(np.random.default_rng(1).standard_normal((30, 2)), 10)
    inflated = plain.inflate_errors(1.5).inflate_errors(1.2)
    assert inflated.error == pytest.approx(plain.error)
    assert inflated[0].inflated_error == pytest.approx(1.5 * plain.error[0])
    assert inflated.with_values(2 * inflated.values).inflated_deviations == pytest.approx(3 * plain.deviations)
    assert (plain - inflated).inflation == 1.5
