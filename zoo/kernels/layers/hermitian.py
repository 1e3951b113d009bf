"""Hermitian colour matrices as Nc² real components, which halves the memory and the arithmetic of a layer.

A *packed* lane field is `[block, site, channel, 1, pair, 2, lane]`. Its components are the diagonal, then √2 times
the real and imaginary part of each entry above it, then a zero if Nc is odd. That basis is orthonormal, so mixing,
norms and overlaps treat a packed field like any other. A channel with the *phase* i stands for i times its matrix.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations

import torch
from torch import Tensor

from wilsonzoo.equations.interpolators import subtract_traces
from wilsonzoo.kernels.compiler.algebra import Complex, Matrix
from wilsonzoo.kernels.compiler.allocator import allocate_like, allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import Value, make_constant, map_values, parallel_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray
from wilsonzoo.kernels.layout import ceil_div, from_lanes, to_lanes
from wilsonzoo.kernels.operator import Operator

type Components = list[Value]

ADJOINT_GPU_PARTS = 6
"""The parts over which a GPU spreads the fields. Each builds its `AdjointMatrix`, at the cost of four fields."""

_SQRT_HALF = math.sqrt(0.5)


def is_packed(field: Tensor | Field) -> bool:
    return _get_matrix_shape(field)[0] == 1


def count_colours(field: Tensor | Field) -> int:
    row_count, column_count = _get_matrix_shape(field)
    return math.isqrt(2 * column_count) if row_count == 1 else row_count


def count_components(field: Field) -> int:
    """Return the number of real components of one matrix, without the padding of a packed one."""
    return count_colours(field) ** 2 * (1 if is_packed(field) else 2)


def _get_matrix_shape(field: Tensor | Field) -> Sequence[int]:
    return field.item_shape[:2] if isinstance(field, Field) else field.shape[-4:-2]


def load_components(item: Field) -> Components:
    return item.load().components[: count_colours(item) ** 2]


def store_components(item: Field, components: Components) -> None:
    padding = [make_constant(0)] * (len(components) % 2)
    item.store(Matrix.from_components([*components, *padding], item.item_shape[1]))


def store_unit_matrix(item: Field) -> None:
    """Store the unit matrix in an `item` of a field that may be packed."""
    unit = Matrix.from_scalar(1, count_colours(item))
    if is_packed(item):
        store_components(item, project_to_components(unit))
    else:
        item.store(unit)


def expand_components(components: Components) -> Matrix:
    """Return the Hermitian matrix with these `components`."""
    colours = math.isqrt(len(components))
    zero = make_constant(0).broadcast_to_lanes()
    rows = [[Complex(components[i], zero)] * colours for i in range(colours)]
    for index, (i, j) in enumerate(combinations(range(colours), 2)):
        rows[i][j] = Complex(*components[colours + 2 * index :][:2]) * _SQRT_HALF
        rows[j][i] = rows[i][j].conj()
    return Matrix(*rows)


def project_to_components(matrix: Matrix) -> Components:
    """Return the components of the Hermitian part of `matrix`."""
    rows = matrix.rows
    upper = ((rows[i][j] + rows[j][i].conj()) * _SQRT_HALF for i, j in combinations(range(len(rows)), 2))
    return [row[i].re for i, row in enumerate(rows)] + [part for entry in upper for part in entry]


def multiply_by_i(matrix: Matrix) -> Matrix:
    return Matrix(*([Complex(-entry.im, entry.re) for entry in row] for row in matrix))


def apply_phase(matrix: Matrix, has_phase: Value) -> Matrix:
    """Return i `matrix` if `has_phase` is nonzero, and otherwise `matrix`."""
    return map_values(lambda rotated, plain: rotated.where(has_phase > 0, plain), multiply_by_i(matrix), matrix)


class AdjointMatrix:
    """The real matrix that takes the components of H to those of U H U†, in Nc⁴ multiply-adds."""

    def __init__(self, U: Matrix) -> None:
        columns = list(zip(*U, strict=True))

        def compute_outer_product(i: int, j: int) -> Matrix:
            return Matrix(*([a * b.conj() for b in columns[j]] for a in columns[i]))

        images = [compute_outer_product(i, i) for i in range(len(columns))]
        for i, j in combinations(range(len(columns)), 2):
            product = compute_outer_product(i, j) * math.sqrt(2)
            images += [product, multiply_by_i(product)]
        self._rows = list(zip(*map(project_to_components, images), strict=True))

    def __matmul__(self, components: Components) -> Components:
        return [reduce(Value.__add__, map(Value.__mul__, row, components)) for row in self._rows]


def _build_basis(colours: int, like: Tensor) -> Tensor:
    """Return the matrix of each component, as `[component, row, column]`. That of the padding is zero."""
    basis = torch.zeros(2 * ceil_div(colours**2, 2), colours, colours, dtype=torch.complex128)
    basis[range(colours), range(colours), range(colours)] = 1
    for index, (i, j) in enumerate(combinations(range(colours), 2)):
        basis[colours + 2 * index :][:2, i, j] = torch.tensor([1, 1j], dtype=basis.dtype) * _SQRT_HALF
    return (basis + basis.triu(1).mH).to(like.device, like.dtype.to_complex())


def _get_phase_factors(phases: Tensor | None, like: Tensor) -> Tensor:
    has_phase = torch.zeros(1, dtype=torch.bool) if phases is None else phases > 0
    return torch.where(has_phase, 1j, 1 + 0j)[:, None, None].to(like.device, like.dtype.to_complex())


def compute_packed_reference(psi: Tensor, /, *, phases: Tensor | None = None) -> Tensor:
    """Return what `pack_hermitian` does, in PyTorch."""
    matrices = from_lanes(psi) * _get_phase_factors(phases, psi).conj()
    components = torch.einsum("...ij,aji->...a", matrices, _build_basis(count_colours(psi), psi)).real
    return to_lanes(torch.view_as_complex(torch.unflatten(components, -1, (1, -1, 2)).contiguous()))


def compute_unpacked_reference(packed: Tensor, /, *, phases: Tensor | None = None) -> Tensor:
    """Return the matrices of a `packed` field, times i where `phases` is 1, in PyTorch."""
    basis = _build_basis(count_colours(packed), packed)
    components = torch.view_as_real(from_lanes(packed)).flatten(-3).to(basis.dtype)
    return to_lanes(torch.einsum("...a,aij->...ij", components, basis) * _get_phase_factors(phases, packed))


@Kernel
def _pack_channels(site: Value, psi: Field, phases: ScalarArray, out: Field) -> None:
    for i in parallel_range(psi.shape[1]):
        # The Hermitian part of −i ψ is that of i ψ†.
        store_components(out.get_view(site, i), project_to_components(apply_phase(psi[site, i].H, phases[i])))


def _run_packing(psi: Tensor, /, *, phases: Tensor) -> Tensor:
    out = allocate_tensor(*psi.shape[:3], 1, ceil_div(count_colours(psi) ** 2, 2), *psi.shape[-2:], device=psi.device)
    _pack_channels(psi.shape[:2].numel(), psi.flatten(0, 1), phases, out.flatten(0, 1), parts=len(phases))
    return out


pack_hermitian = Operator(compute_packed_reference, _run_packing)
"""Return the packed Hermitian part of each channel of the lane field `psi`, divided by i where `phases` is 1."""


def _compute_traceless_reference(packed: Tensor, /) -> Tensor:
    return to_lanes(subtract_traces(from_lanes(compute_unpacked_reference(packed))))


@Kernel
def _convert_traceless(site: Value, psi: Field, out: Field) -> None:
    """Store the traceless part of `psi`, unpacked if it is packed, and otherwise packed."""
    for i in parallel_range(psi.shape[1]):
        if is_packed(psi):
            out[site, i] = expand_components(load_components(psi.get_view(site, i))).subtract_trace()
        else:
            store_components(out.get_view(site, i), project_to_components(psi[site, i].subtract_trace()))


def _convert_field(psi: Tensor, matrix_shape: Sequence[int]) -> Tensor:
    out = allocate_tensor(*psi.shape[:3], *matrix_shape, *psi.shape[-2:], device=psi.device)
    _convert_traceless(psi.shape[:2].numel(), psi.flatten(0, 1), out.flatten(0, 1), parts=psi.shape[2])
    return out


def _run_expansion(packed: Tensor, /) -> Tensor:
    return _convert_field(packed, [count_colours(packed)] * 2)


def _backpropagate_expansion(gradient: Tensor, packed: Tensor) -> tuple[Tensor]:
    return (_convert_field(gradient, _get_matrix_shape(packed)),)


expand_traceless = Operator(
    _compute_traceless_reference, _run_expansion, _backpropagate_expansion, differentiable_count=1
)
"""Return the traceless parts of the Hermitian matrices of a `packed` field."""


def _compute_addition_reference(psi: Tensor, parts: Tensor, /, *, first: int) -> Tensor:
    matrices = from_lanes(compute_unpacked_reference(parts))[:, :, 2 * first : 2 * (first + psi.shape[2])]
    return psi + to_lanes(matrices[:, :, ::2] + 1j * matrices[:, :, 1::2])


@Kernel
def _add_parts(site: Value, psi: Field, parts: Field, first: Value, out: Field) -> None:
    for i in parallel_range(out.shape[1]):
        A, B = (expand_components(load_components(parts.get_view(site, (first + i) * 2 + k))) for k in range(2))
        out[site, i] = psi[site, i] + A + multiply_by_i(B)


def _run_addition(psi: Tensor, parts: Tensor, /, *, first: int) -> Tensor:
    out = allocate_like(psi)
    _add_parts(
        psi.shape[:2].numel(), psi.flatten(0, 1), parts.flatten(0, 1), first, out.flatten(0, 1), parts=psi.shape[2]
    )
    return out


def _backpropagate_addition(gradient: Tensor, psi: Tensor, parts: Tensor, *, first: int) -> tuple[Tensor, Tensor]:
    d_parts = torch.zeros_like(parts)
    for phase in range(2):
        phases = torch.full((psi.shape[2],), phase, dtype=torch.int32)
        d_parts[:, :, 2 * first + phase : 2 * (first + psi.shape[2]) : 2] = _run_packing(gradient, phases=phases)
    return gradient, d_parts


add_hermitian_parts = Operator(
    _compute_addition_reference, _run_addition, _backpropagate_addition, differentiable_count=2
)
"""Return ψ_i + A_k + i B_k for k = `first` + i. A_k and B_k are the channels 2k and 2k + 1 of the packed `parts`."""
