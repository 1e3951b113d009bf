"""φ(x) → G(x) φ(x) G†(x + r) for every layer, in random networks."""

import pytest
import torch
from helpers import (
    TRUNK,
    build_ape_model,
    build_test_interpolator,
    compute_relative_error,
    draw_gauge_field,
    draw_group_elements,
    randomize_weights,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.lattice import compute_gauge_transform, shift_matrices

widths = st.integers(1, 5)
levels = st.lists(st.sampled_from([0, 1, 3]), max_size=2, unique=True)
inputs = st.one_of(
    st.fixed_dictionaries({"kind": st.just("plaquettes"), "width": widths}),
    st.fixed_dictionaries(
        {
            "kind": st.just("smeared"),
            "width": widths,
            "base": st.just(2),
            "lines": levels,
            "links": levels,
            "clovers": st.lists(st.integers(0, 3), min_size=1, max_size=2),
            "trunk": st.integers(1, 3).map(lambda depth: TRUNK[:depth]),
            "staple_weight": st.floats(0.1, 0.4),
        }
    ),
)
layers = st.fixed_dictionaries({"kind": st.sampled_from(["linear", "convolution", "bilinear"]), "width": widths})


@st.composite
def draw_placement(draw):
    """Draw `dims` with unequal spatial extents, including odd ones, and the `r` and `axis` of a line."""
    spatial = draw(st.lists(st.integers(2, 7), min_size=2, max_size=3, unique=True))
    r = draw(st.integers(1, min(spatial) // 2))
    axis = draw(st.integers(0, len(spatial) - 1))
    return (*spatial, draw(st.sampled_from([2, 3, 17]))), r, axis


def assert_covariant(model, placement, colours, seed):
    dims, r, axis = placement
    field = draw_gauge_field(dims, colours, seed, spread=0.35)
    g = draw_group_elements(dims[::-1], colours, seed + 1)
    transformed = compute_gauge_transform(field, g)
    expected = g @ model.lines(field, r, axis).cdouble() @ shift_matrices(g, axis, r).mH
    assert compute_relative_error(model.lines(transformed, r, axis), expected) < 5e-5
    assert compute_relative_error(model.correlators(transformed, [r], 1)[r], model.correlators(field, [r], 1)[r]) < 1e-5


@pytest.mark.parametrize("colours", [2, 3])
@pytest.mark.parametrize("weights", ["real", "complex"])
@settings(max_examples=25)
@given(draw_placement(), inputs, st.lists(layers, max_size=3), st.integers(0, 1000))
def test_random_network_is_gauge_covariant(colours, weights, placement, inputs, layers, seed):
    dims, r, _ = placement
    spec = {"group": f"su{colours}", "beta": 6, "dims": dims, "separations": [r], "weights": weights}
    assert_covariant(
        randomize_weights(build_test_interpolator(**spec, inputs=inputs, layers=layers), seed), placement, colours, seed
    )


@pytest.mark.parametrize("colours", [2, 3])
@settings(max_examples=10)
@given(draw_placement(), st.integers(0, 1000))
def test_smeared_lines_are_gauge_covariant(colours, placement, seed):
    assert_covariant(build_ape_model([0, 1, 4], hybrids=[(1, 1)]), placement, colours, seed)


def test_operators_depend_only_on_spatial_links_of_same_slice():
    """Any other dependence would change the energies, not only the overlaps."""
    inputs = {"kind": "smeared", "width": 3, "base": 2, "lines": [1], "links": [0], "clovers": [1], "trunk": TRUNK}
    layers = [{"kind": kind, "width": 3} for kind in ("convolution", "bilinear")]
    model = randomize_weights(
        build_test_interpolator(group="su3", beta=6, dims=(4, 4, 4, 5), separations=[2], inputs=inputs, layers=layers),
        0,
    )
    first, second = (draw_gauge_field((4, 4, 4, 5), 3, seed, spread=0.3) for seed in (1, 2))
    links = second.links.clone()
    links[2, ..., :3, :, :] = first.links[2, ..., :3, :, :]
    assert torch.allclose(model.lines(type(first)(links), 2)[:, 2], model.lines(first, 2)[:, 2], atol=1e-5)
