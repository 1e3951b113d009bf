import json

import numpy as np
import pytest
from analysis import synthetic

from wilsonzoo.analysis import spectrum
from wilsonzoo.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def sample_single_state(rng, configuration_count):
    return synthetic.build_single_operator([0.5], [1.0]).sample(rng, configuration_count, noise=2e-3)


def test_energy_is_weighted_mean_of_windows(rng):
    level = spectrum({1: synthetic.draw_good_operator(rng).sample(rng, 60)}, t0=0, states=1, fit="aic").level(1)
    assert len({fit.window for fit in level.windows}) == len(level.windows) > 2
    assert sum(fit.weight for fit in level.windows) == pytest.approx(1)
    assert sum(fit.weight * fit.energy.value for fit in level.windows) == pytest.approx(level.energy.value)


@pytest.mark.parametrize("blocks", [5, 12, 30])
def test_explicit_window_errors_cover_energy(rng, blocks):
    results = [
        spectrum({1: sample_single_state(rng, 60)}, t0=0, states=1, window=(1, 5), blocks=blocks) for _ in range(200)
    ]
    fits = [result.level(1).fit for result in results]
    assert 0.55 < np.mean([abs(fit.energy.value - 0.5) < fit.energy.error for fit in fits]) < 0.75
    if blocks < 10:
        assert fits[0].chi2 is None
        assert "uncorrelated" in results[0].notes[-1]
    else:
        assert np.mean([fit.chi2 / fit.dof for fit in fits]) == pytest.approx(1, abs=0.25)


def test_window_keys_follow_precedence(rng):
    data = dict.fromkeys((1, 2, 3), synthetic.draw_network_basis(rng).sample(rng, 400, noise=1e-3))
    result = spectrum(data, t0=0, states=2, window={None: (2, 4), 2: (1, 3), (2, 1): (2, 2)})
    assert [level.fit.window for level in result.levels] == [(2, 4), (2, 4), (1, 3), (2, 2), (2, 4), (2, 4)]
    assert result.level(2, 1).energy == pytest.approx(result.level(2, 1).effective_mass[2])
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()


def test_unsuitable_window_gives_note_or_reason(rng):
    data = {1: synthetic.draw_straight_line(rng).sample(rng, 30, t_max=16)}
    assert "not constant" in spectrum(data, t0=0, states=1, window=(0, 2)).notes[-1]
    assert "signal lost" in spectrum(data, t0=0, states=1, window=(2, 15)).level(1).reason


@pytest.mark.parametrize("window", [(0, 3), (3, 2), (2, 8), (1.0, 3), 3, {2: (1, 3)}, {(1, 1): (1, 3)}])
def test_spectrum_rejects_invalid_window(rng, window):
    with pytest.raises(InputError, match="window"):
        spectrum({1: sample_single_state(rng, 12)}, t0=1, states=1, window=window)


@pytest.mark.parametrize(("t0", "window"), [(0, None), (1, None), (1, (4, 7))])
def test_overlaps_equal_squared_normalised_amplitudes(rng, t0, window):
    amplitudes = np.array([[0.9, 2.0, 0.3j], [0.3, -1.0, 1.0], [0.1, 0.5j, -0.8], [0.2, 0.4, 0.3]])
    theory = synthetic.Theory(np.array([0.4, 1.0, 1.5, 2.6]), amplitudes, np.eye(3) + 0j)
    level = spectrum({1: theory.sample(rng, 30, noise=1e-5)}, t0=t0, states=1, window=window).level(1)
    expected = abs(amplitudes[0]) ** 2 / (abs(amplitudes) ** 2).sum(axis=0)
    assert [overlap.value for overlap in level.overlaps] == pytest.approx(expected, rel=5e-3)
    assert expected.max() < level.overlap.value < 1


def test_errors_cover_overlap(rng):
    pulls = []
    for theory in (synthetic.draw_good_operator(rng) for _ in range(150)):
        overlap = (
            spectrum({1: theory.sample(rng, 60)}, t0=0, states=1, spacing=0.093, is_positive=True).level(1).overlap
        )
        if overlap:
            pulls.append(abs(overlap.value - theory.overlaps[0, 0] ** 2) / overlap.error)
    assert 0.6 < np.mean(np.less(pulls, 1)) < 0.9


def test_covariance_across_separations_matches_noise(rng):
    first = sample_single_state(rng, 3000)
    second = sample_single_state(rng, 3000)
    data = {1: first, 2: second, 3: (first + second) / 2}
    result = spectrum(data, t0=0, states=1, blocks=300)
    levels, covariance = result.compute_covariance()
    errors = np.array([level.energy.error for level in levels])
    assert covariance.diagonal() == pytest.approx(errors**2)
    levels, covariance = spectrum(data, t0=0, states=1, blocks=300, window=(0, 3)).compute_covariance()
    errors = np.array([level.energy.error for level in levels])
    assert (covariance / np.outer(errors, errors))[0] == pytest.approx([1, 0, 0.5**0.5], abs=0.12)
