"""Times reading a file from the page cache and validating it, in each format, on one thread."""

import time
from functools import partial

import numpy as np
import torch
from formats import builders

from benchmarks.timing import format_dims, print_table
from wilsonzoo import GaugeField, read_gauge
from wilsonzoo.formats import write_ildg, write_nersc

AXES = "mu t z y x"


def generate_writers(links):
    """Yield the name of each format that can store `links`, and a function that writes them to a path."""
    averages = GaugeField(torch.from_numpy(links)).averages
    header_values = {"plaquette": averages.plaquette, "link_trace": averages.link_trace, "header": {}}
    yield "NERSC, without the last row", partial(write_nersc, links=links, **header_values)
    yield "NERSC", partial(write_nersc, links=links, **header_values, all_rows=True)
    yield "ILDG", partial(write_ildg, links=links, **header_values)
    encoders = {
        ".npy": lambda: builders.encode_npy(np.moveaxis(links, 4, 0)),
        "HDF5": lambda: builders.encode_hdf5({"U": np.moveaxis(links, 4, 0)}),
    }
    is_su3 = links.shape[-1] == 3
    is_double = links.itemsize == 16
    if is_su3 and not is_double:
        encoders["MILC"] = lambda: builders.encode_milc(links, sums=(0, 0))  # The reader still computes the sums.
    if is_su3 and is_double:
        encoders["openQCD"] = lambda: builders.encode_openqcd(links, averages.plaquette)
    if is_double:
        encoders["HiRep"] = lambda: builders.encode_hirep(links, averages.plaquette, quaternions=not is_su3)
        encoders["yang-mills"] = lambda: builders.encode_yang_mills(links)
    for name, encode in encoders.items():
        yield name, lambda path, encode=encode: path.write_bytes(encode())


def measure_read_rates(path):
    """Return the MB/s of the fastest of three reads of `path`, by wall-clock time and by CPU time."""
    samples = []
    for _ in range(3):
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        read_gauge(path, axes=AXES, single=True)
        samples.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    return [f"{path.stat().st_size / 1e6 / seconds:.0f}" for seconds in np.min(samples, 0)]


def generate_rows(path, spatial_extent, time_extent):
    for nc, dtype in (3, np.complex64), (3, np.complex128), (2, np.complex128):
        tile = builders.generate_random_links((4, 4, 4, 4), nc, dtype, spread=0.2)
        links = np.tile(tile, (time_extent // 4, *[spatial_extent // 4] * 3, 1, 1, 1))
        for name, write_file in generate_writers(links):
            write_file(path)
            yield name, f"SU({nc})", 4 * tile.itemsize, path.stat().st_size // 10**6, *measure_read_rates(path)


def benchmark_reading(context):
    dims = (8,) * 4 if context.tiny else (20, 20, 20, 40)
    header = f"Format, {format_dims(dims)}", "Group", "Bits", "MB", "MB/s", "MB per CPU second"
    print_table(header, generate_rows(context.directory / "any-format", *dims[-2:]))
