"""Times every feature, and prints Markdown tables whose ratios are measured in the same run. Needs an idle machine.

    make bench PEERS="--milc-update PATH --milc-loops PATH --glu PATH" BENCH="updates loops"

Build the other codes yourself, with `-O3 -march=native`. Without them the baseline is plain PyTorch alone.
"""

import argparse
import os
import platform
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from wilsonzoo.runtime.threads import limit_thread_counts

SECTION_MODULES = {
    "mixing": "layers",
    "layers": "layers",
    "updates": "classical",
    "smearing": "classical",
    "loops": "classical",
    "coulomb": "classical",
    "potential": "universal",
    "scaling": "universal",
    "network": "paper",
    "training": "paper",
    "api": "commands",
    "cli": "commands",
    "shifts": "shift_speed",
    "reading": "reading",
    "analysis": "analysis_speed",
}
"""The module that defines `benchmark_<section>` for each section."""

PEERS = {
    "milc_update": ("MilcUpdate", "MILC's su3_ora, in single precision"),
    "milc_loops": ("MilcLoops", "MILC's su3_hqp_ape, in single precision"),
    "glu": ("Glu", "GLU for SU(3) in four dimensions, with FFTW"),
    "glu_su2": ("GluSu2", "GLU for SU(2) in three dimensions"),
    "yang_mills": ("YangMills", "yang_mills_local for SU(2) in three dimensions"),
}

AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@dataclass(frozen=True)
class BenchmarkContext:
    """The argument of every section: a temporary directory, the peers' executables by name, and `--tiny`."""

    directory: Path
    binaries: dict[str, Path]
    tiny: bool

    def select_lattices(self, *lattices):
        """Return `lattices`, or with `tiny` a single small lattice of the same dimension."""
        return [(6,) * (len(lattices[0]) - 1) + (8,)] if self.tiny else lattices

    def build_peers(self, *names, dims=None):
        """Return the peers in `names` that have an executable and support `dims`."""
        module = import_module("benchmarks.peers")
        peers = [
            getattr(module, PEERS[name][0])(self.binaries[name], self.directory)
            for name in names
            if self.binaries[name]
        ]
        return [peer for peer in peers if dims is None or peer.supports_dims(dims)]


def load_section(name):
    """Return the function that runs the section `name`."""
    return getattr(import_module(f"benchmarks.{SECTION_MODULES[name]}"), f"benchmark_{name}")


def parse_executable(text):
    if not (Path(text).is_file() and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"expected an executable file, got {text}")
    return Path(text)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTION_MODULES)}; by default all")
    for name, (_, help_text) in PEERS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=parse_executable, metavar="PATH", help=help_text)
    parser.add_argument("--avx2", action="store_true", help="restrict the kernels and PyTorch, not the peers, to AVX2")
    parser.add_argument("--tiny", action="store_true", help="smoke test on tiny lattices; times are meaningless")
    options = parser.parse_args()
    if unknown_sections := set(options.sections) - set(SECTION_MODULES):
        parser.error(f"unknown section {unknown_sections.pop()}; expected one of {', '.join(SECTION_MODULES)}")
    return options


def describe_machine():
    import torch

    from benchmarks.timing import THREAD_COUNT

    cpu_info = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    name = next((line.split(": ")[1] for line in cpu_info if line.startswith("model name")), platform.machine())
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {THREAD_COUNT} threads, torch {torch.__version__}"


def main():
    """Run the selected sections. A section that fails does not stop the others."""
    options = parse_arguments()
    failed_sections = []
    os.environ.update(AVX2_ENVIRONMENT if options.avx2 else {})
    limit_thread_counts()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as directory:
        context = BenchmarkContext(Path(directory), {name: getattr(options, name) for name in PEERS}, options.tiny)
        for name in dict.fromkeys(options.sections or SECTION_MODULES):
            print(f"\n## {name}", flush=True)
            start = time.perf_counter()
            try:
                import_module("torch").set_num_threads(1)
                load_section(name)(context)
            except Exception:
                traceback.print_exc()
                failed_sections.append(name)
            print(f"\n({time.perf_counter() - start:.0f} s)", flush=True)
    sys.exit(f"failed: {', '.join(failed_sections)}" if failed_sections else 0)


if __name__ == "__main__":
    main()
