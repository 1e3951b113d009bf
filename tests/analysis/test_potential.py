import json

import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import build_run

from wilsonzoo.analysis import compute_jackknife_mean, spectrum
from wilsonzoo.analysis.fit_parameter import FitParameter, subtract_parameters
from wilsonzoo.analysis.potential import compute_static_potential
from wilsonzoo.analysis.tree_level import Distances
from wilsonzoo.results.analyze import analyze
from wilsonzoo.schemas.geometry import list_off_axis_separations, sort_separations, to_separation

WILSON = Distances(True)


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def compute_cornell(r0, max_r, distances=WILSON, e=0.28):
    return np.array(
        [0.64 + (1.65 - e) / r0**2 * r - e / distances.compute_potential_distance(r) for r in range(1, max_r + 1)]
    )


def sample_energies(rng, V, noise=1e-6, blocks=30):
    means = compute_jackknife_mean(V + noise * rng.standard_normal((60, len(V))), blocks)
    return {r + 1: FitParameter(means[r]) for r in range(len(V))}


@pytest.mark.parametrize("blocks", [5, 30])
@pytest.mark.parametrize("distances", [WILSON, Distances(True, 4, "hyp2"), Distances(), Distances(True, 3)])
def test_fit_recovers_cornell_potential(rng, distances, blocks):
    potential = compute_static_potential(
        sample_energies(rng, compute_cornell(6, 8, distances), blocks=blocks), distances
    )
    sigma = 1.37 / 36
    values = [
        x.value
        for x in (potential.r0, potential.r1, potential.sqrt_sigma, potential.cornell.e, potential.cornell.constant)
    ]
    assert values == pytest.approx([6, (0.72 / sigma) ** 0.5, sigma**0.5, 0.28, 0.64], rel=1e-4)
    assert potential.cornell.separations == (3, 4, 5, 6, 7, 8)
    assert list(potential.reasons) == (["forces"] if distances.temporal_links == "hyp2" else [])
    if distances.has_lattice_coulomb:
        for _, distance, force in potential.forces:
            assert force.value == pytest.approx(sigma + 0.28 / distance**2, rel=1e-4)


def test_scales_are_not_extrapolated(rng):
    short = compute_static_potential(sample_energies(rng, compute_cornell(8.3, 8)), WILSON)
    assert (short.r0, short.sqrt_sigma) == (None, None)
    assert "above the forces" in short.reasons["r0"] and "do not reach r0" in short.reasons["sqrt_sigma"]
    assert short.r1 and short.cornell
    assert (
        "below the forces"
        in compute_static_potential(sample_energies(rng, compute_cornell(2.9, 6)), WILSON).reasons["r1"]
    )


@pytest.mark.parametrize(
    ("V", "reason"),
    [
        (compute_cornell(3, 3), "needs energies at 3 separations"),
        (-compute_cornell(5, 8), "rising potential"),
        (compute_cornell(5, 8) + 0.001 * (-1) ** np.arange(8), "does not fit"),
    ],
)
def test_missing_scale_has_reason(rng, V, reason):
    potential = compute_static_potential(sample_energies(rng, V), WILSON)
    assert (potential.r0, potential.sqrt_sigma) == (None, None)
    assert reason in potential.reasons["r0"] and reason in potential.reasons["sqrt_sigma"]


@pytest.mark.parametrize(("r0", "max_r"), [(3.7, 6), (5.4, 8), (8.3, 10)])
def test_running_coupling_bias_on_r0_is_small(rng, r0, max_r):
    """The force's e falls from 0.30 at r0 to 0.25 at r0/4, which no Cornell form describes."""
    distance = np.array([WILSON.compute_force_distance(r) for r in range(2, max_r + 1)])
    force = 1.35 / r0**2 + (0.30 + 0.036 * np.log(distance / r0)) / distance**2
    potential = compute_static_potential(sample_energies(rng, np.cumsum([0.4, *force]), noise=1e-3), WILSON)
    assert potential.r0.value == pytest.approx(r0, rel=0.005)


