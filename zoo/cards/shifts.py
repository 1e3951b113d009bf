"""The values that the card of a shift-field model shows."""

from collections.abc import Sequence

from wilsonzoo.cards.citations import SHIFTS_PAPERS, Paper
from wilsonzoo.cards.document import Table
from wilsonzoo.cards.formatting import MISSING, format_dimensions, format_estimate, format_significant
from wilsonzoo.cards.view import SpecView
from wilsonzoo.schemas.quality import LoopQuality, ShiftsQuality
from wilsonzoo.schemas.shifts import ShiftsSpec, Target

LOOP_ESTIMATORS = ("plain", "deformed", "multihit")


def select_example_loop(spec: ShiftsSpec) -> tuple[int, int]:
    """Return the loop (r, t) of `spec` that is nearest to 4×4."""
    return min(spec.loops, key=lambda size: abs(size[0] - 4) + abs(size[1] - 4))


def merge_assessed_loops(assessments: Sequence[ShiftsQuality]) -> dict[tuple[int, int], LoopQuality]:
    """Return the results by loop (r, t), each from the last of `assessments` that has the loop."""
    return {loop.loop: loop for quality in assessments for loop in quality.loops}


class ShiftsView(SpecView[ShiftsSpec]):
    template_name = "shifts.md.jinja"

    @property
    def is_reproduction(self) -> bool:
        return self.spec.field.kind == "unet"

    @property
    def papers(self) -> tuple[Paper, ...]:
        return SHIFTS_PAPERS

    @property
    def separations(self) -> list[int]:
        return sorted({side for size in self.loop_sizes for side in size})

    @property
    def loop_sizes(self) -> list[tuple[int, int]]:
        return sorted({size for doublings in range(self.spec.doublings + 1) for size in self.list_loops(doublings)})

    @property
    def example_loop(self) -> tuple[int, int]:
        return select_example_loop(self.spec)

    def list_loops(self, doublings: int) -> list[tuple[int, int]]:
        """Return the sizes (r, t) of the spec's loops after the decoders have doubled them `doublings` times."""
        return [Target(loop, doublings).size for loop in self.spec.loops]

    def build_summary_table(self, assessments: Sequence[ShiftsQuality]) -> Table:
        """Return the gains of the square loops in `assessments`."""
        header = ("loop", "variance ratio", "multihit's", "cost / plain", "cost / multihit")
        return Table(header, [_build_summary_row(loop) for loop in _select_summary_loops(assessments)])

    def group_loops_by_best_estimator(self, assessments: Sequence[ShiftsQuality]) -> dict[str, list[tuple[int, int]]]:
        """Return the sizes of the summary's loops for which each estimator has the lowest cost."""
        sizes: dict[str, list[tuple[int, int]]] = {}
        for loop in _select_summary_loops(assessments):
            sizes.setdefault(_select_cheapest_estimator(loop), []).append(loop.loop)
        return sizes

    def build_gain_table(self, quality: ShiftsQuality) -> Table:
        """Return the variance ratios and the costs, with a row for each loop of `quality`."""
        header = ["loop", "ratio, deformed", "samples", "tail", "ratio, multihit", "error² × s, plain"]
        return Table([*header, *LOOP_ESTIMATORS[1:], "use"], [_build_gain_row(loop) for loop in quality.loops])


def _select_summary_loops(assessments: Sequence[ShiftsQuality]) -> list[LoopQuality]:
    """Return the square loops, or all loops if none is square."""
    loops = merge_assessed_loops(assessments)
    return [loops[size] for size in sorted([size for size in loops if size[0] == size[1]] or loops)]


def _select_cheapest_estimator(loop: LoopQuality) -> str:
    return min(LOOP_ESTIMATORS, key=dict(loop.error_squared_times_seconds).__getitem__)


def _build_summary_row(loop: LoopQuality) -> list[object]:
    costs = loop.error_squared_times_seconds
    gains = [
        format_significant(ratio[0]) if ratio else MISSING
        for ratio in (loop.variance_ratio, loop.variance_ratio_multihit)
    ]
    if loop.heavy_tail:
        gains[0] += ", unreliable"
    cost_ratios = [
        format_significant(costs.deformed / cost) if cost else MISSING for cost in (costs.plain, costs.multihit)
    ]
    return [format_dimensions(loop.loop), *gains, *cost_ratios]


def _build_gain_row(loop: LoopQuality) -> list[object]:
    return [
        format_dimensions(loop.loop),
        format_estimate(loop.variance_ratio),
        loop.samples,
        f"{100 * loop.largest_share:.2g}%, {'heavy' if loop.heavy_tail else 'light'}",
        format_estimate(loop.variance_ratio_multihit),
        *(f"{getattr(loop.error_squared_times_seconds, estimator):.1e}" for estimator in LOOP_ESTIMATORS),
        _select_cheapest_estimator(loop),
    ]
