import json
import re
import tracemalloc

import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import add_correlators, build_empty_run, build_run
from typer.testing import CliRunner

from wilsonzoo.cli.analysis import app, parse_windows
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.comparison import compare_runs
from wilsonzoo.results.analyze import analyze
from wilsonzoo.runs.run import Run


@pytest.fixture
def rng():
    return np.random.default_rng(9)


def build_periodic_run(rng, t_max=8, **measurement):
    return build_run(synthetic.draw_good_operator(rng).sample(rng, 12, t_max)[:, None], **measurement)


@pytest.mark.parametrize(("measurement", "t0"), [({}, 0), ({"wilson_beta": None}, 1), ({"temporal_links": "hyp2"}, 1)])
def test_default_t0_depends_on_action_and_temporal_links(rng, measurement, t0):
    document = analyze(build_periodic_run(rng, **measurement)).to_dict()
    assert (document["t0"], document["action_known"]) == (t0, "wilson_beta" not in measurement)
    assert document["temporal_links"] == measurement.get("temporal_links", "thin")


def test_analyze_rejects_short_run_without_t0(rng):
    run = build_periodic_run(rng, t_max=1, wilson_beta=None)
    with pytest.raises(InputError, match="t_max = 1 is too short"):
        analyze(run)
    assert "may lie below" in analyze(run, t0=0).notes[0]


def test_cut_removes_boundary_effects(rng):
    run = build_run(synthetic.sample_open_correlators(rng, 40, times=32, t_max=16))
    result = analyze(run)
    shallow = analyze(run, cut=1)
    assert abs(result.level(1).energy.value - 0.6) < 3 * result.level(1).energy.error
    assert shallow.level(1).effective_mass[0].value - 0.6 > 8 * shallow.level(1).effective_mass[0].error
    assert "below the safe one" in shallow.notes[0]
    bulk_slice_count = 32 - 2 * result.subject.cut
    assert [point is not None for point in result.level(1).correlator] == [t < bulk_slice_count for t in range(17)]


def test_only_command_saves_profile_of_rejected_cut(cli, rng, tmp_path):
    run = build_run(synthetic.sample_open_correlators(rng, 40, times=24, length=6.0), tmp_path)
    with pytest.raises(InputError, match="no flat region"):
        analyze(run)
    assert not (tmp_path / "profile.png").exists()
    assert re.search(r"no flat region.*profile\.png", cli("analyze", tmp_path, status=2))
    assert (tmp_path / "profile.png").read_bytes().startswith(b"\x89PNG")
    assert analyze(run, cut=9).subject.cut == 9


def test_periodic_run_rejects_cut(rng):
    with pytest.raises(InputError, match="periodic"):
        analyze(build_periodic_run(rng), cut=2)


def test_analyze_streams_records_from_disk(rng, tmp_path):
    C = synthetic.sample_open_correlators(rng, 60, times=96, t_max=8, separations=2) * np.eye(4)
    tracemalloc.start()
    run = build_empty_run(4, 2, 8, tmp_path, times=96, boundary="open")
    for k, matrices in enumerate(C):
        add_correlators(run, f"cfg.{k}", matrices.copy())
    assert analyze(Run.open(tmp_path)).configurations == len(run.records)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < C.nbytes / 4


def test_analyze_command_accepts_all_options(rng, tmp_path):
    build_run(
        synthetic.sample_open_correlators(rng, 24, t_max=6, separations=2),
        tmp_path,
        wilson_beta=None,
        temporal_links="hyp2",
    )
    np.savetxt(tmp_path / "w.txt", rng.uniform(0.5, 1.5, 24))
    options = ["--weights", tmp_path / "w.txt", "--export", tmp_path / "out" / "levels.csv"]
    options += ["--cut", "10", "--blocks", "12", "--window", "2:2-4", "--details"]
    printed = CliRunner().invoke(app, list(map(str, ["analyze", tmp_path, *options])), catch_exceptions=False).output
    for words in (
        "12 blocks",
        "reweighted (",
        "Action unknown",
        "hyp2",
        "drops 10",
        "2…4",
        "Correlation",
        "profile.png",
    ):
        assert words in printed
    saved = json.loads((tmp_path / "results.json").read_text())
    assert (saved["cut"], saved["boundary"], saved["reweighted"], saved["model"]) == (10, "open", True, "synthetic")
    assert saved["covariance"]["levels"] == [[1, None, 0], [2, None, 0]]
    assert (tmp_path / "out" / "levels.csv").exists()


def test_parse_windows_accepts_all_notations():
    assert parse_windows(["3-7", "5: 2,6", "5/1:1..3"]) == {None: (3, 7), 5: (2, 6), (5, 1): (1, 3)}
    assert parse_windows(["Sigma_u-:1-3", "5/Pi_u/1:1-2"]) == {"Sigma_u-": (1, 3), (5, "Pi_u", 1): (1, 2)}
    with pytest.raises(InputError, match="write it as"):
        parse_windows(["3"])


def test_multilevel_run_is_analysed_at_measured_times(cli, rng, tmp_path):
    C = synthetic.build_single_operator([0.4], [1.0]).sample(rng, 30, 10, 1e-3)[:, None]
    sparse = build_run(np.where(np.arange(11)[:, None, None] % 2, 0, C), tmp_path / "run", multilevel=5, slab=2)
    document = cli("analyze", "run", "--json")
    (level,) = document["levels"]
    assert (document["time_step"], level["correlator"][1], level["effective_mass"][1]) == (2, None, None)
    assert (level["energy"][0], level["effective_mass"][2][0]) == pytest.approx((0.4, 0.4), abs=2e-3)
    assert "only the multiples of 2" in cli("analyze", "run", "--t0", 1, status=2)
    assert compare_runs({"a": sparse}, "a").mean_masses["a"].mass.value == pytest.approx(0.4, abs=2e-3)
    with pytest.raises(InputError, match="different steps"):
        compare_runs({"a": sparse, "b": build_run(C)}, "a")
