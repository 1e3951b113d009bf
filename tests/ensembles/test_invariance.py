"""A seeded property test: however the files are kept and the work is split, the analysis is the clean one."""

import random
import shutil
from pathlib import Path

import pytest
from ensemble_files import assert_same_analysis, copy_files, measure, write_gauge_copy

from wilsonzoo import InputError

pytestmark = pytest.mark.filterwarnings("ignore::wilsonzoo.errors.SkippedConfigurationsWarning")

NAME_PATTERNS = [
    "r{replica}/cfg.{{}}",
    "H101r00{replica}n{{}}",
    "stream{replica}/b5.8_{{:04}}.nersc",
    "c.{{}}.r{replica}",
]
SEED_COUNT = 60
CHAIN_INDICES = [[0, 1, 2, 2, 3, 4, 5, 6], [0, 1, 2, 3, 4, 5]]
"""The first replica has a rejected trajectory."""


class RandomLayout:
    """The files of two replicas below one directory, which each method changes at random."""

    def __init__(self, rng, chains):
        self.rng = rng
        self.chains = chains
        self.generation = 0
        self.root = Path("v0")
        self.rename_files()

    def rename_files(self):
        shutil.rmtree(self.root, ignore_errors=True)
        pattern = self.rng.choice(NAME_PATTERNS)
        step = self.rng.choice([1, 1, 10])
        self.paths = []
        for replica, chain in enumerate(self.chains):
            numbers = range(step, step * len(chain) + 1, step)
            self.paths.append(copy_files(chain, self.root / pattern.format(replica=replica), numbers))

    def move_directory(self):
        self.generation += 1
        destination = Path(f"{self.rng.choice('avz')}{self.generation}")
        self.rng.choice([shutil.move, shutil.copytree, lambda old, new: new.symlink_to(old)])(self.root, destination)
        self.paths = [[destination / path.relative_to(self.root) for path in paths] for paths in self.paths]
        self.root = destination

    def compress_files(self):
        for paths in self.paths:
            for index, path in enumerate(paths):
                if path.suffix != ".gz" and self.rng.random() < 0.4:
                    [paths[index]] = copy_files([path], f"{path}.gz")
                    if self.rng.random() < 0.7:
                        path.unlink()

    def add_copies(self):
        replica = self.rng.randrange(2)
        index = self.rng.randrange(len(self.chains[replica]))
        source = self.chains[replica][index]
        path = self.paths[replica][index]
        match self.rng.choice(["gauge", "backup", "restart", "named"]):
            case "gauge":
                write_gauge_copy(source, Path(str(path).removesuffix(".gz") + ".coulomb"))
            case "backup":
                for path in self.paths[replica][: index + 1]:
                    copy_files([path], self.root / "backup" / str(path.relative_to(self.root)).removesuffix(".gz"))
            case "restart":
                shutil.copy(source, path.with_name("conf.save"))
            case "named":
                shutil.copy(source, self.root / f"example_{self.rng.choice('abc')}")


def measure_in_random_steps(rng, chains):
    layout = RandomLayout(rng, chains)
    for _ in range(rng.randint(1, 4)):
        count = rng.randint(2, 8)
        shard = rng.choice([None, None, (rng.randrange(3), 3)])
        measure([path for paths in layout.paths for path in paths[:count]], "run", shard=shard)
        change = rng.choice([layout.move_directory, layout.compress_files, layout.add_copies, layout.rename_files])
        if change != layout.rename_files or not layout.root.is_symlink():
            change()
    shard_count = rng.randint(1, 3)
    for number in rng.sample(range(shard_count), shard_count):
        measure(layout.root, "run", shard=(number, shard_count))


def test_analysis_is_invariant_or_input_is_refused(replicas, tmp_path, monkeypatch):
    chains = [[chain[index] for index in indices] for chain, indices in zip(replicas, CHAIN_INDICES, strict=True)]
    expected = measure([path for k, chain in enumerate(chains) for path in copy_files(chain, tmp_path / f"r{k}n{{}}")])
    refused_seeds = []
    for seed in range(SEED_COUNT):
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        try:
            measure_in_random_steps(random.Random(seed), chains)
        except InputError:
            refused_seeds.append(seed)
        else:
            assert_same_analysis("run", expected)
    assert len(refused_seeds) <= SEED_COUNT // 10
