import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import build_run

from wilsonzoo.analysis.jackknife import compute_jackknife_mean
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.comparison import compare_mass, compare_runs
from wilsonzoo.runs.weights import replace_weights


@pytest.fixture
def rng():
    return np.random.default_rng(4)


@pytest.mark.parametrize(("wilson_beta", "expected_t0"), [(6.0, 0), (None, 1)])
@pytest.mark.parametrize("configuration_count", [2, 4])
def test_equivalent_bases_rarely_differ_significantly(rng, configuration_count, wilson_beta, expected_t0):
    """The larger basis has more noise to fit, which must not make it win."""
    comparisons = []
    for _ in range(200):
        large = synthetic.draw_smearing_basis(rng, 6)
        small = synthetic.Theory(large.energies, large.overlaps[:, :1], np.eye(1))
        runs = {
            name: build_run(theory.sample(rng, configuration_count, 2, 2e-3)[:, None], wilson_beta=wilson_beta)
            for name, theory in (("small", small), ("large", large))
        }
        result = compare_runs(runs, "small")
        assert result.t0 == expected_t0
        comparisons.append(result.mean_masses["large"])
    assert np.mean([comparison.significant for comparison in comparisons]) < 0.1
    values, errors = np.transpose([comparison.difference for comparison in comparisons])
    assert abs(values.mean()) < 0.35 * errors.mean()


@pytest.mark.parametrize(("inflation", "expected_significant"), [(1.0, True), (2.0, False)])
def test_significance_uses_inflated_paired_error(inflation, expected_significant):
    """Student's threshold is 3.18σ for 4 blocks, and the differences have the mean 2.5 and the error √(5/12)."""
    reference = np.array([10.0, -30.0, 50.0, 0.0])
    mass = compute_jackknife_mean(reference + np.arange(1, 5), 4).inflate_errors(inflation)
    comparison = compare_mass(mass, compute_jackknife_mean(reference, 4).inflate_errors(inflation))
    assert comparison.difference == pytest.approx((2.5, inflation * np.sqrt(5 / 12)))
    assert comparison.significant is expected_significant


def test_comparison_applies_cut_and_reference_weights(rng):
    C = synthetic.sample_open_correlators(rng, 4, separations=2)
    weights = [1.0, 2.0, 0.5, 1.5]
    improved = C * np.exp(1e-4 * np.arange(5))[:, None, None]
    result = compare_runs({"a": replace_weights(build_run(C), weights), "b": build_run(improved[:, :1])}, "a")
    bulk = np.average(C[:, 0, result.cut : 31 - result.cut, 1].mean(axis=1).ravel(), weights=weights)
    comparison = result.mean_masses["b"]
    assert comparison.mass.value == pytest.approx(-np.log(bulk) - 1e-4)
    assert comparison.mass.error > 1e-4
    assert comparison.difference == pytest.approx((-1e-4, 0), abs=1e-12)
    assert comparison.significant
    assert not result.mean_masses["a"].significant


def test_comparison_rejects_unpaired_runs(rng):
    C = synthetic.sample_open_correlators(rng, 4)
    with pytest.raises(InputError, match="same configurations"):
        compare_runs({"a": build_run(C), "b": build_run(C[:3])}, "a")
    with pytest.raises(InputError, match=r"different temporal links \(hyp2 and thin\)"):
        compare_runs({"a": build_run(C), "b": build_run(C, temporal_links="hyp2")}, "a")
