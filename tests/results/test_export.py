import csv
import json
import sys

import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import build_run

import wilsonzoo
from wilsonzoo.analysis import Chain, Jackknife, spectrum
from wilsonzoo.errors import InputError
from wilsonzoo.results.analyze import analyze
from wilsonzoo.results.export import export
from wilsonzoo.runs.export_pyerrors import to_pyerrors

NAMES = [f'=données,"x"/r{r}n{n}' for r, count in ((2, 18), (10, 12)) for n in range(4, 4 * count + 1, 4)]
WEIGHTS = np.r_[-0.3, np.random.default_rng(0).uniform(0.5, 1.5, 29)]


def build_theory():
    amplitudes = np.array([[0.9, 1.0, 0.3], [0.3, -1.0, 1.0], [0.1, 0.5, -0.8], [0.05, 0.1, 0.1]])
    return synthetic.Theory(np.array([0.4, 0.8, 1.2, 2.0]), amplitudes, np.eye(3))


@pytest.fixture(scope="module")
def result():
    C = build_theory().sample(np.random.default_rng(1), 30, t_max=6, noise=1e-4)
    return analyze(build_run(C[:, None], names=NAMES, states=2), weights=WEIGHTS)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def compute_gamma_error(obs, S=0):
    obs.gamma_method(S=S)
    return obs.dvalue


def test_csv_keeps_all_digits_and_escapes_names(result, tmp_path):
    levels, correlators, configurations, potential = map(read_rows, export(result, tmp_path / "out.csv"))
    assert (float(levels[1]["energy"]), float(levels[1]["energy_error"])) == result.level(1, 1).energy
    assert (levels[1]["model"], levels[1]["reweighted"]) == ("synthetic", "True")
    assert float(correlators[2]["effective_mass"]) == result.level(1).effective_mass[2].value
    assert float(levels[1]["gap"]) == result.level(1, 1).gap.value
    assert (potential[0]["quantity"], potential[0]["reason"]) == ("r0", result.potential.reasons["r0"])
    assert correlators[6]["effective_mass"] == ""
    assert [row["name"] for row in configurations] == [f"'{name}" for name in NAMES]
    assert [float(row["weight"]) for row in configurations] == WEIGHTS.tolist()
    assert [int(row["number"]) for row in configurations[16:20]] == [68, 72, 4, 8]


