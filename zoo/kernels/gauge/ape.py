"""The kernel of one step of APE smearing, which takes most of the time on a fine lattice."""

from functools import cache

from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_like
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import FLOAT, Value, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray
from wilsonzoo.kernels.gauge.paths import PathSum, compute_path_sums
from wilsonzoo.kernels.gauge.projection import project_traced_matrices
from wilsonzoo.kernels.operator import Operator


@cache
def _build_path_sums(dimensions: int, weight: float) -> tuple[PathSum, ...]:
    def build_sum(mu: int) -> PathSum:
        hops = (hop for hop in range(2 * dimensions) if hop // 2 != mu)
        return (1.0, ((mu, 2 * mu),)), *((weight, ((hop // 2, hop), (mu, 2 * mu), (hop // 2, hop ^ 1))) for hop in hops)

    return tuple(map(build_sum, range(dimensions)))


def _compute_reference(links: Tensor, /, *, grid: Grid, weight: float) -> Tensor:
    return compute_path_sums(links, grid=grid, sums=_build_path_sums(len(grid.extents), weight), finish="project")


def _add_staples(
    links: Field, neighbours: ScalarArray, site: Value, mu: Value, nu: Value, weight: Value, total: Field
) -> None:
    """Add `weight` times the two staples of U_`mu` along `nu` to `total`. Their last rows follow from the others."""
    ahead = neighbours[site, mu * 2]
    above = neighbours[site, nu * 2]
    below = neighbours[site, nu * 2 + 1]
    for is_lower in (False, True):
        side = links.get_view(below if is_lower else site, nu)
        middle = links.get_view(below if is_lower else above, mu)
        last = links.get_view(neighbours[below, mu * 2] if is_lower else ahead, nu)
        rows = []
        for i in range(links.colours - 1):
            row = side.load_conjugate_column(i) if is_lower else side.load_row(i)
            rows.append(last.multiply_row(middle.multiply_row(row), dagger=not is_lower))
        for i, row in enumerate(Matrix(*rows).reconstruct_last_row()):
            total.store_row(i, [old.add_product(new, weight) for old, new in zip(total.load_row(i), row, strict=True)])


@Kernel
def _smear_links(
    item: Value, links: Field, neighbours: ScalarArray, weight: Value, out: Field, *, dimensions: int
) -> None:
    block = item // links.shape[1]
    site = item % links.shape[1]
    links = links.get_view(block)
    out = out.get_view(block, site)
    for mu in serial_range(dimensions):
        links.prefetch_item(neighbours[site, 2 * dimensions - 2] + 2, mu)
        out.prefetch_item(mu + 2 * dimensions)
        out[mu] = links[site, mu]
        for offset in serial_range(dimensions, start=1):
            _add_staples(links, neighbours, site, mu, (mu + offset) % dimensions, weight.to(FLOAT), out.get_view(mu))
    for axis, projected in enumerate(project_traced_matrices([out[axis] for axis in range(dimensions)])):
        out[axis] = projected


def _run_forward(links: Tensor, /, *, grid: Grid, weight: float) -> Tensor:
    out = allocate_like(links)
    arguments = (links, grid.get_neighbour_table(), float(weight), out)
    _smear_links(links.shape[:2].numel(), *arguments, dimensions=len(grid.extents))
    return out


smear_links = Operator(_compute_reference, _run_forward)
"""Return project(U + `weight` · sum of staples) for a lane field of SU(Nc) `links` along all axes of `grid`."""
