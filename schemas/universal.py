"""The inputs of an interpolator that serves a range of lattice spacings and every r."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from wilsonzoo.schemas.base import Schema, sort_unique
from wilsonzoo.schemas.channels import CHANNELS, GLUELUMP_CHANNELS, Channel, Copies, Count, GluelumpSelection

REFERENCE_SPACING_FM = 0.0932
"""The spacing of the SU(3) Wilson action at β = 6.0, with r0 = 0.5 fm. A lattice's *scale* is this over its own."""

CubicRepresentation = Literal[
    "A1++", "A1+-", "A1-+", "A1--",
    "A2++", "A2+-", "A2-+", "A2--",
    "P++", "P+-", "P-+", "P--",
    "T1++", "T1+-", "T1-+", "T1--",
    "T2++", "T2+-", "T2-+", "T2--",
]  # fmt: skip
"""A representation of the cubic group, then parity and charge conjugation. P is A1 + E: a component per axis."""

CubicWidth = Annotated[
    dict[CubicRepresentation, Count],
    Field(min_length=1),
    AfterValidator(lambda copies: {name: copies[name] for name in get_args(CubicRepresentation) if name in copies}),
]
OFF_AXIS_REPRESENTATIONS: dict[Channel, CubicRepresentation] = {
    "Sigma_g+": "A1++",
    "Pi_u": "T1-+",
    "Sigma_u-": "A1-+",
    "Sigma_u+": "A1+-",
    "Pi_g": "T1--",
    "Sigma_g-": "A1--",
}
"""How a channel's fields transform when their separation is rotated with them."""
MIN_SPACING_FM = 0.02
MAX_SPACING_FM = 0.3
Spacing = Annotated[float, Field(ge=MIN_SPACING_FM, le=MAX_SPACING_FM)]
"""A lattice spacing in fm."""
Length = Annotated[float, Field(gt=0, le=4)]
"""A length in units of `REFERENCE_SPACING_FM`."""
LevelIndices = Annotated[tuple[int, ...], AfterValidator(sort_unique)]
ChannelSelection = Annotated[
    tuple[Channel, ...],
    Field(min_length=1),
    AfterValidator(lambda channels: tuple(channel for channel in CHANNELS if channel in channels)),
]


def get_cubic_representation(channel: str) -> str:
    """Return the `CubicRepresentation` that holds the gluelump `channel`."""
    return channel.replace("E", "P")


def count_cubic_components(representation: CubicRepresentation) -> int:
    return 1 if representation.startswith("A") else 3


def count_cubic_fields(width: CubicWidth | None) -> int:
    return sum(count_cubic_components(name) * copies for name, copies in (width or {}).items())


class SmearingLevel(Schema):
    """A level of `steps` · scale^`exponent` APE steps, rounded, and at least one more than the level before."""

    steps: float = Field(ge=0, le=100)
    """The number of steps at the reference spacing."""
    exponent: float = Field(default=2.0, ge=0, le=2)
    """2 keeps the smearing radius fixed in fm."""


class CubicLayer(Schema):
    """A layer on the fields of a site, equivariant under the cubic group and charge conjugation."""

    kind: Literal["linear", "bilinear", "convolution"]
    """Eq. 9, 10 or 11 of arXiv:2604.07226, at r = 0."""
    width: CubicWidth
    """The number of copies of each representation among the outputs."""
    factors: CubicWidth | None = None
    """The linear combinations of the inputs that a bilinear layer multiplies."""
    hop: Length | None = None
    """The length of a convolution's hops, in reference spacings. By default one link."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.kind == "bilinear") != bool(self.factors):
            raise ValueError("a bilinear layer needs `factors`, and no other layer takes them")
        if self.hop and self.kind != "convolution":
            raise ValueError(f"a {self.kind} layer takes no `hop`")
        return self


class Calibration(Schema):
    """What adapts an interpolator to one ensemble. All configurations of a run share it."""

    spacing: Spacing
    """The spatial lattice spacing in fm, measured or stated. It sets the smearing and the fit's prior."""
    covariance: tuple[float, ...] = Field(default=(), max_length=4096)
    """The independent entries of the covariance of the trunk's inputs, which whitens them. By default none."""

    @property
    def scale(self) -> float:
        return REFERENCE_SPACING_FM / self.spacing


