"""From one sector's measurements to its levels' correlators: validate, resample, prune, and solve the GEVP."""

from typing import NamedTuple

import numpy as np

from wilsonzoo.analysis.chain import Array, Chain
from wilsonzoo.analysis.gevp import (
    compute_effective_mass,
    compute_hermitian_part,
    compute_noise_bias,
    compute_resampled_eigenvalues,
    project_matrix,
    track_level_vectors,
)
from wilsonzoo.analysis.jackknife import Jackknife, compute_jackknife_mean
from wilsonzoo.analysis.pruning import Basis, get_eigenvalue_floor, prune_basis
from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import to_integer


class Solution(NamedTuple):
    """The GEVP of one sector. `C` is in the measured basis and `pruned` in that of `basis`. Both are Hermitian."""

    C: Jackknife
    basis: Basis
    pruned: Jackknife
    eigenvalues: Jackknife
    """Indexed [level, t]."""
    vectors: Array
    """Indexed [t, measured operator, level]."""
    t0: int
    step: int
    """Only the t that are multiples of this were measured. The eigenvalues are NaN at the others."""

    def inflate_errors(self, factor: float) -> "Solution":
        """Return the solution with an inflation of at least `factor` on the eigenvalues."""
        return self._replace(eigenvalues=self.eigenvalues.inflate_errors(factor))

    def compute_corrected_mass(self, n: int = 0) -> Jackknife:
        """Return m_corr(t0) of level `n`: m_eff(t0) without the bias from a GEVP that fits noise."""
        mass = compute_effective_mass(self.eigenvalues, self.step)[n, self.t0]
        return mass.with_values(mass.values - self.compute_mass_bias(n))

    def compute_mass_bias(self, n: int) -> float:
        """Return the bias of m_eff(t0) of level `n` from a GEVP that fits noise. It is negative for n = 0."""
        if self.basis.vectors.size == 0:
            return 0.0
        return -compute_noise_bias(self.pruned[:: self.step], self.t0 // self.step, n) / self.step


def solve_sector_gevp(
    matrices: Array, t0: int, states: int, *, blocks: int, chain: Chain | None, step: int = 1
) -> Solution:
    """Solve the GEVP of `matrices` [configuration, t, i, j] for the lowest `states` levels, in `blocks` blocks.

    Only the t that are multiples of `step` were measured. If pruning leaves no operator, there is one level of NaN.
    """
    validate_correlators(matrices, t0, states, step=step)
    to_integer("blocks", blocks, minimum=2)
    C = compute_jackknife_mean(matrices, blocks, chain)
    basis = prune_basis(C, t0, get_eigenvalue_floor(matrices.dtype))
    C = C.with_values(compute_hermitian_part(C.values))
    pruned = project_matrix(C, basis.vectors)
    times = np.arange(len(C.value))
    if basis.vectors.size == 0:
        eigenvalues = C.with_values(np.full((len(C.values), 1, len(times)), np.nan))
        return Solution(C, basis, pruned, eigenvalues, np.zeros_like(C.value[..., :1]), t0, step)
    pruned = pruned.with_values(compute_hermitian_part(pruned.values))
    vectors = track_level_vectors(pruned[::step], t0 // step, states)[times // step]
    eigenvalues = C.with_values(
        np.where(times % step, np.nan, compute_resampled_eigenvalues(pruned, t0, vectors).values)
    )
    return Solution(C, basis, pruned, eigenvalues, basis.vectors @ vectors, t0, step)


def project_measurements(matrices: Array, vectors: Array) -> Array:
    """Return v† C v [configuration, t] for `matrices` [configuration, t, i, j] and one level's `vectors` [t, i]."""
    return np.asarray(np.einsum("ktij,tij->kt", matrices, vectors.conj()[..., None] * vectors[:, None]).real)


def validate_reference_time(t0: int, t_max: int, step: int = 1) -> None:
    """Raise `InputError` unless `t0` is a multiple of `step` and leaves an effective mass up to `t_max`."""
    to_integer("t0", t0, minimum=0)
    to_integer("time_step", step, minimum=1)
    if t0 % step:
        raise InputError(f"`t0={t0}` was not measured: only the multiples of {step} were")
    if t0 + step > t_max:
        raise InputError(f"`t0={t0}` must be less than t_max = {t_max // step * step}")


def validate_correlators(matrices: Array, t0: int, states: int, name: str = "the correlators", step: int = 1) -> None:
    """Raise `InputError` unless `matrices` is a finite array [configuration, t, i, j] that reaches beyond `t0`."""
    to_integer("states", states, minimum=1)
    shape = matrices.shape
    if len(shape) != 4 or shape[2] != shape[3] or shape[1] < 2 or 0 in shape:
        raise InputError(f"{name} have shape {shape}; expected [configuration, t, i, j] with t = 0 … t_max ≥ 1")
    validate_reference_time(t0, shape[1] - 1, step)
    if not np.isfinite(matrices).all():
        raise InputError(f"{name} contain NaN or infinity")
