"""Shards that fill one directory give the run of a single process, and reject what it rejects."""

import errno
import shutil
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import draw_gauge_field, generate_wilson_fields, write_field

import wilsonzoo
from wilsonzoo import InputError, Run
from wilsonzoo.ensembles.sharding import Shard
from wilsonzoo.errors import SkippedConfigurationsWarning
from wilsonzoo.files import write_atomically
from wilsonzoo.lines.measurer import LinesMeasurer

pytestmark = pytest.mark.filterwarnings("ignore::wilsonzoo.errors.SkippedConfigurationsWarning")


@pytest.fixture
def files(ensemble, tmp_path):
    (tmp_path / "cfgs").mkdir()
    return [shutil.copy(path, tmp_path / "cfgs" / f"cfg.{n}") for n, path in enumerate(ensemble[:6])]


@pytest.fixture
def interleave(monkeypatch):
    """Runs a function, as another process might, while the next `apply` measures its first configuration."""

    def schedule_call(concurrent_call):
        def prepare_field_after_call(*arguments):
            monkeypatch.setattr(LinesMeasurer, "prepare_field", prepare_field)
            concurrent_call()
            return prepare_field(*arguments)

        prepare_field = LinesMeasurer.prepare_field
        monkeypatch.setattr(LinesMeasurer, "prepare_field", prepare_field_after_call)

    return schedule_call


def list_file_names(run):
    return [Path(record.origin.name).name for record in run.in_order()]


@pytest.mark.parametrize("count", [4, 8])
def test_shards_sum_to_complete_run_with_weights(files, tmp_path, count):
    factors = np.linspace(0.5, 1.5, 6)
    with pytest.warns(SkippedConfigurationsWarning, match=f"lacks {4 if count == 4 else 5} of the 6 files"):
        run = wilsonzoo.apply("straight", files, tmp_path / "run", weights=factors, shard=f"1/{count}")
    assert list_file_names(run) == ["cfg.1", "cfg.5"][: 2 if count == 4 else 1]
    for number in range(2, count):
        wilsonzoo.apply("straight", files, tmp_path / "run", weights=factors, shard=(number, count))
    with warnings.catch_warnings(action="error"):
        run = wilsonzoo.apply("straight", files, tmp_path / "run", weights=factors, shard=(0, count))
    expected = wilsonzoo.analyze(wilsonzoo.apply("straight", files, weights=factors)).to_dict()
    assert wilsonzoo.analyze(run).to_dict() == wilsonzoo.analyze(tmp_path / "run").to_dict() == expected


def test_colour_frames_are_independent_of_shard(tmp_path):
    for number, field in enumerate(generate_wilson_fields((8, 8, 8), 4)):
        write_field(tmp_path / "cfgs" / f"cfg.{number}", field)
    runs = [
        wilsonzoo.apply("shifts-su2-3d-b3.75", tmp_path / "cfgs", out, loops="2x2", wilson_beta=3.75, shard=shard)
        for out, shard in ((tmp_path / "run", "1/2"), (tmp_path / "run", "0/2"), (None, None))
    ]
    assert np.array_equal(runs[1].stacked("moments"), runs[2].stacked("moments"))


def test_only_last_shard_analyses_run(files, cli):
    command = "apply", "straight", "cfgs", "-o", "run"
    assert "no analysis yet" in cli(*command, "--shard", "0/3")
    assert cli(*command, "--shard", "2/3", "--json") == {"missing": ["cfgs/cfg.1", "cfgs/cfg.4"]}
    assert not Path("run/results.json").exists()
    assert cli(*command, "--shard", "1/3", "--json") == cli("apply", "straight", "cfgs", "-o", "whole", "--json")


def test_concurrent_shards_share_directory(files, tmp_path, interleave):
    interleave(lambda: wilsonzoo.apply("straight", files, tmp_path / "run", shard="1/2"))
    assert len(wilsonzoo.apply("straight", files, tmp_path / "run", shard="0/2").records) == 6


def test_concurrent_shard_with_other_options_stores_nothing(files, tmp_path, interleave):
    interleave(lambda: wilsonzoo.apply("straight", files, tmp_path / "run", shard="1/2", temporal_links="hyp1"))
    with pytest.raises(InputError, match="temporal_links mismatch: got thin, expected hyp1"):
        wilsonzoo.apply("straight", files, tmp_path / "run", shard="0/2")
    run = Run.open(tmp_path / "run")
    assert (run.config.measurement.temporal_links, list_file_names(run)) == ("hyp1", ["cfg.1", "cfg.3", "cfg.5"])


@pytest.mark.parametrize("is_concurrent", [False, True])
def test_apply_rejects_copy_in_other_shard(files, tmp_path, interleave, is_concurrent):
    shutil.copy(files[1], files[4])
    apply_second_shard = partial(wilsonzoo.apply, "straight", files, tmp_path / "run", shard="1/2")
    if is_concurrent:
        interleave(apply_second_shard)
    else:
        apply_second_shard()
    for shard in ("0/2", None):
        with pytest.raises(InputError, match=r"cfg\.4: it is the same configuration as .*cfg\.1, .*\n.* other 5 conf"):
            wilsonzoo.apply("straight", files, tmp_path / "run", shard=shard)


def test_first_valid_file_sets_dims_for_all_shards(files, tmp_path):
    files[0].write_bytes(b"")
    write_field(files[2], draw_gauge_field((6, 6, 6, 4), 3))
    with pytest.raises(InputError, match=r"^[^\n]*cfg\.2: dims mismatch: got \(6, 6, 6, 4\)[^\n]*\n[^\n]*other 1 conf"):
        wilsonzoo.apply("straight", files, tmp_path / "run", shard="2/3")
    assert list_file_names(Run.open(tmp_path / "run")) == ["cfg.5"]


@pytest.mark.parametrize("shard", ["2/2", "1", "-1/2", "0/0", "/4", (1.5, 2), (0, 1, 2)])
def test_apply_rejects_invalid_shard(files, tmp_path, shard):
    with pytest.raises(InputError, match="i runs from 0 to n − 1"):
        wilsonzoo.apply("straight", files, tmp_path / "run", shard=shard)


def test_shards_require_files_and_directory(files, tmp_path):
    with pytest.raises(InputError, match="need a directory"):
        wilsonzoo.apply("straight", files, shard="0/2")
    with pytest.raises(InputError, match="not fields in memory"):
        wilsonzoo.apply("straight", map(wilsonzoo.read_gauge, files), tmp_path / "run", shard="0/2")


def test_subshards_partition_shard():
    shard = Shard(2, 3)
    assert all(
        sum(shard.get_subshard(rank, 4).contains_position(k) for rank in range(4)) == shard.contains_position(k)
        for k in range(30)
    )


@pytest.mark.parametrize("supports_hard_links", [True, False])
def test_write_atomically_keeps_first_content(tmp_path, monkeypatch, supports_hard_links):
    def raise_permission_error(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not supports_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", raise_permission_error)
    for content in (b"first", b"second"):
        write_atomically(tmp_path / "file", content, replace=False)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"first"]
