"""The tables, arrays and observables of `WilsonLoops`."""

from dataclasses import dataclass
from typing import Any

from wilsonzoo.analysis import compute_jackknife_mean
from wilsonzoo.analysis.chain import Array
from wilsonzoo.results.exporter import ObservableBuilder, Row, Table, build_estimate_columns
from wilsonzoo.shifts.wilson_loops import METHODS, WilsonLoop, WilsonLoops


@dataclass(frozen=True)
class LoopExporter:
    """The `Exporter` for the result of a run of shift fields."""

    result: WilsonLoops

    def build_tables(self, metadata: Row, configurations: Table) -> dict[str, Table]:
        loops = [_build_loop_row(loop) | metadata for loop in self.result.loops]
        return {"loops": loops, "configurations": configurations}

    def build_measured_arrays(self) -> dict[str, Array]:
        return {
            f"{loop.r}x{loop.t}/{method}": self.result.means[:, loop_index, method_index]
            for loop_index, loop in enumerate(self.result.loops)
            for method_index, method in enumerate(METHODS)
        }

    def build_jackknife_arrays(self) -> dict[str, Array]:
        return {
            name: compute_jackknife_mean(series, self.result.blocks, self.result.chain).values
            for name, series in self.build_measured_arrays().items()
        }

    def build_observables(self, builder: ObservableBuilder) -> dict[str, Any]:
        return {name: builder.build_mean(series) for name, series in self.build_measured_arrays().items()}


def _build_loop_row(loop: WilsonLoop) -> Row:
    names = (*METHODS, "variance_ratio", "variance_ratio_all_frames", "variance_ratio_multihit")
    return {"r": loop.r, "t": loop.t} | build_estimate_columns(**{name: getattr(loop, name) for name in names})
