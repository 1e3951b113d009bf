"""Q against Eqs. 5–11 of arXiv:2309.00600, written out in float64 on the whole lattice."""

from itertools import permutations, product

import numpy as np
import pytest
import torch
from cubic_symmetry import transform_field
from helpers import build_test_shift_fields, compute_relative_error, draw_gauge_field, generate_wilson_fields

import wilsonzoo
from wilsonzoo.kernels.layout import from_lanes
from wilsonzoo.kernels.observables.link_rows import unpack_rows
from wilsonzoo.kernels.observables.placements import Placements
from wilsonzoo.lattice.action_moments import compute_action_moments
from wilsonzoo.lattice.multihit import compute_multihit_links
from wilsonzoo.lattice.placed_paths import build_site_placements, compute_thin_and_multihit_links, extract_link_rows
from wilsonzoo.schemas.shifts import Target
from wilsonzoo.shifts.baselines import compute_multihit_loops, compute_wilson_loops
from wilsonzoo.shifts.cartan_shift import convert_to_local_gauge, convert_to_tree_gauge
from wilsonzoo.shifts.networks import TYPICAL_SHIFT
from wilsonzoo.shifts.observable import Contour
from wilsonzoo.shifts.region import get_deformation_region

BETA = 3.75
TUBE = {
    "tree": {"along_loop": True, "order": ["xy", "z"], "growth": "two-sided"},
    "window": {"plane": 1, "normal": 1, "hollow": True},
}
TUBE_4D = {
    "tree": {"along_loop": True, "order": ["xy", "z", "w"], "growth": "two-sided"},
    "window": {"plane": 2, "normal": 2, "radius": 2.3},
    "field": {"kind": "direct", "mirrored": True},
}
COMB = {"tree": {"root": [0.5, 0.5], "order": ["z", "x", "y"], "growth": "two-sided"}, "window": {}, "base": 0.4}
COMB_4D = COMB | {"tree": COMB["tree"] | {"order": ["z", "xw", "y"]}, "window": {"plane": 1, "normal": 1}}


def build_bronzan_matrix(theta, phi_1, phi_2):
    """Return the SU(2) matrices of Eq. 6."""
    sin = np.sin(theta)
    cos = np.cos(theta)
    rows = [sin * np.exp(1j * phi_1), cos * np.exp(1j * phi_2)], [-cos * np.exp(-1j * phi_2), sin * np.exp(-1j * phi_1)]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def shift_links(U, shifts):
    """Return the shifted links: by their Bronzan angles in SU(2), and as a product of three matrices in SU(3)."""
    if U.shape[-1] == 2:
        theta = np.arctan2(abs(U[..., 0, 0]), abs(U[..., 0, 1]))
        return build_bronzan_matrix(theta, *(np.angle(np.moveaxis(U[..., 0, :], -1, 0)) + 1j * shifts))
    generators = np.array([[2, -1, -1], [0, 3**0.5, -(3**0.5)]]) / 2
    left, right = (np.tensordot(shifts[::2] + sign * shifts[1::2], generators / 2, (0, 0)) for sign in (1, -1))
    return (np.exp(-left)[..., None] * np.eye(3)) @ U @ (np.exp(-right)[..., None] * np.eye(3))


def compute_wilson_action(U):
    """Return the action of Eq. 5, for `U` of shape [mu, x, y, …, row, col]."""
    inverse = np.linalg.inv(U)
    total = 0
    for mu, nu in permutations(range(len(U)), 2):
        P = U[mu] @ np.roll(U[nu], -1, mu) @ np.roll(inverse[mu], -1, nu) @ inverse[nu]
        total += np.trace(P, axis1=-2, axis2=-1).sum()
    return -BETA / (2 * U.shape[-1]) * total


def build_frame_matrix(gaussians):
    """Return the SU(Nc) matrix whose leading rows are the orthonormalised complex `gaussians`."""
    rows = gaussians.view(complex).reshape(-1, 2 if len(gaussians) == 4 else 3)
    Q, R = np.linalg.qr(rows.T, "complete")
    Q[:, :-1] *= np.sign(R.diagonal().real)
    Q[:, -1] /= np.linalg.det(Q)
    return Q.T


