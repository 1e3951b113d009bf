import numpy as np
import pytest
import torch

from wilsonzoo.analysis.tree_level import Distances, compute_green_function, compute_hyp_form_factor, compute_propagator
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.layout import from_lanes
from wilsonzoo.lattice import smearing
from wilsonzoo.schemas.lines import HYP_PARAMETERS

WATSON = 1.516386059151978 / 6


def test_green_function_matches_known_values():
    assert compute_green_function((0, 0, 0)) == pytest.approx(WATSON, abs=1e-11)
    assert compute_green_function((1, 0, 0)) == pytest.approx(WATSON - 1 / 6, abs=1e-11)
    assert compute_green_function((1, 0)) == pytest.approx(-1 / 4, abs=1e-11)
    assert compute_green_function((1, 1)) == pytest.approx(-1 / np.pi, abs=1e-11)
    assert compute_green_function((2, 0)) == pytest.approx(2 / np.pi - 1, abs=1e-11)


@pytest.mark.parametrize("x", [(1, 0, 0), (7, 0, 0), (3, -2, 1), (5, 0)])
def test_green_function_is_harmonic_away_from_origin(x):
    steps = np.vstack([np.eye(len(x), dtype=int), -np.eye(len(x), dtype=int)])
    assert np.mean([compute_green_function(x + step) for step in steps]) == pytest.approx(
        compute_green_function(x), abs=1e-12
    )


def test_improved_distances_match_known_values():
    distances_4d = Distances(True)
    distances_3d = Distances(True, 3)
    assert [distances_4d.compute_force_distance(r) for r in (2, 3, 4)] == pytest.approx([1.358, 2.277, 3.312], abs=1e-3)
    assert 1 / distances_4d.compute_potential_distance(40) == pytest.approx(1 / 40 + 1 / (4 * 40**3), rel=1e-6)
    assert distances_3d.compute_force_distance(2) == pytest.approx(1 / (2 * np.pi * (3 / 4 - 2 / np.pi)))
    assert distances_3d.compute_force_distance(60) == pytest.approx(59.5, abs=0.01)
    assert (
        distances_3d.compute_potential_distance(3),
        Distances().compute_potential_distance(3),
        Distances().compute_force_distance(3),
    ) == (3, 3, 2.5)


@pytest.mark.parametrize("kind", HYP_PARAMETERS)
def test_form_factor_matches_hyp_smearing_of_weak_field(kind):
    k = 2 * np.pi * np.array([1, 2, 1]) / (6, 5, 4)
    wave = 0.01 * np.cos(k[::-1] @ np.indices((4, 5, 6)).reshape(3, -1))
    links = torch.eye(2, dtype=torch.complex64).repeat(2, len(wave), 4, 1, 1)
    links[:, :, 3] = torch.diag_embed(torch.tensor(np.exp(1j * np.outer(wave, [1, -1]))))
    smeared = from_lanes(smearing.compute_hyp_temporal_links(links, Grid((6, 5, 4)), HYP_PARAMETERS[kind]))
    expected = compute_hyp_form_factor(k, HYP_PARAMETERS[kind]) * wave
    assert smeared[0, :, 0, 0, 0].angle().numpy() == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("kind", HYP_PARAMETERS)
def test_hyp_propagator_matches_momentum_sum(kind):
    k = 2 * np.pi * (np.indices((48,) * 3) + 0.5) / 48
    change = (compute_hyp_form_factor(k, HYP_PARAMETERS[kind]) ** 2 - 1) / (2 - 2 * np.cos(k)).sum(axis=0)
    for r in (1, 2, 3):
        expected = compute_propagator(r, 4, "thin") + np.mean(np.cos(r * k[0]) * change)
        assert compute_propagator(r, 4, kind) == pytest.approx(expected, abs=1e-7)
    assert np.all(np.diff([Distances(True, 4, kind).compute_force_distance(r) for r in range(3, 12)]) > 0)


@pytest.mark.parametrize("c1", [-1 / 12, -0.331])
def test_improved_green_function_inverts_its_operator(c1):
    """Σ_i (D_i − c1 D_i²) G = δ, where D_i is minus the second difference along axis i."""
    stencil = {0: 2 - 6 * c1, 1: -1 + 4 * c1, -1: -1 + 4 * c1, 2: -c1, -2: -c1}
    for x in np.array([[0, 0, 0], [1, 0, 0], [3, 2, 0]]):
        total = sum(
            weight * compute_green_function(x + step * unit, c1)
            for unit in np.eye(3, dtype=int)
            for step, weight in stencil.items()
        )
        assert total == pytest.approx(0 if x.any() else 1, abs=1e-10)
    assert 4 * np.pi * 30 * compute_green_function((30, 0, 0), c1) == pytest.approx(1, abs=1e-3)


def test_symanzik_action_has_no_leading_artefact():
    errors = [Distances(True, action=action).compute_potential_distance(8) - 8 for action in ("wilson", "symanzik")]
    assert abs(errors[1]) < abs(errors[0]) / 20
