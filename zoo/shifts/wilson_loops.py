"""Wilson loops measured in three ways on one ensemble: their means, variances and costs."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from wilsonzoo.analysis.autocorrelation import Blocking, choose_blocks
from wilsonzoo.analysis.chain import Chain
from wilsonzoo.analysis.inflation import (
    MIN_LOOP_SIGNIFICANCE,
    compute_neighbour_correlation,
    compute_neighbour_inflation,
)
from wilsonzoo.analysis.jackknife import Array, Jackknife, compute_jackknife_mean
from wilsonzoo.analysis.notation import Estimate, create_estimate
from wilsonzoo.analysis.results import Statistics, convert_to_json

METHODS = ("plain", "deformed", "multihit")

MIN_RESOLVED_SIGNIFICANCE = 3.0
"""A mean is resolved when it lies above zero with the confidence of this many standard deviations."""


class Moments(NamedTuple):
    """The statistics of one loop on one configuration. Unless stated otherwise they are means over its positions."""

    plain: Any
    deformed: Any
    multihit: Any
    plain_square: Any
    deformed_square: Any
    """The square of the mean over the colour frames."""
    multihit_square: Any
    single_square: Any
    """Q² in a single colour frame. The next three fields also refer to single frames."""
    single_fourth: Any
    largest_square: Any
    """The maximum of Q²."""
    samples: Any
    """The number of evaluations."""


class Tail(NamedTuple):
    """The distribution of the sum of Q² over `samples` evaluations."""

    samples: int
    effective_samples: float
    """(Σ Q²)² / Σ Q⁴: a third of the samples for a normal distribution."""
    largest_share: float
    heavy: bool
    """Whether one sample contributes far more than under a normal distribution, so that errors are unreliable."""


class Cost(NamedTuple):
    """For each method, the seconds that one configuration takes, and error² × the time of the whole run."""

    seconds: dict[str, float]
    error_squared_times_seconds: dict[str, float] | None
    best: str | None


@dataclass(frozen=True)
class WilsonLoop:
    """⟨Re tr W⟩ / Nc by three methods. Ratios are Var(plain) / Var(other) for one evaluation."""

    r: int
    """The first side, in lattice spacings."""
    t: int
    """The second side, in lattice spacings."""
    plain: Estimate
    """The mean of the undeformed loop."""
    deformed: Estimate
    """The mean of Re Q, the loop on the deformed contour."""
    multihit: Estimate
    """The mean of the loop of multihit links."""
    resolved: dict[str, bool]
    """For each method, whether its mean is 3σ above zero."""
    variance_ratio: Estimate | None
    """The ratio for one loop position and one colour frame."""
    variance_ratio_all_frames: Estimate | None
    """The ratio for the mean over the run's colour frames at one position, if it has several frames."""
    variance_ratio_multihit: Estimate | None
    """Var(plain) / Var(multihit) at one loop position."""
    tail: Tail
    """The tail of the distribution of Q². If it is `heavy`, the deformed errors are unreliable."""
    cost: Cost
    """The time and error² × time of each method, and the best method."""


@dataclass(frozen=True)
class WilsonLoops(Statistics):
    """The loops of a run of shift fields. `measured_beta` is the coupling estimated from the configurations."""

    loops: tuple[WilsonLoop, ...]
    """One entry for each loop size."""
    wilson_beta: float
    """The stated coupling, which the deformation uses."""
    measured_beta: Estimate
    frames: int
    """The number of colour frames that are averaged at each loop position."""
    means: Array = field(repr=False, compare=False)
    """The input of the analysis: each configuration's means, as [configuration, loop, method]."""

    def loop(self, r: int, t: int) -> WilsonLoop:
        """Return the loop of size `r` × `t`, or else that of size `t` × `r`."""
        for size in ((r, t), (t, r)):
            for loop in self.loops:
                if (loop.r, loop.t) == size:
                    return loop
        raise KeyError(f"no loop {r}x{t}")

    def to_dict(self) -> dict[str, Any]:
        """Return strict JSON. Timings, which differ from run to run, are listed separately under "costs"."""
        loops = [convert_to_json(asdict(loop)) for loop in self.loops]
        costs = [{"r": loop["r"], "t": loop["t"], **loop.pop("cost")} for loop in loops]
        return {
            "loops": loops,
            "wilson_beta": self.wilson_beta,
            "measured_beta": convert_to_json(self.measured_beta),
            "frames": self.frames,
            **super().to_dict(),
            "costs": costs,
        }


