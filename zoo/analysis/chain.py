"""The statistical structure of an ensemble: its independent streams and its reweighting factors."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wilsonzoo.errors import InputError

Array = NDArray[Any]


class Stream(NamedTuple):
    """One Markov chain (a replica), with the number and the name of each of its configurations, in order."""

    label: str
    numbers: tuple[int, ...]
    names: tuple[str, ...]
    numbered: bool = True
    """False if the names contain no usable numbers, in which case `numbers` are consecutive indices."""


@dataclass(frozen=True, eq=False)
class Chain:
    """The concatenated streams of an ensemble. With `weights`, which may be negative, a mean is ⟨wO⟩ / ⟨w⟩."""

    streams: tuple[Stream, ...]
    """The independent Markov chains (replicas), in order."""
    weights: Array | None = None
    skip: int = 0
    """The number of configurations that were dropped at the start of each stream."""
    excluded: tuple[str, ...] = ()
    """The names of the configurations that were excluded explicitly."""

    def __post_init__(self) -> None:
        if self.weights is None:
            return
        if self.weights.shape != (len(self),):
            raise InputError(f"got {self.weights.size} reweighting factors for {len(self)} configurations")
        if not np.isfinite(self.weights).all() or not self.weights.sum():
            raise InputError(
                f"the reweighting factors must be finite, and their sum must not be zero; it is {self.weights.sum()}"
            )

    @classmethod
    def from_lengths(cls, *lengths: int, weights: Any = None) -> "Chain":
        """Return a chain with streams of these `lengths`, whose configurations are numbered from 1."""
        streams = []
        for index, length in enumerate(lengths):
            numbers = tuple(range(1, length + 1))
            streams.append(Stream(f"r{index}", numbers, tuple(f"r{index}n{number}" for number in numbers)))
        return cls(tuple(streams), None if weights is None else np.asarray(weights, float))

    def __len__(self) -> int:
        return sum(self.lengths)

    @property
    def lengths(self) -> list[int]:
        """The number of configurations in each stream."""
        return [len(stream.numbers) for stream in self.streams]

    @property
    def names(self) -> list[str]:
        """The names of all configurations, in order."""
        return [name for stream in self.streams for name in stream.names]

    @property
    def spans(self) -> list[slice]:
        """The index range of each stream among all configurations."""
        return [slice(*ends) for ends in pairwise(accumulate(self.lengths, initial=0))]

    @property
    def relative_weights(self) -> Array:
        """The normalised reweighting factors w / ⟨w⟩."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    @property
    def effective_count(self) -> float:
        """The number of equally weighted configurations that would give the same error, (Σ w)² / Σ w²."""
        return float(len(self) / np.mean(self.relative_weights**2))

    @property
    def notes(self) -> list[str]:
        """A warning if `effective_count` is below half the number of configurations."""
        if self.effective_count < len(self) / 2:
            count = f"{self.effective_count:.1f}"
            return [f"The reweighting factors leave {count} effective configurations of {len(self)}."]
        return []

    def compute_block_sizes(self, blocks: int) -> list[list[int]]:
        """Return each stream's block sizes: `blocks` in total, but at least one per stream, and no empty block."""
        lengths = np.array(self.lengths)
        block_counts = np.ones(len(self.streams), int)
        for _ in range(min(blocks, len(self)) - len(block_counts)):
            block_counts[np.argmax(lengths / block_counts)] += 1
        return [
            np.diff(np.arange(block_count + 1) * length // block_count).tolist()
            for length, block_count in zip(lengths, block_counts, strict=True)
        ]
