"""For any shifts, gauge and coupling, the means are unbiased or the input is rejected."""

import numpy as np
import pytest
import torch
from helpers import (
    apply_open_boundary,
    build_test_shift_fields,
    compute_mean_and_error,
    draw_gauge_field,
    generate_wilson_fields,
)
from reference.lattice import compute_gauge_transform, compute_reference_wilson_loop, compute_transporter
from reference.wilson_loops import SU2_LOOPS

import wilsonzoo
from wilsonzoo import GaugeField, InputError, Run
from wilsonzoo.lattice.action_moments import compute_action_moments
from wilsonzoo.lattice.placed_paths import extract_link_rows
from wilsonzoo.shifts.action import estimate_beta, find_schwinger_dyson_mismatch

PLANES = (0, 1), (1, 2), (2, 0)
WINDOW_MODEL = "shifts-su2-3d-b3.75"
PAPER_MODEL = "shifts-su2-3d-b3.75-paper"
TUBE = {"tree": {"along_loop": True, "order": ["xy", "z"], "growth": "two-sided"}, "window": {"plane": 1, "normal": 1}}


@pytest.fixture(scope="module")
def fields():
    return generate_wilson_fields((16, 16, 16), 60, seed=2)


def measure_loops(model, fields, **options):
    return wilsonzoo.analyze(wilsonzoo.apply(model, fields, **options))


def assert_unbiased(run, max_error):
    """Assert that the deformed and multihit means of `run` equal the plain one, with errors below `max_error`."""
    moments = run.stacked("moments")
    mean, error = compute_mean_and_error(moments[..., 1:3] - moments[..., :1])
    assert (mean.abs() < 3.5 * error).all()
    assert (error < max_error).all()


def test_plain_deformed_and_multihit_means_match_reference_code(fields):
    result = measure_loops(WINDOW_MODEL, fields, loops="2x2,3x3,3x4,4x4")
    for loop in result.loops:
        value, uncertainty = SU2_LOOPS[loop.r, loop.t]
        for mean in (loop.plain, loop.deformed, loop.multihit):
            assert abs(mean.value - value) < 3 * np.hypot(mean.error, uncertainty) < 0.003
        assert all(loop.resolved.values())
    assert result.loop(4, 4).variance_ratio_multihit.value == pytest.approx(24, rel=0.1)


@pytest.mark.parametrize("dims", [(4, 5, 2), (4, 5, 6)])
def test_random_shifts_are_unbiased_on_minimal_lattice(dims):
    model = build_test_shift_fields(0.06, dims=(4, 5, 6), loops=["1x1", "1x2", "2x3"], **TUBE)
    assert_unbiased(wilsonzoo.apply(model, generate_wilson_fields(dims, 400)), 0.015)


def test_random_shifts_and_multihit_are_unbiased_on_loops_that_nearly_wrap():
    model = build_test_shift_fields(0.02, dims=(4, 4, 4), loops=["1x3", "2x3", "3x3"])
    assert_unbiased(wilsonzoo.apply(model, generate_wilson_fields((4, 4, 4), 600, beta=6)), 0.01)


def fix_abelian_gauge(field):
    """Return `field` in the gauge that diagonalises a plaquette at each site, which is far from a random frame."""
    P = compute_transporter(field.links.cdouble(), [(0, 1), (1, 1), (0, -1), (1, -1)])
    g = torch.linalg.eigh((P - P.mH) / 2j).eigenvectors.mH
    return compute_gauge_transform(GaugeField(field.links.cdouble()), g / torch.linalg.det(g).sqrt()[..., None, None])


def test_gauge_fixed_input_is_unbiased(fields):
    assert_unbiased(
        wilsonzoo.apply(WINDOW_MODEL, map(fix_abelian_gauge, fields[:20]), loops="1x1,2x2", wilson_beta=3.75), 0.002
    )


def test_action_uses_ensemble_coupling():
    run = wilsonzoo.apply(WINDOW_MODEL, generate_wilson_fields((12, 12, 12), 60, beta=3.0), loops="1x1,2x2")
    assert_unbiased(run, 0.002)
    assert "trained at β = 3.75" in wilsonzoo.analyze(run).notes[-1]


