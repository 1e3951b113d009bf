"""Runs whose operators have quantum numbers."""

import json

import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import build_block_diagonal, build_network_spec, build_run

from wilsonzoo.analysis import spectrum
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.comparison import compare_runs
from wilsonzoo.results.analyze import analyze
from wilsonzoo.runs.export_pyerrors import to_pyerrors
from wilsonzoo.runs.run import Run

ENERGIES = {"Sigma_g+": (0.5, 1.2, 1.6), "Pi_u": (0.9, 1.4), "Delta_g": (1.1,)}
SPEC = build_network_spec(
    {channel: len(energies) for channel, energies in ENERGIES.items()}, {"Sigma_g+": 2, "Pi_u": 1}
)


@pytest.fixture(scope="module")
def blocks():
    """Return the correlators of each channel as `[configuration, r, t, i, j]`."""
    rng = np.random.default_rng(3)

    def sample_correlators(energies, r):
        mixing = np.eye(len(energies)) + 0.2 * rng.standard_normal((len(energies),) * 2)
        return synthetic.build_from_towers([([E + 0.05 * r], [1.0]) for E in energies], mixing).sample(rng, 30, 6, 1e-4)

    return {
        channel: np.stack([sample_correlators(energies, r) for r in (1, 2)], 1)
        for channel, energies in ENERGIES.items()
    }


@pytest.fixture
def run(blocks, tmp_path):
    build_run(build_block_diagonal(*blocks.values()), tmp_path / "run", spec=SPEC)
    return Run.open(tmp_path / "run")


def test_record_holds_only_channel_blocks(run, blocks):
    assert run.stacked("correlators").shape == (30, 2, 7, 9 + 4 + 1, 1)
    for channel, C in blocks.items():
        assert np.array_equal(run.correlators(channel=channel)[2], C[:, 1])
    assert np.array_equal(run.correlators()[1], blocks["Sigma_g+"][:, 0])
    with pytest.raises(InputError, match="no channel 'Pi_g'"):
        run.correlators(channel="Pi_g")


def test_each_channel_has_separate_gevp(run, blocks):
    result = analyze(run)
    assert [(level.channel, level.n) for level in result.levels] == [("Sigma_g+", 0), ("Sigma_g+", 1), ("Pi_u", 0)] * 2
    for level in result.levels:
        deviation = level.energy.value - ENERGIES[level.channel][level.n] - 0.05 * level.r
        assert abs(deviation) < 2 * level.energy.error < 0.03
    settings = result.prior_settings._asdict()
    [expected] = spectrum({(2, "Pi_u"): blocks["Pi_u"][:, 1]}, t0=0, states=1, **settings).levels
    assert result.level(2, channel="Pi_u").energy == pytest.approx(expected.energy)
    assert result.level(2, 1) is result.level(2, 1, "Sigma_g+")
    with pytest.raises(KeyError, match="no level 1 at r = 2, Pi_u"):
        result.level(2, 1, "Pi_u")


def test_windows_select_by_channel(run):
    result = analyze(run, window={None: (2, 4), "Pi_u": (1, 2), (2, "Pi_u"): (0, 2), (1, 1): (0, 1), 2: (3, 4)})
    assert [level.fit.window for level in result.levels] == [(2, 4), (0, 1), (1, 2), (3, 4), (3, 4), (0, 2)]
    with pytest.raises(InputError, match="1 in Pi_u"):
        analyze(run, window={"Delta_g": (1, 2)})


def test_tables_and_exports_name_channel(cli, run):
    assert "Pi_u 0" in cli("analyze", "run", "--details", "--export", "out.npz")
    saved = json.loads((run.path / "results.json").read_text())
    assert saved["covariance"]["levels"][2] == [1, "Pi_u", 0]
    with np.load("out.npz") as file:
        assert file["r1/Pi_u/n0/energy"][0] == saved["levels"][2]["energy"][0]
        assert file["r1/Pi_u/matrix"].shape == (31, 7, 2, 2)
    pytest.importorskip("pyerrors")
    assert to_pyerrors(analyze(run))["r1/Pi_u/n0"][1].value == pytest.approx(saved["levels"][2]["correlator"][1][0])


def test_cut_from_ground_channel_applies_to_all():
    rng = np.random.default_rng(1)
    ground = synthetic.sample_open_correlators(rng, 30)
    hybrid = synthetic.sample_open_correlators(rng, 30, energy=1.0)
    counts = {"Sigma_g+": 1, "Pi_u": 1}
    result = analyze(build_run(build_block_diagonal(ground, hybrid), spec=build_network_spec(counts, counts)))
    assert result.subject.cut == analyze(build_run(ground)).subject.cut
    assert result.level(1, channel="Pi_u").energy.value == pytest.approx(1.0, abs=1e-3)


def test_compare_runs_uses_only_ground_states(run, blocks):
    comparison = compare_runs({"named": run, "plain": build_run(blocks["Sigma_g+"])}, "plain").mean_masses["named"]
    assert comparison.difference == pytest.approx((0, 0), abs=1e-12)
    with pytest.raises(InputError, match="no level in Sigma_g"):
        compare_runs({"a": run, "b": build_run(blocks["Pi_u"], spec=build_network_spec({"Pi_u": 2}, {"Pi_u": 1}))}, "a")
