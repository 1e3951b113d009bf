"""The commands' options reach the functions behind them."""

import numpy as np
import pytest
from helpers import generate_wilson_fields, write_field

import wilsonzoo
from wilsonzoo import GaugeField, InputError, Run
from wilsonzoo.cli.terminal import format_options


def test_apply_passes_shift_options(cli, tmp_path):
    for number, field in enumerate(generate_wilson_fields((8, 8, 8), 12)):
        write_field(tmp_path / "cfgs" / f"cfg.{number}", GaugeField(field.links))
    command = "apply", "shifts-su2-3d-b3.75", "cfgs", "-o", "run", "--loops", "2x2, 4x4", "--frames", "2"
    assert "--wilson-beta" in cli(*command, status=2)
    assert "suggest β = 3." in cli(*command, "--wilson-beta", "4.2", status=2)
    assert "multihit" in cli(*command, "--wilson-beta", "3.75")
    loop = cli("analyze", "run", "--json")["loops"][0]
    assert (loop["r"], loop["t"]) == (2, 2)
    assert [loop[key][0] for key in ("plain", "deformed")] == pytest.approx([0.2855] * 2, abs=0.015)
    assert loop["variance_ratio"][0] > 2.3
    assert {path.name for path in (tmp_path / "run").glob("*.png")} == {"gain.png", "field.png"}


@pytest.mark.parametrize(
    ("message", "parameter", "printed"),
    [
        ("give `wilson_beta=` or `t0=1`", "wilson_beta", "give `--wilson-beta` or `--t0 1`"),
        ('give `weights="none"` and `overwrite=True`', "weights", "give `--weights none` and `--overwrite`"),
        ("lower the recipe's `learning_rate`", None, "lower the recipe's `learning_rate`"),
    ],
)
def test_error_names_keyword_in_python_and_option_in_cli(message, parameter, printed):
    assert InputError(message).parameter == parameter
    assert format_options(InputError(message)) == printed


def test_apply_passes_layout_weights_and_hyp_options(cli, ensemble, tmp_path):
    (tmp_path / "arrays").mkdir()
    for number, path in enumerate(ensemble[:3]):
        np.save(tmp_path / "arrays" / f"cfg.{number}.npy", wilsonzoo.read_gauge(path).links.movedim(4, 0).numpy())
    (tmp_path / "w.txt").write_text("1\n2\n4\n")
    command = "apply", "straight", "arrays", "-o", "run", "--r", "2", "--weights", "w.txt"
    assert "--axes" in cli(*command, status=2)
    result = cli(*command, "--axes", "mu,t,z,y,x", "--temporal-links", "HYP2", "--wilson-beta", "5.8", "--json")
    C = wilsonzoo.apply("straight", ensemble[:3], r=2, temporal_links="hyp2").correlators()[2][..., 0, 0]
    assert (result["t0"], result["temporal_links"]) == (1, "hyp2")
    assert result["levels"][0]["correlator"][2][0] == pytest.approx(C[:, 2] @ [1, 2, 4] / (C[:, 1] @ [1, 2, 4]))
    assert "temporal_links mismatch: got thin" in cli(
        *command, "--axes", "mu,t,z,y,x", "--wilson-beta", "5.8", status=2
    )
    assert cli("recommend", "arrays", "--axes", "mu t z y x").endswith(" --axes 'mu t z y x'\n")


def test_apply_requires_weights_for_openqcd(cli, gauge_files, tmp_path):
    command = "apply", "straight", gauge_files / "openqcd_su3_4x6x8x10_b5.8.oqcd", "-o", "run"
    assert "--weights" in cli(*command, status=2)
    assert not (tmp_path / "run").exists()
    cli(*command, "--weights", "none")
    assert len(Run.open("run").records) == 1


@pytest.mark.parametrize(
    "command", ["apply ape cfg", "train --from lines-su3-b6.0 cfg", "generate --dims 4,4,4 --beta 6 -n 1"]
)
def test_commands_reject_file_as_output_directory(cli, ensemble, tmp_path, command):
    (tmp_path / "cfg").symlink_to(ensemble[0])
    (tmp_path / "notes").write_text("mine")
    assert "notes is a file" in cli(*command.split(), "-o", "notes/run", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.toml b.toml", "give one recipe"),
        ("a.toml --steps 5", "--steps is for `--from"),
        ("--from ape cfgs", "with `-o`"),
        ("--from apes cfgs -o new", "did you mean 'ape'"),
    ],
)
def test_train_rejects_mixed_forms(cli, arguments, message):
    assert message in cli("train", *arguments.split(), status=2)
