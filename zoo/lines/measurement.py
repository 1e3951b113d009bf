"""Evaluate the operators of an interpolator slab by slab, and sum their correlation matrices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from wilsonzoo.execution.plan import ExecutionPass
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Displacement, Grid
from wilsonzoo.kernels.compiler.allocator import concatenate_chunks, use_memory_pool
from wilsonzoo.kernels.observables.correlation import LoopShape
from wilsonzoo.lattice.geometry import Geometry, list_orientations
from wilsonzoo.lines.correlators import ChannelLayout, MeasurementRegion
from wilsonzoo.lines.operators import LineEvaluator, Operators, get_lookahead
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.schemas.geometry import Separation

type Orbits = Mapping[Separation, Sequence[Displacement]]
"""Separations off the axes, each with some of its `list_orientations`."""


@dataclass(frozen=True, kw_only=True)
class CorrelatorMeasurement:
    """C_ij(t) / Nc of `operators` for `separations`, on `slice_count` time slices that are taken as periodic.

    C is `[t, i, j]`, summed over source times, or with `by_source` `[source, t, i, j]`. With real weights Im C is odd
    under charge conjugation, so it is pure noise, and is omitted unless C `is_complex`.
    """

    operators: Operators
    outputs: Mapping[str | None, int]
    separations: Sequence[Separation]
    slice_count: int
    t_max: int
    is_complex: bool
    by_source: bool
    is_inference: bool
    """Whether the kernels run and no gradient is needed, which permits faster algorithms."""

    @use_memory_pool()
    def measure_pass(
        self, execution_pass: ExecutionPass, blocks: list[SmearedBlock], temporal: TemporalLines
    ) -> list[tuple[Separation, Tensor]]:
        """Return separations with terms of their C. The terms of all passes add to the mean over the lattice."""
        sweeps = execution_pass.group_axes_by_sweep()
        if self._distances == [0]:  # A single source has no orientation.
            sweeps = {next(iter(sweeps)): [0]}
        orbits: Orbits = {
            r: list_orientations(r, blocks[0].thin.shape[2]) for r in self.separations if not isinstance(r, int)
        }
        *other_sweeps, last_sweep = sweeps.items()
        terms = [term for sweep in other_sweeps for term in self._measure_sweep(*sweep, {}, blocks, temporal)]
        return terms + list(self._measure_sweep(*last_sweep, orbits, blocks, temporal))

    @cached_property
    def _distances(self) -> list[int]:
        """The separations along an axis, or the 0 of a gluelump."""
        return [r for r in self.separations if isinstance(r, int)]

    @cached_property
    def _layout(self) -> ChannelLayout:
        return ChannelLayout(self.outputs)

    def _measure_sweep(
        self,
        slabs: Sequence[SpatialSlab],
        axes: Sequence[int],
        orbits: Orbits,
        blocks: list[SmearedBlock],
        temporal: TemporalLines,
    ) -> Iterator[tuple[Separation, Tensor]]:
        """Yield the terms of each slab along `axes` and for `orbits`, which share the features."""
        if not self._distances and not orbits:
            return
        grid = slabs[0].slice_grid
        streams = [self.operators.iterate_features(block, slabs, get_lookahead(orbits)) for block in blocks]
        slice_lines = self.prepare_lines(temporal, SpatialSlab(grid)) if orbits else None
        for slab in slabs:
            slab_blocks = [next(stream) for stream in streams]
            fraction = slab.grid.sites / grid.sites
            if self._distances:
                lines = self.prepare_lines(temporal, slab)
                regions = [MeasurementRegion(slab_blocks, lines, self.slice_count, axis, slab) for axis in axes]
                axis_count = len(list_orientations(self._distances[0], len(grid.extents)))
                total = sum(map(self.measure_region, regions), torch.zeros(()))
                yield from zip(self._distances, total * (fraction / axis_count), strict=True)
                del lines, regions
            if slice_lines:
                terms = self.measure_orbits(orbits, slab_blocks, slice_lines, slab)
                yield from ((r, C * fraction) for r, C in terms.items())
            del slab_blocks

    def measure_orbits(
        self, orbits: Orbits, blocks: list[SmearedBlock], lines: TemporalLines, slab: SpatialSlab
    ) -> dict[Separation, Tensor]:
        """Return C of `orbits`, averaged over `slab`. The `lines` cover the slice, since loops leave the slab."""
        grid = slab.slice_grid
        origin = (0,) * len(grid.extents)
        sites = slab.get_site_indices()
        functions = [self.operators.prepare_orbits(block, slab, list(orbits)) for block in blocks]

        def compute_correlator(displacement: Displacement, layout: ChannelLayout) -> Tensor:
            phi = concatenate_chunks((function(displacement) for function in functions), len(functions))
            shape = self._build_shape(slab.grid, origin, layout.groups[: phi.shape[2]])
            loops = lines.select_loops(sites, grid.get_shift_table(displacement)[sites])
            return layout.average_components(loops.compute_correlation(phi, shape)) / (len(sites) * phi.shape[3])

        layouts = {r: ChannelLayout(self.outputs, r) for r in orbits}
        return {
            r: torch.stack([compute_correlator(displacement, layouts[r]) for displacement in displacements]).mean(0)
            for r, displacements in orbits.items()
        }

    def prepare_lines(self, temporal: TemporalLines, slab: SpatialSlab) -> TemporalLines:
        """Return the part on `slab` of the lines of a whole slice, in the form that is correlated fastest."""
        lines = temporal if slab.planes is None else temporal.select_sites(slab.get_site_indices())
        if self.is_inference and not self.is_complex:
            return lines.fix_gauge(self.slice_count, self.t_max, is_periodic=not self.by_source)
        return lines

    def measure_region(self, region: MeasurementRegion, *, recompute: bool = False) -> Tensor:
        """Return C as `[r, …]` along the axis of `region`, averaged over its slab. Its lines are from `prepare_lines`.

        With `recompute`, the layers of each r store no activations, and run again in the backward pass.
        """
        if self._line_evaluator:
            sums = sum(self._correlate_line_batches(self._line_evaluator, region), torch.zeros(()))
        else:
            sums = torch.stack(list(self._correlate_separations(region, recompute=recompute)))
        return self._layout.average_components(sums / (region.slab.grid.sites * region.blocks[0].thin.shape[-1]))

    @cached_property
    def _line_evaluator(self) -> LineEvaluator | None:
        return self.operators.create_line_evaluator(self._distances) if self.is_inference else None

    def _correlate_line_batches(self, evaluate: LineEvaluator, region: MeasurementRegion) -> Iterator[Tensor]:
        for sites, operators in evaluate(region.axis, region.blocks, region.slab):
            lines = region.temporal.select_sites(sites.flatten())
            grid = Grid(tuple(sites.shape[::-1]))
            pairs = zip(self._distances, operators, strict=True)
            yield torch.stack(
                [
                    lines.compute_correlation(phi, self._build_shape(grid, (r, 0), self._layout.groups))
                    for r, phi in pairs
                ]
            )

    def _correlate_separations(self, region: MeasurementRegion, *, recompute: bool) -> Iterator[Tensor]:
        grid = region.slab.grid
        functions = [self.operators.prepare_operators(region.axis, block, region.slab) for block in region.blocks]

        def compute_correlator(geometry: Geometry) -> Tensor:
            phi = concatenate_chunks((compute_operators(geometry) for compute_operators in functions), len(functions))
            return region.temporal.compute_correlation(
                phi, self._build_shape(grid, geometry.displacement, self._layout.groups)
            )

        for r in self._distances:
            geometry = Geometry.along_axis(region.axis, r, len(grid.extents))
            if recompute:
                yield checkpoint(compute_correlator, geometry, use_reentrant=False, preserve_rng_state=False)
            else:
                yield compute_correlator(geometry)

    def _build_shape(self, grid: Grid, displacement: Displacement, groups: tuple[int, ...]) -> LoopShape:
        options = {"imaginary": self.is_complex, "by_source": self.by_source}
        return LoopShape(grid, displacement, self.slice_count, self.t_max, groups=groups, **options)
