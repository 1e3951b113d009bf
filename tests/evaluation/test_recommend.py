import shlex
import shutil

import pytest
from helpers import apply_open_boundary, write_field

import wilsonzoo
from wilsonzoo import ChainSpec, GaugeField, InputError
from wilsonzoo.store.model_directory import CATALOG, find_config, list_bundled_models


def list_bundled_networks():
    return [
        name
        for name in list_bundled_models()
        if name.startswith("lines-su3") and 2 in (find_config(name).spec.separations or [2])
    ]


def test_ranking_follows_first_mass_and_prints_valid_command(cli, ensemble):
    result = cli("recommend", ensemble[0].parent, "-n", "6", "--json")
    assert (result["t0"], result["configurations"], result["separations"]) == (0, 6, [2])
    masses = {rank["model"]: rank["mass"][0] for rank in result["ranks"]}
    assert set(masses) == {"straight", "ape", "coulomb", *list_bundled_networks()}
    difference_bounds = [sum(rank["difference"]) for rank in result["ranks"]]  # The value plus its error.
    assert difference_bounds == sorted(difference_bounds)
    assert result["ranks"][0]["mass"][0] == pytest.approx(min(masses.values()), abs=5e-4)
    run = wilsonzoo.apply("ape", ensemble[1::2], r=2, t_max=2)
    assert masses["ape"] == pytest.approx(wilsonzoo.analyze(run).level(2).effective_mass[0].value, abs=5e-4)
    assert cli(*shlex.split(result["command"])[1:], "--json")["levels"]


def test_recommend_skips_other_groups_unless_named(cli, tmp_path):
    files = wilsonzoo.generate(ChainSpec(group="su2", dims=(8, 8, 8), beta=3.75, seed=1), 4, tmp_path / "su2")
    assert cli("recommend", "su2").endswith("wilsonzoo apply ape su2 -o run-ape\n")
    with pytest.raises(InputError, match=r"the model is for SU\(3\)"):
        wilsonzoo.recommend(files, models=["lines-su3-b6.0"])


def test_recommend_excludes_training_files_for_all_models(ensemble, tmp_path):
    tuned = wilsonzoo.fine_tune("lines-su3-b6.0", ensemble, tmp_path / "tuned", r=2, count=3, steps=1)
    result = wilsonzoo.recommend(ensemble[:7], models=[tuned])
    assert result.configurations == 4
    assert len(result.ranks) == 4 + len(list_bundled_networks())


def test_recommend_uses_t0_1_and_cut_for_unknown_action(ensemble, tmp_path):
    for index, path in enumerate(ensemble[:4]):
        links = wilsonzoo.read_gauge(path).links.repeat(2, 1, 1, 1, 1, 1, 1)
        write_field(tmp_path / f"cfg.{index}", apply_open_boundary(GaugeField(links)))
    result = wilsonzoo.recommend(tmp_path)
    order = [rank.model for rank in result.ranks]
    assert result.t0 == 1
    assert order.index("ape") < order.index("straight")
    assert result.cut >= 2


def test_recommend_reports_shortest_measurement_time(ensemble, monkeypatch):
    runs = {}

    def apply_and_record(model, *arguments, **keywords):
        runs[model.config.name] = wilsonzoo.apply(model, *arguments, **keywords)
        return runs[model.config.name]

    monkeypatch.setattr("wilsonzoo.evaluation.recommendation.apply", apply_and_record)
    ranks = wilsonzoo.recommend(ensemble[:2], r=2).ranks
    assert {rank.model: rank.seconds for rank in ranks} == {
        name: min(run.measurement_seconds) for name, run in runs.items()
    }


def test_recommend_rejects_damaged_bundled_model(ensemble, tmp_path, monkeypatch):
    for name in ("ape", "lines-su3-b6.0"):
        shutil.copytree(CATALOG / name, tmp_path / name)
    (tmp_path / "lines-su3-b6.0" / "model.safetensors").write_bytes(b"truncated")
    monkeypatch.setattr("wilsonzoo.store.model_directory.CATALOG", tmp_path)
    with pytest.raises(InputError, match="damaged"):
        wilsonzoo.recommend(ensemble[:4])