def test_plain_loop_averages_origins_and_planes():
    field = generate_wilson_fields((8, 9, 10), 1)[0]
    planes = [(mu, nu) for mu in range(3) for nu in range(3) if mu != nu]
    loop = measure_loops(WINDOW_MODEL, field, loops=[(3, 2)]).loops[0]
    assert (loop.r, loop.t, loop.plain.error, loop.resolved["plain"], loop.cost.best) == (3, 2, None, False, None)
    assert loop.plain.value == pytest.approx(
        np.mean([compute_reference_wilson_loop(field.links, 3, 2, *p) for p in planes]), abs=1e-6
    )


def test_bundled_models_reduce_variance(fields):
    window, paper = (
        measure_loops(name, fields[:10], loops="8x8", frames=2).loops[0] for name in (WINDOW_MODEL, PAPER_MODEL)
    )
    assert window.variance_ratio_multihit.value > window.variance_ratio_all_frames.value
    assert window.variance_ratio_all_frames.value > 1.2 * window.variance_ratio.value > 1.2 * 100
    assert paper.variance_ratio.value > 0.85 * 13.5
    assert not any([*window.resolved.values(), window.tail.heavy, paper.tail.heavy])


def test_large_shifts_set_heavy_tail_flag(fields):
    result = measure_loops(build_test_shift_fields(0.4, dims=(8, 8, 8), loops=["3x3"], **TUBE), fields[:3])
    assert result.loops[0].tail.heavy
    assert "unreliable" in result.notes[0]


def test_results_are_independent_of_resumption_loop_list_and_thread_count(fields, tmp_path, threads):
    threads(3)
    expected = measure_loops(WINDOW_MODEL, fields[:4], loops="2x2,4x5", stride=3).to_dict()["loops"]
    threads(1)
    wilsonzoo.apply(WINDOW_MODEL, fields[:2], tmp_path, loops="4x5", stride=3)
    wilsonzoo.apply(WINDOW_MODEL, fields[:4], tmp_path, loops="4x5", stride=3)
    assert wilsonzoo.analyze(tmp_path).to_dict()["loops"] == expected[1:]
    assert expected[1]["tail"]["samples"] == 4 * 6 * 6**3


def strip_metadata(fields):
    return [GaugeField(field.links) for field in fields]


@pytest.mark.parametrize(
    ("wilson_beta", "message"),
    [(None, "give `wilson_beta=`"), (3.7, r"suggest β = 3\.7[45]\d*\(\d+\), not β = 3\.7;"), (6, r"suggest β = 3\.7")],
)
def test_apply_rejects_missing_or_wrong_coupling_before_writing(fields, tmp_path, wilson_beta, message):
    with pytest.raises(InputError, match=message):
        wilsonzoo.apply(WINDOW_MODEL, strip_metadata(fields), tmp_path / "run", loops="2x2", wilson_beta=wilson_beta)
    assert not (tmp_path / "run").exists()


def test_apply_rejects_only_configuration_with_wrong_coupling(fields, tmp_path):
    mixed_fields = strip_metadata([*fields[:3], *generate_wilson_fields((16, 16, 16), 1, beta=3.0)])
    with pytest.raises(InputError, match=r"field 3: the links suggest β = (3\.0|2\.9)"):
        wilsonzoo.apply(WINDOW_MODEL, mixed_fields, tmp_path, loops="2x2", wilson_beta=3.75)
    assert len(Run.open(tmp_path).records) == 3


@pytest.mark.parametrize(
    ("colours", "dims", "beta"),
    [
        (2, (8,) * 3, 1.0),
        (2, (8,) * 3, 3.75),
        (2, (8,) * 3, 10.0),
        (2, (4,) * 4, 2.5),
        (3, (4,) * 4, 2.0),
        (3, (4,) * 4, 6.0),
    ],
)
def test_action_test_accepts_wilson_action_and_estimates_beta(colours, dims, beta):
    fields = generate_wilson_fields(dims, 200, beta, seed=3, group=f"su{colours}")
    moments = np.array([compute_action_moments(extract_link_rows(field, torch.zeros(1)), dims) for field in fields])
    pulls = [(estimate.value - beta) / estimate.error for estimate in (estimate_beta(m, colours) for m in moments)]
    assert 0.75 < np.std(pulls) < 1.15
    assert not any(find_schwinger_dyson_mismatch(m, beta, colours) for m in (*moments, moments.sum(0)))


def compute_loop_traces(U, mu, nu, length=1):
    return compute_transporter(U, [(mu, 1)] * length + [(nu, 1)] + [(mu, -1)] * length + [(nu, -1)])[..., 0, 0].real


