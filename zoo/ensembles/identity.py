"""Recognise one configuration in any file format, precision and gauge."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from statistics import fmean

from wilsonzoo.schemas.base import Signature

_SLICE_CLASS_COUNT = 8
_TOLERANCE = 5e-6
"""Equal configurations differ by less than this times sqrt(1 − plaquette), through rounding in single precision.
Different ones differ by about ten times as much in each component on 96³×192, and by far more on smaller lattices."""
_CELL_SIZE = 4 * _TOLERANCE
_CELL_DIMENSION = 4


def compute_signature(spatial_plaquettes: Sequence[float], temporal_plaquettes: Sequence[float]) -> Signature:
    """Return up to 16 gauge-invariant numbers: the mean plaquettes of the time slices t ≡ 0, 1, … 7 mod 8.

    Args:
        spatial_plaquettes: The mean plaquette within each time slice.
        temporal_plaquettes: The mean plaquette between each time slice and the next.
    """
    return tuple(
        round(fmean(plaquettes[offset::_SLICE_CLASS_COUNT]), 10)
        for offset in range(min(_SLICE_CLASS_COUNT, len(spatial_plaquettes)))
        for plaquettes in (spatial_plaquettes, temporal_plaquettes)
    )


class IdentityTable:
    """Numbers the distinct configurations. Two are the same if their fingerprints or their signatures agree.

    Signatures are hashed by the grid cell of their first components, so a lookup takes constant time.
    """

    def __init__(self) -> None:
        self._identities: dict[str, int] = {}
        self._cells: dict[tuple[int, ...], list[tuple[Signature, int]]] = defaultdict(list)
        self._identity_count = 0

    def find_identity(self, fingerprint: str | None, signature: Signature | None) -> int | None:
        """Return the identity of a configuration that has been added, or None."""
        if fingerprint in self._identities:
            return self._identities[fingerprint]
        if signature is None:
            return None
        tolerance = _TOLERANCE * math.sqrt(min(1, abs(1 - fmean(signature))))
        cell_indices = [
            {math.floor((value - tolerance) / _CELL_SIZE), math.floor((value + tolerance) / _CELL_SIZE)}
            for value in signature[:_CELL_DIMENSION]
        ]
        for cell in product(*cell_indices):
            for other, identity in self._cells.get(cell, ()):
                if len(other) == len(signature) and all(abs(a - b) <= tolerance for a, b in zip(other, signature)):  # noqa: B905
                    return identity
        return None

    def add_configuration(self, fingerprint: str | None, signature: Signature | None) -> int:
        """Return the configuration's identity, which is new unless an equal one has been added."""
        identity = self.find_identity(fingerprint, signature)
        if identity is None:
            identity = self._identity_count
            self._identity_count += 1
        if fingerprint is not None:
            self._identities[fingerprint] = identity
        if signature is not None and self.find_identity(None, signature) is None:
            cell = tuple(math.floor(value / _CELL_SIZE) for value in signature[:_CELL_DIMENSION])
            self._cells[cell].append((signature, identity))
        return identity
