import numpy as np
import pytest
from analysis.synthetic import apply_autocorrelation

from wilsonzoo.analysis import compute_jackknife_mean
from wilsonzoo.analysis.inflation import compute_neighbour_correlation
from wilsonzoo.errors import InputError


def test_mean_error_equals_standard_error_of_blocks():
    data = np.random.default_rng(0).standard_normal((90, 4))
    means = data.reshape(30, 3, 4).mean(axis=1)
    assert compute_jackknife_mean(data, 30).error == pytest.approx(means.std(axis=0, ddof=1) / np.sqrt(30))


@pytest.mark.parametrize("configuration_count", [2, 7, 31, 45, 59, 100])
def test_unequal_blocks_give_unbiased_variance(configuration_count):
    # For independent data the expected variance is the sum of those of the unit vectors.
    mean = compute_jackknife_mean(np.eye(configuration_count), 30)
    assert sum(mean.sizes) == configuration_count
    assert mean.value == pytest.approx(1 / configuration_count)
    assert mean.variance.sum() == pytest.approx(1 / configuration_count)


def test_single_configuration_has_nan_error():
    mean = compute_jackknife_mean(np.array([[2.0]]), 30)
    assert mean.value == 2
    assert np.isnan(mean.error)


def test_difference_has_paired_error():
    common, extra = np.random.default_rng(1).standard_normal((2, 50, 3))
    difference = compute_jackknife_mean(common + 0.01 * extra, 30)[1] - compute_jackknife_mean(common, 30)[1]
    assert difference.error == pytest.approx(0.01 * compute_jackknife_mean(extra, 30).error[1])


def test_difference_rejects_mismatched_samples():
    data = np.ones((30, 30))
    with pytest.raises(InputError, match="same configurations"):
        compute_jackknife_mean(data, 30) - compute_jackknife_mean(data[1:], 30)
    with pytest.raises(InputError, match="shape"):
        compute_jackknife_mean(data, 30) - compute_jackknife_mean(data, 30)[0]


@pytest.mark.parametrize("rho", [0.0, 0.3, 0.6])
def test_neighbour_correlation_is_unbiased_on_short_chain(rho):
    chains = np.random.default_rng(2).standard_normal((25, 4000))
    apply_autocorrelation(chains, np.full(24, rho))
    assert compute_neighbour_correlation(compute_jackknife_mean(chains, 30)) == pytest.approx(rho, abs=0.04)
