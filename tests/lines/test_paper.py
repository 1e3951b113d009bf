"""The networks against the equations of arXiv:2604.07226, written out on φ in plain float64."""

import json
from itertools import product

import pytest
import torch
from helpers import (
    TRUNK,
    build_ape_model,
    build_test_interpolator,
    compute_relative_error,
    draw_gauge_field,
    randomize_weights,
)
from reference.lattice import compute_reference_wilson_loop, compute_transporter, shift_matrices

from wilsonzoo import InputError, read_gauge
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lattice.paths import build_straight_line
from wilsonzoo.lines.encoder import PlaquetteEncoder

DIRECTIONS = [(axis, sign) for axis in range(3) for sign in (1, -1)]


def remove_backtracking(directions):
    reduced_path = []
    for axis, sign in directions:
        reduced_path = (
            reduced_path[:-1] if reduced_path and reduced_path[-1] == (axis, -sign) else [*reduced_path, (axis, sign)]
        )
    return tuple(reduced_path)


def convert_to_directions(steps):
    return [(hop // 2, -1 if hop % 2 else 1) for _, hop in steps]


def list_input_paths(axis, r):
    """Return the path of each input for a line of `r` steps along `axis`, in the order of the weights."""
    encoder = PlaquetteEncoder(3)
    line = convert_to_directions(build_straight_line(axis, r))
    start_paths = encoder.build_start_paths(Geometry.along_axis(axis, r, 3))
    positioned_paths = [*product(range(r + 1), encoder.build_field_paths(axis)), *product([0], start_paths)]
    return [
        remove_backtracking(line[:k] + convert_to_directions(steps) + line[k:]) for k, ((_, steps),) in positioned_paths
    ]


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("r", [1, 2, 3, 7, 10])
def test_inputs_are_distinct_plaquette_insertions(r, axis):
    *insertions, bare_line = list_input_paths(axis, r)
    line = [(axis, 1)] * r
    plaquettes = [[i, j, (i[0], -i[1]), (j[0], -j[1])] for i, j in product(DIRECTIONS, repeat=2) if i[0] != j[0]]
    equation_8 = {remove_backtracking(line[:k] + p + line[k:]) for k in range(r + 1) for p in plaquettes}
    assert len(insertions) == len(equation_8) == 24 + 16 * r
    assert set(insertions) == equation_8
    assert bare_line == tuple(line)


def evaluate_reference_network(links, head, axis, r):
    def combine_elements(weights, elements):
        return torch.tensordot(weights.to(links.dtype).flatten(1), torch.stack(list(elements)), 1)

    S = compute_transporter(links, [(axis, 1)] * r)
    phi = combine_elements(head.inputs.weight, (compute_transporter(links, path) for path in list_input_paths(axis, r)))
    for layer in head.layers:
        if hasattr(layer, "factors"):
            phi = combine_elements(layer.weight, [*(a @ S.mH @ b for a in phi for b in phi), *phi, S])
            continue
        terms = list(phi)
        for mu, sign in [((axis + k) % 3, sign) for k, sign in DIRECTIONS][: 2 * layer.dimensions]:
            return_link = shift_matrices(shift_matrices(compute_transporter(links, [(mu, -sign)]), mu, sign), axis, r)
            terms += list(compute_transporter(links, [(mu, sign)]) @ shift_matrices(phi, mu, sign) @ return_link)
        phi = combine_elements(layer.weight, [*terms, S])
    return phi


def compute_reference_correlator(links, phi, axis, r, t):
    T = compute_transporter(links, [(3, 1)] * t)
    loops = phi[:, None] @ shift_matrices(T, axis, r) @ shift_matrices(phi, 3, t).mH[None] @ T.mH
    return loops.diagonal(dim1=-2, dim2=-1).flatten(2).mean(2)


@pytest.mark.parametrize(("colours", "weights"), [(3, "complex"), (2, "real"), (3, "real")])
def test_network_and_correlator_match_equations(colours, weights):
    dims = (4, 5, 4, 18)
    r = 2
    layers = [{"kind": kind, "width": n} for kind, n in (("convolution", 3), ("bilinear", 4), ("linear", 2))]
    spec = {"group": f"su{colours}", "beta": 6, "dims": dims, "separations": [r], "weights": weights}
    model = randomize_weights(
        build_test_interpolator(**spec, inputs={"kind": "plaquettes", "width": 2}, layers=layers), 1
    )
    model.requires_grad_(False)
    field = draw_gauge_field(dims, colours, spread=0.3)
    head = model.operators.get_head(r)
    operators = [evaluate_reference_network(field.links, head, axis, r) for axis in range(3)]
    C = torch.stack(
        [
            sum(compute_reference_correlator(field.links, operators[axis], axis, r, t) for axis in range(3)) / 3
            for t in range(4)
        ]
    )
    for dtype, tolerance in ((torch.float32, 1e-5), (torch.float64, 1e-12)):
        model = model.double() if dtype == torch.float64 else model  # `to` would make complex weights real.
        assert compute_relative_error(model.lines(field, r, 1), operators[1]) < tolerance
        assert (
            compute_relative_error(model.correlators(field, [r], 3)[r], C if weights == "complex" else C.real)
            < tolerance
        )


@pytest.mark.parametrize(("dims", "colours"), [((4, 5, 6, 3), 3), ((5, 4, 20), 2)])
def test_straight_gives_plain_wilson_loops(dims, colours):
    field = draw_gauge_field(dims, colours, spread=0.3)
    time_axis = len(dims) - 1
    for r, C in build_ape_model([0]).correlators(field, None, dims[-1] - 1).items():
        loops = [
            sum(compute_reference_wilson_loop(field.links, r, t, axis, time_axis) for axis in range(time_axis))
            / time_axis
            for t in range(len(C))
        ]
        assert C[:, 0, 0].tolist() == pytest.approx(loops, abs=3e-7)


def test_plain_and_smeared_loops_match_milc(gauge_files):
    name = "milc_su3_6x6x6x8_b5.8.milc"
    manifest = json.loads((gauge_files / "manifest.json").read_text())
    milc_loops = next(entry for entry in manifest["files"] if entry["file"] == name)["wilson_loops"]
    C = build_ape_model([0, 1, 5], milc_loops["ape"]["staple_weight_w"]).correlators(
        read_gauge(gauge_files / name), None, 4
    )
    for level, (steps, tolerance) in enumerate([(0, 1e-6), (1, 1e-5), (5, 1e-5)]):
        actual = torch.stack([C[r][1:, level, level] for r in (1, 2, 3)])
        assert (actual - torch.tensor(milc_loops[f"ape_steps_{steps}"], dtype=torch.float64)).abs().max() < tolerance


@pytest.mark.parametrize(
    ("dims", "colours", "r", "axis", "message"),
    [
        ((4, 4, 4, 4), 2, 1, 0, r"for SU\(3\) in 4 dimensions, but the field is SU\(2\)"),
        ((4, 4, 4), 3, 1, 0, r"SU\(3\) in 3"),
        ((6, 6, 3, 4), 3, 2, 0, "r = 2 does not fit a spatial extent of 3"),
        ((6, 6, 6, 2), 3, 3, 0, "no network for r = 3, only for r = 1, 2"),
        ((4, 4, 4, 4), 3, 0, 0, "r = 0"),
        ((4, 4, 4, 4), 3, 1, 3, "`axis=3`"),
    ],
)
def test_lines_rejects_incompatible_field(dims, colours, r, axis, message):
    model = build_test_interpolator(
        group="su3", beta=6, dims=(4,) * 4, separations=[1, 2], inputs={"kind": "plaquettes", "width": 1}
    )
    with pytest.raises(InputError, match=message):
        model.lines(draw_gauge_field(dims, colours), r, axis)


def test_measurement_stays_on_model_device():
    inputs = {"kind": "smeared", "width": 2, "base": 1, "lines": [0], "clovers": [0], "trunk": TRUNK}
    layers = [{"kind": kind, "width": 2} for kind in ("convolution", "bilinear", "linear")]
    model = build_test_interpolator(
        group="su2", beta=2, dims=(4, 4, 17), separations=[2], inputs=inputs, layers=layers
    ).to("meta")
    C = model.correlators(draw_gauge_field((4, 4, 17), 2), None, 2)[2]
    C.sum().backward()
    assert {C.device.type, *(weights.grad.device.type for weights in model.parameters())} == {"meta"}