def compute_reference_Q(field, model, target, *, plane, origin, frame):
    """Return Q of Eq. 10. The lattice is translated and rotated so that the loop's corner is its origin."""
    axes = range(len(plane))
    U = field.links.numpy().astype(complex).transpose(len(axes), *axes[::-1], -2, -1)
    left, _, right = np.linalg.svd(U)
    U = np.roll(left @ right, [-k for k in origin], [1 + axis for axis in axes])
    U = U[list(plane)].transpose(0, *(1 + axis for axis in plane), -2, -1)
    region = get_deformation_region(model.spec, target)
    coordinates = [tuple(offset % U.shape[1:-2]) for offset in region.box.offsets]
    shifts = np.zeros((2 * field.colours - 2, *U.shape[:-2]))
    np.add.at(shifts, (slice(None), slice(None), *np.transpose(coordinates)), model.shifts(target).flatten(2).numpy())

    G = np.broadcast_to(np.eye(field.colours, dtype=complex), U.shape[1:]).copy()
    G[coordinates[region.tree.start[0]]] = frame
    for start, end, link, backward in zip(*region.tree, strict=True):
        step = U[link // region.box.sites][coordinates[link % region.box.sites]]
        G[coordinates[end]] = G[coordinates[start]] @ (np.linalg.inv(step) if backward else step)
    U = np.stack([G @ U[mu] @ np.linalg.inv(np.roll(G, -1, mu)) for mu in axes])

    shifted = shift_links(U, shifts)
    r, t = target.size
    in_plane = shifted[(slice(2), slice(None), slice(None), *[0] * (len(axes) - 2))]
    loop = [in_plane[0, x, 0] for x in range(r)] + [in_plane[1, r, y] for y in range(t)]
    loop += list(
        np.linalg.inv([in_plane[0, x, t] for x in range(r)][::-1] + [in_plane[1, 0, y] for y in range(t)][::-1])
    )
    base = int(model.spec.base * len(loop))
    return np.linalg.multi_dot(loop[base:] + loop[:base])[0, 0] * np.exp(
        compute_wilson_action(U) - compute_wilson_action(shifted)
    )


def assert_Q_matches_reference(model, target, field, *, max_plane_count=6, origin_count=3):
    # The reference has one gauge transformation at each site, so opposite faces of a window must not coincide.
    planes = model.list_orientations(target, [n - bool(model.spec.window) for n in field.dims])[-max_plane_count:]
    origins = [[n - 1 for n in field.dims], [3, 1, 2, 1][: len(field.dims)], [0] * len(field.dims)][:origin_count]
    placements = Placements(field.dims, planes, torch.tensor(origins))
    gaussians = np.random.default_rng(1).standard_normal((len(planes), origin_count, 4 if field.colours == 2 else 12))
    contours = range(1 if field.colours == 2 else 3)
    expected = torch.tensor(
        [
            compute_reference_Q(
                field,
                model,
                target,
                plane=plane,
                origin=origin,
                frame=np.roll(build_frame_matrix(gaussians[i, j]), -k, 0),
            )
            for (i, plane), (j, origin), k in product(enumerate(planes), enumerate(origins), contours)
        ]
    ).view(len(planes), origin_count, -1)
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.float64, 1e-9 if field.colours == 2 else 1e-6)):
        contour = Contour.from_shifts(model.shifts(target).to(dtype), get_deformation_region(model.spec, target))
        links = extract_link_rows(field, contour.corners)
        samples = contour.sample_observable(links, placements, BETA, np.random.default_rng(1))
        assert compute_relative_error(samples.deformed_loop * samples.log_weight.exp(), expected) < tolerance
        assert (samples.Q - expected.real.mean(-1)).abs().max() < tolerance * expected.abs().max()


@pytest.mark.parametrize(
    ("spec", "loop", "dims"),
    [
        ({}, (2, 3), (4, 5, 3)),
        ({"tree": {"order": ["y", "z", "x"], "growth": "two-sided", "root": [1, 0]}, "base": 0.5}, (3, 3), (4, 4, 4)),
        (TUBE, (5, 6), (9, 10, 11)),
        (COMB, (1, 2), (7, 8, 9)),
    ],
)
def test_observable_matches_reference_for_random_shifts(spec, loop, dims):
    assert_Q_matches_reference(
        build_test_shift_fields(0.05, dims=dims, loops=[loop], **spec), Target(loop), generate_wilson_fields(dims, 1)[0]
    )


