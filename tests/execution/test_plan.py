"""The memory planner, on sizes alone."""

from dataclasses import replace

import pytest
import torch

from wilsonzoo.execution.plan import Footprint, Workload, plan_execution, plan_slabs
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.grid import Grid

FOOTPRINT = Footprint(reach=2, margin=1, shared_channels=20, hidden_channels=40, output_channels=5)
WORKLOAD = Workload(
    grid=Grid((32, 24, 16)),
    slice_count=32,
    lane_count=16,
    colours=3,
    itemsize=4,
    all_axes_link_count=30,
    one_axis_link_count=10,
)
CHANNEL_BYTES = 32 * 24 * 16 * 16 * 9 * 8
"""Sites × time slices of a block × matrix entries × bytes of a complex number."""
LINK_BYTES = CHANNEL_BYTES * 2 * 30 * 2 / 3
"""Two blocks of 30 smeared links, each stored as two of its three rows."""


def get_slabs_by_axis(memory_budget_bytes):
    passes = plan_execution(FOOTPRINT, WORKLOAD, memory_budget_bytes)
    return {axis: slabs for execution_pass in passes for axis, slabs in execution_pass.slabs_by_axis.items()}


def test_large_budget_gives_one_pass_on_whole_slices():
    [execution_pass] = plan_execution(FOOTPRINT, WORKLOAD, 1e12)
    assert execution_pass.slabs_by_axis == {axis: [SpatialSlab(WORKLOAD.grid)] for axis in range(3)}


@pytest.mark.parametrize("memory_budget_bytes", [1, 5e8, 1e9, 1e12])
def test_slabs_contain_whole_lines_and_cover_each_site_once(memory_budget_bytes):
    slabs_by_axis = get_slabs_by_axis(memory_budget_bytes)
    assert list(slabs_by_axis) == [0, 1, 2]
    for axis, slabs in slabs_by_axis.items():
        assert {slab.grid.extents[axis] for slab in slabs} == {WORKLOAD.grid.extents[axis]}
        sites = torch.cat([slab.get_site_indices() for slab in slabs])
        assert torch.equal(sites.sort().values, torch.arange(WORKLOAD.grid.sites))


@pytest.mark.parametrize(("channel_budget", "expected_slab_count"), [(36, 4), (35.5, 5), (63, 2), (106, 1)])
def test_slabs_are_as_thick_as_budget_allows(channel_budget, expected_slab_count):
    """A slab of n of the 32 planes takes (66 (n + 2) + 40 (n + 4)) / 32 channels, which is 35.6 for n = 8."""
    assert len(get_slabs_by_axis(channel_budget * CHANNEL_BYTES)[1]) == expected_slab_count


@pytest.mark.parametrize(
    ("memory_budget_bytes", "one_axis_link_count", "expected_axes"),
    [(1.01 * LINK_BYTES, 10, [[0, 1, 2]]), (0.99 * LINK_BYTES, 10, [[0], [1], [2]]), (1, 26, [[0, 1, 2]])],
)
def test_smearing_is_repeated_only_to_save_memory(memory_budget_bytes, one_axis_link_count, expected_axes):
    passes = plan_execution(FOOTPRINT, replace(WORKLOAD, one_axis_link_count=one_axis_link_count), memory_budget_bytes)
    assert [list(execution_pass.slabs_by_axis) for execution_pass in passes] == expected_axes


@pytest.mark.parametrize(("extent", "expected_slab_count"), [(6, 1), (8, 4)])
def test_slice_is_cut_only_if_margins_do_not_cover_it(extent, expected_slab_count):
    assert len(plan_slabs(FOOTPRINT, Grid((4, extent, 4)), axis=0, thickness=0)) == expected_slab_count


@pytest.mark.parametrize(
    ("carried_planes", "slice_count", "is_default_budget", "is_cut"),
    [(100, 32, False, True), (100, 32, True, False), (100, 256, True, True), (2000, 32, False, False)],
)
def test_carrying_slabs_are_cut_only_to_save_memory(carried_planes, slice_count, is_default_budget, is_cut):
    """The whole slice takes 1.5 GB for 32 time slices, and 8 GB for 256."""
    footprint = replace(FOOTPRINT, carried_planes=carried_planes)
    workload = replace(WORKLOAD, slice_count=slice_count)
    [*_, execution_pass] = plan_execution(footprint, workload, 1, is_default_budget=is_default_budget)
    assert (len(execution_pass.slabs_by_axis[2]) > 1) == is_cut