class TrunkInputs(Schema):
    """Layers on the gluon fields around each site, whose weights are functions of the lattice spacing."""

    kind: str
    """Selects the head on these layers."""
    spacings: tuple[Spacing, Spacing]
    """The smallest and the largest lattice spacing in fm that the weights were trained for."""
    levels: tuple[SmearingLevel, ...] = Field(min_length=1, max_length=8)
    """The smearing levels, in ascending order."""
    base: int
    """The index of the level whose links make the straight line, and carry the convolutions."""
    links: LevelIndices = ()
    """The indices of the levels whose links, relative to the base level's, enter the trunk."""
    clovers: LevelIndices = Field(min_length=1)
    """The indices of the levels whose clover leaves enter the trunk."""
    trunk: tuple[CubicLayer, ...] = Field(min_length=1, max_length=64, fail_fast=True)
    """The layers on the fields of one site. The first is linear."""
    staple_weight: float = Field(default=0.25, gt=0, le=10)
    """w in U ← project(U + w · sum of spatial staples)."""
    calibration: Calibration | None = None
    """Set by `Interpolator.calibrate`, and so in the config that a run stores."""

    @property
    def site_layers(self) -> tuple[CubicLayer, ...]:
        """All layers on the fields of one site."""
        return self.trunk

    def _check_level_indices(self, key: str, indices: tuple[int, ...], *, may_hold_base: bool = False) -> None:
        if not set(indices) <= set(range(len(self.levels))):
            raise ValueError(f"the indices of levels must be from 0 to {len(self.levels) - 1}")
        if self.base in indices and not may_hold_base:
            raise ValueError(f"the base level {self.base} is always an input: leave it out of `{key}`")

    @model_validator(mode="after")
    def _check_trunk(self) -> Self:
        self._check_level_indices("clovers", (self.base, *self.clovers), may_hold_base=True)
        self._check_level_indices("links", self.links)
        if self.trunk[0].kind != "linear":
            raise ValueError(f"the first layer of the `trunk` must be linear, not {self.trunk[0].kind}")
        if self.spacings[0] > self.spacings[1]:
            raise ValueError(f"`spacings` must be ascending, not {self.spacings}")
        return self


class UniversalInputs(TrunkInputs):
    """A trunk that all axes share, inserted along a smeared line. The weights are functions of r and the spacing."""

    kind: Literal["universal"] = "universal"
    """Selects these inputs."""
    width: Copies
    """The number of copies of each channel after the insertion."""
    channels: ChannelSelection
    """The channels that are measured unless others are asked for."""
    lines: LevelIndices = ()
    """The indices of the levels whose whole lines are inputs."""
    staples: tuple[Length, ...] = Field(default=(), max_length=8)
    """The depths, in reference spacings and ascending, at which the line moved to each side is an input."""
    off_axis_factors: Copies | None = Field(default=None, exclude_if=lambda factors: factors is None)
    """The Σ and Π fields that a second head multiplies, which serves the vectors off the axes. By default none does."""

    @model_validator(mode="after")
    def _check_lines(self) -> Self:
        self._check_level_indices("lines", self.lines)
        if unsupported := [name for name in self.off_axis_factors or () if name not in OFF_AXIS_REPRESENTATIONS]:
            raise ValueError(f"`off_axis_factors` takes Σ and Π channels only, not {unsupported[0]}")
        return self


class GluelumpInputs(TrunkInputs):
    """A trunk and further layers, whose traceless outputs bind to a static adjoint source."""

    kind: Literal["gluelump-network"] = "gluelump-network"
    """Selects a network for gluelumps."""
    head: tuple[CubicLayer, ...] = Field(min_length=1, max_length=16, fail_fast=True)
    """The layers after the trunk. The last has the operators, and those of an irrep E as part of P."""
    channels: GluelumpSelection
    """The channels that are measured unless others are asked for."""

    @property
    def site_layers(self) -> tuple[CubicLayer, ...]:
        return self.trunk + self.head

    @property
    def available_width(self) -> dict[str, int]:
        """The number of operators in each channel that the network has."""
        counts: dict[str, int] = {str(name): count for name, count in self.head[-1].width.items()}
        representations = {str(channel): get_cubic_representation(channel) for channel in GLUELUMP_CHANNELS}
        return {channel: counts[name] for channel, name in representations.items() if name in counts}

    @property
    def width(self) -> dict[str, int]:
        return {channel: count for channel, count in self.available_width.items() if channel in self.channels}
