"""The input of a method's analysis: the data of a run, and the user's options."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.analysis.autocorrelation import Blocking
from wilsonzoo.analysis.chain import Chain
from wilsonzoo.analysis.results import FitMethod, RunMetadata
from wilsonzoo.analysis.windows import FitWindows
from wilsonzoo.schemas.chain import GaugeAction
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.run import EnsembleMetadata, Origin

type Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    """The keywords of `analyze` that a run does not store. None selects the default."""

    t0: int | None = None
    blocks: int | Blocking | None = None
    """A `Blocking`, with which several runs share their blocks and error inflation, is for lines only."""
    window: FitWindows | None = None
    cut: int | None = None
    fit_range: tuple[int, int] | None = None
    fit: FitMethod | None = None


@dataclass(frozen=True, kw_only=True)
class RunData[Spec, Measurement: EnsembleMetadata]:
    """The selected configurations of a run. `origins` and `records` are in the order of `chain`."""

    model: ModelConfig
    spec: Spec
    """`model.spec`, with the type of the method that analyses it."""
    measurement: Measurement
    chain: Chain
    origins: Sequence[Origin]
    records: Sequence[Mapping[str, NDArray[Any]]]
    bin_size: int
    anisotropy: float | None
    """a_s/a_t, if the user has stated it."""
    action: GaugeAction | None
    """The gauge action, if the user or the files have stated it without a Wilson coupling."""
    notes: tuple[str, ...]
    """Notes on the ensemble, which precede those of the analysis."""

    def stack_array(self, name: str) -> NDArray[Any]:
        """Return the array `name` of all records, as `[configuration, …]`."""
        return stack_arrays((record[name] for record in self.records), len(self.records))

    def build_metadata(self) -> RunMetadata:
        """Return the metadata that the results of all methods have."""
        return RunMetadata(
            self.model.name,
            self.model.sha256.get("model.safetensors"),
            self.measurement.wilson_beta,
            boundary=self.measurement.boundary,
            bin_size=self.bin_size,
        )


def stack_arrays(arrays: Iterator[NDArray[Any]], count: int) -> NDArray[Any]:
    """Return `np.stack` of the `count` ≥ 1 `arrays`, in half the memory that it takes."""
    first = next(arrays)
    return np.fromiter(itertools.chain([first], arrays), np.dtype((first.dtype, first.shape)), count)