def test_errors_cover_scales(rng):
    pulls = {"r0": [], "sigma": [], "force": []}
    V = compute_cornell(5.4, 8)
    for _ in range(60):
        potential = analyze(build_run(synthetic.sample_static_pair(rng, V, 60, t_max=7, noise=3e-4))).potential
        pairs = [("r0", potential.r0, 5.4), ("sigma", potential.sqrt_sigma, 1.37**0.5 / 5.4)]
        for name, actual, expected in pairs + [
            ("force", force, V[r - 1] - V[r - 2]) for r, _, force in potential.forces
        ]:
            pulls[name].append((actual.value - expected) / actual.error)
    for quantity_pulls in pulls.values():
        assert 0.5 < np.std(quantity_pulls) < 1.2
        assert abs(np.mean(quantity_pulls)) < 0.6


def test_difference_propagates_correlation_inflation_and_systematic_errors(rng):
    first = sample_energies(rng, [1.0], noise=0.1)[1].samples.inflate_errors(1.5)
    second = first.with_values(first.values / 2)
    actual = subtract_parameters(FitParameter(first, systematic=0.003), FitParameter(second, systematic=0.004)).estimate
    assert actual == pytest.approx((first.value / 2, np.hypot(0.75 * first.error, 0.005)))


def test_gap_is_paired_with_ground_state_at_same_r(rng):
    C = synthetic.build_single_operator([0.5], [1.0]).sample(rng, 30)
    heavier = C * np.exp(-0.3 * np.arange(9))[:, None, None]
    data = {(2, "Sigma_g+"): C, (2, "Pi_u"): heavier, (3, "Pi_u"): heavier}
    ground, hybrid, unpaired = spectrum(data, t0=0, states=1, window=(0, 3)).levels
    assert hybrid.gap == pytest.approx((0.3, 0), abs=1e-10)
    assert ground.gap is unpaired.gap is None


@pytest.mark.parametrize("beta", [6.0, None])
def test_analyze_command_reports_scales(cli, rng, tmp_path, beta):
    C = synthetic.sample_static_pair(rng, compute_cornell(5.4, 7, Distances(bool(beta))), 30, t_max=6, noise=1e-4)
    build_run(C, tmp_path / "run", wilson_beta=beta)
    output = cli("analyze", "run")
    saved = json.loads((tmp_path / "run" / "results.json").read_text())["potential"]
    assert saved["improved"] == ("tree-level improved" in output) == bool(beta)
    assert saved["r0"][0] == pytest.approx(5.4, rel=0.02) and "r0/a = 5." in output
    assert saved["forces"][0]["distance"] == pytest.approx(1.358 if beta else 1.5, abs=1e-3)


def sample_off_axis_energies(rng, distortion=0.0):
    """Return a Cornell potential with r0 = 3, in which the diagonals are higher by `distortion` / r²."""
    separations = sort_separations([*range(1, 6), to_separation("2:2:1"), *list_off_axis_separations(5, 3)])
    V = [
        0.6 + 1.37 / 9 * r - 0.28 / WILSON.compute_potential_distance(r) + distortion / r**2 * (not isinstance(r, int))
        for r in separations
    ]
    return dict(zip(separations, sample_energies(rng, np.array(V), noise=1e-4).values(), strict=True))


def test_off_axis_points_give_r0_and_no_forces(rng):
    potential = compute_static_potential(sample_off_axis_energies(rng), WILSON)
    assert potential.r0.value == pytest.approx(3, abs=0.01)
    assert [force.r for force in potential.forces] == [2, 3, 4, 5]
    assert to_separation("2:1:0") in potential.cornell.separations


def test_broken_rotational_symmetry_widens_error_of_r0(rng):
    r0 = compute_static_potential(sample_off_axis_energies(rng, 0.04), WILSON).r0
    assert 0.01 < r0.error < 0.3
    assert abs(r0.value - 3) < 2 * r0.error
    assert compute_static_potential(sample_off_axis_energies(rng, 3), WILSON).r0 is None


def test_off_axis_propagator_is_that_of_infinite_cubic_lattice():
    """G(1, 1, 0) and G(1, 1, 1) are from the tables of the simple cubic lattice's Green function."""
    actual = [1 / (4 * np.pi * WILSON.compute_potential_distance(to_separation(r))) for r in ("1:1:0", "1:1:1")]
    assert actual == pytest.approx([0.0551914, 0.0435784], rel=1e-5)
