"""The quality of a model on configurations that it was not trained on, compared with the classical methods."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field

from wilsonzoo.schemas.base import Beta, Dims, Schema
from wilsonzoo.schemas.chain import ChainSpec, GaugeAction, Sampling
from wilsonzoo.schemas.channels import Channel
from wilsonzoo.schemas.lines import TemporalLinks
from wilsonzoo.schemas.shifts import Loop

Label = Annotated[str, Field(max_length=200)]
Count = Annotated[int, Field(ge=1, lt=2**63)]
Positive = Annotated[float, Field(gt=0)]
Measured = tuple[float, Annotated[float, Field(ge=0)] | None] | None
"""A value and its error, which is None where the data give none."""
Baseline = Literal["ape", "coulomb", "straight"]
Operator = Literal["model"] | Baseline


class Machine(Schema):
    """The machine on which times were measured. It names no path, user or host."""

    wilsonzoo_version: Label
    """The version that was timed."""
    hardware: Label
    """The CPU's architecture and instruction set, or the name of the GPU."""
    threads: Count
    """The number of CPU threads."""


class Assessment(Schema):
    """The ensemble on which a model was assessed."""

    dims: Dims
    """The extents x, y, (z,) t."""
    wilson_beta: Beta | None
    """The coupling of the Wilson action, or None if the action is unknown."""
    improved_action: tuple[GaugeAction, Beta] | None = Field(default=None, exclude_if=lambda action: action is None)
    """The action and the coupling, if the assessment generated a chain with an improved action."""
    chain: Sampling | None = None
    """The seed and sampling, if the assessment generated the configurations itself."""
    configurations: Count
    """The number of configurations on which the model was measured."""
    blocks: Count
    """The number of jackknife blocks."""

    @property
    def ensemble_key(self) -> tuple[tuple[int, ...], float, tuple[str, float]]:
        """The lattice and the coupling. A config holds one assessment for each key, in sorted order."""
        return self.dims, self.wilson_beta or 0, self.improved_action or ("", 0)


class Timing(Machine):
    """The time for one configuration, with all separations and channels, without reading or generating it."""

    seconds: dict[Operator, Positive] = Field(min_length=1)
    """The seconds that the model and each classical operator take."""


class OperatorQuality(Schema):
    """The results of one operator basis for one level."""

    first_mass: Measured
    """m_corr(t0): m_eff(t0) corrected for the bias from a GEVP that fits noise."""
    excess: Measured
    """The excited-state contamination: `first_mass` minus the level's common `energy`, whose error is included."""
    energy: Measured
    """The energy fitted to this basis alone, as `analyze` gives it."""
    overlap: Measured
    """The level's share of C(0)."""


class LevelQuality(Schema):
    """One of the model's levels at one separation. Errors of differences and of the ratio are paired."""

    r: int = Field(ge=1, le=64)
    """The separation in lattice spacings."""
    channel: Channel | None
    """The quantum numbers, or None for a model without them."""
    n: int = Field(ge=0)
    """The index of the level within its channel, from 0."""
    compared_with: Channel | None = None
    """For a model without quantum numbers, the channel whose lowest level the classical operators give."""
    energy: Measured
    """The common E of all operators: a plateau fit that omits m_eff(t0)."""
    energy_from: Operator | None
    """The operator to whose correlator `energy` is fitted."""
    gap: Measured
    """The model's fitted energy minus that of its ground state."""
    operators: dict[Operator, OperatorQuality]
    """The results of each operator that has this level."""
    ratio_to_ape: Measured
    """The model's contamination divided by that of `ape`. The model is better where it is below 1."""
    difference_to_ape: Measured
    """The model's m_corr(t0) minus that of `ape`, which needs no E."""
    energy_difference_to_ape: Measured
    """The model's fitted energy minus that of `ape`. It should vanish within errors."""


class LinesQuality(Assessment):
    """The comparison of an interpolator with the classical operators, on the same configurations."""

    kind: Literal["lines"] = "lines"
    """Marks the assessment of an interpolator."""
    compared: Count | None = None
    """The classical operators' configuration count, if it is lower. Differences and per-operator fits use those."""
    spacing: Positive | None = Field(default=None, exclude_if=lambda spacing: spacing is None)
    """The lattice spacing in fm to which the model was calibrated, if it adapts to one."""
    temporal_links: TemporalLinks
    """The static quarks' links, which all operators share."""
    t0: int = Field(ge=0)
    """The GEVP's reference time."""
    t_max: Count
    """The largest time extent of a loop."""
    levels: tuple[LevelQuality, ...] = Field(min_length=1, max_length=1024, fail_fast=True)
    """One entry for each r, channel and n."""
    r0: Measured
    """r0/a from the model's energies."""
    r1: Measured
    """r1/a from the model's energies."""
    sqrt_sigma: Measured
    """a√σ from the model's energies."""
    timings: tuple[Timing, ...] = Field(default=(), max_length=16, fail_fast=True)
    """One timing for each machine. The first machine measured the configurations."""

    @property
    def separations(self) -> list[int]:
        return sorted({level.r for level in self.levels})

    def has_same_workload(self, other: "LinesQuality") -> bool:
        """Return whether `other` has the same ensemble and measurement options, so that its timings apply."""
        return (
            self.ensemble_key == other.ensemble_key
            and self.separations == other.separations
            and self.t_max == other.t_max
            and self.temporal_links == other.temporal_links
        )

    def replace_timings(self, timings: Iterable[Timing]) -> Self:
        """Return a copy with `timings`. A machine that occurs repeatedly keeps its first index and its last values."""
        timings_by_machine = {(timing.hardware, timing.threads): timing for timing in timings}
        return self.model_copy(update={"timings": tuple(timings_by_machine.values())})


class AssessmentMetadata(Schema):
    """The content of `assessment.json`, which lies beside the runs of an assessment."""

    chain: ChainSpec | None
    baselines_every: Count = 1
    timings: dict[str, Timing] = Field(default_factory=dict)
    """The timings by model name."""


class MethodCosts(Schema):
    """A cost of each of the three methods of measuring a loop."""

    plain: float = Field(ge=0)
    """The cost of the undeformed loop."""
    deformed: float = Field(ge=0)
    """The cost of the loop on the deformed contour."""
    multihit: float = Field(ge=0)
    """The cost of the loop of multihit links."""


class LoopQuality(Schema):
    """The results for one loop. Ratios are Var(plain) / Var(other) at one loop position and in one colour frame."""

    loop: Loop
    """The size r×t."""
    variance_ratio: Measured
    """Var(plain) / Var(deformed)."""
    samples: Count
    """The number of evaluations of the deformed loop."""
    largest_share: float = Field(ge=0)
    """The largest fraction of the sum of Q² that a single sample contributes."""
    heavy_tail: bool
    """Whether that share is so large that `variance_ratio` and its error are unreliable."""
    variance_ratio_multihit: Measured
    """Var(plain) / Var(multihit)."""
    error_squared_times_seconds: MethodCosts
    """The squared error of the mean over the lattice and the ensemble, times the measurement time."""


class ShiftsQuality(Machine, Assessment):
    """The comparison of shift fields with the plain and the multihit loop, on the same configurations."""

    kind: Literal["shifts"] = "shifts"
    """Marks the assessment of shift fields."""
    loops: tuple[LoopQuality, ...] = Field(min_length=1, max_length=256, fail_fast=True)
    """One entry for each loop size."""


Quality = Annotated[LinesQuality | ShiftsQuality, Field(discriminator="kind")]
