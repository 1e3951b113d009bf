"""The interface through which the exports read each type of result."""

from typing import Any, Protocol

from wilsonzoo.analysis import Estimate, Level
from wilsonzoo.analysis.chain import Array

type Row = dict[str, Any]
type Table = list[Row]


class ObservableBuilder(Protocol):
    """Builds another library's reweighted observables from per-configuration measurements."""

    def build_mean(self, series: Array) -> Any:
        """Return the mean of `series`, of shape `[configuration]`."""

    def build_matrix(self, C: Array, sign: int, step: int) -> Any:
        """Return the symmetric or, with `sign` = −1, the antisymmetric part of `[configuration, t, i, j]`."""

    def build_level(self, C: Array, level: Level, t0: int) -> Any:
        """Return the correlator of `level`, from the matrices `C` of its sector."""


class Exporter(Protocol):
    """The parts of the exports that depend on the type of result. Each is built from one result."""

    def build_tables(self, metadata: Row, configurations: Table) -> dict[str, Table]:
        """Return all tables by name, with `metadata` in each row of the first, and `configurations` among them."""

    def build_measured_arrays(self) -> dict[str, Array]:
        """Return the measurements as `[configuration, …]`, not reweighted. Times that were not measured hold NaN."""

    def build_jackknife_arrays(self) -> dict[str, Array]:
        """Return the jackknife samples. Row 0 is the full sample, and row 1 + b leaves out block b."""

    def build_observables(self, builder: ObservableBuilder) -> dict[str, Any]:
        """Return the observables of `builder` by name."""


def build_estimate_columns(**estimates: Estimate | None) -> Row:
    """Return the columns `name` and `name_error` for each of `estimates`."""
    return {
        column: number
        for name, estimate in estimates.items()
        for column, number in zip((name, f"{name}_error"), estimate or (None, None), strict=True)
    }
