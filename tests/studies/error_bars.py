"""The size and the coverage of the default analysis's errors on existing runs. Each option prints one table.

PYTHONPATH=tests python -m studies.error_bars [--ratio MODEL_RUN APE_RUN] [--gaps RUN] [--subsets RUN] [--r0 RUN ...]
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from studies.coverage import compute_coverage
from wilsonzoo import Run, analyze
from wilsonzoo.analysis import Estimate, Spectrum
from wilsonzoo.evaluation.pairing import (
    get_lines_measurement,
    resolve_comparison_options,
    restrict_to_shared_configurations,
)

GROUND_CHANNELS = ("Sigma_g+",)
HYBRID_CHANNELS = ("Pi_u", "Sigma_u-")
MIN_R = 3

REFERENCE_GAPS = {
    6.281: {
        "Pi_u": (0.410, 0.363, 0.330, 0.303, 0.280, 0.261, 0.243, 0.228),
        "Sigma_u-": (0.422, 0.383, 0.358, 0.339, 0.325, 0.314, 0.305, 0.297),
    },
    6.0: {
        "Pi_u": (0.527, 0.462, 0.411, 0.369, 0.334, 0.304),
        "Sigma_u-": (0.565, 0.520, 0.490, 0.467, 0.450, 0.436),
    },
}
"""The SU(3) gaps in lattice units by Wilson coupling, from r = `MIN_R` on.

