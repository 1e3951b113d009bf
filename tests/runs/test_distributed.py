"""`apply` under torchrun, with two processes on the loopback interface."""

import json
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch

import wilsonzoo
from wilsonzoo import Run
from wilsonzoo.runtime import distributed as ranks

KILL_RANK_SCRIPT = """
import os
from pathlib import Path
from wilsonzoo.cli.main import main
from wilsonzoo.runs.writer import RunWriter

def add(writer, record, add=RunWriter.add_record):
    if os.environ["RANK"] == "1" and len(writer.run.records) == 2:
        os.kill(os.getpid(), 9)
    add(writer, record)
    with Path(f"finished.{os.environ['RANK']}").open("a") as log:
        print(record.origin.fingerprint, file=log)

RunWriter.add_record = add
main()
"""


def run_torchrun(*arguments):
    launcher = "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"
    command = [sys.executable, "-m", *launcher, "--local-addr=127.0.0.1", *map(str, arguments)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    return subprocess.run(command, env=os.environ | loopback, capture_output=True, text=True, timeout=300)


def test_torchrun_resumes_after_killed_rank(ensemble, cli, tmp_path):
    command = "apply", "straight", ensemble[0].parent, "--r", "1,3", "--json", "-o"
    expected = cli(*command, "single")
    (tmp_path / "killed.py").write_text(KILL_RANK_SCRIPT)
    assert run_torchrun("--", "killed.py", *command, "run").returncode
    finished = {log.name: log.read_text().split() for log in tmp_path.glob("finished.*")}
    assert len(finished["finished.1"]) == 2
    modification_times = {file: file.stat().st_mtime_ns for file in (tmp_path / "run" / "configurations").glob("[!.]*")}
    assert {key for keys in finished.values() for key in keys} <= set(Run.open("run").records)
    assert len(modification_times) <= 8
    assert not (tmp_path / "run" / "results.json").exists()

    resumed = run_torchrun("-m", "--", "wilsonzoo", *command, "run")
    assert resumed.returncode == 0, resumed.stderr
    assert json.loads(resumed.stdout) == expected
    assert resumed.stderr.count("Saved") == 1
    assert "warning:" not in resumed.stderr
    assert np.array_equal(*(Run.open(name).stacked("correlators") for name in ("run", "single")))
    assert all(file.stat().st_mtime_ns == time for file, time in modification_times.items())


@pytest.fixture
def fourth_rank(monkeypatch):
    for name, value in {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "4", "RANK": "3", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)


def test_rank_comes_from_torchrun_environment(fourth_rank, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert (ranks.get_process_rank(), ranks.get_process_count()) == (3, 4)
    assert [ranks.resolve_rank_device(device) for device in ("cuda", "cuda:0", "cpu")] == ["cuda:1", "cuda:0", "cpu"]
    monkeypatch.delenv("MASTER_ADDR")
    assert (ranks.get_process_rank(), ranks.get_process_count(), ranks.resolve_rank_device("cuda")) == (0, 1, "cuda")


def test_apply_ignores_rank_without_shard(fourth_rank, ensemble):
    assert len(wilsonzoo.apply("straight", ensemble[:3]).records) == 3


def test_train_prints_nothing_on_other_ranks(fourth_rank, cli, monkeypatch, tmp_path):
    def train(*_, progress, **__):
        progress(1, 2, "loss")
        warnings.warn("the same on every rank", stacklevel=1)
        return tmp_path

    monkeypatch.setattr("wilsonzoo.cli.terminal._LOG_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("wilsonzoo.trainers.loop.train", train)
    assert cli("train", "recipe.toml") == ""
