import json
import sys
import warnings
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from wilsonzoo import ChainSpec, generate
from wilsonzoo.cli.main import main
from wilsonzoo.kernels.compiler import cpu, cuda
from wilsonzoo.kernels.compiler.launch import BACKENDS
from wilsonzoo.kernels.compiler.ptx import assemble_cubin, compile_ptx

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def gauge_files():
    """Return the directory of files written by other lattice codes, which is not part of the repository."""
    directory = Path(__file__).parents[2] / "shared" / "gauge-files"
    if not directory.is_dir():
        pytest.skip("../shared/gauge-files is absent")
    return directory


@pytest.fixture
def threads():
    """Yield a function that sets torch's thread count for the duration of the test."""
    initial_count = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(initial_count)


@pytest.fixture(scope="session")
def ensemble(tmp_path_factory):
    """Return the paths of 12 small configurations, with a space and an accent in them. Tests modify only copies."""
    spec = ChainSpec(group="su3", dims=(6, 6, 6, 8), beta=5.8, seed=5, thermalisation=30, separation=2)
    return generate(spec, 12, tmp_path_factory.mktemp("données 1"))


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Return a function that runs a command in an empty directory, checks its exit status and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["wilsonzoo", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as exit_info:
            main()
        captured = capsys.readouterr()
        assert exit_info.value.code == status, captured.err
        return json.loads(captured.out) if "--json" in arguments else captured.out + captured.err

    return run_command


class GpuThreads(cuda.CudaBackend):
    """A backend that emulates CUDA threads sequentially on the CPU, and records the kernels that it launches."""

    def __init__(self):
        self.specializations = set()

    def count_workers(self, device, count, parts, grain_size):
        return min(count, 5)

    def launch(self, specialization, device, count, workers, parts, words):
        self.specializations.add(specialization)
        function = cpu.compile_for_cpu(specialization)
        for thread in reversed(range(workers * parts * specialization.lane_count + 3)):
            function(thread, (count, workers, parts), words)

    def assert_compiled_to_ptx(self):
        """Compile each kernel that ran for sm_80 and sm_90, and assemble it if torch is a CUDA build."""
        assert self.specializations
        for specialization in self.specializations:
            for capability in ((8, 0), (9, 0)):
                ptx = compile_ptx(specialization, capability)
                architecture = f"sm_{capability[0]}0"
                assert f".target {architecture}" in ptx
                assert "st.global" in ptx
                assert ".extern" not in ptx
                if cuda.is_cuda_build():
                    assert assemble_cubin(ptx, capability).startswith(b"\x7fELF")


@pytest.fixture
def as_gpu_threads(monkeypatch):
    """Replace the CPU backend by `GpuThreads`, and return that backend."""
    backend = GpuThreads()
    monkeypatch.setitem(BACKENDS, "cpu", backend)
    return backend


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.fixturenames:
            item.add_marker("gpu")


@pytest.fixture
def gpu():
    """Return a CUDA device that can run the kernels. `make gpu-check` runs the tests that use this fixture."""
    if not (torch.cuda.is_available() and cuda.is_cuda_build()):
        pytest.skip("needs an NVIDIA GPU")
    return torch.device("cuda", 0)
