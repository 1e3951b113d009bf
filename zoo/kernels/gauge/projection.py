"""The SU(Nc) matrix W that maximises f = Re tr W†M, in closed form except for one scalar equation.

For SU(2), a real combination M of group elements is a multiple of W. For SU(3), W†M = H + iλ with H Hermitian. With
C the conjugate_row cofactors of M, q1 = ‖M‖², q2 = ‖C‖² and det M = R + iI, the invariants of W†M obey

    λ E = I,    f² + λ² = q1 + 2E,    E² = q2 + 2 (f R + λ I),

and W = ∂f/∂M = [(E + q1) M − M M†M + (f + iλ) C] / (f E − R). Only invariants enter, so the result is gauge
covariant for arbitrarily rough links, unlike an iteration over SU(2) subgroups.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import (
    Complex,
    Matrix,
    compute_cofactor_row,
    compute_dot,
    compute_squared_norm,
    conjugate_row,
)
from wilsonzoo.kernels.compiler.tracing import Value, Variable, serial_range

_MAX_ITERATION_COUNT = 40
_TOLERANCE = 1e-4
"""The tolerance on the residual of the third equation, relative to q2. The final Newton step squares that error."""


@dataclass
class _InvariantEquations[Real: (Value, Tensor)]:
    """The equations for E, on traced values or on tensors."""

    q1: Real
    q2: Real
    re_det: Real
    im_det: Real

    def build_initial_state(self) -> list[Real]:
        """Return the initial estimate of E, and its lower and upper bound."""
        bound = (self.q2 * 3).sqrt()
        return [bound, bound * 0, bound * 1.001]

    def compute_trace(self, E: Real) -> tuple[Real, Real]:
        """Return f and λ for `E`. The lower limit on f takes effect only if `E` is far below the root."""
        lam = self.im_det / E
        return (self.q1 + E * 2 - lam * lam).maximum(self.q1 * 0.25).sqrt(), lam

    def refine_root(self, E: Real, low: Real, high: Real) -> tuple[list[Real], Real]:
        """Return the next [E, low, high], and whether `E` was already within the tolerance.

        The step is Newton's, or a bisection if that would leave the interval from `low` to `high`.
        """
        f, lam = self.compute_trace(E)
        residual = E * E - self.q2 - (f * self.re_det + lam * self.im_det) * 2
        slope = (E + lam * lam - self.re_det * (E + lam * lam) / (E * f)) * 2
        low = E.where(residual < 0, low)
        high = high.where(residual < 0, E)
        newton_E = E - residual / slope
        is_converged = residual.abs() <= self.q2 * _TOLERANCE
        accepts_newton_step = is_converged | (newton_E >= low) & (newton_E <= high)
        return [newton_E.where(accepts_newton_step, (low + high) * 0.5), low, high], is_converged


def project_traced_matrices(matrices: Sequence[Matrix]) -> Iterator[Matrix]:
    """Yield the projection W of each of `matrices` inside a kernel.

    Their scalar equations are solved in one loop, so that the latencies of the divisions and square roots overlap.
    """
    if len(matrices[0].rows) == 2:
        yield from (M.reunitarise_rows() for M in matrices)
        return
    cofactors = [Matrix(*(compute_cofactor_row(M.rows[i - 2], M.rows[i - 1]) for i in range(3))) for M in matrices]
    equations = [
        _InvariantEquations(
            compute_squared_norm(M.entries),
            compute_squared_norm(C.entries),
            *compute_dot(M.rows[0], conjugate_row(C.rows[0])),
        )
        for M, C in zip(matrices, cofactors, strict=True)
    ]
    states = Variable([equation.build_initial_state() for equation in equations])
    is_converged = Variable(equations[0].q1 < 0)
    for _ in serial_range(_MAX_ITERATION_COUNT, until=is_converged):
        steps = [equation.refine_root(*state) for equation, state in zip(equations, states.value, strict=True)]
        states.value = [state for state, _ in steps]
        is_converged.value = reduce(Value.__and__, (flag for _, flag in steps))
    roots = [
        (E, Complex(*equation.compute_trace(E))) for equation, (E, _, _) in zip(equations, states.value, strict=True)
    ]
    for M, C, equation, (E, trace) in zip(matrices, cofactors, equations, roots, strict=True):
        yield (M * (E + equation.q1) - M @ M.H @ M + C * trace).reunitarise_rows()


def project_to_group(M: Tensor) -> Tensor:
    """Return the projection W of complex matrices `M` `[…, row, column]`. This is the PyTorch reference."""
    if M.shape[-1] == 3:
        C = torch.linalg.cross(M.roll(-1, -2), M.roll(-2, -2)).conj()
        det = (M * C.conj())[..., :1, :].sum(-1, keepdim=True)
        equations = _InvariantEquations(_compute_frobenius_square(M), _compute_frobenius_square(C), det.real, det.imag)
        state = equations.build_initial_state()
        for _ in range(_MAX_ITERATION_COUNT):
            state, _is_converged = equations.refine_root(*state)
        f, lam = equations.compute_trace(state[0])
        M = M * (state[0] + equations.q1) - M @ M.mH @ M + C * torch.complex(f, lam)
    else:  # Only the quaternion part counts. Rounding errors outside it would double with each smearing step.
        M = M + M.flip(-2, -1).conj() * M.new_tensor([[1, -1], [-1, 1]])
    return M * (M.shape[-1] / _compute_frobenius_square(M)).sqrt()


def _compute_frobenius_square(M: Tensor) -> Tensor:
    return (M * M.conj()).real.sum((-2, -1), keepdim=True)
