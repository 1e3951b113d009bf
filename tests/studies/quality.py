"""Compares Wilson loops on wilsonzoo's chains with other codes: plain loops in SU(3), and deformed loops in SU(2).

PYTHONPATH=tests python -m studies.quality DIRECTORY

The ensembles are kept in DIRECTORY.
"""

import sys
from pathlib import Path

from benchmarks.timing import print_table
from reference.wilson_loops import SU2_LOOPS, SU3_LOOPS

import wilsonzoo
from wilsonzoo.analysis import Estimate, compute_jackknife_mean

SU3_SPEC = wilsonzoo.ChainSpec(group="su3", dims=(16,) * 4, beta=6.0, seed=2027, separation=4)
SU2_SPEC = wilsonzoo.ChainSpec(group="su2", dims=(16,) * 3, beta=3.75, seed=16, thermalisation=100, separation=4)


def main(directory):
    files = wilsonzoo.generate(SU3_SPEC, 120, Path(directory, "su3-16"))
    C = wilsonzoo.apply("straight", files, Path(directory, "straight")).correlators()
    means = {(r, t): compute_jackknife_mean(C[r][:, t, 0, 0], 30) for r, t in SU3_LOOPS}
    rows = (
        (f"{r}×{t}", Estimate(float(mean.value), float(mean.error)), Estimate(*SU3_LOOPS[r, t]))
        for (r, t), mean in means.items()
    )
    print_table(("SU(3) loop", "Plain", "MILC"), rows)

    files = wilsonzoo.generate(SU2_SPEC, 300, Path(directory, "su2-16"))
    run = wilsonzoo.apply("shifts-su2-3d-b3.75", files, Path(directory, "deformed"), loops="2x2,3x3,4x4")
    rows = (
        (f"{loop.r}×{loop.t}", loop.plain, loop.deformed, loop.multihit, Estimate(*SU2_LOOPS[loop.r, loop.t]))
        for loop in wilsonzoo.analyze(run).loops
    )
    print_table(("SU(2) loop", "Plain", "Deformed", "Multihit", "yang-mills"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
