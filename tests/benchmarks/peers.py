"""Runs MILC, GLU and Bonati's yang-mills on one thread, and parses their times and results.

Times exclude start-up and file I/O. `supports_dims` tells whether a code can run on a lattice.
"""

import os
import pty
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import wilsonzoo
from benchmarks.timing import BETA, time_call

STAPLE_WEIGHT = 0.4


@dataclass(frozen=True)
class Peer:
    binary: Path
    directory: Path
    """The working directory of the executable."""

    def supports_dims(self, dims):
        return all(extent % 2 == 0 for extent in dims)

    def run_executable(self, *arguments, text=""):
        """Run the executable with `text` as its input, and return `(timestamp, line)` for each line of output.

        The output goes to a pseudo-terminal, so that the C library line-buffers it.
        """
        (self.directory / "input").write_text(text)
        master_fd, slave_fd = pty.openpty()
        with (self.directory / "input").open() as input_file:
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            command = self.binary.absolute(), *map(str, arguments)
            process = subprocess.Popen(command, stdin=input_file, stdout=slave_fd, cwd=self.directory, env=environment)
        os.close(slave_fd)
        lines = []
        # On Linux, a read from a closed pseudo-terminal raises OSError.
        with os.fdopen(master_fd, errors="replace") as output, suppress(OSError):
            for line in output:
                lines.append((time.perf_counter(), line))
        if process.wait():
            raise RuntimeError(f"{self.binary} failed:\n{''.join(line for _, line in lines[-10:])}")
        return lines


def parse_matches(lines, pattern):
    """Return the timestamp and the captured numbers of each of `lines` that matches `pattern`."""
    matches = [
        (timestamp, *map(float, match.groups())) for timestamp, line in lines if (match := re.match(pattern, line))
    ]
    if not matches:
        raise RuntimeError(f"no line matches {pattern!r} in:\n{''.join(line for _, line in lines[-10:])}")
    return matches


def format_milc_lattice(dims):
    return "prompt 0\n" + "".join(f"n{axis} {extent}\n" for axis, extent in zip("xyzt", dims, strict=True))


class MilcUpdate(Peer):
    """`su3_ora`, of the application `pure_gauge`."""

    name = "MILC"

    def supports_dims(self, dims):
        return len(dims) == 4 and super().supports_dims(dims)

    def time_sweeps(self, dims, heat_bath_count, overrelaxation_count):
        """Return the seconds for the sweeps from unit links, with some overhead, and the final plaquette."""
        text = format_milc_lattice(dims) + "iseed 1\n"
        for start, overrelaxation_steps, heat_bath_steps in (
            ("fresh", 0, heat_bath_count),
            ("continue", overrelaxation_count, 0),
        ):
            text += f"warms 0\ntrajecs 1\ntraj_between_meas 1\nbeta {BETA['SU(3)']}\n"
            text += f"steps_per_trajectory {overrelaxation_steps}\nqhb_steps {heat_bath_steps}\n"
            text += f"{start}\nno_gauge_fix\nforget\n"
        lines = self.run_executable(text=text)
        _, spatial, temporal = parse_matches(lines, r"GMES .* (\S+) (\S+)$")[-1]
        return sum(seconds for _, seconds in parse_matches(lines, r"Time = (\S+)")), (spatial + temporal) / 6


