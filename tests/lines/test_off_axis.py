"""Separations off the axes: the loops, their symmetries, and their way through a run."""

import copy
import csv
from itertools import permutations, product

import numpy as np
import pytest
import torch
from cubic_symmetry import ELEMENTS, compute_characters, transform_field
from helpers import (
    apply_open_boundary,
    build_ape_model,
    compute_relative_error,
    draw_gauge_field,
    draw_group_elements,
    generate_wilson_fields,
)
from reference.lattice import compute_gauge_transform
from universal_models import build_universal_model

import wilsonzoo
from wilsonzoo import GaugeField, InputError
from wilsonzoo.schemas.geometry import to_separation
from wilsonzoo.schemas.universal import Calibration

PATHS = {
    (1, 1, 0): ["xy", "yx"],
    (2, 2, 0): ["xyxy", "xyyx", "yxxy", "yxyx"],
    (1, 1, 1): ["".join(order) for order in permutations("xyz")],
    (2, 1, 0): ["xyx"],
    (2, 2, 1): ["xyzxy", "yxzyx"],
    (3, 2, 1): ["xyxzyx", "xyzxyx"],
}


def compute_numpy_loops(links, vector, t):
    """Return the mean loop for each source time, over all signed permutations of the axes of `PATHS`."""

    def shift(matrices, step):
        return np.roll(matrices, [-component for component in step], [-3 - axis for axis in range(len(step))])

    def dagger(matrices):
        return matrices.conj().swapaxes(-1, -2)

    def multiply_links(steps):
        product_of_links, position = np.eye(links.shape[-1]), np.zeros(4, int)
        for axis, sign in steps:
            step = sign * np.eye(4, dtype=int)[axis]
            link = shift(links[..., axis, :, :], position + np.minimum(step, 0))
            product_of_links = product_of_links @ (link if sign > 0 else dagger(link))
            position += step
        return product_of_links, position

    loops = []
    temporal, _ = multiply_links([(3, 1)] * t)
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        steps = dict(zip("xyz", zip(axes, signs, strict=True), strict=True))
        lines, [end, *_] = zip(*(multiply_links(map(steps.get, path)) for path in PATHS[vector]), strict=True)
        line = np.mean(lines, 0)
        loop = line @ shift(temporal, end) @ dagger(shift(line, (0, 0, 0, t))) @ dagger(temporal)
        loops.append(np.einsum("tzyxii->t", loop).real / loop[0].size * links.shape[-1])
    return np.mean(loops, 0)


@pytest.mark.parametrize("vector", PATHS)
def test_thin_loops_match_numpy(vector):
    field = draw_gauge_field((6, 7, 8, 3), 3, spread=0.25)
    [C] = build_ape_model([0]).correlators(field, [vector], 2).values()
    assert C[2].item() == pytest.approx(compute_numpy_loops(field.links.numpy(), vector, 2).mean(), abs=2e-7)


def test_open_boundary_loops_match_numpy():
    field = apply_open_boundary(draw_gauge_field((4, 5, 4, 9), 2, spread=0.25))
    [C] = build_ape_model([0]).correlators(field, ["2:1"], 2).values()
    assert C[:, 2].flatten().numpy() == pytest.approx(compute_numpy_loops(field.links.numpy(), (2, 1, 0), 2), abs=1e-6)


def test_thin_loops_match_milc(gauge_files):
    """The values are those that MILC's su3_hqp_ape prints for t = 1 and 2, with off_axis_flag 1 and no smearing.

    Along 2:1:0 it takes the two paths around the corners, and so differs.
    """
    expected = {
        "1:1:0": (0.3591317, 0.1810180),
        "3:3:0": (0.06393495, 0.01481267),
        "1:1:1": (0.2280790, 0.1010398),
        "2:2:2": (0.06403226, 0.01883361),
    }
    field = wilsonzoo.read_gauge(gauge_files / "milc_su3_6x6x6x8_b5.8.milc")
    for r, C in wilsonzoo.load("straight").correlators(field, expected, 2).items():
        assert C[1:].flatten().tolist() == pytest.approx(expected[str(r)], rel=2e-5)


@pytest.fixture(scope="module", params=["classical", "network"])
def model(request):
    if request.param == "classical":
        return build_ape_model([0, 2], hybrids=[(1, 2), (2, 1)])
    return build_universal_model().apply_calibration(Calibration(spacing=0.1))


def compute_expected_characters(element, displacement):
    """Return those of Σg⁺, of Σu⁻, and of Πu: of Eu in D3d, or of B3u and B2u in D2h."""
    along = np.array(displacement) / np.linalg.norm(displacement)
    transverse = np.trace(element) - along @ element @ along
    if all(displacement):
        return 1, np.linalg.det(element), [transverse]
    out_of_face = element.diagonal()[displacement.index(0)]
    return 1, np.linalg.det(element), [transverse - out_of_face, out_of_face]


