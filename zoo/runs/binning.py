"""A small copy of a run of lines, in which each record is the mean of consecutive configurations."""

import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wilsonzoo.analysis.chain import Array
from wilsonzoo.ensembles.index import build_index
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName, write_atomically
from wilsonzoo.methods import get_method
from wilsonzoo.runs.checks import check_run
from wilsonzoo.runs.directory import BINS, RUN_CONFIG
from wilsonzoo.runs.records import Record
from wilsonzoo.runs.run import Run
from wilsonzoo.runs.weights import build_chain
from wilsonzoo.schemas.base import to_integer
from wilsonzoo.schemas.run import Bins, Origin, Reweighting


def binned(run: Run, size: int, out: PathName | None = None) -> Run:
    """Return a run with the mean of every `size` records of a stream, in the new directory `out` or in memory.

    A bin has the name of its first configuration, and the mean of their reweighting factors. What is left over at the
    end of a stream is dropped, with a warning. Runs that pair still do so after the same binning.
    """
    to_integer("size", size, minimum=1)
    if not get_method(run.config.model).supports_binning:
        raise InputError("a run of shift fields cannot be binned: its variances need every configuration")
    if out is not None and Path(out, RUN_CONFIG).exists():
        raise InputError(f"{out} already holds a run: choose another directory")
    chain = build_chain(run)
    check_run(run)
    records = run.in_order()
    if size > min(chain.lengths):
        raise InputError(f"a bin of {size} does not fit a stream of {min(chain.lengths)} configurations")
    weights = np.ones(len(chain)) if chain.weights is None else chain.weights
    bins = [slice(k, k + size) for span in chain.spans for k in range(span.start, span.stop - size + 1, size)]
    names = [chain.names[span.start] for span in bins]
    if [stream.label for stream in build_index([], chain.names).streams] != [stream.label for stream in chain.streams]:
        # Only the records' aliases show that files from several locations are one stream, and bins have none.
        labelled = [stream.label.replace("*", str(number)) for stream in chain.streams for number in stream.numbers]
        names = [labelled[span.start] for span in bins]
    factors = {name: float(weights[span].mean()) for name, span in zip(names, bins, strict=True)}
    if 0 in factors.values():
        raise InputError("the reweighting factors of a bin sum to zero: choose another `size=`")
    if len(build_index([], names).streams) != len(chain.streams):
        raise InputError(f"bins of {size} are too few to tell the streams apart: choose a smaller `size=`")
    if dropped_count := len(chain) - size * len(bins):
        warnings.warn(f"dropped {dropped_count} configurations that do not fill a bin of {size}", stacklevel=2)
    reweighting = run.reweighting if chain.weights is None else Reweighting(factors=factors)
    binned_run = Run(
        run.config,
        None if out is None else Path(out),
        reweighting=reweighting,
        anisotropy=run.anisotropy,
        action=run.action,
    )
    for bin_index, (name, span) in enumerate(zip(names, bins, strict=True)):
        binned_run.add(_average_records(records[span], weights[span], name, bin_index))
    binned_run.bin_size = size * run.bin_size
    if binned_run.path:
        write_atomically(binned_run.path / BINS, Bins(size=binned_run.bin_size).to_json())
    return binned_run


def _average_records(records: Sequence[Record], weights: Array, name: str, bin_index: int) -> Record:
    """Return the weighted mean of `records`.

    `bin_index` enters the fingerprint, since rejected trajectories can make two bins equal.
    """
    origins = [record.origin for record in records]
    content = "".join(origin.fingerprint for origin in origins) + str(bin_index)
    bulk_plaquettes = [origin.bulk_plaquettes for origin in origins if origin.bulk_plaquettes]
    origin = Origin(
        name=name,
        fingerprint=hashlib.sha256(content.encode()).hexdigest()[:32],
        plaquette=float(np.mean([origin.plaquette for origin in origins])),
        format=origins[0].format,
        bulk_plaquettes=tuple(np.mean(bulk_plaquettes, axis=0)) if bulk_plaquettes else None,
    )
    return Record(origin, {"correlators": np.average([record.arrays["correlators"] for record in records], 0, weights)})
