"""The memory limit of a process, from mock control groups."""

import pytest

from wilsonzoo import InputError, read_gauge
from wilsonzoo.formats import common
from wilsonzoo.runtime import memory


@pytest.mark.parametrize(
    ("membership", "directory", "name"),
    [("0::/job/step\n", ".", "memory.max"), ("5:cpu:/other\n4:memory:/job/step\n", "memory", "memory.limit_in_bytes")],
)
def test_limit_of_ancestor_group_applies(membership, directory, name, tmp_path, monkeypatch):
    job = tmp_path / directory / "job"
    (job / "step").mkdir(parents=True)
    (job / name).write_text("1000000\n")
    (job / "step" / name).write_text("max\n")
    (tmp_path / "cgroup").write_text(membership)
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", tmp_path / "cgroup")
    assert memory.get_memory_limit_bytes() == 1e6


def test_file_beyond_limit_is_refused(ensemble, monkeypatch):
    monkeypatch.setattr(common, "get_memory_limit_bytes", lambda: 1e5)
    with pytest.raises(InputError, match=r"needs about 0\.000498 GB"):
        read_gauge(ensemble[0])
