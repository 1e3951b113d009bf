"""The schemas of the files in run directories, and of checkpoints."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from wilsonzoo.schemas.base import MAX_SITE_COUNT, Beta, Boundary, Dims, Fingerprint, Group, Schema, Signature
from wilsonzoo.schemas.chain import GaugeAction
from wilsonzoo.schemas.geometry import MeasuredSeparations
from wilsonzoo.schemas.lines import ADJOINT_MULTIHIT_ERROR, TemporalLinks
from wilsonzoo.schemas.model import ModelConfig, Stored
from wilsonzoo.schemas.recipe import Recipe
from wilsonzoo.schemas.shifts import Loop, Loops

TimeAxes = Literal["t", "all"]


class EnsembleMetadata(Schema):
    """The properties that must agree between the configurations of one run."""

    group: Group
    dims: Dims
    wilson_beta: Beta | None
    """None where the action is unknown."""
    boundary: Boundary = "periodic"


class LinesMeasurement(EnsembleMetadata):
    kind: Literal["lines"] = "lines"
    separations: MeasuredSeparations
    t_max: int = Field(ge=1)
    temporal_links: TemporalLinks = "thin"
    multilevel: int | None = Field(default=None, ge=1, le=10_000)
    """The number of sub-updates of the multilevel algorithm, where it is used."""
    slab: int | None = Field(default=None, ge=1)
    """The thickness of its slabs, in time slices."""
    time_axes: TimeAxes = Field(default="t", exclude_if=lambda axes: axes == "t")
    """With "all", each axis of the lattice serves as time in turn, and a record holds the mean."""

    @property
    def time_step(self) -> int:
        """Only the times that are multiples of this are measured. A record holds zeros at the others."""
        return self.slab or 1

    @property
    def needs_action(self) -> bool:
        """Whether the means are right only with the Wilson action at `wilson_beta`."""
        return self.temporal_links == "multihit" or self.multilevel is not None

    @property
    def default_t0(self) -> int:
        return get_default_t0(self.wilson_beta, self.temporal_links)

    @model_validator(mode="after")
    def _validate_multilevel(self) -> Self:
        if (self.multilevel is None) != (self.slab is None):
            raise ValueError("`slab=` belongs to the multilevel algorithm: give `multilevel=` too, or neither")
        if 0 in self.separations and self.temporal_links == "multihit":
            raise ValueError(ADJOINT_MULTIHIT_ERROR)
        if self.needs_action and self.wilson_beta is None:
            raise ValueError(
                "multihit and multilevel need the action, and the files do not state it: give `wilson_beta=`"
            )
        if self.multilevel and self.temporal_links.startswith("hyp"):
            raise ValueError("the multilevel algorithm takes thin or multihit links, not HYP links")
        if self.multilevel and self.boundary != "periodic":
            raise ValueError(f"the multilevel algorithm needs a lattice that is periodic in time, not {self.boundary}")
        if self.needs_action and self.boundary == "schroedinger":
            raise ValueError("multihit is not for the Schrödinger functional, whose boundary terms no file states")
        if self.dims[-1] % self.time_step:
            raise ValueError(f"slabs of {self.slab} slices do not fill a time extent of {self.dims[-1]}")
        if self.time_step > self.t_max:
            raise ValueError(f"`t_max={self.t_max}` is less than one slab of {self.slab} slices")
        return self

    @model_validator(mode="after")
    def _validate_time_axes(self) -> Self:
        if self.time_axes == "t":
            return self
        if self.boundary != "periodic":
            raise ValueError(f"`time_axes=all` needs a lattice that is periodic in time, not {self.boundary}")
        if self.dims[-1] < min(self.dims[:-1]):
            raise ValueError(
                f"`time_axes=all` is for zero temperature, but the time extent {self.dims[-1]} is the shortest"
            )
        if self.t_max > min(self.dims) // 2:
            raise ValueError(
                f"with `time_axes=all`, `t_max=` is at most half the shortest extent, {min(self.dims) // 2}"
            )
        if any(extent % self.time_step for extent in self.dims):
            raise ValueError(f"with `time_axes=all`, slabs of {self.slab} slices must fill every extent")
        return self


def get_default_t0(wilson_beta: float | None, temporal_links: TemporalLinks = "thin") -> int:
    """Return the GEVP's default reference time.

    C(0) is a sum of positive terms only with the Wilson action and thin temporal links, or their means.
    """
    return 0 if wilson_beta is not None and temporal_links in ("thin", "multihit") else 1


class ShiftsMeasurement(EnsembleMetadata):
    kind: Literal["shifts"] = "shifts"
    wilson_beta: Beta
    loops: Loops
    strides: tuple[Annotated[int, Field(ge=1, le=MAX_SITE_COUNT)], ...]
    """One for each loop, which is deformed at the sites whose coordinates are multiples of it."""
    frames: int = Field(ge=1, le=1000)
    """The number of random colour frames at each loop origin."""


Measurement = LinesMeasurement | ShiftsMeasurement


class FieldSlice(Schema):
    """A shift field in the plane of its loop, for the plot."""

    loop: Loop
    corner: tuple[int, int]
    shifts: list[list[list[list[float]]]]
    """`[i, mu, x, y]`, for mu = x and y."""


class RunConfig(Stored):
    """The `run.json` of a run directory."""

    model: ModelConfig
    measurement: Measurement = Field(discriminator="kind")
    field: FieldSlice | None = None

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if self.model.spec.kind != self.measurement.kind:
            raise ValueError(f"a model of {self.model.spec.kind} cannot have measured {self.measurement.kind}")
        return self


class Origin(Schema):
    """The configuration on which a record of a run was measured."""

    name: str
    """The file's absolute path, or "field N". It gives the configuration's stream and number."""
    stamp: tuple[int, int] | None = None
    """The file's size and modification time in ns. While these stay, resuming does not read it again."""
    fingerprint: Fingerprint
    plaquette: float
    format: str | None = None
    """The file's format, as `inspect` names it."""
    signature: Signature | None = None
    """The gauge-invariant identity. Format version 1 lacks it."""
    bulk_plaquettes: tuple[float, float] | None = None
    """The mean spatial and temporal plaquette away from any boundaries in time. Format version 1 lacks them."""


class Aliases(Stored):
    """A file in the `aliases` directory of a run. Each process adds its own, and all of them count together."""

    origins: tuple[Origin, ...] = ()
    """Further files that hold a measured configuration, each with the fingerprint of that configuration's record."""
    overwritten: tuple[tuple[str, Fingerprint], ...] = ()
    """The names of copies that have since got another content, each with the fingerprint that it had."""
    deleted: tuple[str, ...] = ()
    """The names of files that have been moved, renamed or removed."""


class Anisotropy(Stored):
    """The `anisotropy.json` of a run directory."""

    value: float = Field(gt=0)
    """a_s/a_t."""


class StatedAction(Stored):
    """The `action.json` of a run directory."""

    value: GaugeAction
    """The gauge action, with or without sea quarks."""


class Bins(Stored):
    """The `bins.json` of a binned run."""

    size: PositiveInt


class Reweighting(Stored):
    """The `weights.json` of a run directory."""

    factors: dict[str, float] | None
    """The factors by configuration name. None states that the ensemble needs no reweighting."""


class CheckpointHeader(Stored):
    recipe: Recipe
    trained_on: tuple[Fingerprint, ...]
    seconds: float
