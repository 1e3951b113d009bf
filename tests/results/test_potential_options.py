"""The gauge action and the fit range of the potential, its samples in the exports, and the stability plot."""

import csv

import numpy as np
import pytest

import wilsonzoo
from wilsonzoo import ChainSpec, InputError
from wilsonzoo.analysis.stability import scan_fit_start
from wilsonzoo.analysis.tree_level import Distances


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """SU(2) with Iwasaki's action, which the files state."""
    directory = tmp_path_factory.mktemp("iwasaki")
    spec = ChainSpec(
        group="su2", dims=(10, 10, 10), beta=2.0, action="iwasaki", seed=1, thermalisation=20, separation=1
    )
    paths = wilsonzoo.generate(spec, 40, directory / "fields")
    return wilsonzoo.apply("ape", paths, directory / "run", t_max=4)


def test_files_state_action_and_run_keeps_it(run):
    result = wilsonzoo.analyze(run.path)
    assert result.to_dict()["action"] == "iwasaki"
    r, distance, _ = result.potential.forces[0]
    assert distance == Distances(True, 3, action="iwasaki").compute_force_distance(r)
    assert distance != Distances(True, 3).compute_force_distance(r)


def test_contradicting_action_is_refused(run, ensemble):
    with pytest.raises(InputError, match="`action=symanzik` contradicts the files"):
        wilsonzoo.apply("straight", run.path.parent / "fields", action="symanzik")
    with pytest.raises(InputError, match="`action=iwasaki` contradicts the Wilson action"):
        wilsonzoo.apply("straight", ensemble[:1], action="iwasaki")
    with pytest.raises(InputError, match="did you mean 'symanzik'"):
        wilsonzoo.analyze(run, action="simanzik")


def test_fit_range_fixes_separations(run, cli):
    assert cli("analyze", run.path, "--fit-range", "2-4", "--json")["potential"]["cornell"]["separations"] == [2, 3, 4]
    assert "enclose 3 of the run's separations" in cli("analyze", run.path, "--fit-range", "4-9", status=2)
    assert "as 3-8" in cli("analyze", run.path, "--fit-range", "4", status=2)


def test_exported_samples_give_quoted_errors(run, tmp_path):
    result = wilsonzoo.analyze(run, fit_range=(2, 4))
    wilsonzoo.export(result, tmp_path / "result.npz")
    wilsonzoo.export(result, tmp_path / "result.csv")
    arrays = np.load(tmp_path / "result.npz")
    rows = list(csv.DictReader((tmp_path / "result.jackknife.csv").read_text().splitlines()))
    potential = result.potential
    for name, expected in {"sigma": potential.cornell.sigma, "force/r4": potential.forces[2].force}.items():
        value, *samples = arrays[f"potential/{name}"]
        error = np.hypot(np.std(samples) * (len(samples) - 1) ** 0.5, arrays[f"potential/{name}_systematic"])
        assert (value, error) == pytest.approx(expected, rel=0.1)
        assert [float(row[name]) for row in rows] == [value, *samples]


def test_stability_scan_starts_at_default_energy(run, tmp_path):
    result = wilsonzoo.analyze(run, t0=0)
    level = result.level(2)
    energies = scan_fit_start(result, level)
    assert energies[0][0] == pytest.approx(level.energy)
    assert energies[1][1] == pytest.approx(wilsonzoo.analyze(run, t0=1).level(2).energy, rel=0.2)
    [path] = wilsonzoo.export(result, tmp_path / "stability.pdf")
    assert path.read_bytes().startswith(b"%PDF")
