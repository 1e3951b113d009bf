"""Random numbers, link updates and link statistics."""

import math
from itertools import combinations, product

import numpy as np
import pytest
import torch
from helpers import draw_gauge_field
from lattice.improved_reference import LOOP_COEFFICIENTS, compute_action_per_link
from reference.lattice import compute_reference_wilson_loop
from scipy import integrate, stats

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import FLOAT, INDEX, LANES, WORD, Value, get_lane_index, make_constant
from wilsonzoo.kernels.compiler.views import ScalarArray, WorkerArray
from wilsonzoo.kernels.gauge.colouring import compute_rectangle_colouring
from wilsonzoo.kernels.gauge.heat_bath import (
    build_site_tables,
    pack_links,
    sample_su2_element,
    sweep_links,
    unpack_links,
)
from wilsonzoo.kernels.gauge.random import compute_log, compute_phase, compute_philox, to_uniform
from wilsonzoo.lattice.field import GaugeField


@Kernel
def generate_words(item: Value, words: ScalarArray, out: ScalarArray):
    inputs = [words[k].to(WORD) for k in range(6)]
    for k, word in enumerate(compute_philox(inputs[:4], inputs[4:])):
        out[k] = word.to(INDEX)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([0] * 6, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 6, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_matches_random123_test_vectors(words, expected):
    out = torch.empty(4, dtype=torch.int64)
    generate_words(1, torch.tensor(words), out)
    assert out.tolist() == expected


@Kernel
def evaluate_series(item: Value, x: ScalarArray, out: ScalarArray):
    for k, value in enumerate([compute_log(x[item]), *compute_phase(x[item])]):
        out[item, k] = value


def test_series_have_float32_accuracy():
    x = torch.cat([torch.linspace(2**-24, 1 - 2**-24, 100_001), torch.logspace(-14, 0, 1001)])
    out = torch.empty(len(x), 3)
    evaluate_series(len(x), x, out)
    x = x.double()
    angle = 2 * math.pi * (x - 0.5)
    assert torch.allclose(out[:, 0].double(), x.log(), rtol=4e-7, atol=0)
    assert torch.allclose(out[:, 1:].double(), torch.stack([angle.cos(), angle.sin()], 1), rtol=0, atol=5e-7)


@Kernel
def sample_elements(item: Value, alpha: Value, out: WorkerArray):
    def draw_uniforms(attempt):
        counter = [get_lane_index(), item, make_constant(attempt, INDEX), item * 0]
        words = compute_philox([word.to(WORD) for word in counter], [make_constant(7, WORD)] * 2)
        return [to_uniform(word) for word in words]

    out[item] = sample_su2_element(alpha.to(FLOAT).broadcast_to_lanes(), draw_uniforms).components[:4]


@pytest.mark.parametrize("alpha", [1e-3, 0.69, 0.71, 3.0, 40.0])
def test_heat_bath_samples_expected_density(alpha):
    out = torch.empty(1, 10_000, 4, LANES)
    sample_elements(10_000, alpha, out, grain_size=10_000)
    x = out[0].mT.flatten(0, 1).double().numpy()
    angles = np.linspace(np.pi, 0, 20_001)
    cumulative = integrate.cumulative_trapezoid(np.sin(angles) ** 2 * np.exp(alpha * np.cos(angles)), initial=0)
    assert stats.kstest(x[:, 0], lambda x0: np.interp(x0, np.cos(angles), cumulative / cumulative[-1])).pvalue > 1e-3
    for component in (x[:, 1:] / np.linalg.norm(x[:, 1:], axis=1, keepdims=True)).T:
        assert stats.kstest(component, stats.uniform(-1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("dims", [(2, 4, 6), (3, 4, 5), (5, 3, 7, 2), (3, 3, 3, 3)])
def test_colouring_partitions_sites_and_separates_neighbours(dims):
    tables = [table for _, table in build_site_tables(Grid(dims))]
    assert sorted(site for table in tables for site in table[:, 0].unique().tolist()) == list(range(math.prod(dims)))
    for table in tables:
        assert not torch.isin(table[:, 1:], table[:, 0]).any()


def assert_rectangle_colouring_valid(dims):
    """Check that each site has one colour, and that the parallel links of every rectangle have different colours."""
    for mu in range(len(dims)):
        colouring = compute_rectangle_colouring(Grid(dims), mu)
        assert torch.cat(colouring).sort().values.tolist() == list(range(math.prod(dims)))
        colours = np.empty(math.prod(dims), int)
        for colour, sites in enumerate(colouring):
            colours[sites.numpy()] = colour
        colours = colours.reshape(dims[::-1]).T
        for nu in set(range(len(dims))) - {mu}:
            for link_offsets in ([(0, 0), (0, 2)], [(0, 0), (1, 0), (0, 1), (1, 1)]):
                link_colours = [np.roll(colours, offset, (mu, nu)) for offset in link_offsets]
                assert all((first != second).all() for first, second in combinations(link_colours, 2)), (dims, mu, nu)


def test_rectangle_colouring_separates_links_of_each_rectangle():
    for dims in (*product(range(3, 15), range(3, 15), (3, 4)), *product((3, 4, 5), repeat=4), (97, 3, 130)):
        assert_rectangle_colouring_valid(dims)


def test_rectangle_colouring_is_minimal_for_multiples_of_four():
    assert [len(compute_rectangle_colouring(Grid((4, 8, 12, 4)), mu)) for mu in range(4)] == [4] * 4


def test_rectangle_colouring_rejects_extent_two():
    with pytest.raises(ValueError, match="at least 3"):
        compute_rectangle_colouring(Grid((4, 2, 4)), 0)


def pack_field(field):
    return pack_links(field.links.flatten(0, -4))


@pytest.mark.parametrize(("dims", "colours"), [((3, 4, 5, 2), 3), ((4, 4, 6), 3), ((5, 4, 3), 2), ((2, 4, 2, 6), 2)])
def test_overrelaxation_changes_links_and_preserves_action(dims, colours):
    initial_field = draw_gauge_field(dims, colours, spread=0.3)
    packed_links = pack_field(initial_field)
    sweep_links(packed_links, Grid(dims), heat_bath=False)
    updated_field = GaugeField(unpack_links(packed_links).view(initial_field.links.shape))
    assert updated_field.plaquette == pytest.approx(initial_field.plaquette, abs=2e-7)
    assert (updated_field.links - initial_field.links).abs().amax((-1, -2)).min() > 1e-3


@pytest.mark.parametrize("action", LOOP_COEFFICIENTS)
@pytest.mark.parametrize(("dims", "colours"), [((3, 4, 5, 6), 3), ((4, 4, 4, 4), 3), ((3, 3, 7), 3), ((5, 4, 3, 3), 2)])
def test_overrelaxation_changes_links_and_preserves_improved_action(dims, colours, action):
    initial_links = draw_gauge_field(dims, colours, spread=0.3).links
    packed_links = pack_links(initial_links.flatten(0, -4))
    sweep_links(packed_links, Grid(dims), heat_bath=False, c1=LOOP_COEFFICIENTS[action][1])
    updated_links = unpack_links(packed_links).view(initial_links.shape)
    expected = compute_action_per_link(initial_links, action)
    assert compute_action_per_link(updated_links, action) == pytest.approx(expected, rel=5e-7)
    assert (updated_links - initial_links).abs().amax((-1, -2)).min() > 1e-3


@pytest.mark.parametrize(("dims", "c1"), [((4, 4, 2, 4), 0.0), ((4, 3, 4, 4), -1 / 12)])
def test_emulated_gpu_update_matches_cpu_and_compiles_to_ptx(request, dims, c1):
    field = draw_gauge_field(dims, 3, spread=0.3)

    def update_links():
        packed_links = pack_field(field)
        sweep_links(packed_links, Grid(field.dims), heat_bath=True, beta=5.7, c1=c1, key=3, number=5)
        sweep_links(packed_links, Grid(field.dims), heat_bath=False, c1=c1)
        return packed_links

    expected = update_links()
    gpu_threads = request.getfixturevalue("as_gpu_threads")
    packed_links = update_links()
    assert (packed_links - expected).abs().max() < 1e-3
    assert GaugeField(unpack_links(packed_links).view(field.links.shape)).plaquette > 0.3
    gpu_threads.assert_compiled_to_ptx()


@pytest.mark.parametrize(("dims", "colours"), [((3, 4, 5, 2), 3), ((5, 4, 3), 2)])
def test_link_statistics_match_reference_loops(dims, colours):
    field = draw_gauge_field(dims, colours)
    time_axis = len(dims) - 1
    spatial = [compute_reference_wilson_loop(field.links, 1, 1, mu, nu) for mu in range(time_axis) for nu in range(mu)]
    temporal = [compute_reference_wilson_loop(field.links, 1, 1, mu, time_axis) for mu in range(time_axis)]
    trace = field.links.diagonal(dim1=-2, dim2=-1).real.mean().item()
    expected = np.mean(spatial + temporal), np.mean(spatial), np.mean(temporal), trace
    assert field.averages == pytest.approx(expected, abs=1e-13)
