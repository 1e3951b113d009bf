import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
from analysis import synthetic

from wilsonzoo.analysis import spectrum
from wilsonzoo.analysis.gevp import compute_effective_mass
from wilsonzoo.analysis.solution import solve_sector_gevp
from wilsonzoo.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def get_values(points):
    return np.array([np.nan if point is None else point.value for point in points])


def fit_ground_level(data, t0=0, **options):
    return spectrum({3: data}, t0=t0, states=1, **options).level(3)


def compute_sorted_eigenvalues(C, t0):
    C = (C + C.conj().swapaxes(1, 2)) / 2
    return np.array([scipy.linalg.eigvalsh(matrix, C[t0])[::-1] for matrix in C]).T


@pytest.mark.parametrize("t0", [0, 2])
@pytest.mark.parametrize("configuration_count", [1, 2, 45])
def test_single_operator_gives_plain_ratio_even_if_negative(rng, t0, configuration_count):
    data = synthetic.draw_good_operator(rng).sample(rng, configuration_count)
    data[:, 6] = -0.01
    C = data.mean(axis=0)[:, 0, 0]
    level = fit_ground_level(data + 0.3j, t0)
    assert level.correlator[:t0] == level.effective_mass[:t0] == [None] * t0
    assert get_values(level.correlator[t0:]) == pytest.approx(C[t0:] / C[t0], rel=1e-12)
    assert level.effective_mass[t0].value == pytest.approx(np.log(C[t0] / C[t0 + 1]))
    assert level.effective_mass[5] is level.effective_mass[6] is None
    assert len(level.effective_mass) == 8
    assert all((point.error is None) == (configuration_count == 1) for point in level.correlator[t0:])


@pytest.mark.parametrize(("t0", "configuration_count"), [(0, 1), (0, 20), (1, 20)])
def test_precise_data_give_exact_gevp_eigenvalues(rng, t0, configuration_count):
    theory = synthetic.Theory(0.5 + 0.3 * np.arange(7), rng.standard_normal((7, 4, 2)) @ [1, 1j], np.eye(4) + 0j)
    data = theory.sample(rng, configuration_count, t_max=5, noise=1e-7)
    expected = compute_sorted_eigenvalues(data.mean(axis=0), t0)
    for level in spectrum({1: data}, t0=t0, states=4).levels:
        assert get_values(level.correlator[t0:]) == pytest.approx(expected[level.n, t0:], rel=1e-9)


def test_errors_match_gevp_solved_on_every_sample(rng):
    data = synthetic.draw_network_basis(rng).sample(rng, 30)
    samples = np.array(
        [compute_sorted_eigenvalues(np.delete(data, b, axis=0).mean(axis=0), 0)[0, 1] for b in range(30)]
    )
    assert fit_ground_level(data).correlator[1].error == pytest.approx(np.sqrt(29) * samples.std(), rel=0.01)


def test_ground_state_is_unbiased_at_late_times(rng):
    theory = synthetic.draw_network_basis(rng, operators=10)
    data = theory.sample(rng, 30, t_max=20, noise=3e-3)
    late = fit_ground_level(data).correlator[16:]
    error = np.mean([point.error for point in late])
    expected = np.exp(-theory.levels[0] * np.arange(16, 21))
    assert np.mean(compute_sorted_eigenvalues(data.mean(axis=0), 0)[0, 16:] - expected) > 3 * error
    assert abs(np.mean(get_values(late) - expected)) < 2 * error


def test_noise_does_not_split_doublet(rng):
    theory = synthetic.build_from_towers([([energy], [1.0]) for energy in (0.6, 1.0, 1.0, 1.3)], np.eye(4))
    solutions = [
        solve_sector_gevp(theory.sample(rng, 30, noise=3e-3), t0=0, states=3, blocks=30, chain=None) for _ in range(100)
    ]
    masses = [compute_effective_mass(solution.eigenvalues) for solution in solutions]
    splittings = [mass[2, 2] - mass[1, 2] for mass in masses]
    assert abs(np.mean([splitting.value / splitting.error for splitting in splittings])) < 0.4


def test_crossing_levels_keep_index_and_add_note(rng):
    theory = synthetic.build_from_towers([([0.7], [1.0]), ([0.6, 2.0], [0.7, 0.3])], np.eye(2))
    result = spectrum({1: theory.sample(rng, 30, t_max=10, noise=1e-4)}, t0=0, states=2)
    assert [level.energy.value for level in result.levels] == pytest.approx([0.7, 0.6], abs=0.003)
    assert any("level 1 lies below level 0" in note for note in result.notes)