def choose_loop_blocks(means: Array, chain: Chain, blocks: int | None) -> Blocking:
    """Return the `Blocking` for the autocorrelation of `means` [configuration, loop, method]."""
    series = means.reshape(len(means), -1)
    weights = chain.relative_weights
    fluctuations = weights[:, None] * (series - weights @ series / len(series))
    return choose_blocks(fluctuations / np.maximum(np.abs(series).max(axis=0), 1e-300), chain, blocks)


def estimate_wilson_loop(
    r: int, t: int, moments: Array, seconds: Array, *, frames: int, chain: Chain, blocking: Blocking
) -> WilsonLoop:
    """Return the means, variance ratios and costs of the `r` × `t` loop, measured in `frames` colour frames.

    `moments` is [configuration, field of `Moments`] and `seconds` is [configuration, method], in the order of `chain`.
    """
    resampled = compute_jackknife_mean(moments, blocking.blocks, chain).inflate_errors(blocking.widening)
    averages = Moments(*resampled.values.T)

    def estimate_values(values: Array) -> Estimate | None:
        return _estimate_scalar(resampled.with_values(values))

    def estimate_variance_ratio(square: Array, mean: Array) -> Estimate | None:
        with np.errstate(divide="ignore", invalid="ignore"):
            return estimate_values((averages.plain_square - averages.plain**2) / (square - mean**2))

    means = {method: mean for method in METHODS if (mean := estimate_values(getattr(averages, method)))}
    threshold = stdtrit(max(resampled.blocks - 1, 1), ndtr(MIN_RESOLVED_SIGNIFICANCE))
    resolved = {
        method: mean.error is not None and bool(mean.value > threshold * mean.error) for method, mean in means.items()
    }
    all_frames_ratio = estimate_variance_ratio(averages.deformed_square, averages.deformed) if frames > 1 else None
    return WilsonLoop(
        r,
        t,
        **means,
        resolved=resolved,
        variance_ratio=estimate_variance_ratio(averages.single_square, averages.deformed),
        variance_ratio_all_frames=all_frames_ratio,
        variance_ratio_multihit=estimate_variance_ratio(averages.multihit_square, averages.multihit),
        tail=_compute_tail(Moments(*moments.T)),
        cost=_compute_cost(means, seconds),
    )


def _estimate_scalar(quantity: Jackknife) -> Estimate | None:
    """Return the scalar `quantity` with its error, inflated further if consecutive blocks are clearly correlated."""
    rho = compute_neighbour_correlation(quantity.with_values(quantity.values[:, None]))
    inflation = compute_neighbour_inflation(rho, quantity.blocks, min_significance=MIN_LOOP_SIGNIFICANCE)
    return create_estimate(float(quantity.value), float(quantity.inflate_errors(inflation).inflated_error))


def _compute_tail(moments: Moments) -> Tail:
    """Return the tail statistics of `moments`, whose fields are arrays [configuration]."""
    sample_count = int(moments.samples.sum())
    square_sum = float(moments.single_square @ moments.samples)
    largest_share = float(moments.largest_square.max()) / square_sum if square_sum else 1.0
    effective_count = 1.0
    if moments.single_fourth.any():
        effective_count = square_sum**2 / float(moments.single_fourth @ moments.samples)
    normal_share = 2 * math.log(sample_count + 1) / sample_count
    return Tail(sample_count, effective_count, largest_share, heavy=largest_share > 0.02 + 8 * normal_share)


def _compute_cost(means: dict[str, Estimate], seconds: Array) -> Cost:
    """Return each method's cost from the minimum of `seconds` over configurations, as the first includes compiling."""
    times = dict(zip(METHODS, seconds.min(0).tolist(), strict=True))
    costs = {
        method: mean.error**2 * times[method] * len(seconds) for method, mean in means.items() if mean.error is not None
    }
    return Cost(times, costs or None, min(costs, key=costs.__getitem__, default=None))


def describe_heavy_tail(loop: WilsonLoop) -> list[str]:
    """Return the notes for the user on `loop`: one if its distribution has a heavy tail."""
    if not loop.tail.heavy:
        return []
    return [
        f"{loop.r}x{loop.t}: one of {loop.tail.samples} samples holds {loop.tail.largest_share:.0%} of the sum of Q², "
        "so the deformed mean's error and the variance ratio are unreliable."
    ]