@pytest.mark.parametrize(
    ("displacement", "order"), [((2, 0, -2), 8), ((1, -1, 1), 12), ((1, 2, 2), 4), ((2, 1, 0), 4), ((3, -1, 2), 2)]
)
def test_operators_have_characters_of_their_irreps(model, displacement, order):
    field = draw_gauge_field((5, 5, 5, 2), 3, spread=0.25)
    symmetries = [
        element
        for element in ELEMENTS
        if abs(element @ displacement @ displacement) == np.dot(displacement, displacement)
    ]
    assert len(symmetries) == order
    counts = model.spec.outputs
    for element in symmetries:
        ground, longitudinal, transverse = compute_expected_characters(element, displacement)
        expected = [ground] * counts["Sigma_g+"]
        sizes = [1] * counts["Sigma_g+"]
        if order > 4:
            expected += transverse * counts["Pi_u"] + [longitudinal] * counts["Sigma_u-"]
            sizes += [2 // len(transverse)] * counts["Pi_u"] * len(transverse) + [1] * counts["Sigma_u-"]
        multiplets = [slice(stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes), strict=True)]
        exchanges_sources = bool(element @ displacement @ displacement < 0)
        actual = compute_characters(model, field, displacement, element, exchanges_sources, multiplets)
        assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("temporal_links", ["thin", "hyp2"])
def test_correlators_are_gauge_invariant_and_match_float64(model, temporal_links):
    field = draw_gauge_field((4, 5, 4, 3), 3, spread=0.25)
    transformed = compute_gauge_transform(field, draw_group_elements(field.dims[::-1], 3, 1))
    actual = model.correlators(transformed, [1, "2:2:0", "1:1:1", "2:1:0"], 2, temporal_links)
    for r, expected in copy.deepcopy(model).double().correlators(field, actual, 2, temporal_links).items():
        assert compute_relative_error(actual[r], expected) < 1e-5


def test_correlators_are_invariant_under_rotations(model):
    field = draw_gauge_field((5, 5, 5, 2), 3, spread=0.25)
    expected = model.correlators(field, ["1:1", "1:1:1", "2:1", "2:2:1"], 1)
    for r, C in model.correlators(transform_field(field, ELEMENTS[27], conjugates=True), expected, 1).items():
        assert compute_relative_error(C, expected[r]) < 1e-5


@pytest.mark.parametrize("dims", [(13, 14, 4, 3), (15, 13, 3)])
def test_slabs_give_same_correlators(model, dims):
    if model.spec.dimension_count not in (None, len(dims)):
        pytest.skip("the network is for four dimensions")
    field = draw_gauge_field(dims, 3, spread=0.3)
    expected = model.correlators(field, [2, "2:2", "2:1"], 2)
    [execution_pass] = model.plan_passes(field, 1e-9, list(expected))
    assert len(execution_pass.slabs_by_axis[1]) > 1
    for r, C in model.correlators(field, expected, 2, memory=1e-9).items():
        assert compute_relative_error(C, expected[r]) < 1e-12


def test_vectors_leave_on_axis_results_unchanged(model):
    field = draw_gauge_field((4, 5, 4, 3), 3, spread=0.3)
    expected = model.correlators(field, [2], 1)[2]
    actual = model.correlators(field, [2, "1:1"], 1)[2]
    assert torch.equal(actual[:, : len(expected[0]), : len(expected[0])], expected)


def test_open_boundary_leaves_loops_that_do_not_cross_it(model):
    field = draw_gauge_field((4, 5, 4, 6), 3, spread=0.25)
    [periodic] = model.correlators(field, ["2:1"], 1).values()
    links = field.links.roll(3, 0)
    first, second = (
        model.correlators(apply_open_boundary(GaugeField(x)), ["2:1"], 1)[to_separation("2:1")]
        for x in (field.links, links)
    )
    assert compute_relative_error(torch.cat([first[:3], second[:3]]).mean(0), periodic) < 1e-5


@pytest.mark.parametrize("options", [{"temporal_links": "multihit"}, {"multilevel": 2}])
def test_noise_reduction_keeps_mean_loops(ensemble, options):
    thin, reduced = (wilsonzoo.apply("straight", ensemble[:4], r=["1:1", "2:1"], **keys) for keys in ({}, options))
    for r, C in reduced.correlators().items():
        assert C[:, 2].mean() == pytest.approx(thin.correlators()[r][:, 2].mean(), rel=0.03)


