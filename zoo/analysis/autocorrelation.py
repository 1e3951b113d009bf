"""The integrated autocorrelation time (Wolff's Γ method, hep-lat/0306017), and the jackknife blocks that it needs."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from wilsonzoo.analysis.chain import Array, Chain
from wilsonzoo.analysis.inflation import compute_blocking_inflation
from wilsonzoo.analysis.notation import Estimate
from wilsonzoo.analysis.solution import project_measurements, solve_sector_gevp
from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import to_integer

DEFAULT_BLOCK_COUNT = 30
MIN_BLOCK_COUNT = 10

MAX_LOST_VARIANCE = 1 / 8
"""The fraction of the variance that correlations between blocks may hide, which is 6% of the error."""

WINDOW_FACTOR = 1.5
"""Wolff's S."""

SIGNIFICANCE_LEVEL = 0.005
"""The probability that independent configurations test as correlated. On short chains it is a few times larger."""


class Blocking(NamedTuple):
    """The number of jackknife blocks, and the factor `widening` by which errors are inflated.

    `tau` is τ_int in configurations, which is 0.5 for independent ones.
    """

    blocks: int
    tau: Estimate | None = None
    widening: float = 1.0
    notes: tuple[str, ...] = ()


def compute_autocorrelation(fluctuations: Array, chain: Chain) -> Array:
    """Return ρ [lag, series] of `fluctuations` [configuration, series], up to half the longest stream.

    No pair of configurations spans two streams.
    """
    lag_count = max(chain.lengths) // 2 + 1
    sums = np.zeros((lag_count, fluctuations.shape[1]))
    pair_counts = np.zeros((lag_count, 1))
    for span, length in zip(chain.spans, chain.lengths, strict=True):
        power = np.abs(np.fft.rfft(fluctuations[span], 2 * length, axis=0)) ** 2
        sums[:length] += np.fft.irfft(power, axis=0)[: min(length, lag_count)]
        pair_counts[:length, 0] += length - np.arange(min(length, lag_count))
    return np.asarray(sums / pair_counts / (sums[0] / pair_counts[0]))


def integrate_autocorrelation(rho: Array, configuration_count: int) -> tuple[Estimate, float]:
    """Return τ_int for `rho` [lag], and by how many standard deviations it exceeds that of independent data.

    The summation window ends where the noise exceeds the tail (Wolff's Eq. 52). The bias correction is his Eq. 49.
    """
    N = configuration_count
    windows = np.arange(1, len(rho))
    sums = 0.5 + np.cumsum(rho[1:])
    clipped_sums = np.maximum(sums, 0.5 + 1e-9)
    decay_times = WINDOW_FACTOR / np.log((2 * clipped_sums + 1) / (2 * clipped_sums - 1))
    is_converged = np.exp(-windows / decay_times) < decay_times / np.sqrt(windows * N)
    window = int(windows[is_converged][0] if is_converged.any() else windows[-1])
    tau = float(clipped_sums[window - 1] * (1 + (2 * window + 1) / N))
    error = 2 * tau * math.sqrt(abs(window + 0.5 - clipped_sums[window - 1]) / N)
    significance = np.max((sums[:window] - 0.5 + windows[:window] / N) / np.sqrt(windows[:window] / N))
    return Estimate(tau, error), float(significance)


def estimate_tau_int(fluctuations: Array, chain: Chain) -> tuple[Estimate | None, bool]:
    """Return τ_int of `fluctuations` [configuration, series] with mean zero, and whether it is significant.

    It is the longest significant τ_int of any series. If there is none it is the median, since the maximum of
    several noisy estimates is biased upwards. It is None for a chain that is too short or does not vary.
    """
    is_varying = np.isfinite(fluctuations).all(axis=0) & (np.abs(fluctuations) > 1e-10).any(axis=0)
    if len(chain) < MIN_BLOCK_COUNT or max(chain.lengths) < 2 or not is_varying.any():
        return None, False
    autocorrelations = compute_autocorrelation(fluctuations[:, is_varying], chain).T
    estimates = sorted(integrate_autocorrelation(rho, len(chain)) for rho in autocorrelations)
    threshold = ndtri(1 - SIGNIFICANCE_LEVEL / len(estimates))
    significant_times = [tau for tau, significance in estimates if significance > threshold]
    if significant_times:
        return significant_times[-1], True
    return estimates[len(estimates) // 2][0], False


def choose_blocks(fluctuations: Array, chain: Chain, blocks: int | None = None) -> Blocking:
    """Return the `Blocking` for `fluctuations` [configuration, series] with mean zero.

    The default is 30 blocks, or as few as 10 if τ_int needs longer ones. If even those are too short, errors are
    inflated. An explicit number of `blocks` is used as it is, with the plain jackknife errors.
    """
    configuration_count = len(chain)
    stream_count = len(chain.streams)
    if blocks is not None:
        to_integer("blocks", blocks, minimum=2)
        if blocks < stream_count:
            raise InputError(
                f"{stream_count} streams need at least {stream_count} blocks, since no block spans two streams; "
                f"got `blocks={blocks}`"
            )
    tau, is_correlated = estimate_tau_int(fluctuations, chain)
    min_block_size = (tau.value - 1 / (4 * tau.value)) / MAX_LOST_VARIANCE if tau and is_correlated else 1.0
    default_count = min(DEFAULT_BLOCK_COUNT, max(MIN_BLOCK_COUNT, int(configuration_count / min_block_size)))
    block_count = min(configuration_count, max(stream_count, blocks or default_count))
    if tau is None or block_count * min_block_size <= configuration_count or block_count == stream_count:
        return Blocking(block_count, tau)
    factor = compute_blocking_inflation(tau.value, configuration_count, block_count)
    if blocks:
        note = f"The blocks are too short for τ_int = {tau}, so errors may be too small by a factor of {factor:.2f}."
        return Blocking(block_count, tau, notes=(note,))
    note = (
        f"The chain is too short for its τ_int = {tau}, which calls for {math.ceil(MIN_BLOCK_COUNT * min_block_size)} "
        f"configurations. All errors are widened by a factor of {factor:.2f} or more, and are rough."
    )
    return Blocking(block_count, tau, factor, (note,))


def choose_level_blocks(
    correlators: Iterable[Array], t0: int, chain: Chain, blocks: int | None = None, step: int = 1
) -> Blocking:
    """Return one `Blocking` for the `correlators` [configuration, t, i, j] of several sectors.

    Only the t that are multiples of `step` were measured. `blocks` is as in `choose_blocks`.
    """
    fluctuations = [_compute_mass_fluctuations(C[:, ::step], t0 // step, chain) for C in correlators]
    return choose_blocks(np.hstack(fluctuations), chain, blocks)


def _compute_mass_fluctuations(C: Array, t0: int, chain: Chain) -> Array:
    """Return each configuration's contribution to the ground state's first two m_eff, which dominate the fits."""
    early_matrices = C[:, : t0 + 3]
    solution = solve_sector_gevp(early_matrices, t0, states=1, blocks=DEFAULT_BLOCK_COUNT, chain=chain)
    vectors = solution.vectors[np.full(early_matrices.shape[1], t0 + 1), :, 0]
    weighted = chain.relative_weights[:, None] * project_measurements(early_matrices, vectors)[:, t0:]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.diff(weighted / weighted.mean(axis=0)))