@pytest.mark.parametrize(
    ("name", "loop", "extent"),
    [
        ("shifts-su2-3d-b3.75", (3, 4), 9),
        ("shifts-su2-3d-b3.75", (8, 8), 13),
        ("shifts-su2-3d-b3.75-paper", (4, 4), 8),
        ("shifts-su2-3d-b3.75-paper", (14, 14), 16),
    ],
)
def test_observable_matches_reference_for_trained_shifts(name, loop, extent):
    model = wilsonzoo.load(name)
    dims = (extent,) * 3
    assert_Q_matches_reference(model, model.select_target(loop, dims), generate_wilson_fields(dims, 1)[0])


@pytest.mark.parametrize(
    ("group", "spec", "dims"),
    [
        ("su2", TUBE_4D, (6, 7, 5, 5)),
        ("su2", COMB_4D, (4, 5, 3, 6)),
        ("su3", TUBE_4D, (6, 7, 5, 5)),
        ("su3", COMB_4D, (4, 5, 3, 6)),
        ("su3", TUBE, (6, 7, 8)),
    ],
)
def test_observable_matches_reference_in_other_theories(group, spec, dims):
    model = build_test_shift_fields(0.03, group=group, dims=dims, loops=["1x2"], **spec)
    field = draw_gauge_field(dims, int(group[-1]), spread=0.3)
    assert_Q_matches_reference(model, Target((1, 2)), field, max_plane_count=2, origin_count=2)


@pytest.mark.parametrize(("name", "colours"), [("shifts-su2-4d-b2.5", 2), ("shifts-su3-4d-b6.0", 3)])
@pytest.mark.parametrize("loop", [(3, 4), (9, 2)])
def test_observable_matches_reference_for_trained_and_resized_shifts_in_four_dimensions(name, colours, loop):
    model = wilsonzoo.load(name)
    field = draw_gauge_field((5, min(loop) + 5, 5, max(loop) + 5), colours, spread=0.3)
    assert_Q_matches_reference(model, model.select_target(loop, field.dims), field, max_plane_count=1, origin_count=1)


def test_undeformed_observable_is_trace():
    model = build_test_shift_fields(group="su3", dims=(6, 7, 5, 5), loops=["2x3"], **TUBE_4D)
    field = draw_gauge_field(model.spec.dims, 3)
    links = model.prepare_links(field)
    placements = build_site_placements(field.dims, ((0, 1, 2, 3),))
    Q = model.build_contour(Target((2, 3))).sample_observable(links, placements, BETA, np.random.default_rng(0)).Q
    assert compute_relative_error(Q, compute_wilson_loops(links, field.dims, placements.planes, 2, 3)) < 1e-5


def test_mirrored_field_is_symmetric_under_reflections():
    model = build_test_shift_fields(0.05, group="su3", dims=(6, 6, 6, 6), loops=["2x2"], **TUBE_4D)
    field = draw_gauge_field(model.spec.dims, 3, spread=0.3)
    contour = model.build_contour(Target((2, 2)))
    placements = Placements(field.dims, ((0, 1, 2, 3),), torch.zeros(1, 4))
    reflected = transform_field(field, np.diag([1, 1, -1]), conjugates=False)
    actual, expected = (
        contour.sample_observable(model.prepare_links(x), placements, BETA, np.random.default_rng(0)).log_weight
        for x in (reflected, field)
    )
    assert compute_relative_error(actual, expected) < 1e-5


def test_default_tree_matches_equation_11():
    model = build_test_shift_fields(1, dims=(4, 5, 6), loops=["2x2"])
    tree = torch.zeros(3, 4, 5, 6, dtype=torch.bool)
    tree[0, :-1, 0, 0] = tree[1, :, :-1, 0] = tree[2, :, :, :-1] = True
    assert np.array_equal(get_deformation_region(model.spec, Target((2, 2))).on_tree, tree.flatten())
    assert torch.equal(model.shifts(Target((2, 2))) == 0, tree.expand(2, -1, -1, -1, -1))


