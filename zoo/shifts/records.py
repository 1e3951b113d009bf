"""How a run stores the loops of a configuration. No torch."""

from collections.abc import Mapping
from dataclasses import dataclass

from wilsonzoo.analysis.chain import Array
from wilsonzoo.schemas.run import ShiftsMeasurement
from wilsonzoo.schemas.shifts import ShiftsSpec
from wilsonzoo.shifts.action import SchwingerDysonStatistic, get_moments_shape
from wilsonzoo.shifts.wilson_loops import METHODS, Moments


@dataclass(frozen=True)
class LoopLayout:
    """A record has the `moments` and the `seconds` of each loop, and in `action` the moments that test the action."""

    spec: ShiftsSpec
    measurement: ShiftsMeasurement

    def get_record_shapes(self) -> dict[str, tuple[int, ...]]:
        loop_count = len(self.measurement.loops)
        return {
            "moments": (loop_count, len(Moments._fields)),
            "seconds": (loop_count, len(METHODS)),
            "action": get_moments_shape(len(self.measurement.dims)),
        }

    def pack_arrays(self, arrays: Mapping[str, Array]) -> Mapping[str, Array]:
        """Return `arrays`, which are stored as they are measured."""
        return arrays

    def create_run_statistic(self) -> SchwingerDysonStatistic | None:
        """Return None: `analyze_loops` tests the action itself, with the reweighting factors."""
        return None
