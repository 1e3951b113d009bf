"""The contamination of `lines-su3` over that of `ape` on and off the axes, defined as on the cards.

    PYTHONPATH=tests python -m studies.off_axis DIRECTORY COUNT R [R …]

DIRECTORY holds Wilson-action configurations from `generate`. The model measures the last COUNT of them, and `ape`
every third of those. Their runs are kept beside DIRECTORY.
"""

import sys
from pathlib import Path

from benchmarks.timing import print_table

import wilsonzoo
from wilsonzoo.analysis.run_data import AnalysisOptions
from wilsonzoo.evaluation.excess import compute_excess, compute_excess_ratio, compute_first_masses, fit_common_energy
from wilsonzoo.evaluation.pairing import compute_spectrum, restrict_to_shared_configurations

BLOCK_COUNT = 12
T_MAX = 7


def generate_rows(runs):
    options = AnalysisOptions(blocks=BLOCK_COUNT)
    shared = {name: compute_spectrum(run, options) for name, run in restrict_to_shared_configurations(runs).items()}
    for level in compute_spectrum(runs["model"], options).levels:
        if level.n or level.channel == "Delta_g":
            continue
        levels = {name: spectrum.level(level.r, 0, level.channel) for name, spectrum in shared.items()}
        masses = compute_first_masses(level, levels)
        common = fit_common_energy(level, levels, 0, 1)
        energy = common and common.energy
        gain = masses["ape"] - masses["model"]
        ratio = compute_excess_ratio(masses["model"], masses["ape"], energy)
        cells = (level.energy, f"{gain.value:.4f} ± {gain.error:.4f}", compute_excess(masses["ape"], energy), ratio)
        yield level.channel, str(level.r), *(str(cell or "") for cell in cells)


def main(directory, count, *separations):
    directory = Path(directory).resolve()
    files = sorted(directory.glob("*.nersc"))[-int(count) :]
    options = {"r": separations, "t_max": T_MAX, "temporal_links": "multihit"}
    runs = {
        key: wilsonzoo.apply(name, files[::stride], directory.with_name(f"off-axis-{name}"), **options)
        for key, name, stride in (("model", "lines-su3", 1), ("ape", "ape", 3))
    }
    header = "Channel", "r", "E", "m_eff(0) of `ape` less the model's", "Contamination of `ape`", "The model's over it"
    print_table(header, sorted(generate_rows(runs), key=lambda row: row[0]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *(int(r) if r.isdigit() else r for r in sys.argv[3:]))
