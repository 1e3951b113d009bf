"""The conventional operators, which have no trainable weights: APE-smeared lines, hybrids and Coulomb gauge."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations

import torch
from torch import Tensor

from wilsonzoo.execution.plan import Footprint
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Displacement, Grid
from wilsonzoo.kernels.compiler.allocator import concatenate_chunks
from wilsonzoo.kernels.compiler.launch import get_device_copy
from wilsonzoo.kernels.gauge.paths import PathSum, compute_path_sums
from wilsonzoo.kernels.layers.insertion import insert_fields
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.kernels.layers.product import multiply_by_line
from wilsonzoo.lattice.coulomb import compute_coulomb_links
from wilsonzoo.lattice.geometry import Geometry, build_frame
from wilsonzoo.lattice.paths import build_clover, build_staple, build_straight_line, list_directions, to_path_sum
from wilsonzoo.lattice.smearing import Link, apply_ape_step
from wilsonzoo.lines.layers import compute_wilson_line
from wilsonzoo.lines.off_axis import OffAxisLines
from wilsonzoo.lines.operators import OperatorFunction, Operators, get_lookahead
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.universal.resolution import round_ascending
from wilsonzoo.schemas.channels import count_fields
from wilsonzoo.schemas.classical import ApeLines, CoulombLines, GluelumpLoops
from wilsonzoo.schemas.geometry import Separation

_STAPLE_SIGNS = torch.tensor([[1, 1, 1, 1], [2, -2, 0, 0], [0, 0, 2, -2], [1, 1, -1, -1]]) / 4
"""Σ_g⁺, the two components of Π_u and Δ_g, from the staples to either side along one axis and then the other."""


def scale_levels(spec: ApeLines | GluelumpLoops, levels: Sequence[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """Return pairs of APE steps and a length for the spacing of the calibration. Different steps stay different."""
    if spec.spacing is None or spec.calibration is None:
        return tuple(levels)
    scale = spec.spacing / spec.calibration.spacing
    step_counts = sorted({steps for steps, _ in levels})
    scaled = dict(zip(step_counts, round_ascending(steps * scale**2 for steps in step_counts), strict=True))
    return tuple((scaled[steps], max(1, round(length * scale))) for steps, length in levels)


def _scale_smearing(spec: ApeLines) -> ApeLines:
    levels = scale_levels(spec, [*((steps, 1) for steps in spec.steps), *spec.hybrids])
    line_steps = tuple(steps for steps, _ in levels[: len(spec.steps)])
    return spec.model_copy(update={"steps": line_steps, "hybrids": levels[len(spec.steps) :]})


class SmearedLines(Operators):
    """The straight line of each smearing level, and at the `hybrids` levels its staples and field strengths."""

    def __init__(self, spec: ApeLines) -> None:
        super().__init__()
        self.spec = spec = _scale_smearing(spec)
        self.staple_weight = spec.staple_weight
        self.footprint = Footprint(
            reach=max((depth for _, depth in spec.hybrids), default=0),
            shared_channels=len(spec.steps) + 12 * len(spec.hybrids),
            hidden_channels=2 * count_fields(spec.width) if spec.hybrids else 0,
            output_channels=count_fields(spec.width),
        )

    def list_links(self, axis: int, dimensions: int) -> list[Link]:
        hybrid_links = [(level, mu) for level, _ in self.spec.hybrids for mu in range(3)] if dimensions == 3 else []
        return [*((steps, axis) for steps in self.spec.steps), *hybrid_links]

    def prepare_operators(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> OperatorFunction:
        spec = self.spec
        requested = self.list_links(axis, len(slab.grid.extents))
        links = block.select_links(requested[: len(spec.steps)], slab)
        hybrids = [
            _HybridOperators(block, requested[k : k + 3], slab, axis=axis, depth=depth)
            for k, (_, depth) in zip(range(len(spec.steps), len(requested), 3), spec.hybrids, strict=False)
        ]

        def compute_operators(geometry: Geometry) -> Tensor:
            sums = tuple(
                to_path_sum(build_straight_line(axis, geometry.step_count, k - axis)) for k in range(len(spec.steps))
            )
            lines = compute_path_sums(links, grid=slab.grid, sums=sums)
            # Two dimensions of space have no D4h channels. Zeros keep the layout of stored records, and mark the
            # channels that the analysis reports as `NO_OPERATORS`.
            if len(hybrids) < len(spec.hybrids):
                return torch.nn.functional.pad(lines, (0, 0) * 4 + (0, count_fields(spec.width) - len(sums)))
            by_channel = zip(*(level.compute_operators(geometry) for level in hybrids), strict=True)
            parts = [part for channel in by_channel for part in channel]
            return concatenate_chunks([lines, *parts], count_fields(spec.width), 2)

        return compute_operators

    def prepare_orbits(
        self, block: SmearedBlock, slab: SpatialSlab, separations: Sequence[Separation]
    ) -> Callable[[Displacement], Tensor]:
        hybrids = self.spec.hybrids if len(slab.grid.extents) == 3 else ()
        return OffAxisLines(block, slab, get_lookahead(separations), self.spec.steps, hybrids).compute_operators


class CoulombGauge(SmearedLines):
    """The straight line of the pure-gauge links g†(x) g(x + μ)."""

    def __init__(self, spec: CoulombLines) -> None:
        super().__init__(ApeLines(steps=(0,)))
        self.gauge_spec = spec

    def smear_links(self, links: Tensor, grid: Grid, requested: Sequence[Link]) -> Tensor:
        for _ in range(self.gauge_spec.steps):
            links = apply_ape_step(links, grid, self.gauge_spec.staple_weight)
        return super().smear_links(compute_coulomb_links(links, grid, self.gauge_spec.tolerance), grid, requested)


class _HybridOperators:
    """The hybrid operators of one smearing level."""

    def __init__(
        self, block: SmearedBlock, level_links: list[Link], slab: SpatialSlab, *, axis: int, depth: int
    ) -> None:
        self._slab = slab
        self._wider = slab.add_margin(depth)
        self._depth = depth
        self._all_links = block.select_links(level_links, self._wider)
        self._links = slab.crop_field(self._all_links, self._wider)
        planes = tuple(build_clover(*plane) for plane in combinations(build_frame(axis, 3), 2))
        self._strengths = slab.sum_paths(self._all_links, self._wider, planes, "antihermitian")

    def compute_operators(self, geometry: Geometry) -> list[Tensor]:
        """Return Σ_g⁺, Π_u from staples, Π_u from the transverse field, Σ_u⁻ from the longitudinal field, and Δ_g."""
        links = self._links
        grid = self._slab.grid
        r = geometry.step_count
        staples = self._slab.sum_paths(self._all_links, self._wider, _build_staples(geometry, self._depth))
        line = compute_wilson_line(links, grid, geometry)
        weights = get_device_copy(_build_half_wave_weights(r), links.device).to(links.dtype)
        inserted = insert_fields(weights, self._strengths, line.S, links, grid=grid, axis=geometry.axis, r=r)
        signs = get_device_copy(_STAPLE_SIGNS, links.device).to(links.dtype)
        even, odd, alternating = combine_channels(staples, signs).split([1, 2, 1], 2)
        return [even, odd, *multiply_by_line(inserted, line.S).split([2, 1], 2), alternating]


@lru_cache(maxsize=256)
def _build_staples(geometry: Geometry, depth: int) -> tuple[PathSum, ...]:
    """Return the staple of `depth` steps on each of the four sides of the line of `geometry`."""
    sides = list_directions(geometry.frame[1:])
    return tuple(to_path_sum(build_staple(geometry.axis, side, geometry.step_count, depth)) for side in sides)


@lru_cache(maxsize=64)
def _build_half_wave_weights(r: int) -> Tensor:
    """Return the `insertion` weights of each field strength in the lowest mode of a string from −1 to `r` + 1."""
    wave = torch.sin(math.pi * torch.arange(1, r + 2) / (r + 2))
    return torch.nn.functional.pad(torch.kron(wave[None], torch.eye(3)), (0, 1))
