import numpy as np
import pytest
from analysis import synthetic

from wilsonzoo.analysis import Chain, compute_jackknife_mean, spectrum
from wilsonzoo.analysis.autocorrelation import choose_blocks, compute_autocorrelation
from wilsonzoo.analysis.inflation import compute_neighbour_correlation
from wilsonzoo.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def sample_series(rng, configuration_count, tau, series_count=1):
    values = rng.standard_normal((configuration_count, series_count))
    synthetic.apply_autocorrelation(values, np.full(configuration_count - 1, (2 * tau - 1) / (2 * tau + 1)))
    return values


def compute_blocking(values):
    return choose_blocks(values - values.mean(axis=0), Chain.from_lengths(len(values)))


@pytest.mark.parametrize(
    ("configuration_count", "tau", "blocks"), [(6000, 0.5, [30]), (6000, 5, [30]), (1500, 10, range(11, 29))]
)
def test_block_count_adapts_to_tau_int(rng, configuration_count, tau, blocks):
    blocking = compute_blocking(sample_series(rng, configuration_count, tau))
    assert abs(blocking.tau.value - tau) < 3 * blocking.tau.error
    assert blocking.blocks in blocks
    assert (blocking.widening, blocking.notes) == (1, ())


def test_autocorrelation_test_has_few_false_positives(rng):
    assert np.mean([compute_blocking(sample_series(rng, 30, 0.5, 16)).blocks < 30 for _ in range(100)]) < 0.07


@pytest.mark.parametrize(("configuration_count", "tau"), [(100, 3), (200, 8), (1000, 8)])
def test_errors_cover_mean_of_correlated_chain(rng, configuration_count, tau):
    pulls = []
    for values in sample_series(rng, configuration_count, tau, 300).T:
        blocking = compute_blocking(values[:, None])
        mean = compute_jackknife_mean(values, blocking.blocks)
        pulls.append(abs(mean.value) / (mean.error * blocking.widening))
    assert 0.57 < np.mean(np.less(pulls, 1)) < 0.76


def test_short_chain_inflates_errors_unless_blocks_are_explicit(rng):
    data = {1: synthetic.draw_good_operator(rng).sample(rng, 100, chain=0.85)}
    default = spectrum(data, t0=0, states=1)
    explicit = spectrum(data, t0=0, states=1, blocks=10)
    assert "too short" in default.notes[0]
    assert "too short" in explicit.notes[0]
    assert (default.blocks, explicit.widening) == (10, 1)
    assert default.widening > 1.1
    assert default.level(1).correlator[1].error == pytest.approx(
        default.widening * explicit.level(1).correlator[1].error
    )
    assert spectrum(data, t0=0, states=1, blocks=50).blocks == 50


def test_autocorrelation_excludes_pairs_across_streams(rng):
    values = rng.standard_normal((14, 1))
    pairs = [
        [a * b for x in (values[:10, 0], values[10:, 0]) for a, b in zip(x, x[lag:], strict=False)] for lag in range(6)
    ]
    expected = np.array([np.mean(products) for products in pairs])
    assert compute_autocorrelation(values, Chain.from_lengths(10, 4))[:, 0] == pytest.approx(expected / expected[0])


def test_blocks_do_not_span_streams():
    chain = Chain.from_lengths(7, 1, 22)
    assert chain.compute_block_sizes(6) == [[7], [1], [5, 6, 5, 6]]
    assert chain.compute_block_sizes(2) == [[7], [1], [22]]
    assert compute_neighbour_correlation(compute_jackknife_mean(np.arange(30.0)[:, None], 3, chain)) == 0
    with pytest.raises(InputError, match="3 streams need"):
        choose_blocks(np.zeros((30, 1)), chain, 2)


def test_tau_int_includes_reweighting(rng):
    """Only the configurations of the second half, which are correlated, have any weight."""
    theory = synthetic.draw_good_operator(rng)
    halves = theory.sample(rng, 1000, noise=2e-2), theory.sample(rng, 1000, noise=1e-3, chain=0.8)
    chains = Chain.from_lengths(2000), Chain.from_lengths(2000, weights=np.repeat([0, 1], 1000))
    plain, weighted = (spectrum({1: np.concatenate(halves)}, t0=0, states=1, chain=chain).tau_int for chain in chains)
    assert plain.value < 0.7
    assert weighted.value > 3
