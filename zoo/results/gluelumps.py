"""Join a run of gluelumps to a run of hybrid potentials on the same ensemble."""

from pathlib import Path

import numpy as np

from wilsonzoo.analysis import Spectrum
from wilsonzoo.analysis.run_data import AnalysisOptions
from wilsonzoo.errors import InputError
from wilsonzoo.methods import HYBRID_PLOT
from wilsonzoo.plots.gluelumps import plot_hybrids_and_gluelumps
from wilsonzoo.results.analyze import compute_result
from wilsonzoo.runs.run import Run
from wilsonzoo.schemas.run import LinesMeasurement

_PLAQUETTE_TOLERANCE = 0.003
"""Runs whose mean plaquettes differ by more are from different ensembles. It corresponds to Δβ = 0.03 at β = 6."""


def check_hybrid_run(gluelumps: Run, hybrids: Run) -> None:
    """Raise `InputError` unless the energies of `hybrids` tend to the masses of `gluelumps` at r = 0."""
    first, second = gluelumps.config.measurement, hybrids.config.measurement
    if not isinstance(first, LinesMeasurement) or not gluelumps.spec.has_adjoint_source:
        raise InputError(f"`hybrids=` belongs to a run of gluelumps, but this is one of {gluelumps.config.model.name}")
    if not isinstance(second, LinesMeasurement) or hybrids.spec.has_adjoint_source:
        raise InputError(
            f"`hybrids=` takes a run of Wilson lines, but {hybrids.path} is one of {hybrids.config.model.name}"
        )
    links = ["thin" if run.temporal_links == "multihit" else run.temporal_links for run in (first, second)]
    if links[0] != links[1]:
        raise InputError(
            f"{first.temporal_links} and {second.temporal_links} temporal links have different self-energies"
        )
    plaquettes = [np.mean([record.origin.plaquette for record in run.records.values()]) for run in (gluelumps, hybrids)]
    if first.group != second.group or not abs(plaquettes[0] - plaquettes[1]) <= _PLAQUETTE_TOLERANCE:
        raise InputError(
            f"the runs are from different ensembles: their plaquettes are {plaquettes[0]:.4f} and {plaquettes[1]:.4f}"
        )


def save_hybrid_plot(gluelumps: Spectrum, hybrids: Run, directory: Path) -> Path:
    """Plot `gluelumps` with the default analysis of `hybrids` in `directory`, and return the file."""
    spectrum = compute_result(hybrids, AnalysisOptions())
    assert isinstance(spectrum, Spectrum)
    plot_hybrids_and_gluelumps(spectrum, gluelumps, directory / HYBRID_PLOT)
    return directory / HYBRID_PLOT
