"""The contamination of `lines-su3` and `ape` at long separations, along x of a lattice that is long in x only.

    PYTHONPATH=tests python -m studies.long_lines DIRECTORY R [R …]

DIRECTORY holds Wilson-action configurations from `generate`. The contamination is m_eff(0) − E with multihit links,
where E is the default fit to the model's correlators.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from benchmarks.timing import print_table

import wilsonzoo
from wilsonzoo.analysis import spectrum
from wilsonzoo.analysis.scale import compute_lattice_spacing
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.compiler.allocator import use_memory_pool
from wilsonzoo.kernels.layout import select_lane_count
from wilsonzoo.lattice.multihit import compute_multihit_links
from wilsonzoo.lines.correlators import MeasurementRegion
from wilsonzoo.lines.static_source import TemporalLines

MODELS = ("lines-su3", "ape")


@use_memory_pool()
def measure_along_x(model, field, separations):
    """Return C as `[r, t, i, j]`."""
    slice_count = field.dims[-1]
    slices = replace(model.prepare_slices(field), lane_count=select_lane_count(slice_count, torch.device("cpu")))
    lines = TemporalLines(compute_multihit_links(slices.links, field.grid, field.wilson_beta))
    lines = lines.regroup_lanes(slice_count, slices.lane_count)
    region = MeasurementRegion(model.smear_blocks(slices, [0]), lines, slice_count, 0, SpatialSlab(field.grid))
    return model.measure_region(region, separations, slice_count // 2).numpy()


def compute_spectrum(name, files, separations):
    """Return the spectrum of the model `name`. Its correlators are cached beside the directory of `files`."""
    reference = wilsonzoo.read_gauge(files[0])
    model = wilsonzoo.load(name)
    cache = files[0].parent.with_name(f"{name}-{'-'.join(map(str, separations))}-{len(files)}.npy")
    if not cache.exists():
        model = model.calibrate(reference)
        np.save(cache, [measure_along_x(model, wilsonzoo.read_gauge(file), separations) for file in files])
    C = np.load(cache)
    sectors = {
        (r, channel): C[:, index, :, block, block]
        for index, r in enumerate(separations)
        for channel, block in model.spec.blocks.items()
    }
    spacing = compute_lattice_spacing(reference.group, 4, reference.wilson_beta)
    return spectrum(sectors, t0=0, states=1, blocks=len(files), spacing=spacing, is_positive=True)


def generate_rows(model_spectrum, ape_spectrum):
    for level in model_spectrum.levels:
        ape_mass = ape_spectrum.level(level.r, 0, level.channel).samples.corrected_mass
        mass = level.samples.corrected_mass
        cells = [level.r, level.channel, f"{(ape_mass - mass).value:.4f} ± {(ape_mass - mass).error:.4f}"]
        if level.energy is None:
            yield *cells, "", ""
            continue
        energy, error = level.energy
        ratio = (mass.value - energy) / (ape_mass.value - energy)
        ratio_error = abs((1 - ratio) * error / (ape_mass.value - energy))
        yield *cells, f"{ape_mass.value - energy:.3f} ± {error:.3f}", f"{ratio:.2f} ± {ratio_error:.2f}"


def main(directory, *separations):
    files = sorted(Path(directory).resolve().glob("*.nersc"))
    spectra = [compute_spectrum(name, files, [int(r) for r in separations]) for name in MODELS]
    header = "r", "Channel", "m_eff(0) of `ape` less the model's", "Contamination of `ape`", "The model's over `ape`'s"
    print_table(header, generate_rows(*spectra))


if __name__ == "__main__":
    main(*sys.argv[1:])