def test_energy_is_invariant_under_basis_change(rng):
    data = synthetic.draw_network_basis(rng).sample(rng, 30)
    mixing = (np.ones((6, 6)) + 1e-4 * np.eye(6)) * np.logspace(-8, 8, 6)
    mixed = spectrum({3: mixing.T @ data @ mixing}, t0=0, states=1)
    assert mixed.notes == ()
    assert mixed.level(3).energy == pytest.approx(fit_ground_level(data).energy, rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_pruning_drops_dependent_and_zero_operators(rng, dtype):
    data = synthetic.draw_good_operator(rng).sample(rng, 30)
    copies = np.array([1.0, -0.3, 0.0, 7.0])
    result = spectrum({3: (data * np.outer(copies, copies)).astype(dtype)}, t0=0, states=3)
    assert result.notes == ("r = 3: the basis was pruned from 4 operators to 1 (3 linearly dependent).",)
    assert [level.energy for level in result.levels] == [pytest.approx(fit_ground_level(data).energy, rel=1e-3)]


@pytest.mark.parametrize("configuration_count", [1, 20])
def test_pruning_handles_indefinite_reference_matrix(rng, configuration_count):
    theory = synthetic.draw_smearing_basis(rng, operators=9)
    data = theory.sample(rng, configuration_count, noise=1e-3)
    result = spectrum({3: data}, t0=3, states=9)
    assert "lost in the noise" in result.notes[0]
    assert len(result.levels) < 4
    assert result.level(3).effective_mass[3].value == pytest.approx(theory.levels[0], abs=0.1)


@pytest.mark.parametrize(
    ("configuration_count", "energy", "reason"),
    [
        (1, None, "too few configurations (1 < 10)"),
        (3, None, "too few configurations (3 < 10)"),
        (47, pytest.approx((0, 0), abs=1e-5), None),
    ],
)
def test_unit_links_give_single_level_with_zero_mass(configuration_count, energy, reason):
    result = spectrum({2: np.full((configuration_count, 6, 7, 7), 0.3)}, t0=0, states=3)
    (level,) = result.levels
    assert get_values(level.effective_mass) == pytest.approx(0, abs=1e-12)
    assert (level.energy, level.reason) == (energy, reason)


@pytest.mark.parametrize("operators", [1, 3])
@pytest.mark.parametrize("configuration_count", [1, 2, 20])
@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.filterwarnings("error")
def test_zeros_and_noise_give_strict_json_without_energy(rng, operators, configuration_count, size):
    data = {r: size * rng.standard_normal((configuration_count, 6, operators, operators)) for r in range(1, 9)}
    levels = json.loads(json.dumps(spectrum(data, t0=1, states=2).to_dict(), allow_nan=False))["levels"]
    assert {level["r"] for level in levels} == set(data)
    assert all(level["energy"] is None and level["reason"] for level in levels)


def test_json_layout(rng):
    data = synthetic.draw_network_basis(rng).sample(rng, 45)
    result = spectrum({np.int64(5): data, 2: data}, t0=1, states=2)
    document = result.to_dict()
    assert json.loads(json.dumps(document, allow_nan=False)) == document
    assert (document["t0"], document["configurations"], document["blocks"]) == (1, 45, 30)
    assert [(level["r"], level["n"]) for level in document["levels"]] == [(2, 0), (2, 1), (5, 0), (5, 1)]
    first = document["levels"][0]
    assert (first["channel"], first["reason"], first["correlator"][:2]) == (None, None, [None, [1, 0]])
    assert first["energy"] == list(result.level(2).energy)
    assert 1 <= first["fit"]["window"][0] < first["fit"]["window"][1] <= 7
    with pytest.raises(KeyError, match="no level 2 at r = 5"):
        result.level(5, 2)


@pytest.mark.parametrize(("t0", "window"), [(0, None), (2, None), (0, (4, 8))])
def test_time_step_keeps_energies_in_lattice_units(rng, t0, window):
    data = synthetic.build_single_operator([0.3, 1.3], [0.9, 0.1]).sample(rng, 60, t_max=13, noise=1e-3)
    sparse = data * (np.arange(14) % 2 == 0)[:, None, None]
    level = fit_ground_level(sparse, t0, time_step=2, window=window)
    dense_level = fit_ground_level(data, t0)
    assert [point is not None for point in level.correlator] == [t % 2 == 0 and t >= t0 for t in range(14)]
    assert [t for t, mass in enumerate(level.effective_mass) if mass] == list(range(t0, 12, 2))
    assert level.effective_mass[2].value == pytest.approx(get_values(dense_level.effective_mass[2:4]).mean())
    assert abs(level.energy.value - 0.3) < 3 * level.energy.error < 0.01
    assert level.overlap.value == pytest.approx(0.9, abs=0.01)
    assert level.fit.window[0] % 2 == level.fit.window[1] % 2 == 0


@pytest.mark.parametrize(
    ("energies", "weights", "sample_options", "blocks", "reason"),
    [
        ([0.7], [1.0], {"configuration_count": 4}, 30, "too few configurations (4 < 10)"),
        ([0.7], [1.0], {}, 5, "too few blocks (5 < 10)"),
        ([0.7], [1.0], {"t_max": 2}, 30, "too few time slices (t_max = 2 < 3)"),
        ([3.0], [1.0], {}, 30, "signal lost at t = 3"),
        ([0.7, 1.7], [0.2, 0.8], {"t_max": 4}, 30, "no plateau"),
        ([1.0, 1.8, 2.8], [0.02, 0.2, 0.78], {}, 30, "no plateau"),
        ([0.5, 0.75], [0.5, 0.5], {"configuration_count": 300}, 30, "no plateau"),
    ],
)
def test_missing_energy_has_reason(rng, energies, weights, sample_options, blocks, reason):
    data = synthetic.build_single_operator(energies, weights).sample(
        rng, **{"configuration_count": 30, "noise": 1e-3} | sample_options
    )
    level = fit_ground_level(data, blocks=blocks)
    assert (level.energy, level.fit, level.reason) == (None, None, reason)
    assert level.effective_mass[0].error > 0


def test_fit_rejects_false_plateau(rng):
    # A straight line at r = 5 on 25 configurations, where m_eff(3) fluctuated upwards by 3σ; E is 0.83.
    masses = np.array([2.199, 1.282, 0.991, 1.032, 0.92])
    errors = np.array([0.003, 0.008, 0.010, 0.044, 0.11])
    C = np.exp(-np.r_[0, masses.cumsum()])
    noise = np.linalg.qr(np.c_[np.ones(25), rng.standard_normal((25, 5))])[0][:, 1:] * np.sqrt(25 * 24) * errors
    energy = fit_ground_level((C * (1 - np.c_[np.zeros(25), noise.cumsum(axis=1)]))[..., None, None]).energy
    # A fit that accepts the false plateau gives 0.97(3).
    assert energy == pytest.approx((0.87, 0.05), abs=0.015)
    assert abs(energy.value - 0.83) < 2 * energy.error


def test_steep_drop_with_short_signal_adds_note(rng):
    for excited_weight, has_note in ((0.4, True), (0.05, False)):
        data = synthetic.build_single_operator([1.5, 3.5], [1 - excited_weight, excited_weight]).sample(
            rng, 30, noise=1e-3
        )
        result = spectrum({3: data}, t0=0, states=1)
        assert result.level(3).energy
        assert any("may be too high" in note for note in result.notes) == has_note


def test_drifting_chain_gives_no_energy(rng):
    data = synthetic.draw_good_operator(rng).sample(rng, 60, noise=1e-4)
    data *= np.exp(-np.outer(np.linspace(0, 0.05, 60), np.arange(9)))[..., None, None]
    result = spectrum({3: data}, t0=0, states=1)
    assert result.level(3).reason == "autocorrelation too long"
    assert "chain is too short" in result.notes[0]


def test_duplicated_configurations_do_not_reduce_error(rng):
    chains = [synthetic.draw_good_operator(rng).sample(rng, 15) for _ in range(40)]
    pairs = [(fit_ground_level(np.repeat(data, 2, axis=0)).energy, fit_ground_level(data).energy) for data in chains]
    ratios = [duplicated.error / original.error for duplicated, original in pairs if duplicated and original]
    assert len(ratios) >= 35
    assert 0.85 < np.median(ratios) < 1.4


VALID = np.ones((12, 4, 2, 2))


@pytest.mark.parametrize(
    ("correlators", "options", "message"),
    [
        ({1: VALID}, {"t0": -1}, "`t0=` must be"),
        ({1: VALID}, {"t0": 0.5}, "`t0=` must be"),
        ({1: VALID}, {"t0": 3}, "less than t_max = 3"),
        ({1: VALID}, {"blocks": 1}, "`blocks=` must be"),
        ({1: VALID}, {"states": 0}, "`states=` must be"),
        ({1: VALID}, {"t0": 1, "time_step": 2}, "not measured"),
        ({1: VALID}, {"t0": 2, "time_step": 2}, "less than t_max = 2"),
        ({1: VALID}, {"window": (0, 1), "time_step": 2}, "multiples of 2"),
        ({}, {}, "no correlators"),
        ({1: VALID[0]}, {}, "shape"),
        ({1: VALID[:0]}, {}, "shape"),
        ({1: VALID[..., :1]}, {}, "shape"),
        ({1: VALID, 2: VALID[1:]}, {}, "different numbers of configurations"),
        ({1: VALID, 2: VALID * np.inf}, {}, "r = 2 contain NaN or infinity"),
    ],
)
def test_spectrum_rejects_invalid_input(correlators, options, message):
    with pytest.raises(InputError, match=message):
        spectrum(correlators, **{"t0": 0, "states": 1} | options)


def test_import_excludes_slow_modules():
    heavy = "{'torch', 'matplotlib', 'scipy.stats'}"
    script = f"import sys, wilsonzoo.analysis.pipeline; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
