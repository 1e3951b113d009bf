"""Reproduce the three figures of the interpolator paper from runs."""

import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from wilsonzoo.analysis import Level
from wilsonzoo.analysis.notation import get_spacings
from wilsonzoo.analysis.run_data import AnalysisOptions
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.pairing import compute_spectrum, get_lines_measurement, get_self_energy_scheme
from wilsonzoo.files import PathName, check_absent, check_output_directory, has_content, write_atomically
from wilsonzoo.plots.paper import plot_energies_and_gaps, plot_level_masses, plot_loss_history
from wilsonzoo.runs.checks import check_run, is_anisotropic
from wilsonzoo.runs.run import Run

_FIGURE_FORMATS = ("png", "pdf", "svg")


def write_paper_figures(
    runs: Iterable[Run | PathName],
    out: PathName,
    *,
    r: Sequence[int] = (3, 7),
    format: str = "png",
    overwrite: bool = False,
) -> list[Path]:
    """Write the figures of arXiv:2604.07226 into the directory `out`, and return their paths.

    Figure 1 is the training history of the first run's model at the first of `r`. It is omitted, with a warning, if the
    model has none. Figure 2 shows the effective masses at `r`, and figure 3 the energies and gaps at all separations.
    Each separation comes from the first of `runs` that has it. An existing file with different content raises
    `InputError`, unless `overwrite` is set.
    """
    opened_runs = [run if isinstance(run, Run) else Run.open(run) for run in runs]
    if format not in _FIGURE_FORMATS:
        raise InputError(f"`format=` must be one of {', '.join(_FIGURE_FORMATS)}, got {format!r}")
    check_output_directory(Path(out))
    _check_comparable(opened_runs)
    _check_separations(opened_runs, r)
    with tempfile.TemporaryDirectory() as temporary_directory:
        _write_figures(opened_runs, r, Path(temporary_directory), format)
        contents = {Path(out, file.name): file.read_bytes() for file in sorted(Path(temporary_directory).iterdir())}
    for path, content in contents.items():
        if not (overwrite or has_content(path, content)):
            check_absent(path)
    Path(out).mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        write_atomically(path, content)
    return list(contents)


def _check_comparable(runs: Sequence[Run]) -> None:
    """Raise `InputError` unless the energies of all `runs` belong in one figure."""
    if not runs:
        raise InputError("the figures need at least one run of lines, got none")
    theories = {
        f"{measurement.group} in {len(measurement.dims)} dimensions at β = {measurement.wilson_beta or 'unknown'} "
        f"with {get_self_energy_scheme(measurement)} temporal links"
        for measurement in map(get_lines_measurement, runs)
    }
    if len(theories) > 1:
        raise InputError(f"the energies of the runs are not comparable: got {' and '.join(sorted(theories))}")


def _check_separations(runs: Sequence[Run], requested: Sequence[int]) -> None:
    available = {r for run in runs for r in get_lines_measurement(run).separations}
    if not requested or not set(requested) <= available:
        raise InputError(
            f"`r=` must be among the separations of the runs ({', '.join(map(str, sorted(available)))}), "
            f"got {', '.join(map(str, requested)) or 'none'}"
        )


def _write_figures(runs: Sequence[Run], separations: Sequence[int], directory: Path, file_format: str) -> None:
    levels_by_model = _compute_levels(runs)
    spacings = get_spacings(any(map(is_anisotropic, runs)))
    plot_level_masses(_select_levels(levels_by_model, separations), spacings, directory / f"figure2.{file_format}")
    plot_energies_and_gaps(levels_by_model, spacings, directory / f"figure3.{file_format}")
    model = runs[0].config.model
    r = separations[0]
    if model.provenance and r in model.provenance.level_history:
        history = model.provenance.level_history[r]
        plot_loss_history(history, model.provenance.insertions, r, directory / f"figure1.{file_format}")
    else:
        warnings.warn(f"no figure 1: {model.name} stores no training history of its levels at r = {r}", stacklevel=3)


def _compute_levels(runs: Sequence[Run]) -> dict[str, list[Level]]:
    """Return the levels by model name. Each separation comes from the first of `runs` that has it."""
    levels_by_model: dict[str, list[Level]] = {}
    covered_separations: set[float] = set()
    for run in runs:
        check_run(run)
        spectrum = compute_spectrum(run, AnalysisOptions())
        if new_levels := [level for level in spectrum.levels if level.r not in covered_separations]:
            levels_by_model.setdefault(run.config.model.name, []).extend(new_levels)
            covered_separations.update(level.r for level in new_levels)
    return levels_by_model


def _select_levels(
    levels_by_model: Mapping[str, Sequence[Level]], separations: Sequence[int]
) -> dict[str, list[Level]]:
    """Return the levels at `separations`, without the models that have none."""
    selected = {name: [level for level in levels if level.r in separations] for name, levels in levels_by_model.items()}
    return {name: levels for name, levels in selected.items() if levels}
