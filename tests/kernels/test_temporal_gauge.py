"""Correlators in temporal gauge against the float64 definition, which multiplies the links of each loop."""

import pytest
import torch
from helpers import compute_relative_error, draw_lane_field

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.layout import regroup_lanes, zero_time_slice
from wilsonzoo.kernels.observables.correlation import LoopShape
from wilsonzoo.lines.static_source import GaugeFixedLines, TemporalLines

GRID = Grid((3, 4))
GROUPS = (0, 1, 2, 1, 2, 0, 3, 2, 4)


def draw_contracted_links(slice_count, colours, seed):
    """Return links that are no more unitary than multihit links."""
    links = 0.8 * draw_lane_field(slice_count, GRID.sites, 1, colours, seed, unitary=True)
    return links + 0.02 * draw_lane_field(slice_count, GRID.sites, 1, colours, seed + 1)


def assert_matches_definition(slice_count, t_max, colours, lane_count, *, by_source=False, device="cpu"):
    shape = LoopShape(GRID, (0, 1), slice_count, t_max, by_source=by_source, groups=GROUPS)
    phi = draw_lane_field(slice_count, GRID.sites, len(GROUPS), colours, 1)
    links, thin = (draw_contracted_links(slice_count, colours, seed) for seed in (2, 4))
    if by_source:
        zero_time_slice(links, slice_count - 1)
    expected = TemporalLines(links, thin).compute_correlation(phi, shape)
    phi, links, thin = (
        regroup_lanes(field.float().to(device), slice_count, lane_count) for field in (phi, links, thin)
    )
    lines = TemporalLines(links, thin).fix_gauge(slice_count, t_max, is_periodic=not by_source)
    assert isinstance(lines, GaugeFixedLines)
    actual = lines.compute_correlation(phi, shape).cpu()
    for t in range(t_max + 1):
        index = (slice(slice_count - t), t) if by_source else t
        assert compute_relative_error(actual[index], expected[index]) < 3e-6


CASES = [(19, 18, 3, 8), (96, 16, 3, 8), (5, 1, 3, 16), (32, 9, 2, 16)]


@pytest.mark.parametrize("by_source", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_cpu_correlators_match_definition(case, by_source, threads):
    threads(3)
    assert_matches_definition(*case, by_source=by_source)


@pytest.mark.parametrize("by_source", [False, True])
def test_emulated_gpu_correlators_match_definition(by_source, as_gpu_threads):
    as_gpu_threads.get_chunk_bytes = lambda device, total_bytes: 100_000
    assert_matches_definition(19, 7, 3, 16, by_source=by_source)
    as_gpu_threads.assert_compiled_to_ptx()


@pytest.mark.parametrize("case", CASES)
def test_gpu_correlators_match_definition(case, gpu):
    assert_matches_definition(*case, device=gpu)


@pytest.mark.parametrize("defect", ["zero", "random", "tiny"])
def test_ill_conditioned_lines_stay_as_they_are(defect):
    links = draw_contracted_links(20, 3, 1)
    if defect == "zero":
        links[0, 5, ..., 3] = 0
    else:
        links = draw_lane_field(20, GRID.sites, 1, 3, 1) if defect == "random" else 0.1 * links
    lines = TemporalLines(links.to(torch.float32))
    assert lines.fix_gauge(20, 8, is_periodic=True) is lines
