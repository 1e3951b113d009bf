import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from analysis import synthetic
from anisotropic_chain import AnisotropicChain
from matplotlib.figure import Figure

from wilsonzoo import ChainSpec, MarkovChain
from wilsonzoo.analysis import spectrum
from wilsonzoo.analysis.anisotropy import detect_anisotropy, estimate_anisotropy
from wilsonzoo.analysis.potential import compute_static_potential
from wilsonzoo.analysis.results import RunMetadata
from wilsonzoo.analysis.tree_level import Distances
from wilsonzoo.cli.tables import print_comparison, print_result
from wilsonzoo.errors import InputError
from wilsonzoo.plots.spectrum import plot_effective_masses, plot_potential
from wilsonzoo.results.tables import build_result_tables

DISTANCES = Distances(True)
R0 = 4.0
SIGMA = 1.37 / R0**2
POTENTIAL = {r: 0.64 + SIGMA * r - 0.28 / DISTANCES.compute_potential_distance(r) for r in range(1, 7)}


def measure_plaquettes(chain, configuration_count):
    return np.transpose(
        [
            (field.averages.plaquette_spatial, field.averages.plaquette_temporal)
            for field in islice(chain, configuration_count)
        ]
    )


def sample_correlators(rng, anisotropy, potential=POTENTIAL, noise=3e-4):
    """Return C[r] for the energies a_s V = `potential`, with t up to 6 a_s in steps of a_t."""
    correlators = {}
    for r, energy in potential.items():
        energies, weights = synthetic.draw_tower(rng, energy, 0.01)
        theory = synthetic.build_single_operator(energies / anisotropy, weights)
        correlators[r] = theory.sample(rng, 60, t_max=int(6 * anisotropy), noise=noise)
    return correlators


def get_energies(result):
    return {level.r: level.samples.energy for level in result.get_level_series()}


def build_result(anisotropy):
    """Analyse correlators with a_s/a_t = 3, where the user states `anisotropy`."""
    result = spectrum(sample_correlators(np.random.default_rng(3), 3), t0=0, states=1, anisotropy=3)
    subject = RunMetadata("synthetic", None, None, anisotropic=True, anisotropy=anisotropy)
    return replace(
        result, subject=subject, potential=compute_static_potential(get_energies(result), DISTANCES, anisotropy)
    )


@pytest.mark.parametrize(
    ("group", "dims", "beta"),
    [
        ("su3", (4, 4, 4, 4), 1.0),
        ("su3", (4, 4, 4, 4), 6.0),
        ("su3", (6, 6, 6, 2), 5.5),
        ("su3", (2, 2, 2, 8), 6.0),
        ("su2", (8, 8, 8, 4), 2.4),
        ("su2", (16, 16, 2), 30.0),
    ],
)
def test_detection_accepts_isotropic_chain(group, dims, beta):
    chain = MarkovChain(ChainSpec(group=group, dims=dims, beta=beta, seed=1, thermalisation=20, separation=1))
    spatial, temporal = measure_plaquettes(chain, 40)
    colour_count = int(group[-1])
    assert not detect_anisotropy(spatial, temporal, dims, colour_count)
    assert not any(detect_anisotropy([s], [t], dims, colour_count) for s, t in zip(spatial, temporal, strict=True))


@pytest.mark.parametrize(
    ("dims", "beta", "anisotropy", "configuration_count", "expected"),
    [
        ((4, 4, 4, 8), 2.3, 2.0, 1, True),
        ((4, 4, 4, 8), 2.3, 0.5, 1, True),
        ((8, 8, 8, 8), 2.3, 1.05, 10, True),
        ((16, 16, 16), 5.0, 1.05, 40, True),
        ((8, 8, 8, 8), 2.3, 1.0, 10, False),
    ],
)
def test_detection_on_heat_bath(dims, beta, anisotropy, configuration_count, expected):
    spatial, temporal = measure_plaquettes(AnisotropicChain(dims, beta, anisotropy, separation=1), configuration_count)
    assert detect_anisotropy(spatial, temporal, dims, 2) is expected
    assert np.log(estimate_anisotropy(spatial, temporal)) == pytest.approx(1.4 * np.log(anisotropy), rel=0.4, abs=0.02)


def test_heat_bath_reproduces_isotropic_plaquette():
    actual = measure_plaquettes(AnisotropicChain((6, 6, 6, 6), 2.0, 1.0), 20).mean()
    expected = measure_plaquettes(MarkovChain(ChainSpec(group="su2", dims=(6, 6, 6, 6), beta=2.0, seed=1)), 20).mean()
    assert actual == pytest.approx(expected, abs=0.007)