def test_coulomb_line_is_product_of_gauge_transformations_at_its_ends(ensemble):
    """Its long links are pure gauge, so every path between two sites gives the same unitary matrix."""
    C = wilsonzoo.load("coulomb").correlators(wilsonzoo.read_gauge(ensemble[0]), [1, "1:1:1", "2:2:1"], 1)
    assert [matrices[0].item() for matrices in C.values()] == pytest.approx([1] * 3, abs=1e-5)
    first, second, third = (matrices[1].item() for matrices in C.values())
    assert first > second > third > 0.1


def test_bundled_network_has_lower_effective_masses_than_ape():
    fields = generate_wilson_fields((10, 10, 10, 8), 2, 5.8, group="su3")
    network, ape = (
        wilsonzoo.analyze(wilsonzoo.apply(name, fields, r=["2:2", "2:2:1"], t_max=1, temporal_links="multihit"))
        for name in ("lines-su3", "ape")
    )
    for level in (level for level in network.levels if level.n == 0):
        assert level.effective_mass[0].value < ape.level(level.r, 0, level.channel).effective_mass[0].value


def test_selected_channels_leave_out_vectors_without_them(ensemble):
    run = wilsonzoo.apply("lines-su3", ensemble[:1], r_max=2.5, off_axis=True, channels="Pi_u", t_max=1)
    assert list(map(str, run.correlators())) == ["1", "1:1:0", "1:1:1", "2"]


def test_run_reports_vectors_and_irreps(ensemble, cli, tmp_path):
    result = cli("apply", "ape", *ensemble, "-o", "run", "--r", "3,2:2:1,1:1,1:1:1", "--t-max", 3, "--json")
    labels = {(*level["vector"], level["channel"]): (level["r"], level["irrep"]) for level in result["levels"]}
    assert labels[3, 0, 0, "Delta_g"] == (3, None)
    assert {key[3]: label for key, label in labels.items() if key[:3] == (2, 2, 1)} == {"Sigma_g+": (3.0, "Ag")}
    assert [labels[1, 1, 0, channel][1] for channel in ("Pi_u", "Pi_u'", "Sigma_u-")] == ["B3u", "B2u", "Au"]
    assert labels[1, 1, 1, "Pi_u"] == (pytest.approx(3**0.5), "Eu")
    assert not result["potential"]["forces"]

    exports = [option for suffix in ("csv", "npz", "png") for option in ("--export", f"levels.{suffix}")]
    assert "Pi_u' 0 (B2u)" in cli("analyze", "run", "--window", "2:2:1:1-2", "--details", *exports)
    rows = list(csv.DictReader((tmp_path / "levels.csv").read_text(encoding="utf-8-sig").splitlines()))
    [row] = [row for row in rows if (row["vector_1"], row["vector_3"], row["n"]) == ("2", "1", "0")]
    assert (row["r"], row["t_first"], row["t_last"]) == ("3.0", "1", "2")

    spectrum = wilsonzoo.analyze(wilsonzoo.Run.open(tmp_path / "run"))
    assert spectrum.level((1, 2, 2)) is spectrum.level("2:2:1") is not spectrum.level(3)
    assert spectrum.level("2:2:1").energy.value == pytest.approx(spectrum.level(3).energy.value, rel=0.08)


def test_default_off_axis_set_is_resumed(ensemble, tmp_path):
    wilsonzoo.apply("straight", ensemble[:1], tmp_path, r_max=2.9, off_axis=True)
    run = wilsonzoo.apply("straight", ensemble[:2], tmp_path, r_max=2.9, off_axis=True)
    assert list(map(str, run.correlators())) == ["1", "1:1:0", "1:1:1", "2", "2:1:0", "2:2:0"]
    assert len(run.correlators()[to_separation("2:1")]) == 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("straight", {"r": "4:1"}, "components of at most 3"),
        ("straight", {"r": [(1, 1, 1, 1)]}, "two or three components"),
        ("straight", {"r": [(1.5, 1)]}, "whole number"),
        ("straight", {"r": "0:0"}, "does not fit"),
        ("straight", {"r": 2, "off_axis": True}, "lists the separations itself"),
        ("straight", {"r_max": 4}, "expected 1 to 3"),
        ("straight", {"r_max": float("nan")}, "expected 1 to 3"),
        ("lines-su3-b5.8", {"off_axis": True}, "use `lines-su3` or `ape`"),
        ("lines-su3", {"r": "2:1", "channels": "Pi_u", "spacing": 0.1}, "none of the selected channels"),
    ],
)
def test_invalid_separations_are_refused(ensemble, name, options, message):
    with pytest.raises(InputError, match=message):
        wilsonzoo.apply(name, ensemble[:1], **options)
