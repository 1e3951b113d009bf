"""The specs of the classical operators, which have no weights."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from wilsonzoo.schemas.base import Schema, sort_unique
from wilsonzoo.schemas.channels import GROUND_CHANNEL, Copies, GluelumpChannel, GluelumpSelection, Width
from wilsonzoo.schemas.universal import Calibration, Spacing

SmearingSteps = Annotated[int, Field(ge=0, le=1000)]
SmearingLevels = Annotated[tuple[SmearingSteps, ...], Field(max_length=16), AfterValidator(sort_unique)]
Depth = Annotated[int, Field(ge=1, le=8)]
"""The transverse extent of a staple, in lattice units."""
StapleWeight = Annotated[float, Field(gt=0, le=10)]


class ApeLines(Schema):
    """Straight lines of smeared links, one for each level, and the usual operators for hybrids. No weights."""

    kind: Literal["ape"] = "ape"
    """Selects APE-smeared lines."""
    steps: SmearingLevels = Field(min_length=1)
    """The number of spatial APE steps of each level; 0 is the thin line."""
    staple_weight: StapleWeight = 0.4
    """w in U ← project(U + w · sum of spatial staples)."""
    hybrids: tuple[tuple[SmearingSteps, Depth], ...] = Field(default=(), max_length=16)
    """Levels at which staples and lines with a field strength are projected to each channel, each with the depth of
    its staples."""
    spacing: Spacing | None = Field(default=None, exclude_if=lambda spacing: spacing is None)
    """The lattice spacing in fm that the steps and depths suit. If it is set, `apply` rescales them to the spacing of a
    four-dimensional ensemble, so that they keep their size in fm."""
    calibration: Calibration | None = Field(default=None, exclude_if=lambda calibration: calibration is None)
    """Set by `Interpolator.calibrate`, and so in the config that a run stores."""

    @property
    def width(self) -> Width:
        hybrid_count = len(self.hybrids)
        copies: Copies = {GROUND_CHANNEL: len(self.steps) + hybrid_count}
        if hybrid_count:
            copies |= {"Pi_u": 2 * hybrid_count, "Sigma_u-": hybrid_count, "Delta_g": hybrid_count}
        return copies


class GluelumpLoops(Schema):
    """Closed loops of smeared links at a static adjoint source, in the irreps of the cubic group. No weights."""

    kind: Literal["gluelump-loops"] = "gluelump-loops"
    """Selects the classical operators of gluelumps."""
    loops: tuple[tuple[SmearingSteps, Depth], ...] = Field(min_length=1, max_length=8)
    """Pairs of a number of spatial APE steps and the side of a loop. Each gives one operator in every channel."""
    channels: GluelumpSelection
    """The channels that are measured unless others are asked for."""
    staple_weight: StapleWeight = 0.4
    """w in U ← project(U + w · sum of spatial staples)."""
    spacing: Spacing
    """The lattice spacing in fm that `loops` suit. `apply` rescales them, so that they keep their size in fm."""
    calibration: Calibration | None = None
    """Set by `Interpolator.calibrate`, and so in the config that a run stores."""

    @property
    def width(self) -> dict[GluelumpChannel, int]:
        return dict.fromkeys(self.channels, len(self.loops))


class CoulombLines(Schema):
    """g†(x) g(x + r), where g takes a time slice to Coulomb gauge. No weights."""

    kind: Literal["coulomb"] = "coulomb"
    """Selects Coulomb-gauge lines."""
    tolerance: float = Field(default=1e-6, ge=1e-12, le=1)
    """The tolerance for θ = ⟨tr (∂·A)²⟩ / Nc on each slice."""
    steps: SmearingSteps = 0
    """The number of APE steps on the links before gauge fixing."""
    staple_weight: StapleWeight = 0.4
    """w in U ← project(U + w · sum of spatial staples)."""

    @property
    def width(self) -> Width:
        return {GROUND_CHANNEL: 1}
