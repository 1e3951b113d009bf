"""Markov chains for pure gauge theory with the Wilson, tree-level Symanzik or Iwasaki action."""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.launch import BACKENDS
from wilsonzoo.kernels.gauge.heat_bath import pack_links, sweep_links, unpack_links
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.chain import RECTANGLE_COEFFICIENTS, ChainSpec, GaugeAction


@dataclass(frozen=True, eq=False, kw_only=True)
class ImprovedActionField(GaugeField):
    """A configuration that is known to come from an improved `action`, so that no `wilson_beta` describes it."""

    action: GaugeAction
    beta: float | None
    """The coupling, if the configuration is known to be pure gauge."""


class MarkovChain:
    """An infinite iterator of configurations, from unit links or from the `links` of configuration number `drawn`.

    A configuration's links and number are the chain's whole state, so a restart changes no result. The fields are
    generated on `device`, or on the CPU if `device` has no kernels. A GPU rounds differently, so after a few sweeps
    its chain differs from the CPU's.
    """

    def __init__(
        self, spec: ChainSpec, links: Tensor | None = None, drawn: int = 0, *, device: str | torch.device = "cpu"
    ) -> None:
        self.spec = spec
        self.drawn = drawn
        self.grid = Grid(spec.dims)
        colours = COLOUR_COUNTS[spec.group]
        if links is None:
            links = torch.eye(colours).expand(self.grid.sites, len(spec.dims), -1, -1)
        kernel_device = torch.device(device) if torch.device(device).type in BACKENDS else torch.device("cpu")
        self._rows = pack_links(links.reshape(self.grid.sites, len(spec.dims), colours, colours).to(kernel_device))
        # The key includes the theory, so chains of two theories are independent even with one seed.
        improved_action = () if spec.action == "wilson" else (spec.action,)
        identity = repr((spec.seed, spec.group, spec.dims, spec.beta, *improved_action)).encode()
        self._key = int.from_bytes(hashlib.sha256(identity).digest()[:8]) >> 1

    def __iter__(self) -> "MarkovChain":
        return self

    def __next__(self) -> GaugeField:
        spec = self.spec
        c1 = RECTANGLE_COEFFICIENTS[spec.action]
        first_sweep = spec.thermalisation + self.drawn * spec.separation
        for sweep_index in range(first_sweep if self.drawn else 0, first_sweep + spec.separation):
            sweep_links(self._rows, self.grid, heat_bath=True, beta=spec.beta, c1=c1, key=self._key, number=sweep_index)
            for _ in range(spec.overrelaxation):
                sweep_links(self._rows, self.grid, heat_bath=False, c1=c1)
        self.drawn += 1
        if spec.action == "wilson":
            return GaugeField(self.links(), spec.beta, seed=spec.seed)
        return ImprovedActionField(self.links(), seed=spec.seed, action=spec.action, beta=spec.beta)

    def links(self) -> Tensor:
        """Return a copy of the current links, in the layout of `GaugeField`."""
        return torch.unflatten(unpack_links(self._rows), 0, self.spec.dims[::-1])
