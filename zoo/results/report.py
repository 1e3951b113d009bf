"""Save a result as JSON and as plots in its run's directory. No torch."""

import json
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from wilsonzoo.analysis import Spectrum
from wilsonzoo.files import write_atomically
from wilsonzoo.lines.analysis import CutTooDeepError
from wilsonzoo.methods import (
    FIELD_PLOT,
    GAIN_PLOT,
    GROUND_STATE_PLOT,
    MASS_PLOT,
    POTENTIAL_PLOT,
    PROFILE_PLOT,
    get_method,
)
from wilsonzoo.plots.loops import plot_field, plot_gain
from wilsonzoo.plots.spectrum import plot_effective_masses, plot_potential, plot_profile
from wilsonzoo.results.analyze import Result
from wilsonzoo.runs.directory import RESULTS
from wilsonzoo.runs.run import Run
from wilsonzoo.schemas.run import RunConfig
from wilsonzoo.shifts.wilson_loops import WilsonLoops


def save_report(run: Run, result: Result) -> list[Path]:
    """Write `result` and its plots to the directory of `run`, and return the files."""
    assert run.path
    write_atomically(run.path / RESULTS, json.dumps(result.to_dict(), allow_nan=False).encode() + b"\n")
    save_plots = resolve_name(get_method(run.config.model).plot_function)
    return [run.path / RESULTS, *save_plots(result, run.config, run.path)]


def save_spectrum_plots(result: Spectrum, config: RunConfig, directory: Path) -> list[Path]:
    """Plot the effective masses, the potential and, with boundaries in time, the profile. Return the files."""
    plot_effective_masses({config.model.name: result}, directory / MASS_PLOT)
    plot_potential({config.model.name: result}, directory / POTENTIAL_PLOT)
    paths = [directory / MASS_PLOT, directory / POTENTIAL_PLOT]
    ground_states = tuple(result.get_level_series())
    if 0 < len(ground_states) < len(result.measured_levels):  # On the scale of the excited levels, it is a flat line.
        plot_effective_masses({config.model.name: replace(result, levels=ground_states)}, directory / GROUND_STATE_PLOT)
        paths.append(directory / GROUND_STATE_PLOT)
    if result.profile is not None and result.subject and result.subject.cut:
        separations = tuple(dict.fromkeys(sector.r for sector in result.correlators))
        path = directory / PROFILE_PLOT
        plot_profile(
            config.model.name, result.profile, separations, result.subject.cut, path, anisotropic=result.anisotropic
        )
        paths.append(path)
    return paths


def save_rejected_profile(run: Run, error: CutTooDeepError) -> Path:
    """Plot the profile with the cut that `error` rejects in the directory of `run`, and return the file."""
    assert run.path
    plot_profile(run.config.model.name, error.profile, error.separations, error.cut, run.path / PROFILE_PLOT)
    return run.path / PROFILE_PLOT


def save_loop_plots(result: WilsonLoops, config: RunConfig, directory: Path) -> list[Path]:
    """Plot the variance ratios and the shift field, and return the files."""
    assert config.field
    plot_gain(config.model.name, result, directory / GAIN_PLOT)
    plot_field(config.model.name, config.field, directory / FIELD_PLOT)
    return [directory / GAIN_PLOT, directory / FIELD_PLOT]
