"""The benchmarks and studies import internals, so a rename must fail here. No time is checked."""

import pkgutil
from importlib import import_module

import pytest

from benchmarks.bench import PEERS, BenchmarkContext, load_section

MODULES = [
    module.name
    for package in ("benchmarks", "studies")
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
]


@pytest.mark.parametrize("module_name", MODULES)
def test_module_imports(module_name):
    assert import_module(module_name).__doc__


@pytest.mark.parametrize("section", ["layers", "updates", "smearing", "loops", "coulomb", "shifts"])
def test_section_prints_table_at_tiny_size(section, tmp_path, threads, capsys):
    """The other sections start `wilsonzoo` processes or repeat many calls: see `make bench BENCH=--tiny`."""
    threads(1)
    load_section(section)(BenchmarkContext(tmp_path, dict.fromkeys(PEERS), tiny=True))
    table_lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert len(table_lines) >= 2