def test_hdf5_export_reproduces_analysis(result, tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(*export(result, tmp_path / "out.h5")) as file:
        assert json.loads(file["results"][()]) == result.to_dict()
        assert file["configurations/name"].asstr()[:].tolist() == NAMES
        chain = Chain.from_lengths(18, 12, weights=file["configurations/weight"][:])
        settings = result.prior_settings._asdict()
        assert (
            spectrum({1: file["measurements/r1"][:]}, t0=0, states=2, chain=chain, **settings).levels == result.levels
        )


def test_jackknife_samples_reproduce_errors(result, tmp_path):
    with np.load(*export(result, tmp_path / "out.npz")) as file:
        masses = file["r1/n1/effective_mass"]
        energy = Jackknife(file["r1/n1/energy"], tuple(file["block_sizes"]))
        total = np.hypot(file["r1/n1/energy_widening"] * energy.error, file["r1/n1/energy_systematic"])
        assert file["configurations/weight"].tolist() == WEIGHTS.tolist()
    level = result.level(1, 1)
    assert (masses[0, 1], np.sqrt(29) * masses[1:, 1].std()) == pytest.approx(level.effective_mass[1])
    assert (energy.value, total) == pytest.approx(level.energy)


def test_pyerrors_reads_streams_numbers_and_weights(result, tmp_path):
    pyerrors = pytest.importorskip("pyerrors")
    objects = pyerrors.input.json.load_json_dict(str(*export(result, tmp_path / "out.json.gz")), verbose=False)
    assert sorted(map(list, objects["weights"].idl.values())) == [list(range(4, 49, 4)), list(range(4, 73, 4))]
    assert len(objects["weights"].e_names) == 1
    assert objects["weights"].value == pytest.approx(WEIGHTS.mean())
    assert objects["r1/n1"][2].value == pytest.approx(result.level(1, 1).correlator[2].value)


def test_pyerrors_gevp_matches_effective_masses(result):
    """The test uses one stream, since pyerrors leaves the scatter between replicas out of its errors."""
    pytest.importorskip("pyerrors")
    result = spectrum(result.correlators, t0=0, states=2, blocks=30, chain=Chain.from_lengths(30, weights=WEIGHTS))
    objects = to_pyerrors(result)
    for level in result.levels:
        matrix = objects["r1/matrix"]
        pyerrors_result = matrix.Eigenvalue(t0=0, state=level.n, sort="Eigenvalue", vector_obs=True).m_eff("log")
        exported = objects[f"r1/n{level.n}"].m_eff("log")
        for t in (1, 2, 3):
            for mass in (pyerrors_result[t], exported[t]):
                assert mass.value == pytest.approx(level.effective_mass[t].value, abs=1e-9)
                assert compute_gamma_error(mass) == pytest.approx(level.effective_mass[t].error, rel=0.03)


def test_pyerrors_fit_matches_energy_and_autocorrelation():
    pytest.importorskip("pyerrors")
    C = build_theory().sample(np.random.default_rng(2), 3000, t_max=6, noise=1e-3, chain=0.7)
    result = spectrum({1: C}, t0=1, states=1, window=(3, 5), blocks=100)
    masses = to_pyerrors(result)["r1/n0"].m_eff("log")
    masses.gamma_method(S=1.5)
    energy = masses.fit(lambda a, x: a[0] + 0 * x, [3, 5], correlated_fit=True, silent=True)[0]
    actual = result.level(1).energy
    assert energy.value == pytest.approx(actual.value, abs=0.5 * actual.error)
    assert compute_gamma_error(energy, S=1.5) == pytest.approx(actual.error, rel=0.2)
    assert max(tau for t in (1, 2) for tau in masses[t].e_tauint.values()) == pytest.approx(result.tau_int.value, 0.02)


def test_pyerrors_export_keeps_imaginary_part():
    pytest.importorskip("pyerrors")
    rng = np.random.default_rng(3)
    C = synthetic.draw_network_basis(rng, 3).sample(rng, 8, t_max=2)
    objects = to_pyerrors(spectrum({2: C}, t0=0, states=1))
    mean = C.mean(axis=0)[1]
    element = objects["r2/matrix"][1][2, 0].value + 1j * objects["r2/matrix_imag"][1][2, 0].value
    assert element == pytest.approx((mean[2, 0] + mean[0, 2].conj()) / 2)


def test_loops_are_reweighted_and_exported(tmp_path):
    h5py = pytest.importorskip("h5py")
    pytest.importorskip("pyerrors")
    spec = wilsonzoo.ChainSpec(group="su2", dims=(8, 8, 8), beta=3.75, seed=3, thermalisation=30, separation=2)
    fields = [field for field, _ in zip(wilsonzoo.MarkovChain(spec), range(12), strict=False)]
    run = wilsonzoo.apply("shifts-su2-3d-b3.75", fields, loops="2x2")
    result = analyze(run, weights=WEIGHTS[:12])
    plain = result.loop(2, 2).plain
    assert plain.value == pytest.approx(np.average(run.stacked("moments")[:, 0, 0], weights=WEIGHTS[:12]))
    assert float(read_rows(export(result, tmp_path / "out.csv")[0])[0]["plain"]) == plain.value
    with h5py.File(*export(result, tmp_path / "out.h5")) as file:
        assert file["jackknife/2x2/plain"][0] == pytest.approx(plain.value)
    pyerrors_result = to_pyerrors(result)["2x2/plain"]
    assert (pyerrors_result.value, compute_gamma_error(pyerrors_result)) == (
        pytest.approx(plain.value),
        pytest.approx(plain.error, rel=0.1),
    )


def test_export_requires_overwrite_for_existing_file(result, tmp_path):
    (existing_path := tmp_path / "out.correlators.csv").write_text("mine")
    with pytest.raises(InputError, match=r"out\.correlators\.csv exists"):
        export(result, tmp_path / "out.csv")
    assert (list(tmp_path.iterdir()), existing_path.read_text()) == ([existing_path], "mine")
    assert existing_path in export(result, tmp_path / "out.csv", overwrite=True)
    assert read_rows(existing_path)[0]["t"] == "0"


def test_export_masks_unmeasured_times(result, tmp_path):
    pytest.importorskip("pyerrors")
    sparse = spectrum(
        {1: np.where(np.arange(7)[:, None, None] % 2, 0, result.correlators[1, None])}, t0=0, states=1, time_step=2
    )
    with np.load(*export(sparse, tmp_path / "out.npz")) as file:
        assert np.isnan(file["r1/matrix"][:, 1::2]).all()
        assert file["r1/n0/effective_mass"][0, 2] == sparse.level(1).effective_mass[2].value
    for correlator in to_pyerrors(sparse).values():
        assert [entry is None for entry in correlator.content] == [t % 2 == 1 for t in range(7)]


def test_export_rejects_unsupported_requests(result, tmp_path, monkeypatch):
    pytest.importorskip("pyerrors")
    with pytest.raises(InputError, match="ends in one of"):
        export(result, tmp_path / "out.xlsx")
    with pytest.raises(InputError, match="needs 5 configurations"):
        export(spectrum({1: np.ones((4, 3, 1, 1))}, t0=0, states=1), tmp_path / "out.json.gz")
    monkeypatch.setitem(sys.modules, "pyerrors", None)
    with pytest.raises(InputError, match="pip install"):
        export(result, tmp_path / "out.json.gz")
    assert not list(tmp_path.iterdir())
