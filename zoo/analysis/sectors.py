"""The correlation matrices of a run fall into sectors that do not mix, and each has a GEVP of its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from wilsonzoo.analysis.chain import Array
from wilsonzoo.schemas.channels import GROUND_CHANNEL, LIGHTEST_GLUELUMP
from wilsonzoo.schemas.geometry import Separation, to_separation


class Sector(NamedTuple):
    """A separation and a channel, which is None for operators without quantum numbers."""

    r: Separation
    """The separation in lattice spacings."""
    channel: str | None = None
    """The quantum numbers, such as "Pi_u"."""

    @property
    def has_ground_state(self) -> bool:
        """Whether the channel's lowest level is the static potential, or the lightest gluelump."""
        return self.channel in (None, GROUND_CHANNEL, LIGHTEST_GLUELUMP)

    @property
    def path(self) -> str:
        """The sector's name in an export, such as "r3/Pi_u"."""
        return f"r{self.r}" + (f"/{self.channel}" if self.channel else "")

    def __str__(self) -> str:
        return f"r = {self.r}" + (f", {self.channel}" if self.channel else "")


def index_by_sector(correlators: Mapping[Any, Array]) -> dict[Sector, Array]:
    """Return `correlators` with each key r or (r, channel) as a `Sector`, sorted by r. Channels keep their order."""
    sectors = {
        Sector(to_separation(key[0]), key[1]) if isinstance(key, tuple) else Sector(to_separation(key)): C
        for key, C in correlators.items()
    }
    return dict(sorted(sectors.items(), key=lambda item: item[0].r))


def select_leading_correlators(sectors: Mapping[Sector, Array]) -> list[Array]:
    """Return the correlators with the best signal: those of the `sectors` with a ground state, or all if none has."""
    return [C for sector, C in sectors.items() if sector.has_ground_state] or list(sectors.values())