def run_hybrid_monte_carlo(field, extra_action_term, trajectory_count=5, step_count=6):
    """Evolve `field` with `extra_action_term` added to −S. The omitted accept step has a far smaller effect."""
    U = field.links
    generator = torch.Generator().manual_seed(0)
    step_size = 0.4 / step_count
    generators = 1j * torch.tensor([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

    def linearize_exponential(x):
        return torch.eye(2) + torch.tensordot(x.cfloat(), generators, 1)

    def compute_force():
        x = torch.zeros(*U.shape[:-2], 3, requires_grad=True)
        V = linearize_exponential(x) @ U
        return torch.autograd.grad(
            sum(3.75 * compute_loop_traces(V, *p).sum() + extra_action_term(V, *p).sum() for p in PLANES), x
        )[0]

    for _ in range(trajectory_count):
        momenta = torch.randn(*U.shape[:-2], 3, generator=generator)
        for step in range(step_count):
            momenta += compute_force() * step_size * (1 if step else 0.5)
            angle = step_size * momenta.norm(dim=-1, keepdim=True)
            U = linearize_exponential(step_size * momenta * angle.tan() / angle) * angle.cos()[..., None] @ U
    return GaugeField(U)


@pytest.mark.parametrize(
    "extra_action_term",
    [
        None,
        lambda U, mu, nu: -0.25 * (compute_loop_traces(U, mu, nu, 2) + compute_loop_traces(U, nu, mu, 2)),
        lambda U, mu, nu: 3 * compute_loop_traces(U, mu, nu) ** 2 - 3 * compute_loop_traces(U, mu, nu),
        lambda U, mu, nu: compute_loop_traces(U, mu, nu) if mu == 0 else torch.zeros(()),
    ],
    ids=["wilson", "rectangles", "adjoint", "anisotropic"],
)
def test_apply_rejects_non_wilson_actions(fields, extra_action_term):
    field = run_hybrid_monte_carlo(fields[0], extra_action_term or (lambda *_: torch.zeros(())))
    moments = compute_action_moments(extract_link_rows(field, torch.zeros(1)), field.dims).numpy()
    if extra_action_term is None:
        assert find_schwinger_dyson_mismatch(moments, 3.75, 2) is None
        return
    fitted_beta = estimate_beta(moments, 2).value
    assert "not Wilson's" in find_schwinger_dyson_mismatch(moments, fitted_beta, 2)
    # `apply` detects an anisotropy from the plaquettes, before it tests the action.
    with pytest.raises(InputError, match=r"not Wilson's|is anisotropic"):
        wilsonzoo.apply(WINDOW_MODEL, field, loops="2x2", wilson_beta=fitted_beta)


@pytest.mark.parametrize(
    ("model", "field", "options", "message"),
    [
        (WINDOW_MODEL, ((11, 11, 12), 2), {"loops": "8x8"}, "too small for the window, which needs 12x12x6"),
        (WINDOW_MODEL, ((4, 4, 4), 2), {}, "too small"),
        (PAPER_MODEL, ((8, 8, 8), 2), {"loops": "3x3"}, "no field for the loop 3x3"),
        (WINDOW_MODEL, ((8, 8, 8), 2), {"loops": "4by4"}, "not a loop such as"),
        (WINDOW_MODEL, ((8, 8, 8), 2), {"stride": 0}, "strides"),
        (WINDOW_MODEL, ((8, 8, 8), 2), {"r": 2}, "takes no `r=`"),
        (WINDOW_MODEL, ((6, 6, 6, 6), 2), {}, "in 3 dimensions"),
        (WINDOW_MODEL, ((6, 6, 6), 3), {}, r"the field is SU\(3\)"),
        (PAPER_MODEL, ((9, 9, 9), 2), {}, "exactly 8x8x8 or 16x16x16 or 32x32x32"),
        ("ape", ((4, 4, 4), 2), {"loops": "2x2"}, "takes no `loops=`"),
    ],
)
def test_apply_rejects_incompatible_field_or_options(model, field, options, message):
    with pytest.raises(InputError, match=message):
        wilsonzoo.apply(model, draw_gauge_field(*field), wilson_beta=3.75, **options)


def test_apply_rejects_open_boundary_and_unit_links(fields):
    with pytest.raises(InputError, match="periodic"):
        wilsonzoo.apply(WINDOW_MODEL, apply_open_boundary(fields[0]), wilson_beta=3.75)
    with pytest.raises(InputError, match="own action"):
        wilsonzoo.apply(WINDOW_MODEL, draw_gauge_field((8, 8, 8), 2, spread=0), wilson_beta=3.75)
