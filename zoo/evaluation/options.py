"""The options of an assessment, which `assess` and `measure_runs` build once from their keywords."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

import torch

from wilsonzoo.ensembles.reweighting import Weights
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName
from wilsonzoo.lattice.chain_limits import check_configuration_count
from wilsonzoo.schemas.base import to_integer
from wilsonzoo.schemas.chain import ChainSpec
from wilsonzoo.schemas.layout import FileLayout
from wilsonzoo.schemas.lines import TemporalLinks
from wilsonzoo.schemas.quality import Baseline

BASELINES: tuple[Baseline, ...] = get_args(Baseline)

EnsembleSource = PathName | Iterable[PathName] | ChainSpec
"""Files, directories or glob patterns, or a Markov chain to generate."""


@dataclass(frozen=True, kw_only=True)
class AssessmentOptions:
    """Each field is the parameter of `assess` with the same name. None selects the default."""

    ensemble: EnsembleSource
    count: int | None = None
    baselines: tuple[str, ...] | None = None
    baselines_every: int | None = None
    wilson_beta: float | None = None
    weights: Weights | None = None
    layout: FileLayout | None = None
    r: tuple[int, ...] | None = None
    channels: str | Iterable[str] | None = None
    t_max: int | None = None
    temporal_links: TemporalLinks | None = None
    loops: str | None = None
    blocks: int | None = None
    device: str | torch.device = "cpu"

    def __post_init__(self) -> None:
        to_integer("baselines_every", self.baseline_stride, minimum=1)
        if self.chain_spec is None:
            if self.count is not None or self.baseline_stride > 1:
                parameter = "baselines_every" if self.count is None else "count"
                raise InputError(f"`{parameter}=` applies only to a Markov chain: all the given files are measured")
            return
        if self.count is None:
            raise InputError("a Markov chain needs `count=`, the number of configurations")
        to_integer("count", self.count, minimum=1)
        check_configuration_count(self.count)
        if self.weights is not None:
            raise InputError("a Markov chain takes no reweighting factors `weights=`")

    @property
    def chain_spec(self) -> ChainSpec | None:
        """The Markov chain to generate, or None if the ensemble is files."""
        return self.ensemble if isinstance(self.ensemble, ChainSpec) else None

    @property
    def baseline_stride(self) -> int:
        return 1 if self.baselines_every is None else self.baselines_every
