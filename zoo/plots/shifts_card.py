"""Draw the figures of a shift model's page."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wilsonzoo.cards.shifts import merge_assessed_loops, select_example_loop
from wilsonzoo.plots.loops import draw_against_area
from wilsonzoo.plots.style import CARD_SIZE, COLOURS, create_panel, style_axes
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.quality import LoopQuality, MethodCosts, ShiftsQuality
from wilsonzoo.schemas.shifts import ShiftsSpec, Target
from wilsonzoo.shifts.region import DeformationRegion, get_deformation_region


def draw_summary_figures(config: ModelConfig) -> dict[str, list[Figure]]:
    """Return the figure "gain", of the loops of all assessments. A loop that several have is from the last."""
    assessments = [quality for quality in config.quality if isinstance(quality, ShiftsQuality)]
    return {"gain": _draw_loops(list(merge_assessed_loops(assessments).values()))} if assessments else {}


def draw_design_figures(spec: ShiftsSpec) -> dict[str, list[Figure]]:
    """Return the figure "tree": the spanning tree in the plane of a loop, and in the xz plane through its root."""
    loop = select_example_loop(spec)
    region = get_deformation_region(spec, Target(loop))
    return {"tree": [_draw_tree_slice(region, loop, vertical_axis) for vertical_axis in (1, 2)]}


def draw_quality_figures(quality: ShiftsQuality) -> list[Figure]:
    return _draw_loops(quality.loops)


def _draw_loops(loops: Sequence[LoopQuality]) -> list[Figure]:
    """Return panels of the variance ratios and of error² × time, against the loop's area."""
    areas = [entry.loop[0] * entry.loop[1] for entry in loops]
    ratios = {
        "deformed": [entry.variance_ratio for entry in loops],
        "multihit": [entry.variance_ratio_multihit for entry in loops],
    }
    costs = {
        method: [(getattr(entry.error_squared_times_seconds, method), None) for entry in loops]
        for method in MethodCosts.model_fields
    }
    return [
        draw_against_area(areas, ratios, "variance ratio (higher is better)", CARD_SIZE, relative_to_plain=True),
        draw_against_area(areas, costs, "error² × seconds (lower is better)", CARD_SIZE),
    ]


def _draw_tree_slice(region: DeformationRegion, loop: tuple[int, int], vertical_axis: int) -> Figure:
    """Return the links of `region` in the plane through the tree's root that x and `vertical_axis` span."""
    figure, axes = create_panel(CARD_SIZE)
    axes.set(aspect="equal", title=f"{loop[0]}×{loop[1]} loop")
    style_axes(axes, "$x/a$", f"${'xyz'[vertical_axis]}/a$", CARD_SIZE)
    box = region.box
    plane_axes = [0, vertical_axis]
    directions, sites = np.divmod(np.arange(box.dimensions * box.sites), box.sites)
    link_starts = box.offsets[sites]
    root = box.offsets[region.tree.start[0]]
    segments = np.stack([link_starts, link_starts + box.unit_vectors[directions]], 1)[..., plane_axes]
    in_plane = np.delete(link_starts == root, plane_axes, 1).all(1) & np.isin(directions, plane_axes)
    link_groups = [
        ("loop", region.on_loop, (COLOURS[4], 0.6), 6),
        ("shifted", region.shiftable, "0.6", 0.7),
        ("tree", region.on_tree, COLOURS[0], 1.8),
    ]
    for label, mask, colour, width in link_groups:
        axes.add_collection(LineCollection(list(segments[mask & in_plane]), color=colour, lw=width, label=label))
    axes.plot(*root[plane_axes], "o", color=COLOURS[1], label="root")
    axes.yaxis.set_major_locator(MaxNLocator(8, integer=True))
    figure.legend(loc="outside right center", frameon=False, handlelength=1)
    return figure