They follow a second-hand parametrisation attributed to Schlosser and Wagner (arXiv:2111.00741), which has no lattice
artefacts. Published sets agree within 2% for Πu and 5% for Σu⁻.
"""


def get_energies(result: Spectrum, channels: Sequence[str]) -> dict[tuple[str, int], Estimate | None]:
    """Return the lowest energy of each of `channels` at r ≥ `MIN_R`, by channel and r."""
    return {
        (channel, level.r): level.energy
        for channel in channels
        for level in result.get_level_series(channel=channel)
        if level.r >= MIN_R
    }


def compare_errors(model_run: Run, ape_run: Run) -> Iterator[str]:
    """Yield the table of the model's errors over `ape`'s, each from its own analysis of the shared configurations."""
    runs = restrict_to_shared_configurations({"model": model_run, "ape": ape_run})
    resolve_comparison_options(runs, "ape")  # Rejects runs with different temporal links or time steps.
    model, ape = (analyze(run) for run in runs.values())
    yield f"{model.configurations} shared configurations, t0 = {model.t0}"
    yield "quantity | median error ratio | range over r | r with both energies"
    for channel in GROUND_CHANNELS + HYBRID_CHANNELS:
        energies, ape_energies = (get_energies(result, [channel]) for result in (model, ape))
        pairs = [(energy, ape_energies[key]) for key, energy in energies.items() if key in ape_energies]
        ratios = [energy.error / ape_energy.error for energy, ape_energy in pairs if energy and ape_energy]
        summary = f"{np.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}" if ratios else "none | none"
        yield f"{channel} | {summary} | {len(ratios)} of {len(pairs)}"
    r0, ape_r0 = model.potential.r0, ape.potential.r0
    ratio = f"{r0.error / ape_r0.error:.2f}" if r0 and ape_r0 else "none"
    yield f"r0 | {ratio} | {r0} for the model, {ape_r0} for ape"


def compare_gaps(run: Run) -> Iterator[str]:
    """Yield the table of the hybrid gaps of `run` against `REFERENCE_GAPS`."""
    measurement = get_lines_measurement(run)
    if measurement.group != "SU(3)" or measurement.wilson_beta not in REFERENCE_GAPS:
        raise SystemExit(f"--gaps needs an SU(3) run at a Wilson coupling in {list(REFERENCE_GAPS)}")
    result = analyze(run)
    yield f"{result.configurations} configurations, β = {measurement.wilson_beta}"
    yield "channel | r | gap | relative error | reference | deviation"
    for channel, gaps in REFERENCE_GAPS[measurement.wilson_beta].items():
        levels = {level.r: level for level in result.get_level_series(channel=channel)}
        for r, expected in enumerate(gaps, MIN_R):
            if r not in levels:
                yield f"{channel} | {r} | not measured"
            elif gap := levels[r].gap:
                deviation = gap.value / expected - 1
                yield f"{channel} | {r} | {gap} | {gap.error / gap.value:.1%} | {expected:.3f} | {deviation:+.1%}"
            else:
                yield f"{channel} | {r} | none: {levels[r].reason or 'the ground state has no energy'}"


def compare_subsets(run: Run, subset_size: int) -> Iterator[str]:
    """Yield the table of the coverage of disjoint subsets of `subset_size` consecutive configurations of `run`.

    The whole run's energy replaces the true one, so a bias that both share is invisible. For a fraction f of the run,
    the standard deviation of the difference is the subset's error times √(1 − f). The pulls include that factor.
    """
    fingerprints = [record.origin.fingerprint for record in run.in_order()]
    starts = range(0, len(fingerprints) - subset_size + 1, subset_size)
    if len(starts) < 2:
        raise SystemExit(f"--subset-size {subset_size} exceeds half of the run's {len(fingerprints)} configurations")
    whole = analyze(run)
    subsets = [analyze(run.only(fingerprints[start : start + subset_size])) for start in starts]
    factor = np.sqrt(1 - subset_size / len(fingerprints))
    yield f"{len(subsets)} subsets of {subset_size} of {len(fingerprints)} configurations, τ_int = {whole.tau_int}"
    yield "levels | comparisons | energy given | within 1σ | within 2σ | mean pull"
    for name, channels in (("ground states", GROUND_CHANNELS), ("hybrids", HYBRID_CHANNELS)):
        expected = get_energies(whole, channels)
        pulls = [
            (energy.value - expected[key].value) / (factor * energy.error) if energy else np.nan
            for subset in subsets
            for key, energy in get_energies(subset, channels).items()
            if expected[key]
        ]
        if np.isfinite(pulls).any():
            coverage = compute_coverage(np.array(pulls))
            fractions = " | ".join(f"{fraction:.0%}" for fraction in coverage[:3])
            yield f"{name} | {len(pulls)} | {fractions} | {coverage.mean_pull:+.1f}"
        else:
            yield f"{name} | {len(pulls)} | none"


def list_sommer_scales(directories: Sequence[Path]) -> Iterator[str]:
    """Yield the table of r0/a of the runs in `directories`."""
    yield "run | configurations | r0/a | error | relative error"
    for directory in directories:
        result = analyze(Run.open(directory))
        if r0 := result.potential.r0:
            yield f"{directory} | {result.configurations} | {r0} | {r0.error:.3g} | {r0.error / r0.value:.2%}"
        else:
            yield f"{directory} | {result.configurations} | none: {result.potential.reasons['r0']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--ratio", nargs=2, type=Path, metavar=("MODEL_RUN", "APE_RUN"), help="compare two runs' errors"
    )
    parser.add_argument("--gaps", type=Path, metavar="RUN", help="compare the hybrid gaps with published values")
    parser.add_argument("--subsets", type=Path, metavar="RUN", help="compare disjoint subsets with the whole run")
    parser.add_argument("--subset-size", type=int, default=25, help="configurations per subset (default: 25)")
    parser.add_argument("--r0", nargs="+", type=Path, metavar="RUN", help="list r0/a and its error")
    arguments = parser.parse_args()
    tables = []
    if arguments.ratio:
        tables.append(compare_errors(*map(Run.open, arguments.ratio)))
    if arguments.gaps:
        tables.append(compare_gaps(Run.open(arguments.gaps)))
    if arguments.subsets:
        tables.append(compare_subsets(Run.open(arguments.subsets), arguments.subset_size))
    if arguments.r0:
        tables.append(list_sommer_scales(arguments.r0))
    if not tables:
        parser.error("expected at least one of --ratio, --gaps, --subsets and --r0")
    for table in tables:
        print(*table, sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
