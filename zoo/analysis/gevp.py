"""The generalised eigenvalue problem C(t) v = λ(t) C(t0) v and its effective masses (Eqs. 22 and 24 of the paper).

Matrices are indexed [t, i, j], correlators and effective masses [level, t], and vectors are columns.
This GEVP is resampled with the jackknife. The trainers have a differentiable one for their loss.
"""

import numpy as np

from wilsonzoo.analysis.jackknife import Array, Jackknife

MAX_NOISE_SHIFT = 0.1
"""An eigenvector is resolved while mixing by noise shifts its eigenvalue by less than this many standard errors."""


def compute_hermitian_part(matrices: Array) -> Array:
    return np.asarray((matrices + matrices.conj().swapaxes(-1, -2)) / 2)


def project_matrix(C: Jackknife, vectors: Array) -> Jackknife:
    """Return `C` […, i, j] in the basis of the operators that the columns of `vectors` define."""
    return C.with_values(vectors.conj().T @ C.values @ vectors)


def compute_eigensystem(C: Jackknife) -> tuple[Array, Array]:
    """Return the eigenvalues, largest first, and the eigenvectors of `C` [i, j] on the full sample."""
    eigenvalues, vectors = np.linalg.eigh(compute_hermitian_part(C.value))
    return eigenvalues[::-1], vectors[:, ::-1]


def is_resolved(C: Jackknife, eigenvalues: Array, vectors: Array) -> Array:
    """Return for each level whether the second-order shift Σ_m Var(C_nm) / |λ_n − λ_m| is far below its error."""
    if C.blocks == 1:
        return np.ones(len(eigenvalues), dtype=bool)
    variance = project_matrix(C, vectors).variance
    gaps = np.maximum(np.abs(eigenvalues[:, None] - eigenvalues), 1e-100)
    np.fill_diagonal(gaps, np.inf)
    return np.asarray((variance / gaps).sum(axis=1) <= MAX_NOISE_SHIFT * np.sqrt(variance.diagonal()))


def track_level_vectors(C: Jackknife, t0: int, level_count: int) -> Array:
    """Return the vectors [t, i, level] of the lowest levels, for `C` [t, i, j] with C(t0) equal to the unit matrix.

    Levels are numbered at t0 + 1. Each then follows its eigenvector for as long as that is resolved, and keeps
    the last such vector from there on. Sorting eigenvalues at every t would assign the lowest levels to whichever
    directions have fluctuated upwards, and would split the members of a doublet.
    """
    initial_vectors = compute_eigensystem(C[t0 + 1])[1][:, :level_count]
    vectors = np.repeat(initial_vectors[None], len(C.value), axis=0)
    is_tracked = np.ones(initial_vectors.shape[1], dtype=bool)
    for t in range(t0 + 2, len(C.value)):
        eigenvalues, candidates = compute_eigensystem(C[t])
        overlaps = np.abs(candidates.conj().T @ vectors[t - 1]) ** 2
        matches = overlaps.argmax(axis=0)
        is_tracked &= (overlaps.max(axis=0) > 0.5) & is_resolved(C[t], eigenvalues, candidates)[matches]
        if not is_tracked.any():
            break
        vectors[t:, :, is_tracked] = candidates[:, matches[is_tracked]]
    return vectors


def compute_resampled_eigenvalues(C: Jackknife, t0: int, vectors: Array) -> Jackknife:
    """Return λ_n(t) = v_n† C(t) v_n / v_n† C(t0) v_n for `vectors` [t, i, level], with NaN for t < `t0`.

    An eigenvalue is stationary in its vector, so the full sample's vectors serve every jackknife sample, and no
    level can change its label from one sample to the next.
    """
    numerator = (vectors.conj() * (C.values @ vectors)).sum(axis=-2).real
    denominator = (vectors.conj() * (C.values[:, t0, None] @ vectors)).sum(axis=-2).real
    eigenvalues = numerator / np.where(denominator == 0, np.nan, denominator)
    eigenvalues[:, :t0] = np.nan
    return C.with_values(eigenvalues.swapaxes(1, 2))


def compute_noise_bias(C: Jackknife, t0: int, n: int = 0) -> float:
    """Return the relative upward bias of eigenvalue `n` at `t0` + 1 that comes from fitting its vector to the noise.

    That is the second-order shift Σ_m Var(C_nm(t0 + 1) − λ_n C_nm(t0)) / (λ_n − λ_m), where C(t0) is the unit matrix.
    """
    eigenvalues, vectors = compute_eigensystem(C[t0 + 1])
    if C.blocks == 1 or eigenvalues[n] <= 0:
        return 0.0
    residual = C.with_values(C.values[:, t0 + 1] - eigenvalues[n] * C.values[:, t0])
    mixing = project_matrix(residual, vectors).error[n]
    gaps = eigenvalues[n] - eigenvalues
    return float(np.sum(np.sign(gaps) * mixing**2 / np.maximum(np.abs(gaps), mixing + 1e-100)) / eigenvalues[n])


def compute_effective_mass(eigenvalues: Jackknife, step: int = 1) -> Jackknife:
    """Return m_eff(t) = (ln λ(t) − ln λ(t + step)) / step of `eigenvalues` […, t], for all t but the last.

    It is NaN unless both eigenvalues were measured and are positive.
    """
    logarithm = np.log(np.where(eigenvalues.values > 0, eigenvalues.values, np.nan))
    masses = np.full_like(logarithm[..., 1:], np.nan)
    masses[..., : max(logarithm.shape[-1] - step, 0)] = (logarithm[..., :-step] - logarithm[..., step:]) / step
    return eigenvalues.with_values(masses)
