import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import shrink_demo

import wilsonzoo

ROOT = Path(__file__).parents[2]


def test_generate_inspect_apply_analyze(cli, tmp_path):
    cli("generate", "--group", "su2", "--dims", "9,8,12", "--beta", "3.75", "-n", "40", "--seed", "1", "-o", "cfgs")
    metadata = cli("inspect", "cfgs/cfg.00040.nersc", "--json")
    expected = {"format": "NERSC", "group": "SU(2)", "dims": [9, 8, 12], "wilson_beta": 3.75}
    assert {key: metadata[key] for key in expected} == expected
    assert metadata["plaquette"] == pytest.approx(0.707, abs=0.02)
    assert "NERSC, verified" in cli("inspect", "cfgs/cfg.00040.nersc")

    result = cli("apply", "ape", "cfgs", "-o", "run", "--r", "1-2,3", "--t-max", "5", "--json")
    assert result == cli("analyze", "run", "--json") == json.loads((tmp_path / "run" / "results.json").read_text())
    level = result["levels"][0]
    assert (level["r"], level["channel"], level["n"], len(level["correlator"])) == (1, "Sigma_g+", 0, 6)
    assert level["energy"][0] == pytest.approx(level["effective_mass"][1][0], abs=0.01)
    assert str(wilsonzoo.analyze("run").level(1).energy) in cli("analyze", "run")
    assert cli("analyze", "run", "--t0", "1", "--json")["levels"][0]["correlator"][0] is None
    for plot in ("effective_masses.png", "potential.png"):
        assert (tmp_path / "run" / plot).read_bytes().startswith(b"\x89PNG")


def test_single_configuration_gives_correlator_without_energy(cli, ensemble):
    assert "too few configurations" in cli("apply", "straight", ensemble[0], "-o", "run")
    level = cli("analyze", "run", "--json")["levels"][0]
    plaquette = wilsonzoo.read_gauge(ensemble[0]).averages.plaquette_temporal
    assert level["energy"] is None
    assert level["correlator"][1] == [pytest.approx(plaquette, abs=1e-6), None]


def test_pretrained_model_has_lower_effective_mass_than_ape_on_other_volume():
    spec = wilsonzoo.ChainSpec(group="su3", dims=(10, 10, 11, 16), beta=6.0, seed=77, thermalisation=50, separation=2)
    fields = [field for field, _ in zip(wilsonzoo.MarkovChain(spec), range(4), strict=False)]
    ape, network = (wilsonzoo.analyze(wilsonzoo.apply(name, fields, t_max=1)) for name in ("ape", "lines-su3-b6.0"))
    for r in range(2, 6):
        assert 0 < ape.level(r).effective_mass[0].value - network.level(r).effective_mass[0].value < 0.02


def test_demo_prints_and_plots_effective_masses(cli, tmp_path, monkeypatch):
    shrink_demo(monkeypatch)
    output = cli("demo")
    assert str(wilsonzoo.analyze("wilsonzoo-demo/lines-su3").level(2).effective_mass[0]) in output
    assert (tmp_path / "wilsonzoo-demo" / "effective_masses.png").exists()
    assert list(cli("demo", "--json")) == ["straight", "ape", "lines-su3"]


def test_list_and_show_describe_bundled_models(cli):
    assert {(model["name"], model["kind"]) for model in cli("list", "--json")} >= {
        ("ape", "lines"),
        ("lines-su3-b6.0", "lines"),
    }
    assert cli("show", "lines-su3-b6.0", "--json")["spec"]["separations"] == list(range(1, 9))
    assert "bilinear" in cli("show", "lines-su3-b6.0")
    assert "straight" in cli("list")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show apes", "did you mean 'ape'"),
        ("inspect nothing", "nothing: "),
        ("analyze .", "not a run"),
        ("apply ape nothing -o run", "no such file"),
        ("apply ape . -o run", "holds no gauge file"),
        ("apply ape . -o run --r 3-1", "write separations as"),
        ("generate --dims 4,4 --beta 6 -n 1 -o out", "dims"),
        ("generate --dims 4,4,4 --beta -1 -n 1 -o out", "beta"),
        ("generate --dims 4,4,4 --beta 6 -n 1 -o out --group su4", "group"),
        ("generate --dims 999,999,999,999 --beta 6 -n 1 -o out", "at most"),
        ("train nothing.toml", "nothing.toml: "),
    ],
)
def test_invalid_input_prints_single_line_and_exits_with_status_2(cli, tmp_path, arguments, message):
    output = cli(*arguments.split(), status=2)
    assert message in output
    assert output.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_show_escapes_config_text(cli, tmp_path):
    config = {**cli("show", "ape", "--json"), "description": "[bold]a[/x]\x1b[2J :smile:"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert "[bold]a[/x]\\x1b[2J :smile:" in cli("show", ".")


def test_browsing_and_analysis_do_not_import_torch():
    program = "import sys, wilsonzoo.cli.main as m, wilsonzoo.results.analyze; m.catalog.list_models()"
    program += "; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.endswith("False\n")


@pytest.mark.parametrize("imports_torch", [False, True])
def test_show_skips_shutdown_collection_only_without_torch(imports_torch):
    program = "import atexit, gc; from wilsonzoo.cli.catalog import show; initial_count = gc.get_freeze_count()"
    program += "; atexit.register(lambda: print(gc.get_freeze_count() > initial_count)); show('ape')"
    if imports_torch:
        program += "; import torch"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output.endswith(f"{not imports_torch}\n")


def test_pyproject_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    directories = [
        path.parent.relative_to(ROOT)
        for root_name in ("zoo", "schemas", "trainers")
        for path in (ROOT / root_name).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(".".join(["wilsonzoo", *path.parts]).replace(".zoo", "") for path in directories)
