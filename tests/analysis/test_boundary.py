import numpy as np
import pytest
from analysis import synthetic

from wilsonzoo.analysis.boundary import average_over_bulk, compute_loop_profiles, find_cut
from wilsonzoo.analysis.solution import solve_sector_gevp
from wilsonzoo.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_bulk_average_keeps_loops_within_cut(rng):
    C = rng.standard_normal((2, 12, 9, 3, 3))
    expected = [C[:, [s for s in range(3, 9) if s + t < 9], t].mean(axis=1) for t in range(6)]
    assert average_over_bulk(C, 3) == pytest.approx(np.stack(expected, axis=1))


@pytest.mark.parametrize("cut", [0, -1, 6, 2.0])
def test_bulk_average_rejects_invalid_cut(cut):
    with pytest.raises(InputError, match="integer from 1 to 5"):
        average_over_bulk(np.ones((12, 4, 1, 1)), cut)


@pytest.mark.parametrize(("configuration_count", "trial_count"), [(4, 40), (30, 30), (1000, 10)])
def test_cut_leaves_bias_below_error(rng, configuration_count, trial_count):
    masses = []
    for _ in range(trial_count):
        C = synthetic.sample_open_correlators(rng, configuration_count, times=48, t_max=1, length=2.0)
        bulk = average_over_bulk(C[:, 0], find_cut(compute_loop_profiles(C)))
        masses.append(solve_sector_gevp(bulk, t0=0, states=1, blocks=30, chain=None).compute_corrected_mass())
    assert abs(np.mean([mass.value - 0.6 for mass in masses])) < 0.7 * np.mean([mass.error for mass in masses])


@pytest.mark.parametrize(("configuration_count", "cut"), [(1, 12), (2, 12), (4, 8), (300, 8)])
@pytest.mark.parametrize("noise", [0, 3e-3])
def test_flat_profile_gives_minimum_cut(rng, configuration_count, cut, noise):
    C = synthetic.sample_open_correlators(rng, configuration_count, times=48, size=0, noise=noise, separations=4)
    assert find_cut(compute_loop_profiles(C)) == cut


@pytest.mark.parametrize("end", [slice(12), slice(-12, None)])
def test_cut_detects_effect_at_single_end_and_separation(rng, end):
    profiles = compute_loop_profiles(synthetic.sample_open_correlators(rng, 8, times=64, size=0, separations=4))
    profiles[:, end, 2] *= 1.02
    assert find_cut(profiles) == 18


def test_profile_uses_slowest_decaying_operator(rng):
    good, poor = (synthetic.sample_open_correlators(rng, 3, energy=energy) for energy in (0.6, 2.0))
    C = 100 * poor * np.diag([1, 0]) + good * np.diag([0, 1])
    assert np.array_equal(compute_loop_profiles(C), compute_loop_profiles(good))


def test_cut_rejects_profile_without_flat_region(rng):
    with pytest.raises(InputError, match="no flat region"):
        find_cut(compute_loop_profiles(synthetic.sample_open_correlators(rng, 100, times=24, length=6.0)))
