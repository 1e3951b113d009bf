"""The streams and reweighting factors of a run, as the analysis takes them. No torch."""

from dataclasses import replace

from wilsonzoo.analysis.chain import Chain
from wilsonzoo.ensembles.reweighting import Weights, assign_factors, get_factors
from wilsonzoo.errors import InputError
from wilsonzoo.runs.run import Run


def build_chain(run: Run) -> Chain:
    """Return the selected configurations of `run`, with the factors that it holds."""
    index = run.get_index()
    if not index.entries:
        raise InputError(f"the run {run.path} holds no configuration")
    excluded = tuple(entry.name for entry in run.selection.find_excluded(run.get_full_index()))
    return Chain(index.streams, get_factors(run.reweighting, index), run.selection.skip * run.bin_size, excluded)


def replace_weights(run: Run, weights: Weights | None) -> Run:
    """Return a copy of `run` with the factors `weights`, if any are given. Nothing is written."""
    return run if weights is None else replace(run, reweighting=assign_factors(weights, run.get_full_index()))
