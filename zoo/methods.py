"""The table of methods: what each kind of model (`spec.kind`) implements, and where.

A new kind of model is a package with the parts that `Method` lists, and an entry in `METHODS_BY_KIND`. Its options
become keywords of `apply`. The layers above have one lookup by kind each: `store.test_vector`, `store.limits`,
`results.tables`, `cli.tables`, `cards.kinds`, `plots.cards`, `trainers.methods` and `workflows.assess`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.run import FieldSlice, Measurement

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from wilsonzoo.analysis.run_data import Arrays
    from wilsonzoo.lattice.field import GaugeField
    from wilsonzoo.lines.model import Interpolator
    from wilsonzoo.shifts.model import ShiftFields

MASS_PLOT = "effective_masses.png"
GROUND_STATE_PLOT = "ground_state.png"
POTENTIAL_PLOT = "potential.png"
HYBRID_PLOT = "hybrids.png"
PROFILE_PLOT = "profile.png"
GAIN_PLOT = "gain.png"
FIELD_PLOT = "field.png"


@dataclass(frozen=True, kw_only=True)
class Method:
    """The parts of a method as "module:name". Each is imported on first use, so that an analysis imports no torch."""

    model_class: str
    """Built from a `ModelConfig`."""
    options_class: str
    """A dataclass of the method's keywords of `apply`. None stands for a keyword that was not passed."""
    calibrate_function: str | None = None
    """From the model, its options, a configuration and a stored run's `ModelConfig` to the model that measures."""
    resolve_function: str
    """From the model, its options and a description of the ensemble to the `Measurement` that a run stores."""
    measurer_class: str
    """A `Measurer`, built from the model, the `Measurement` and the options."""
    layout_class: str
    """A `RecordLayout`, built from the spec and the `Measurement`. No torch."""
    analysis_function: str
    """From `RunData` and `AnalysisOptions` to a result. No torch."""
    plot_function: str
    """Saves the plots of a result, given the `RunConfig` and a directory, and returns their paths. No torch."""
    plot_files: tuple[str, ...]
    supports_binning: bool
    """Whether the analysis gives the same results from the means of consecutive records."""


METHODS_BY_KIND = {
    "lines": Method(
        model_class="wilsonzoo.lines.model:Interpolator",
        options_class="wilsonzoo.lines.measurer:LinesOptions",
        calibrate_function="wilsonzoo.lines.measurer:calibrate_for_run",
        resolve_function="wilsonzoo.lines.measurer:resolve_lines_options",
        measurer_class="wilsonzoo.lines.measurer:LinesMeasurer",
        layout_class="wilsonzoo.lines.records:CorrelatorLayout",
        analysis_function="wilsonzoo.lines.analysis:analyze_correlators",
        plot_function="wilsonzoo.results.report:save_spectrum_plots",
        plot_files=(MASS_PLOT, GROUND_STATE_PLOT, POTENTIAL_PLOT, PROFILE_PLOT, HYBRID_PLOT),
        supports_binning=True,
    ),
    "shifts": Method(
        model_class="wilsonzoo.shifts.model:ShiftFields",
        options_class="wilsonzoo.shifts.measurer:ShiftsOptions",
        resolve_function="wilsonzoo.shifts.measurer:resolve_shifts_options",
        measurer_class="wilsonzoo.shifts.measurer:ShiftsMeasurer",
        layout_class="wilsonzoo.shifts.records:LoopLayout",
        analysis_function="wilsonzoo.shifts.analysis:analyze_loops",
        plot_function="wilsonzoo.results.report:save_loop_plots",
        plot_files=(GAIN_PLOT, FIELD_PLOT),
        supports_binning=False,
    ),
}


class ActionStatistic(Protocol):
    """A test of the stated gauge action, from moments that add over configurations."""

    @property
    def tests_every_batch(self) -> bool:
        """Whether every batch is read ahead and tested by itself. Otherwise only the first batch is read ahead."""

    def find_mismatch(self, moments: "NDArray[Any]", significance_level: float) -> str | None:
        """Return an error message if `moments` contradict the action, and otherwise None."""

    def check_moments(self, moments: "NDArray[Any]") -> None:
        """Raise `InputError` if the summed `moments` of an ensemble contradict the action."""


class Measurer(Protocol):
    """Measures one model with fixed options."""

    @property
    def measurement(self) -> Measurement: ...

    @property
    def action_statistic(self) -> ActionStatistic | None:
        """None if the measurement is valid for any action."""

    def compute_field_slice(self) -> FieldSlice | None:
        """Return the part of the model that a run stores for its plots, if there is one."""

    def prepare_field(self, field: "GaugeField") -> "tuple[NDArray[Any] | None, Callable[[], Arrays]]":
        """Return the moments for `action_statistic`, if there is one, and a function that measures `field`."""


class RecordLayout(Protocol):
    """The arrays that a run stores for each configuration."""

    def get_record_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each float64 array that a record must have."""

    def pack_arrays(self, arrays: "Mapping[str, NDArray[Any]]") -> "Mapping[str, NDArray[Any]]":
        """Return a measurer's `arrays` in the stored layout."""

    def create_run_statistic(self) -> ActionStatistic | None:
        """Return the test that the unweighted sum of a run's `action` arrays must pass, if there is one."""


def get_method(config: ModelConfig) -> Method:
    return METHODS_BY_KIND[config.spec.kind]


def build_model(config: ModelConfig) -> "Interpolator | ShiftFields":
    """Return the model that `config` specifies, without its stored weights."""
    model: Interpolator | ShiftFields = resolve_name(get_method(config).model_class)(config)
    return model


def create_record_layout(config: ModelConfig, measurement: Measurement) -> RecordLayout:
    layout: RecordLayout = resolve_name(get_method(config).layout_class)(config.spec, measurement)
    return layout