@pytest.mark.parametrize(
    ("dims", "colour_count", "plaquette", "difference", "expected"),
    [
        pytest.param((96, 96, 96, 2), 3, 0.5396, 0.0428, False, id="Nt=2"),
        pytest.param((96, 96, 96, 4), 3, 0.6148, 0.0017, False, id="Nt=4"),
        pytest.param((96, 96, 2), 2, 0.8251, 0.0153, False, id="3D Nt=2"),
        pytest.param((2, 2, 2, 192), 3, 0.5049, -0.0269, False, id="L=2"),
        pytest.param((4, 4, 4, 4), 2, 0.9727, -0.0050, False, id="SF, weak coupling"),
        pytest.param((4, 4, 4, 4), 2, 0.6436, -0.0086, False, id="SF"),
        pytest.param((96, 96, 96, 6), 2, 0.6270, 0.0029, False, id="open"),
        pytest.param((96, 96, 96, 192), 3, 1.0, 0.0, False, id="unit links"),
        pytest.param((96, 96, 96, 192), 3, 0.6, 0.0046, True, id="xi=1.01"),
        pytest.param((96, 96, 96, 4), 3, 0.6, 0.0232, True, id="xi=1.05, Nt=4"),
    ],
)
def test_detection_at_high_statistics(dims, colour_count, plaquette, difference, expected):
    spatial = np.full(10_000, plaquette - difference / 2)
    assert detect_anisotropy(spatial, spatial + difference, dims, colour_count) is expected


def test_potential_is_in_spatial_units():
    potential = build_result(3.0).potential
    pairs = [(potential.r0, R0), (potential.r1, (0.72 / SIGMA) ** 0.5), (potential.sqrt_sigma, SIGMA**0.5)]
    pairs += [(potential.cornell.constant, 0.64), (potential.cornell.sigma, SIGMA), (potential.cornell.e, 0.28)]
    pairs += [(force, POTENTIAL[r] - POTENTIAL[r - 1]) for r, _, force in potential.forces]
    for actual, expected in pairs:
        assert abs(actual.value - expected) < 3 * actual.error < 0.4 * expected


def test_potential_scales_statistical_and_systematic_errors():
    result = spectrum(sample_correlators(np.random.default_rng(1), 1), t0=0, states=1)
    spatial = {r: replace(energy, systematic=1e-3) for r, energy in get_energies(result).items()}
    temporal = {
        r: replace(energy, samples=energy.samples.with_values(energy.samples.values / 4), systematic=1e-3 / 4)
        for r, energy in spatial.items()
    }
    actual = compute_static_potential(temporal, DISTANCES, 4.0)._replace(samples={})
    assert actual == compute_static_potential(spatial, DISTANCES)._replace(samples={})


@pytest.mark.parametrize("estimate", [3.2, 4, 5])
def test_fit_errors_cover_energy_with_fine_time_spacing(estimate):
    rng = np.random.default_rng(5)
    pulls = []
    for _ in range(40):
        energy = spectrum(sample_correlators(rng, 4, {1: 0.7}), t0=0, states=1, anisotropy=estimate).level(1).energy
        if energy:
            pulls.append((energy.value - 0.7 / 4) / energy.error)
    assert len(pulls) >= 37
    assert abs(np.mean(pulls)) < 0.8
    assert np.std(pulls) < 1.4


def test_unknown_anisotropy_gives_null_scales():
    result = build_result(None)
    saved = json.loads(json.dumps(result.to_dict()))
    assert (saved["anisotropic"], saved["anisotropy"], saved["potential"]["forces"]) == (True, None, [])
    for key in ("r0", "r1", "sqrt_sigma", "cornell"):
        assert saved["potential"][key] is None
        assert "anisotropy" in saved["potential"]["reasons"][key]
    assert build_result_tables(result)["levels"][0]["anisotropic"] is True


@pytest.mark.parametrize("anisotropy", [0, -2.0, np.nan, np.inf, "3"])
def test_potential_rejects_invalid_anisotropy(anisotropy):
    with pytest.raises(InputError, match="anisotropy"):
        compute_static_potential({}, DISTANCES, anisotropy)


@pytest.mark.parametrize(
    ("anisotropy", "labels"),
    [(3.0, ["a_s/a_t = 3.0", "r0/a_s = ", "a_s²F", "a_s V0", "a_s√σ = "]), (None, ["No r0/a_s: the lattice is"])],
)
def test_tables_label_spacings(capsys, anisotropy, labels):
    result = build_result(anisotropy)
    print_result(result, details=True)
    print_comparison({"first": result, "second": result})
    output = capsys.readouterr().out
    assert [label for label in [*labels, "a_t E", "a_t m_eff(0)", "a_t V(r)"] if label not in output] == []
    assert "aE" not in output


@pytest.mark.parametrize(("plot", "x_label"), [(plot_effective_masses, "$t/a_t$"), (plot_potential, "$r/a_s$")])
def test_plots_label_spacings(plot, x_label, tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    plot({"model": build_result(None)}, tmp_path / "figure.png")
    assert figures[0].axes[0].get_xlabel() == x_label
    assert figures[0].axes[0].get_ylabel().startswith("$a_t")
