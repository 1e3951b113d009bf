"""The result types of the analysis, and their JSON form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from wilsonzoo.analysis.chain import Array, Chain
from wilsonzoo.analysis.contamination import ContaminationPrior, PriorSettings
from wilsonzoo.analysis.fit_parameter import FitParameter
from wilsonzoo.analysis.jackknife import Jackknife
from wilsonzoo.analysis.notation import Estimate
from wilsonzoo.analysis.potential import Potential
from wilsonzoo.analysis.sectors import Sector
from wilsonzoo.schemas.geometry import (
    OffAxisSeparation,
    Separation,
    SeparationLike,
    Vector,
    get_off_axis_irreps,
    get_vector,
    to_separation,
)

NO_OPERATORS = "the channel has no operators on this lattice"
"""The reason of a level in a hybrid channel whose operators are all zero, as those of `ape` are in three dimensions."""

FitMethod = Literal["spectral", "aic"]
"""One Bayesian fit with excited states to all effective masses, or the Akaike average of constant fits."""


class Fit(NamedTuple):
    """The fit over one window, which gives the first and last t of the fitted effective masses.

    `weight` is its weight in the level's energy. `gap` is that of the lowest excited state in the fit, or None for a
    constant. An uncorrelated fit has no χ².
    """

    window: tuple[int, int]
    """The first and the last t of the fitted effective masses."""
    gap: float | None
    chi2: float | None
    """The χ² of the fit, or None if it is uncorrelated."""
    dof: int
    """The number of degrees of freedom."""
    p_value: float | None
    """The probability of a larger χ², or None if the fit is uncorrelated."""
    weight: float
    energy: Estimate
    """The energy from this window alone."""


class LevelSamples(NamedTuple):
    """The jackknife samples of a level, and its vectors [t, operator]."""

    correlator: Jackknife
    vectors: Array
    energy: FitParameter | None
    corrected_mass: Jackknife
    """m_corr(t0): m_eff(t0) without the bias from a GEVP that fits noise."""
    prior: ContaminationPrior
    gap: FitParameter | None = None


@dataclass(frozen=True)
class Level:
    """Level n of a channel at separation r. It has either an `energy` and `windows`, or else a `reason`.

    `correlator` holds the GEVP eigenvalue for t = 0 … t_max and `effective_mass` its logarithmic slope for
    t = 0 … t_max − 1. Entries are None for t < t0 and where t was not measured, and an effective mass also where
    the correlator is not positive.
    `overlap` is the level's overlap with the GEVP's combination of the operators, and `overlaps` that with each one.
    """

    r: Separation
    """The separation in lattice spacings: an integer on an axis, elsewhere the length, and 0 for a gluelump."""
    n: int
    """The index of the level within its channel, from 0."""
    energy: Estimate | None
    correlator: list[Estimate | None]
    effective_mass: list[Estimate | None]
    samples: LevelSamples = field(repr=False, compare=False)
    """The jackknife samples of the correlator and the energy, and the GEVP's eigenvectors."""
    reason: str | None = None
    windows: tuple[Fit, ...] = ()
    overlap: Estimate | None = None
    overlaps: tuple[Estimate | None, ...] = ()
    channel: str | None = None
    """The quantum numbers, such as "Pi_u", or None for operators without them."""
    gap: Estimate | None = None
    """The energy above the ground state at this r, with a paired error. None for the ground state itself."""
    gap_method: Literal["difference", "ratio"] | None = None
    """Whether `gap` is the difference of the two energies, or a fit to the ratio of their correlators."""
    gap_r0: Estimate | None = None
    """`gap` × r0, if the run gives r0."""

    @property
    def sector(self) -> Sector:
        """The pair of `r` and `channel`."""
        return Sector(self.r, self.channel)

    @property
    def vector(self) -> Vector:
        """The components of the separation in descending order, such as (2, 2, 1) or (3, 0, 0)."""
        return get_vector(self.r)

    @property
    def irrep(self) -> str | None:
        """Off the axes, the irrep of the separation's own point group, such as "B3u". `channel` is its lowest state."""
        return (get_off_axis_irreps(self.r) or {}).get(self.channel or "")

    @property
    def fit(self) -> Fit | None:
        """The window with the largest weight."""
        return max(self.windows, key=lambda fit: fit.weight, default=None)

    def to_dict(self) -> dict[str, Any]:
        """Return the level's entry in `results.json`."""
        keys = "r vector channel irrep n energy gap gap_method gap_r0 reason fit windows overlap overlaps"
        keys += " correlator effective_mass"
        return {key: convert_to_json(getattr(self, key)) for key in keys.split()}


