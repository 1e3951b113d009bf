"""Open and Schrödinger-functional boundaries in time: the range of their effect, and averages over the bulk.

A cut of c drops the first c and the last c time slices. A loop is included only if both of its ends are kept.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np
from scipy.special import stdtrit

from wilsonzoo.analysis.chain import Array, Chain
from wilsonzoo.analysis.jackknife import Jackknife, compute_jackknife_mean
from wilsonzoo.errors import InputError

PROFILE_BLOCK_COUNT = 20

SIGNIFICANCE_LEVEL = 0.02
"""An upper bound on the probability that a flat profile fails the test at a given depth."""

CUT_SAFETY_FACTOR = 1.5
"""The cut divided by the depth at which the effect becomes insignificant. An exponential that has fallen by a factor
F at that depth falls by another √F up to the cut."""

MIN_PROFILE_SAMPLE_COUNT = 4
"""With fewer configurations the test has little power, so at least a quarter of the slices are cut at each end."""


def compute_source_weights(time_extent: int, t_max: int, cut: int) -> Array:
    """Return the weights [source, t] of the mean over the loops within `cut`, up to the last t that has such a loop."""
    max_cut = time_extent // 2 - 1
    if not isinstance(cut, int | np.integer) or not 1 <= cut <= max_cut:
        raise InputError(f"`cut=` must be an integer from 1 to {max_cut} for {time_extent} time slices, got {cut}")
    source = np.arange(time_extent)[:, None]
    t = np.arange(min(t_max + 1, time_extent - 2 * cut))
    is_inside = (source >= cut) & (source + t < time_extent - cut)
    return np.asarray(is_inside / is_inside.sum(axis=0))


def average_over_bulk(C: Array, cut: int) -> Array:
    """Average `C` […, source, t, i, j] over the sources within `cut`, and return […, t, i, j].

    The result has fewer t if the longest loops do not fit within the cut.
    """
    weights = compute_source_weights(C.shape[-4], C.shape[-3] - 1, cut)
    bulk = C[..., cut:-cut, : weights.shape[1], :, :]
    return np.asarray(np.einsum("st,...stij->...tij", weights[cut:-cut], bulk))


def compute_loop_profiles(correlators: Iterable[Array]) -> Array:
    """Return the loops of one time step as [configuration, source, r], from each configuration's [r, source, t, i, j].

    These loops are the most precise. At each r they are those of the operator that decays most slowly on the first
    configuration.
    """
    profiles: list[Array] = []
    for C in correlators:
        diagonal = np.einsum("rstii->rsti", C[:, :-1, :2]).real
        if not profiles:
            norms, loops = diagonal.sum(axis=1).swapaxes(0, 1)
            best_operators = np.argmax(loops / np.where(norms > 0, norms, np.inf), axis=-1)
        profiles.append(diagonal[np.arange(len(C)), :, 1, best_operators].T)
    return np.stack(profiles)


def compute_mean_profile(profiles: Array, chain: Chain | None = None) -> Jackknife:
    """Return the jackknife mean [source, r] of `profiles` [configuration, source, r]."""
    if not np.isfinite(profiles).all():
        raise InputError("the correlators contain NaN or infinity")
    return compute_jackknife_mean(profiles, PROFILE_BLOCK_COUNT, chain)


def compute_safe_cut(profile: Jackknife) -> int:
    """Return the cut within which `profile` [source, r] is flat, times a safety factor. It may leave no slice.

    It is at least 2 and a sixth of the time extent, since noise hides a weak effect that decays slowly.
    """
    time_extent = len(profile.value) + 1
    depth = next(depth for depth in count(1) if not _has_boundary_effect(profile, depth))
    min_cut = time_extent // (4 if sum(profile.sizes) < MIN_PROFILE_SAMPLE_COUNT else 6)
    return max(2, min_cut, math.ceil(CUT_SAFETY_FACTOR * depth))


def validate_bulk_extent(time_extent: int, cut: int, t: int) -> None:
    """Raise `InputError` unless a loop of `t` steps fits within `cut`."""
    if time_extent - 2 * cut <= t:
        raise InputError(
            f"no flat region is left between the time boundaries: the cut drops {cut} of the {time_extent} slices at "
            f"each end, and loops up to t = {t} must fit in the rest. Choose a smaller one with `cut=`"
        )


def find_cut(profiles: Array, chain: Chain | None = None, t: int = 1) -> int:
    """Return the safe cut for `profiles` [configuration, source, r]. A loop of `t` steps must fit within it."""
    cut = compute_safe_cut(compute_mean_profile(profiles, chain))
    validate_bulk_extent(profiles.shape[1] + 1, cut, t)
    return cut


def _has_boundary_effect(profile: Jackknife, depth: int) -> bool:
    """Return whether the 1, 2, 4, … sources just inside `depth`, at either end, differ from those further inside.

    Wide windows detect a weak effect that decays slowly, and one that changes sign.
    """
    bulk = profile[depth:-depth]
    widths = [2**exponent for exponent in range((len(bulk.value) // 3).bit_length())]
    differences = [difference for width in widths for difference in _compute_end_differences(bulk, width)]
    if profile.blocks == 1 or not differences:
        return False
    tail_probability = SIGNIFICANCE_LEVEL / (2 * len(differences) * profile.value[0].size)
    rounding_error = 1e-6 * np.abs(bulk.value).mean(axis=0)
    return any(
        (abs(difference) > stdtrit(dof, 1 - tail_probability) * error + rounding_error).any()
        for difference, error, dof in differences
    )


def _compute_end_differences(profile: Jackknife, width: int) -> Iterator[tuple[Array, Array, float]]:
    """Yield the mean over `width` sources minus that over the middle, with its error and the error's dof.

    There is one result for each end and one for the average of both. A flat profile has the same noise everywhere.
    Pooling the variance over all positions of the window gives the test its power on few configurations.
    """
    window_means = np.lib.stride_tricks.sliding_window_view(profile.values, width, axis=1).mean(axis=-1)
    residuals = profile.with_values(window_means - profile.values.mean(axis=1, keepdims=True))
    source_count = len(profile.value)
    dof = (profile.blocks - 1) * max(1.0, source_count / (width + 3) - 1)
    # The variance of one window, from that of its difference to the overall mean.
    variance = residuals.variance.mean(axis=0) / (1 - width / source_count)
    middle = profile.value[width:-width].mean(axis=0)
    middle_variance_ratio = width / (source_count - 2 * width)
    first = window_means[0, 0] - middle
    last = window_means[0, -1] - middle
    for difference, end_variance_ratio in ((first, 1.0), (last, 1.0), ((first + last) / 2, 0.5)):
        yield difference, np.sqrt(variance * (end_variance_ratio + middle_variance_ratio)), dof
