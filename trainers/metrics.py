"""The result of one training step."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import Self


@dataclass(frozen=True)
class StepMetrics:
    loss: float
    level_losses: tuple[tuple[float, ...], ...] = ()
    """For each separation of a network that grows, L_phys of the levels 0 and 1. Otherwise empty."""

    def to_row(self) -> list[float]:
        """Return this step's row of `history/losses` in a checkpoint."""
        return [self.loss, *chain.from_iterable(self.level_losses)]

    @classmethod
    def from_row(cls, row: Sequence[float]) -> Self:
        return cls(row[0], tuple(batched(row[1:], 2)))
