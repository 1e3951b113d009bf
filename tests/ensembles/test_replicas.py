"""Factors, selections and exported names go to the right replica."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from ensemble_files import copy_files, measure, write_gauge_copy

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.runs.binning import binned
from wilsonzoo.runs.export_pyerrors import get_replica_names, to_pyerrors

pytestmark = pytest.mark.filterwarnings("ignore::wilsonzoo.errors.SkippedConfigurationsWarning")

FACTORS = np.array([[0.9, 1.3, 0.7, 1.1, 1.6, 0.8, 1.2, 0.5], [1.4, 0.6, 1.5, 0.4, 1.05, 1.7, 0.95, 1.25]])


@pytest.fixture(autouse=True)
def _work_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(replicas):
    for index, chain in enumerate(replicas):
        copy_files(chain, f"cfgs/H101r00{index}n{{}}")
    return measure("cfgs", "run")


def write_factors(path, factors):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    Path(path).write_text("".join(f"{number} {factor}\n" for number, factor in enumerate(factors, 1)))
    return path


@pytest.mark.parametrize(
    ("stream_patterns", "file_names"),
    [
        (["H101r000n{}", "H101r001n{}"], ["H101r000.ms1.txt", "H101r001.ms1.txt"]),
        (["r1/cfg.{}", "r2/cfg.{}"], ["w1.txt", "w2.txt"]),
        (["a/cfg.{}", "b/cfg.{}"], ["cfgs/a/factors.txt", "cfgs/b/factors.txt"]),
        (["l44b58a.{}", "l44b58b.{}"], ["rw_a", "rw_b"]),
    ],
)
def test_one_factor_file_per_replica(replicas, cli, stream_patterns, file_names):
    for chain, pattern, file_name, factors in zip(replicas, stream_patterns, file_names, FACTORS, strict=True):
        copy_files(chain, f"cfgs/{pattern}")
        write_factors(file_name, factors)
    cli("apply", "straight", "cfgs", "-o", "run", "--weights", file_names[1], "--weights", file_names[0])
    assert wilsonzoo.analyze("run").chain.weights.tolist() == FACTORS.ravel().tolist()
    first_replica = measure("cfgs/" + stream_patterns[0].format("*"), weights=file_names[0])
    assert wilsonzoo.analyze(first_replica).chain.weights.tolist() == FACTORS[0].tolist()


def test_ambiguous_factor_files_are_refused(run):
    files = [write_factors(name, factors) for name, factors in zip(("first.txt", "second.txt"), FACTORS, strict=True)]
    Path("both.txt").write_text("".join(Path(name).read_text() for name in files))
    for weights in (files, files[0], "both.txt"):
        with pytest.raises(InputError, match="ambiguous"):
            wilsonzoo.analyze(run, weights=weights)


@pytest.mark.parametrize(
    ("pattern", "file_name"),
    [
        ("H101r000n{}", "H101r001.rwms.txt"),
        ("H101r000n{}", "H102r000.txt"),
        ("l44b58a.{}", "l44b58b.rw"),
        ("r0/cfg.{}", "r1.txt"),
    ],
)
def test_factors_of_another_stream_are_refused(replicas, pattern, file_name):
    with pytest.raises(InputError, match="named after another replica or ensemble"):
        measure(copy_files(replicas[0], pattern), weights=write_factors(file_name, FACTORS[1]))


def test_numbered_factors_apply_beside_copies(replicas):
    paths = copy_files(replicas[0], "cfgs/cfg.{}")
    write_gauge_copy(paths[0], Path("cfgs/cfg.1.coulomb"))
    copy_files(paths[1:4], "cfgs/backup/cfg.{}.gz", [2, 3, 4])
    run = measure("cfgs", weights=write_factors("factors.txt", FACTORS[0]))
    assert wilsonzoo.analyze(run).chain.weights.tolist() == FACTORS[0].tolist()


def test_skip_and_exclude_drop_configurations_and_are_exported(run, cli):
    wilsonzoo.analyze(run, weights=FACTORS.ravel())
    selection = ["--skip", "2", "--exclude", "H101r001n5", "--exclude", "cfgs/H101r000n8"]
    actual = cli("analyze", "run", *selection, "--export", "out.csv", "--export", "out.npz", "--json")
    kept_files = [f"cfgs/H101r000n{k}" for k in range(3, 8)] + [f"cfgs/H101r001n{k}" for k in (3, 4, 6, 7, 8)]
    kept_factors = [*FACTORS[0, 2:7], *FACTORS[1, [2, 3, 5, 6, 7]]]
    expected = wilsonzoo.analyze(measure(kept_files, weights=kept_factors)).to_dict()
    assert actual["levels"] == expected["levels"]
    assert (actual["skip"], [Path(name).name for name in actual["excluded"]]) == (2, ["H101r000n8", "H101r001n5"])
    assert json.loads(str(np.load("out.npz")["results"])) == actual
    [row] = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (row["skip"], row["excluded"]) == ("2", "; ".join(actual["excluded"]))
    assert wilsonzoo.analyze("run").configurations == 16


def test_dropped_configurations_need_no_factor(run):
    factors = {f"H101r00{replica}n{k}": k for replica in (0, 1) for k in range(2, 9)}
    assert wilsonzoo.analyze(run, weights=factors, skip=1).chain.weights.tolist() == list(range(2, 9)) * 2
    with pytest.raises(InputError, match=r"no reweighting factor for .*H101r000n1"):
        wilsonzoo.analyze("run")


def test_invalid_selections_are_refused(replicas):
    for index, chain in enumerate(replicas):
        copy_files(chain, f"cfgs/r{index}/cfg.{{}}")
    run = measure("cfgs")
    assert wilsonzoo.analyze(run, exclude="r1").chain.lengths == [8]
    assert wilsonzoo.analyze(binned(run, 2), skip=2).configurations == 12
    for options, message in [
        ({"exclude": "cfg.3"}, "stands for both"),
        ({"exclude": "cfg.33"}, "names no configuration"),
        ({"skip": 8}, "leave none"),
        ({"skip": -1}, "at least 0"),
    ]:
        with pytest.raises(InputError, match=message):
            wilsonzoo.analyze(run, **options)
    with pytest.raises(InputError, match="bins of 2"):
        wilsonzoo.analyze(binned(run, 2), skip=1)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("/data/H101r000n* /data/H101r001n*", "H101|r000 H101|r001"),
        ("/r1/data/H101r001n*", "H101|r001"),
        ("/data/A654/r0/cfg.* /data/A654/r1/cfg.*", "A654|r0 A654|r1"),
        ("/data/b6.0/cfg.*.nersc", "b6.0|r0"),
        ("/data/b6.0/a/cfg.* /data/b6.0/b/cfg.*", "b6.0|a b6.0|b"),
        ("/data/fine/l96a.* /data/fine/l96b.*", "fine|l96a fine|l96b"),
        ("*", "ensemble|r0"),
    ],
)
def test_replica_names_hold_no_absolute_path(labels, expected):
    assert get_replica_names(labels.split(), None) == expected.split()


def test_pyerrors_export_correlates_with_data_from_elsewhere(run):
    pyerrors = pytest.importorskip("pyerrors")
    exported = to_pyerrors(wilsonzoo.analyze(run))["r1/Sigma_g+/matrix"][1]
    loops = run.correlators()[1][:, 1, 0, 0]
    elsewhere = pyerrors.Obs([loops[:8], loops[8:]], ["H101|r000", "H101|r001"])
    assert (exported - elsewhere).is_zero()
