"""The interface between a measurement and the operators of a spec, classical or learned."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from torch import Tensor, nn

from wilsonzoo.execution.plan import Footprint
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Displacement, Grid
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lattice.smearing import Link, compute_ape_rows
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.schemas.geometry import Separation, get_vector

OperatorFunction = Callable[[Geometry], Tensor]
"""Returns the operators φ_i of a geometry as a lane field."""

LineEvaluator = Callable[[int, Sequence[SmearedBlock], SpatialSlab], Iterator[tuple[Tensor, Tensor]]]
"""Yields batches of the lines along an axis of a slab: their sites `[line, position]`, and φ_i for each separation."""


def get_lookahead(separations: Iterable[Separation]) -> int:
    """Return the number of planes by which the lines of `separations` off the axes leave a slab."""
    return max((get_vector(r)[0] for r in separations if not isinstance(r, int)), default=0)


class Operators(nn.Module):
    """The base class of the spatial operators of an interpolator."""

    staple_weight = 0.0
    footprint: Footprint

    def get_footprint(self) -> Footprint:
        """Return the range of the operators, and the memory that their evaluation takes."""
        return self.footprint

    def list_links(self, axis: int, dimensions: int) -> list[Link]:
        """Return the smeared links that the operators along `axis` consist of."""
        raise NotImplementedError

    def smear_links(self, thin_links: Tensor, grid: Grid, requested: Sequence[Link]) -> Tensor:
        """Return the `rows` of a `SmearedBlock` with the `requested` links, from the block's spatial `thin_links`."""
        return compute_ape_rows(thin_links, grid, self.staple_weight, requested)

    def iterate_features(
        self, block: SmearedBlock, slabs: Sequence[SpatialSlab], lookahead: int = 0
    ) -> Iterator[SmearedBlock]:
        """Yield `block` with the features that all axes share on each of `slabs`, which are consecutive.

        The features extend `lookahead` planes beyond each slab.
        """
        return (block for _ in slabs)

    def create_line_evaluator(self, separations: Sequence[int]) -> LineEvaluator | None:
        """Return a function that evaluates `separations` together and without gradients, if that is faster."""
        return None

    def prepare_operators(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> OperatorFunction:
        """Compute what all separations along `axis` share on `slab`, and return the function that does the rest."""
        raise NotImplementedError

    def prepare_orbits(
        self, block: SmearedBlock, slab: SpatialSlab, separations: Sequence[Separation]
    ) -> Callable[[Displacement], Tensor]:
        """Return what `prepare_operators` does, for the `list_orientations` of `separations` off the axes.

        The operators are those of the first channels that the separation has. Any others are zero.
        """
        raise NotImplementedError