class MilcLoops(Peer):
    """`su3_hqp_ape`, of the application `hvy_qpot`. It measures r up to half of the first extent."""

    name = "MILC"

    def supports_dims(self, dims):
        return len(dims) == 4 and dims[0] == dims[1] and super().supports_dims(dims)

    def time_loops(self, file, dims, steps, t_max):
        """Return the seconds for smearing and for the loops, without glueball operators, and the loops by (r, t)."""
        text = format_milc_lattice(dims) + "no_smear_level 1\n"
        text += "".join(f"smear_num[{level}] {0 if level else steps}\n" for level in range(5))
        text += f"smear_fac {1 / STAPLE_WEIGHT}\noff_axis_flag 0\nmax_t {t_max}\nreload_serial {file}\nforget\n"
        lines = self.run_executable(text=text)
        loops = parse_matches(lines, r"WILS_LOOP1_\d+ +(\d+) +(\d+) +(\S+)")
        glueballs = parse_matches(lines, "GBALL")
        (read_time,) = parse_matches(lines, "Time to check unitarity")[0]
        (smearing_start,) = glueballs[len(glueballs) // 2 - 1]
        (smearing_end,) = parse_matches(lines, "APE SMEARING COMPLETED")[0] if steps else (smearing_start,)
        glueball_seconds = glueballs[-1][0] - smearing_end
        temporal_gauge_seconds = smearing_start - read_time - glueball_seconds
        values = {(int(r) + 1, int(t) + 1): value for _, r, t, value in loops}
        return smearing_end - smearing_start, temporal_gauge_seconds + loops[0][0] - glueballs[-1][0], values

    def time_smearing(self, file, dims, steps):
        """Return the seconds for `steps` APE steps, and the temporal 1×1 loop."""
        seconds, _, loops = self.time_loops(file, dims, steps, 1)
        return seconds, loops[1, 1]


# fmt: off
GLU_DEFAULTS = {
    "HEADER": "NERSC", "CONFNO": 0, "RANDOM_TRANSFORM": "NO", "SEED": 1, "CONFIG_INFO": "bench",
    "STORAGE": "NERSC_NCxNC", "GFTYPE": "COULOMB", "GF_TUNE": 0.09, "ACCURACY": 10, "MAX_ITERS": 2000,
    "CUTTYPE": "GLUON_PROPS", "FIELD_DEFINITION": "LINEAR", "MOM_CUT": "CYLINDER_CUT", "MAX_T": 1, "MAXMOM": 1,
    "CYL_WIDTH": 1, "ANGLE": 60, "OUTPUT": "./", "SMEARTYPE": "APE", "DIRECTION": "SPATIAL", "SMITERS": 1,
    "ALPHA1": 0.5, "ALPHA2": 0.5, "ALPHA3": 0.5, "U1_MEAS": "U1_RECTANGLE", "U1_ALPHA": 0.1, "U1_CHARGE": 1,
    "BETA": 6, "ITERS": 1, "MEASURE": 1, "OVER_ITERS": 0, "SAVE": 10**6, "THERM": 0,
}
"""GLU requires every key in every mode."""
# fmt: on


class Glu(Peer):
    """Compiled for SU(3) in four dimensions, in either precision."""

    name = "GLU"
    dimension_count = 4

    def supports_dims(self, dims):
        return len(dims) == self.dimension_count and super().supports_dims(dims)

    def run_mode(self, mode, dims, *files, **settings):
        settings = {"MODE": mode} | GLU_DEFAULTS | settings | {f"DIM_{mu}": extent for mu, extent in enumerate(dims)}
        return self.run_executable(
            "-i", "input", "-c", *files, text="".join(f"{key} = {value}\n" for key, value in settings.items())
        )

    def time_sweeps(self, dims, heat_bath_count, overrelaxation_count):
        """Return the seconds and the final plaquette. Each heat bath is followed by all the overrelaxation sweeps."""
        beta = BETA["SU(3)" if self.dimension_count == 4 else "SU(2)"]
        lines = self.run_mode(
            "HEATBATH", dims, "cfg", HEADER="UNIT", BETA=beta, THERM=heat_bath_count, OVER_ITERS=overrelaxation_count
        )
        ((end,),) = parse_matches(lines, r"\[UPDATE\] Trajectory Thermalised")
        seconds = next(
            seconds for timestamp, seconds in parse_matches(lines, r"\[TIMER\] elapsed :: (\S+)") if timestamp > end
        )
        normalisation = 1 if self.dimension_count == 4 else 1.5  # In three dimensions GLU divides by two planes.
        return seconds, parse_matches(lines, r"\[UPDATE\] 0 :: \{P\} (\S+)")[0][1] / normalisation

    def time_smearing(self, file, dims, steps):
        """Return the seconds and the temporal 1×1 loop. GLU weights the link with 1 − α, and each staple with α/6."""
        alpha = 6 * STAPLE_WEIGHT / (1 + 6 * STAPLE_WEIGHT)
        lines = self.run_mode("SMEARING", dims, file, SMITERS=steps, ALPHA1=alpha)
        ((start,),) = parse_matches(lines, r"\[SMEAR\] With a MAXIMUM")
        ((end,),) = parse_matches(lines, r"\[SMEAR\] \{Iteration")
        return end - start, parse_matches(lines, r"\[SMEAR\].*\{Temporal\} (\S+)")[0][1]

    def time_coulomb_gauge(self, file, dims, accuracy):
        """Return the seconds and the gauge-fixed field. `accuracy` bounds the Fourier-accelerated gradient, not θ."""
        (self.directory / "fixed").unlink(missing_ok=True)  # GLU does not overwrite files.
        lines = self.run_mode("GAUGE_FIXING", dims, file, "-o", "fixed", ACCURACY=accuracy)
        seconds = parse_matches(lines, r"\[GF\] Slice")[-1][0] - parse_matches(lines, r"\[DB\] initialised")[0][0]
        return seconds, wilsonzoo.read_gauge(self.directory / "fixed")


class GluSu2(Glu):
    """Compiled for SU(2) in three dimensions."""

    dimension_count = 3


class YangMills(Peer):
    """`yang_mills_local`, compiled for SU(2) in three dimensions. It has no timer, so the process is timed."""

    name = "yang-mills"

    def supports_dims(self, dims):
        return len(dims) == 3 and super().supports_dims(dims)

    def time_sweeps(self, dims, heat_bath_count, overrelaxation_count):
        settings = {"size": " ".join(map(str, dims[::-1])), "beta": BETA["SU(2)"], "start": 0, "randseed": 1}
        settings |= {
            "sample": heat_bath_count,
            "thermal": 0,
            "overrelax": overrelaxation_count,
            "measevery": heat_bath_count,
        }
        settings |= {"saveconf_back_every": 0, "saveconf_analysis_every": 0, "monomeas": 0}
        settings |= {f"{kind}_file": kind for kind in ("conf", "data", "log")}
        seconds = time_call(
            lambda: self.run_executable("input", text="".join(f"{key} {value}\n" for key, value in settings.items()))
        )
        spatial, temporal = map(float, (self.directory / "data").read_text().splitlines()[-1].split()[:2])
        return seconds, (spatial + 2 * temporal) / 3