class RunMetadata(NamedTuple):
    """The model, ensemble and measurement settings of a run. `wilson_beta` is None where the action is unknown."""

    model: str
    sha256: str | None
    wilson_beta: float | None
    temporal_links: str = "thin"
    boundary: str = "periodic"
    cut: int | None = None
    multilevel: int | None = None
    """The number of sub-updates, if the multilevel algorithm was used."""
    bin_size: int = 1
    """The number of configurations that are averaged into each entry of the chain."""
    anisotropic: bool = False
    """Whether a_s ≠ a_t. Energies are then in units of 1/a_t, and the potential's forces and scales in those of a_s."""
    anisotropy: float | None = None
    """ξ = a_s/a_t as the user stated it."""
    action: str | None = None
    """The gauge action whose tree-level distances the potential uses, or None if it is unknown."""


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """The fields common to all results. `notes` are sentences for the user, and `subject` is None for bare arrays."""

    chain: Chain = field(repr=False, compare=False)
    """The streams and the reweighting factors of the analysed configurations."""
    blocks: int
    """The number of jackknife blocks."""
    tau_int: Estimate | None
    """The integrated autocorrelation time in configurations (or bins), which is 0.5 for independent ones."""
    widening: float
    """The factor by which the jackknife errors are inflated because the chain is too short for its τ_int."""
    notes: tuple[str, ...] = ()
    subject: RunMetadata | None = None

    @property
    def anisotropic(self) -> bool:
        """Whether a_s ≠ a_t."""
        return self.subject is not None and self.subject.anisotropic

    @property
    def configurations(self) -> int:
        """The number of analysed configurations, including those within bins."""
        return len(self.chain) * (self.subject.bin_size if self.subject else 1)

    def to_dict(self) -> dict[str, Any]:
        """Return strict JSON: a measured number is [value, error], and null stands wherever there is no number."""
        metadata: dict[str, Any] = {}
        if self.subject:
            metadata = self.subject._asdict() | {"action_known": self.subject.wilson_beta is not None}
        return metadata | {
            "configurations": self.configurations,
            "streams": self.chain.lengths,
            "skip": self.chain.skip,
            "excluded": list(self.chain.excluded),
            "reweighted": self.chain.weights is not None,
            "effective_configurations": self.chain.effective_count,
            "blocks": self.blocks,
            "tau_int": convert_to_json(self.tau_int),
            "widening": self.widening,
            "notes": list(self.notes),
        }


@dataclass(frozen=True)
class Spectrum(Statistics):
    """The energy levels, in order of r, channel and n."""

    levels: tuple[Level, ...]
    """One entry for each r, channel and n."""
    t0: int
    """The GEVP's reference time."""
    correlators: Mapping[Sector, Array] = field(repr=False, compare=False)
    """The input of the analysis: for each (r, channel), C as [configuration, t, i, j]."""
    time_step: int = 1
    """Only the t that are multiples of this were measured."""
    profile: Jackknife | None = field(default=None, repr=False, compare=False)
    """With boundaries in time, the mean loop of one time step as [source, r]."""
    potential: Potential | None = None
    """The force and the scales. None for gluelumps, and for bare arrays, whose theory is not known."""
    fit_method: FitMethod = "spectral"
    """The fit of the levels without a `window`."""
    prior_settings: PriorSettings = field(default_factory=PriorSettings)
    """The lattice spacing, anisotropy and positivity that the spectral fit assumed."""

    @property
    def measured_levels(self) -> list[Level]:
        """The `levels` of the channels that have operators. Tables and plots show only these."""
        return [level for level in self.levels if level.reason != NO_OPERATORS]

    def level(self, r: SeparationLike, n: int = 0, channel: str | None = None) -> Level:
        """Return level `n` at separation `r` in `channel`, which defaults to that of the ground state.

        A separation off the axes is given by its vector, as "2:2:1" or (2, 2, 1).
        """
        r = to_separation(r)
        for level in self.get_level_series(n, channel):
            if level.r == r:
                return level
        raise KeyError(f"no level {n} at {Sector(r, channel)}")

    def get_level_series(self, n: int = 0, channel: str | None = None) -> list[Level]:
        """Return level `n` of `channel` at each r that has it. The default is the ground state."""
        levels = [level for level in self.levels if level.n == n]
        if channel:
            return [level for level in levels if level.channel == channel]
        return [level for level in levels if level.sector.has_ground_state]

    def compute_covariance(self, levels: Iterable[Level] | None = None) -> tuple[list[Level], Array]:
        """Return the `levels` (by default all) that have an energy, and the covariance matrix of their energies.

        Its diagonal holds the squared errors. The part that comes from the choice of the fit is on the diagonal only.
        """
        fitted_levels = [level for level in (self.levels if levels is None else levels) if level.samples.energy]
        energies = [energy for level in fitted_levels if (energy := level.samples.energy)]
        deviations = np.reshape([energy.samples.inflated_deviations for energy in energies], (-1, self.blocks))
        return fitted_levels, deviations @ deviations.T + np.diag([energy.systematic**2 for energy in energies])

    def to_dict(self) -> dict[str, Any]:
        levels, matrix = self.compute_covariance()
        keys = convert_to_json([[level.r, level.channel, level.n] for level in levels])
        vectors = convert_to_json([level.vector for level in levels])
        return {
            "levels": [level.to_dict() for level in self.levels],
            "covariance": {"levels": keys, "vectors": vectors, "matrix": matrix.tolist()},
            "potential": self.potential
            and {key: convert_to_json(value) for key, value in self.potential._asdict().items() if key != "samples"},
            "fit_method": self.fit_method,
            "prior_spacing": self.prior_settings.spacing,
            "t0": self.t0,
            "time_step": self.time_step,
            **super().to_dict(),
        }


def convert_to_json(data: Any) -> Any:
    """Return `data` as JSON values. An `Estimate` or a plain tuple becomes a list, and another named tuple a dict."""
    if hasattr(data, "_asdict") and not isinstance(data, Estimate):
        data = data._asdict()
    if isinstance(data, OffAxisSeparation):
        return float(data)
    if isinstance(data, dict):
        return {key: convert_to_json(value) for key, value in data.items()}
    return [convert_to_json(entry) for entry in data] if isinstance(data, tuple | list) else data
