"""Compares deformed and plain means in four dimensions, with trained and with random shifts, at every loop origin.

PYTHONPATH=tests python -m studies.shift_means
"""

from itertools import islice

import numpy as np
from benchmarks.timing import print_table
from helpers import build_test_shift_fields

import wilsonzoo
from wilsonzoo.analysis import Estimate

CONFIGURATION_COUNT = 20
RANDOM_SHIFT_SIZE = 0.03
LOOPS = "2x2,3x3"


def generate_rows(name):
    trained = wilsonzoo.load(name)
    spec = trained.spec
    keys = {"group": spec.group, "dims": spec.dims, "beta": spec.beta}
    random = build_test_shift_fields(
        RANDOM_SHIFT_SIZE, **keys, loops=LOOPS, tree=spec.tree, window={"plane": 1, "normal": 1}
    )
    chain = wilsonzoo.MarkovChain(wilsonzoo.ChainSpec(**keys, seed=2101, thermalisation=150, separation=8))
    fields = list(islice(chain, CONFIGURATION_COUNT))
    for label, model in (("trained", trained), ("random", random)):
        result = wilsonzoo.analyze(wilsonzoo.apply(model, fields, loops=LOOPS, stride=1))
        for loop, (plain, deformed, _) in zip(result.loops, result.means.transpose(1, 2, 0), strict=True):
            percentages = 100 * (deformed - plain) / plain.mean()
            difference = Estimate(percentages.mean(), percentages.std(ddof=1) / np.sqrt(len(plain)))
            yield spec.group, f"{loop.r}×{loop.t}", label, loop.plain, loop.deformed, difference


def main():
    rows = (row for name in ("shifts-su2-4d-b2.5", "shifts-su3-4d-b6.0") for row in generate_rows(name))
    print_table(("Group", "Loop", "Shifts", "Plain", "Deformed", "Difference, %"), rows)


if __name__ == "__main__":
    main()
