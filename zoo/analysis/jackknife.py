"""The blocked jackknife, for blocks of possibly unequal size."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from wilsonzoo.analysis.chain import Array as Array
from wilsonzoo.analysis.chain import Chain
from wilsonzoo.errors import InputError


@dataclass(frozen=True, eq=False)
class Jackknife:
    """A quantity on the full sample, `values[0]`, and with block b left out, `values[1 + b]`.

    `sizes` counts the configurations in each block. A single block cannot be left out: `values` then has one row,
    and errors are NaN. Indexing skips the sample axis. The difference of two quantities that were
    measured on the same configurations keeps their correlation, so its error is a paired one.
    """

    values: Array
    sizes: tuple[int, ...]
    breaks: tuple[int, ...] = ()
    """The indices of the blocks that start a new stream."""
    inflation: float = 1.0
    """The factor for autocorrelation between blocks, which derived quantities inherit. It enters `inflated_error` and
    `inflated_deviations`, but not `values`, `deviations`, `variance` or `error`."""

    @property
    def blocks(self) -> int:
        """The number of blocks."""
        return len(self.sizes)

    @property
    def value(self) -> Array:
        """The quantity on the full sample."""
        return np.asarray(self.values[0])

    @property
    def samples(self) -> Array:
        """The quantity with each block left out, as [block, …]."""
        return self.values[1:]

    @property
    def deviations(self) -> Array:
        """The deviations [block, …], scaled so that the sum of their squares is the variance.

        With n_b of the N configurations in block b, the pseudo-value p_b = θ − (N/n_b − 1)(θ_b − θ) corresponds
        to that block's mean, and the variance is Σ_b n_b (p_b − p̄)² / (N (blocks − 1)).
        """
        if self.blocks == 1:
            return np.full_like(self.values, np.nan)
        fractions = np.reshape(self.sizes, (-1,) + (1,) * self.value.ndim) / sum(self.sizes)
        pseudo_values = (1 - 1 / fractions) * (self.samples - self.value)
        residuals = pseudo_values - (fractions * pseudo_values).sum(axis=0)
        return np.asarray(np.sqrt(fractions / (self.blocks - 1)) * residuals)

    @cached_property
    def variance(self) -> Array:
        """The square of `error`."""
        return np.asarray((np.abs(self.deviations) ** 2).sum(axis=0))

    @property
    def error(self) -> Array:
        """The jackknife standard error, without `inflation`."""
        return np.asarray(np.sqrt(self.variance))

    @property
    def inflated_deviations(self) -> Array:
        """`deviations` times `inflation`."""
        return self.inflation * self.deviations

    @property
    def inflated_error(self) -> Array:
        """`error` times `inflation`."""
        return self.inflation * self.error

    def inflate_errors(self, factor: float) -> "Jackknife":
        """Return the same samples with an `inflation` of at least `factor`."""
        return replace(self, inflation=max(self.inflation, factor))

    def with_values(self, values: Array) -> "Jackknife":
        """Return a derived quantity, whose `values` were computed row by row from `self.values`."""
        return replace(self, values=values)

    def with_deviations(self, value: float, deviations: Array) -> "Jackknife":
        """Return a scalar that depends linearly on the data, from its `value` and inflated `deviations` [block]."""
        fractions = np.array(self.sizes) / sum(self.sizes)
        shifts = deviations / self.inflation / np.sqrt(fractions / (self.blocks - 1)) / (1 - 1 / fractions)
        return self.with_values(value + np.r_[0, shifts])

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "Jackknife":
        indices = index if isinstance(index, tuple) else (index,)
        return self.with_values(self.values[:, *indices])

    def __sub__(self, other: "Jackknife") -> "Jackknife":
        if self.sizes != other.sizes:
            raise InputError(
                "a paired difference needs the same configurations in the same blocks on both sides: "
                f"expected block sizes {self.sizes}, got {other.sizes}"
            )
        if self.values.shape != other.values.shape:
            raise InputError(f"cannot subtract shape {other.value.shape} from {self.value.shape}; index them first")
        return self.with_values(self.values - other.values).inflate_errors(other.inflation)


def compute_jackknife_mean(measurements: Array, blocks: int, chain: Chain | None = None) -> Jackknife:
    """Return the mean of `measurements` [configuration, …], resampled in `blocks` consecutive blocks.

    `chain` gives the reweighting factors, and the streams that no block may span.
    """
    chain = chain or Chain.from_lengths(len(measurements))
    if len(chain) != len(measurements):
        raise InputError(f"expected one measurement for each of {len(chain)} configurations, got {len(measurements)}")
    partition = chain.compute_block_sizes(blocks)
    weights = chain.relative_weights
    sizes = tuple(size for stream in partition for size in stream)
    spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    sums = np.stack([np.einsum("k,k...->...", weights[span], measurements[span]) for span in spans])
    total = sums.sum(axis=0, keepdims=True)
    means = [total / len(chain)]
    if len(sizes) > 1:
        remaining_weights = len(chain) - np.array([weights[span].sum() for span in spans])
        if remaining_weights.min() <= 1e-9:
            raise InputError(
                "one block outweighs all others: without it the normalised reweighting factors "
                f"sum to {remaining_weights.min():z.3g}, but the sum must be positive"
            )
        means.append((total - sums) / remaining_weights.reshape((-1,) + (1,) * (sums.ndim - 1)))
    return Jackknife(np.concatenate(means), sizes, tuple(accumulate(map(len, partition[:-1]))))
