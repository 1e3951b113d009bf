"""From a run to energies or loops. No torch."""

from collections.abc import Iterable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from wilsonzoo.analysis import Chain, Spectrum
from wilsonzoo.analysis.anisotropy import validate_anisotropy
from wilsonzoo.analysis.results import FitMethod
from wilsonzoo.analysis.run_data import AnalysisOptions, RunData
from wilsonzoo.analysis.windows import FitWindows
from wilsonzoo.ensembles.homogeneity import describe_outliers
from wilsonzoo.ensembles.reweighting import Weights
from wilsonzoo.ensembles.selection import Selection
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.methods import get_method
from wilsonzoo.runs.checks import check_run
from wilsonzoo.runs.run import Run
from wilsonzoo.runs.weights import build_chain, replace_weights
from wilsonzoo.schemas.chain import GaugeAction
from wilsonzoo.schemas.run import EnsembleMetadata
from wilsonzoo.shifts.wilson_loops import WilsonLoops

Result = Spectrum | WilsonLoops


def analyze(
    run: Run | PathName,
    *,
    t0: int | None = None,
    blocks: int | None = None,
    window: FitWindows | None = None,
    fit: FitMethod | None = None,
    cut: int | None = None,
    weights: Weights | None = None,
    anisotropy: float | None = None,
    action: GaugeAction | None = None,
    fit_range: tuple[int, int] | None = None,
    skip: int | None = None,
    exclude: PathName | Iterable[PathName] | None = None,
) -> Result:
    """Return the levels of a run of lines, or the loops of a run of shifts, with errors from a blocked jackknife.

    Args:
        run: A run or its directory.
        t0: The GEVP's reference time. By default 0 for the Wilson action unless links are HYP, and otherwise 1.
        blocks: By default 30, or as few as 10 if the autocorrelation needs longer ones.
        window: The first and last t of a constant fit to m_eff, or a mapping to those from r, a channel,
            (r, channel), (r, channel, n), or (r, n) in the ground state's channel. The other levels get `fit`.
        fit: "spectral" (the default) for a Bayesian fit with excited states to all effective masses, or "aic" for the
            Akaike average of constant fits, whose errors omit unresolved excited states.
        cut: The slices left out at each boundary in time. By default those in which the profile is not flat.
        weights: Reweighting factors: a file, a list with one file per replica, a sequence in the order of the chain,
            a mapping from the configurations' names or numbers, or "none". The run keeps them for later analyses.
        anisotropy: The renormalised a_s/a_t of an anisotropic ensemble, without which it has no r0 and string tension.
            The run keeps it for later analyses.
        action: The gauge action, for the tree-level distances: "wilson", "symanzik" or "iwasaki". The run keeps it.
        fit_range: The first and last r of the Cornell fit that gives r0, r1 and σ. By default each has its own range.
        skip: The number of configurations to drop at the start of each stream, for thermalisation.
        exclude: Configurations to drop: file names, ends of paths, or glob patterns.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    view = create_view(run, weights=weights, anisotropy=anisotropy, selection=Selection.parse(skip, exclude))
    view = view.replace_action(action)
    options = AnalysisOptions(t0=t0, blocks=blocks, window=window, cut=cut, fit=fit, fit_range=fit_range)
    result = compute_result(view, options)
    run.reweighting = view.reweighting
    run.anisotropy = view.anisotropy
    run.action = view.action
    if weights is not None or anisotropy is not None or action is not None:
        run.save_settings()
    return result


def create_view(run: Run, *, weights: Weights | None, anisotropy: float | None, selection: Selection) -> Run:
    """Return a copy of `run` with these settings in place of the stored ones. Nothing is written."""
    if anisotropy is not None:
        validate_anisotropy(anisotropy)
        run = replace(run, anisotropy=float(anisotropy))
    if run.bin_size > 1 and (selection.exclude or selection.skip % run.bin_size):
        raise InputError(f"a run in bins of {run.bin_size} takes no `exclude=`, and only a multiple of that as `skip=`")
    selection = replace(selection, skip=selection.skip // run.bin_size)
    return replace(replace_weights(run, weights), selection=selection)


def compute_result(run: Run, options: AnalysisOptions) -> Result:
    """Return what `analyze` does, with the settings and the selection that `run` holds. Nothing is written."""
    chain = build_chain(run)
    check_run(run)
    analyze_data = resolve_name(get_method(run.config.model).analysis_function)
    result: Result = analyze_data(build_run_data(run, run.config.measurement, chain), options)
    return result


def build_run_data[Measurement: EnsembleMetadata](
    run: Run, measurement: Measurement, chain: Chain
) -> RunData[Any, Measurement]:
    """Return the input of a method's analysis: the selected records of `run`, with the factors of `chain`."""
    records = run.in_order()
    origins = [record.origin for record in records]
    return RunData(
        model=run.config.model,
        spec=run.config.model.spec,
        measurement=measurement,
        chain=chain,
        origins=origins,
        records=[record.arrays for record in records],
        bin_size=run.bin_size,
        anisotropy=run.anisotropy,
        action=run.action,
        notes=tuple(describe_outliers(origins)),
    )
