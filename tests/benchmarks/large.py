"""Peak memory and time per site of `wilsonzoo apply`, as a whole process, on 64-bit files of real sizes.

PYTHONPATH=tests python -m benchmarks.large [MODEL [LATTICE …]]

The files repeat one small configuration, and are deleted afterwards. 48³×96 takes 4 GB of disk for each.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import print_table

OPTIONS = ("--r", "1,2,3,4,5,6,7,8", "--t-max", "8")
"""The same work for each site on every lattice."""

WRITE_FILES_SCRIPT = """
import sys, wilsonzoo
directory = sys.argv[1]
file_count, *dims = map(int, sys.argv[2:])
chain = wilsonzoo.MarkovChain(wilsonzoo.ChainSpec(group="su3", dims=(8, 8, 8, 16), beta=6.0, seed=3, thermalisation=20))
for number in range(file_count):
    links = next(chain).links.repeat(dims[3] // 16, *(extent // 8 for extent in dims[2::-1]), 1, 1, 1)
    wilsonzoo.convert(wilsonzoo.GaugeField(links), f"{directory}/cfg.{number}", precision=64, drop_row=True)
"""


def measure_row(model, lattice):
    """Return the row for `lattice`. The time is that of the last configuration, since the previous one was stored."""
    dims = lattice.split("x")
    site_count = math.prod(map(int, dims))
    file_count = 1 if site_count > 2**20 else 2
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([sys.executable, "-c", WRITE_FILES_SCRIPT, directory, str(file_count), *dims], check=True)
        command = [sys.executable, "-m", "wilsonzoo", "apply", model, directory, "-o", f"{directory}/run", *OPTIONS]
        start = time.time()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        *_, previous_time, last_time = sorted(
            [start, *(file.stat().st_mtime for file in Path(directory).glob("run/*/*"))]
        )
    return (
        lattice,
        file_count,
        f"{last_time - previous_time:.3g}",
        f"{1e6 * (last_time - previous_time) / site_count:.0f}",
        f"{usage.ru_maxrss * 1024e-9:.1f}",
    )


def main(model="lines-su3", *lattices):
    header = "Lattice", "Files", "Seconds for one", "µs/site", "Peak memory, GB"
    print_table(
        header, (measure_row(model, lattice) for lattice in lattices or ("16x16x16x16", "32x32x32x64", "48x48x48x96"))
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
