import pytest
from helpers import compute_relative_error, draw_lane_field

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Grid
from wilsonzoo.lattice.paths import build_staple, build_straight_line, reverse_path, to_path_sum
from wilsonzoo.lines.segments import sum_segmented_paths

STAPLE_LOOP = build_staple(0, (1, -1), 3, 2) + reverse_path(build_straight_line(0, 3))


@pytest.mark.parametrize("planes", [None, range(1, 3)])
@pytest.mark.parametrize("sums", [(to_path_sum(()),), (((1.0, STAPLE_LOOP), (-1.0, ())), to_path_sum(STAPLE_LOOP[:4]))])
def test_segmented_paths_equal_paths_of_single_steps(planes, sums):
    slab = SpatialSlab(Grid((5, 7, 3)), 1, planes)
    wider = slab.add_margin(2)
    links = draw_lane_field(2, wider.grid.sites, 3, 3, 0, unitary=True)
    expected = slab.sum_paths(links, wider, sums)
    for precision in (links, links.float()):
        assert compute_relative_error(sum_segmented_paths(precision, wider, slab, sums), expected) < 1e-5