def test_local_gauge_round_trip_preserves_observable():
    model = build_test_shift_fields(0.1, dims=(4, 4, 4), loops=["2x3"])
    target = Target((2, 3))
    shifts = model.shifts(target)
    region = get_deformation_region(model.spec, target)
    local = convert_to_local_gauge(shifts, region)
    assert local[0].flatten()[region.on_tree].abs().min() > 0
    links = extract_link_rows(generate_wilson_fields((4, 4, 4), 1)[0], shifts)
    placements = Placements((4, 4, 4), ((0, 1, 2),), torch.zeros(5, 3))
    forms = (Contour.from_shifts(form, region) for form in (convert_to_tree_gauge(local, region), shifts))
    assert (
        compute_relative_error(
            *(form.sample_observable(links, placements, BETA, np.random.default_rng(0)).Q for form in forms)
        )
        < 1e-4
    )


def iterate_kernel_and_reference_outputs(colours, dims):
    spec = COMB if len(dims) == 3 else COMB_4D
    model = build_test_shift_fields(0.05, group=f"su{colours}", dims=dims, loops=["1x2"], **spec)
    field = draw_gauge_field(dims, colours, spread=0.3)
    region = get_deformation_region(model.spec, Target((1, 2)))
    planes = model.list_orientations(Target((1, 2)), dims)[-2:]
    placements = Placements(dims, planes, torch.arange(19)[:, None] % torch.tensor(dims))
    for dtype in (torch.float32, torch.float64):
        shifts = model.shifts(Target((1, 2))).to(dtype).requires_grad_()
        links = extract_link_rows(field, shifts)
        Q = Contour.from_shifts(shifts, region).sample_observable(links, placements, 0.5, np.random.default_rng(0)).Q
        yield (
            Q,
            torch.autograd.grad(Q.sin().sum(), shifts)[0],
            compute_wilson_loops(links, dims, planes, 2, 3),
            compute_multihit_loops(compute_thin_and_multihit_links(links, dims, 2.0), dims, planes, 2, 3),
            compute_action_moments(links, dims),
        )


THEORIES = pytest.mark.parametrize(("colours", "dims"), [(2, (6, 7, 8)), (3, (4, 5, 3, 4))])


@THEORIES
def test_kernels_and_gradient_match_reference(colours, dims):
    for pair in zip(*iterate_kernel_and_reference_outputs(colours, dims), strict=True):
        assert compute_relative_error(*pair) < 5e-5


@THEORIES
def test_single_lane_kernels_match_reference_and_compile_for_cuda(colours, dims, as_gpu_threads):
    for pair in zip(*iterate_kernel_and_reference_outputs(colours, dims), strict=True):
        assert compute_relative_error(*pair) < 5e-5
    as_gpu_threads.assert_compiled_to_ptx()


@pytest.mark.parametrize("colours", [2, 3])
def test_multihit_links_equal_those_of_temporal_lines(colours):
    field = draw_gauge_field((3, 4, 2, 5), colours, spread=0.3)
    links = compute_thin_and_multihit_links(extract_link_rows(field, torch.zeros(1)), field.dims, 2.0 * colours)
    expected = from_lanes(compute_multihit_links(field.by_site(), field.grid, 2.0 * colours))[:5].flatten(0, 2)
    assert compute_relative_error(unpack_rows(links[:, 7]), expected) < 1e-5


def test_reference_stays_on_model_device():
    model = build_test_shift_fields(dims=(4, 4, 4), loops=["2x2"], field={"kind": "unet"}, decoders={}).to("meta")
    dims = (8, 8, 8)
    links = model.prepare_links(draw_gauge_field(dims, 2))
    placements = Placements(dims, ((0, 1, 2),), torch.zeros(1, 3))
    Q = model.build_contour(Target((2, 2), 1)).sample_observable(links, placements, BETA, np.random.default_rng(0)).Q
    assert {x.device.type for x in (Q, compute_action_moments(links, dims))} == {"meta"}


def test_typical_shift_has_value_of_stored_networks():
    """`TYPICAL_SHIFT` is in no spec, so another value would silently change every stored U-net and decoder."""
    assert TYPICAL_SHIFT == 0.1
