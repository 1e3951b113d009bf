"""Input above a stated limit is refused in a process whose address space is capped."""

import json
import subprocess
import sys

import pytest

from wilsonzoo.schemas.channels import CHANNELS
from wilsonzoo.store.model_directory import CATALOG

CAPPED_CLIENT = """
import io, json, resource, sys
from contextlib import redirect_stderr
from pathlib import Path

import wilsonzoo.trainers.tuning, wilsonzoo.workflows.generate, wilsonzoo.workflows.verify
from wilsonzoo.cli.main import main

mapped_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + 2**29,) * 2)
for line in sys.stdin:
    sys.argv = ["wilsonzoo", *json.loads(line)]
    with redirect_stderr(io.StringIO()) as stderr:
        try:
            main()
        except SystemExit as system_exit:
            status = system_exit.code
    print(json.dumps([status, stderr.getvalue()]), flush=True)
"""
RECIPE = """
name = "tiny"
model = {{ group = "su3", beta = 6, dims = {dims}, separations = [1], inputs = {{ kind = "plaquettes", width = 2 }} }}
data = {{ chain = {{ seed = 1 }} }}
training = {{ steps = {steps} }}
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")


@pytest.fixture(scope="module")
def run_rejected_command():
    """Return a function that runs a command with 512 MiB of spare address space, and returns its error message."""
    command = [sys.executable, "-c", CAPPED_CLIENT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run_command(*arguments):
            print(json.dumps(list(map(str, arguments))), file=process.stdin, flush=True)
            status, message = json.loads(process.stdout.readline())
            assert status == 2, message
            assert message.count("\n") == 1
            return message

        yield run_command


def build_channel_spec(copy_count, separation_count):
    width = dict.fromkeys(CHANNELS, copy_count)
    return {"separations": list(range(1, separation_count + 1)), "layers": [{"kind": "bilinear", "width": width}] * 2}


@pytest.mark.parametrize(
    ("section", "changes", "expected_message"),
    [
        ("provenance", {"trained_on": [0] * 2_000_000}, "values, but may have at most 262144"),
        ("provenance", {"trained_on": [0] * 250_000}, "trained_on.0"),
        ("provenance", {"level_history": {"1" * 10**6: [0] * 10**5}}, "characters, but may have at most 64"),
        ("spec", {"layers": [{}] * 10**5}, "layers.0"),
        ("spec", build_channel_spec(15, 1), "weights in one layer with channels"),
        ("spec", build_channel_spec(8, 12), "weights in networks with channels"),
    ],
)
def test_verify_rejects_huge_config(run_rejected_command, tmp_path, section, changes, expected_message):
    config = json.loads((CATALOG / "lines-su3-b6.0/config.json").read_text())
    config[section].update(changes)
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert expected_message in run_rejected_command("verify", tmp_path)


@pytest.mark.parametrize(
    ("dims", "count", "expected_message"),
    [
        ("4,4,4,4", 10**12, "at most 1000000"),
        ("200,200,200,200", 1, "needs at least 715.3 GiB"),
        ("1000,1000,1000,1000", 1, "at most 2147483647 sites"),
    ],
)
def test_generate_rejects_huge_chain(run_rejected_command, tmp_path, dims, count, expected_message):
    assert expected_message in run_rejected_command(
        "generate", "--dims", dims, "--beta", 6, "-n", count, "-o", tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("recipe", "expected_message"),
    [
        (RECIPE.format(dims=[4] * 4, steps=10**12), "`steps` must be at most 10000000"),
        (RECIPE.format(dims=[200] * 4, steps=1), "needs at least 715.3 GiB"),
        (RECIPE.format(dims=[0] * 10**6, steps=1), "values, but may have at most"),
        ("#" * (2**23 + 1), "a recipe may have at most"),
    ],
    ids=["steps", "dims", "value_count", "file_size"],
)
def test_train_rejects_huge_recipe(run_rejected_command, tmp_path, recipe, expected_message):
    (tmp_path / "recipe.toml").write_text(recipe)
    assert expected_message in run_rejected_command("train", tmp_path / "recipe.toml", "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
