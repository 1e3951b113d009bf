"""Pruning of an operator basis to the subspace that the data determine. It is done once, on the full sample."""

from typing import NamedTuple

import numpy as np

from wilsonzoo.analysis.gevp import compute_eigensystem, compute_hermitian_part, project_matrix
from wilsonzoo.analysis.jackknife import Array, Jackknife

MAX_NOISE = 0.05
"""The noise allowed in a row of C(t0), once that is scaled to the unit matrix."""

MAX_NOISE_AT_ZERO = 0.2
"""The noise allowed in a row of C(0), whose fluctuations mostly rescale the operators and so cancel in the GEVP."""


class Basis(NamedTuple):
    """Combinations of the operators (columns) in which C(t0) is the unit matrix, and the counts of dropped ones."""

    vectors: Array
    dependent_count: int
    noisy_count: int


def get_eigenvalue_floor(dtype: np.dtype[np.generic]) -> float:
    """Return the smallest eigenvalue of the normalised C(0), relative to the largest, that exceeds rounding errors.

    Float32 fields, multiplied in float64, leave about 1e-14. Matrices stored in single precision leave far more.
    """
    return 1e-5 if dtype in (np.float32, np.complex64) else 1e-12


def compute_element_variance(C: Jackknife, vectors: Array) -> Array:
    """Return the variance of each element of `C` [i, j] in the basis of the columns of `vectors`.

    One configuration has no jackknife. Its anti-Hermitian part, which is all noise, gives the size instead.
    """
    hermitian = C.with_values(compute_hermitian_part(C.values))
    if C.blocks > 1:
        return project_matrix(hermitian, vectors).variance
    norms = (np.abs(vectors) ** 2).sum(axis=0)
    return np.asarray(np.outer(norms, norms) * 2 * np.mean(np.abs(C.value - hermitian.value) ** 2))


def compute_whitening(C: Jackknife, floor: float) -> Array:
    """Return the eigenvectors of `C` above `floor` times its largest eigenvalue, scaled to make C the unit matrix."""
    eigenvalues, vectors = compute_eigensystem(C)
    is_kept = eigenvalues > floor * eigenvalues.max(initial=0)
    return np.asarray(vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))


def drop_noisy_vectors(C: Jackknife, vectors: Array, max_noise: float) -> Array:
    """Drop the noisiest of the whitened `vectors` until no row exceeds `max_noise`. The first is always kept."""
    variance = compute_element_variance(C, vectors)
    kept_indices = list(range(len(variance)))
    while len(kept_indices) > 1:
        row_variances = variance[np.ix_(kept_indices[1:], kept_indices)].sum(axis=1)
        if row_variances.max() <= max_noise**2:
            break
        del kept_indices[1 + int(row_variances.argmax())]
    return vectors[:, kept_indices]


def prune_basis(C: Jackknife, t0: int, floor: float) -> Basis:
    """Remove linear dependence from C(0), and then the directions of C(t0) that noise dominates.

    C(0) comes first because it is a Gram matrix, positive on every configuration, and because noise has the same
    size in all the directions that it makes orthonormal.
    """
    operator_count = C.value.shape[-1]
    if operator_count == 1:
        return Basis(np.ones((1, 1)), 0, 0)
    norms = C.value[0].diagonal().real
    scale = np.diag(1 / np.sqrt(np.where(norms > 0, norms, np.inf)))
    normalised = project_matrix(C[0], scale)
    independent = compute_whitening(normalised, floor)
    vectors = scale @ drop_noisy_vectors(normalised, independent, MAX_NOISE_AT_ZERO)
    if t0 > 0 and vectors.size:
        reference = project_matrix(C[t0], vectors)
        vectors = vectors @ drop_noisy_vectors(reference, compute_whitening(reference, floor), MAX_NOISE)
    return Basis(vectors, operator_count - independent.shape[1], independent.shape[1] - vectors.shape[1])
