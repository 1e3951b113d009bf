"""Colour matrices as the real components of their leading rows, whose number is a multiple of four.

4 components are the first row of a real multiple of an SU(2) matrix, and so hold any sum of those. 12 are the first two
rows of an SU(3) matrix. 20 are any 3×3 matrix, followed by two zeros.
"""

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.tracing import Value, make_constant

GROUP_SIZES = {2: 4, 3: 12}
"""For each Nc, the number of components of a group element."""
SUM_SIZES = {2: 4, 3: 20}
"""For each Nc, the number of components of a real linear combination of group elements."""


def count_row_colours(size: int) -> int:
    """Return Nc for matrices of `size` components."""
    return 2 if size == GROUP_SIZES[2] else 3


def pack_rows(matrices: Tensor, size: int) -> Tensor:
    """Return complex `matrices` `[…, row, column]` as `[…, size]`."""
    components = torch.view_as_real(matrices.resolve_conj()).flatten(-3)
    return torch.nn.functional.pad(components, (0, size - components.shape[-1]))


def unpack_rows(components: Tensor) -> Tensor:
    """Return the complex matrices `[…, Nc, Nc]` of the real `components`."""
    colours = count_row_colours(components.shape[-1])
    entries = torch.complex(components[..., ::2], components[..., 1::2])
    rows = torch.unflatten(entries[..., : colours**2], -1, (-1, colours))
    if rows.shape[-2] == colours:
        return rows
    if colours == 2:
        cofactors = torch.stack([-rows[..., 1], rows[..., 0]], -1)
    else:
        cofactors = torch.linalg.cross(rows[..., :1, :], rows[..., 1:, :])
    return torch.cat([rows, cofactors.conj()], -2)


def orthonormalise_rows(components: Tensor) -> Tensor:
    """Return the group elements that the Gram–Schmidt process makes of `components`, which have a size of those."""
    colours = count_row_colours(components.shape[-1])
    rows: list[Tensor] = []
    for row in components.split(2 * colours, -1):
        if rows:
            first, second = (torch.view_as_complex(torch.unflatten(x, -1, (-1, 2))) for x in (rows[0], row))
            row = torch.view_as_real(second - first * (first.conj() * second).sum(-1, keepdim=True)).flatten(-2)
        rows.append(row * (row * row).sum(-1, keepdim=True).rsqrt())
    return torch.cat(rows, -1)


def pack_matrix(matrix: Matrix, size: int) -> list[Value]:
    """Return the traced components of `matrix`, as `pack_rows` does."""
    return [*matrix.components, *[make_constant(0).broadcast_to_lanes()] * 2][:size]


def unpack_matrix(components: list[Value]) -> Matrix:
    """Return the traced matrix of `components`, as `unpack_rows` does."""
    colours = count_row_colours(len(components))
    matrix = Matrix.from_components(components[: 2 * colours**2], colours)
    return matrix if len(matrix.rows) == colours else matrix.reconstruct_last_row()
