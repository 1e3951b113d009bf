"""A job that is killed, or runs out of disk, loses nothing and ends with the same numbers."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import wilsonzoo
from wilsonzoo import Run

KILL_DURING_WRITE_SCRIPT = """
import os, sys, wilsonzoo
calls = []
def fsync(descriptor):
    calls.append(descriptor)
    if len(calls) == 5:
        os.ftruncate(descriptor, 100)
        os.kill(os.getpid(), 9)
os.fsync = fsync
wilsonzoo.apply("straight", sys.argv[1], sys.argv[2])
"""


def assert_resumed_run_matches(ensemble, directory):
    resumed = wilsonzoo.apply("straight", ensemble, directory)
    expected = wilsonzoo.apply("straight", ensemble)
    assert np.array_equal(resumed.stacked("correlators"), expected.stacked("correlators"))


def test_apply_resumes_after_kill_during_write(ensemble, tmp_path):
    assert (
        subprocess.run([sys.executable, "-c", KILL_DURING_WRITE_SCRIPT, ensemble[0].parent, tmp_path]).returncode == -9
    )
    assert len(Run.open(tmp_path).records) == 3
    assert_resumed_run_matches(ensemble, tmp_path)


@pytest.mark.parametrize("write_count", [0, 1, 4])
def test_apply_resumes_after_full_disk(ensemble, tmp_path, monkeypatch, write_count):
    remaining_writes = iter(range(write_count))

    def fsync(descriptor):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space"):
            wilsonzoo.apply("straight", ensemble, tmp_path)
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == write_count
    assert_resumed_run_matches(ensemble, tmp_path)
