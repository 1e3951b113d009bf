"""A result as the flat tables and named arrays that the exports share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wilsonzoo.analysis import Spectrum
from wilsonzoo.analysis.chain import Array
from wilsonzoo.results.analyze import Result
from wilsonzoo.results.exporter import Exporter, Table
from wilsonzoo.results.loop_exporter import LoopExporter
from wilsonzoo.results.spectrum_exporter import SpectrumExporter
from wilsonzoo.shifts.wilson_loops import WilsonLoops

_EXPORTERS: dict[type, Callable[[Any], Exporter]] = {Spectrum: SpectrumExporter, WilsonLoops: LoopExporter}


def create_exporter(result: Result) -> Exporter:
    return _EXPORTERS[type(result)](result)


def build_result_tables(result: Result) -> dict[str, Table]:
    """Return the tables by name. Each row of the first has the run's metadata, so that several runs can be joined."""
    metadata = result.subject._asdict() if result.subject else {}
    metadata |= {
        "configurations": result.configurations,
        "blocks": result.blocks,
        "reweighted": result.chain.weights is not None,
        "skip": result.chain.skip,
        "excluded": "; ".join(result.chain.excluded),
    }
    columns = {name: array.tolist() for name, array in build_configuration_arrays(result).items()}
    configurations = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return create_exporter(result).build_tables(metadata, configurations)


def build_configuration_arrays(result: Result) -> dict[str, Array]:
    """Return the name, stream, number, reweighting factor and jackknife block of each configuration."""
    chain = result.chain
    return {
        "name": np.array(chain.names),
        "stream": np.repeat([stream.label for stream in chain.streams], chain.lengths),
        "number": np.concatenate([stream.numbers for stream in chain.streams]),
        "weight": np.ones(len(chain)) if chain.weights is None else chain.weights,
        "block": np.repeat(np.arange(result.blocks), _get_block_sizes(result)),
    }


def build_jackknife_arrays(result: Result) -> dict[str, Array]:
    """Return the block sizes and the jackknife samples. Row 0 is the full sample, and row 1 + b leaves out block b."""
    return {"block_sizes": _get_block_sizes(result)} | create_exporter(result).build_jackknife_arrays()


def _get_block_sizes(result: Result) -> Array:
    return np.concatenate(result.chain.compute_block_sizes(result.blocks))
