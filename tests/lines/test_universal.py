"""A universal interpolator: its symmetries, its calibration and its selection of channels."""

import pytest
import torch
from channel_characters import assert_characters
from helpers import (
    apply_open_boundary,
    build_test_interpolator,
    compute_relative_error,
    draw_gauge_field,
    draw_group_elements,
)
from pydantic import ValidationError
from reference.lattice import compute_gauge_transform, shift_matrices
from universal_models import UNIVERSAL_SPEC, build_universal_model

import wilsonzoo
from wilsonzoo.errors import InputError
from wilsonzoo.lines.universal import line_batches
from wilsonzoo.schemas.channels import CHANNELS


@pytest.fixture(scope="module")
def field():
    return draw_gauge_field((4, 5, 6, 3), 3, spread=0.3)


@pytest.fixture(scope="module")
def model(field):
    """At this spacing the long hop has two links."""
    return build_universal_model().calibrate(field, spacing=0.07, channels="all")


@pytest.mark.parametrize(("r", "axis"), [(1, 0), (2, 1), (2, 2)])
def test_outputs_have_channel_characters(model, r, axis):
    assert set(model.channels) == set(CHANNELS)
    assert_characters(model, r, axis)


def test_bundled_model_has_channel_characters():
    field = draw_gauge_field((4, 4, 4, 2), 3, spread=0.25)
    assert_characters(wilsonzoo.load("lines-su3").calibrate(field, spacing=0.17, channels="all"), 2, 1)


@pytest.mark.parametrize("colours", [2, 3])
def test_operators_and_calibration_are_gauge_covariant(colours):
    field = draw_gauge_field((4, 5, 6, 3), colours, spread=0.3)
    g = draw_group_elements(field.dims[::-1], colours, 1)
    transformed = compute_gauge_transform(field, g)
    model = build_universal_model(group=f"su{colours}")
    expected = g @ model.calibrate(field, spacing=0.1).lines(field, 2, 1).cdouble() @ shift_matrices(g, 1, 2).mH
    actual = model.calibrate(transformed, spacing=0.1).lines(transformed, 2, 1)
    assert compute_relative_error(actual, expected) < 2e-4


def test_all_axes_have_same_operators(model, field):
    """The field with x → y → z → x has the same lines, one axis further."""
    rotated = wilsonzoo.GaugeField(field.links.permute(0, 2, 3, 1, 4, 5, 6)[..., [2, 0, 1, 3], :, :].contiguous())
    for axis in range(3):
        actual = model.lines(rotated, 2, (axis + 1) % 3).permute(0, 1, 4, 2, 3, 5, 6)
        assert compute_relative_error(actual, model.lines(field, 2, axis)) < 1e-4


@pytest.mark.parametrize(("colours", "emulates_gpu"), [(3, False), (2, False), (3, True)])
def test_kernels_match_float64_reference(colours, emulates_gpu, request):
    if emulates_gpu:
        request.getfixturevalue("as_gpu_threads")
    field = draw_gauge_field((4, 5, 6, 3), colours, spread=0.3)
    results = []
    for dtype in (torch.float32, torch.float64):
        model = (
            build_universal_model(group=f"su{colours}").calibrate(field, spacing=0.07).to(dtype).requires_grad_(True)
        )
        C = torch.stack(list(model.correlators(field, [2, "1:1:1", "2:1"], 1).values()))
        (C * torch.arange(C.shape[-1])).sum().backward()
        results.append([C, *(weights.grad for weights in model.parameters())])
    for actual, expected in zip(*results, strict=True):
        assert compute_relative_error(actual, expected) < 2e-4


def assert_inference_matches_float64_reference(colours, device="cpu", **changes):
    field = draw_gauge_field((6, 7, 8, 11), colours, spread=0.3)
    model = build_universal_model(group=f"su{colours}", **changes).calibrate(field, spacing=0.07, channels="all")
    actual = model.to(device).correlators(field, [1, 3], 4)
    for r, expected in model.cpu().double().correlators(field, [1, 3], 4).items():
        assert compute_relative_error(actual[r].cpu(), expected) < 2e-6


@pytest.mark.parametrize("colours", [2, 3])
def test_inference_matches_float64_reference(colours, threads):
    threads(3)
    assert_inference_matches_float64_reference(colours)


def test_inference_with_thin_line_matches_float64_reference():
    assert_inference_matches_float64_reference(3, inputs=UNIVERSAL_SPEC["inputs"] | {"lines": (0,)})


def test_emulated_gpu_inference_matches_float64_reference(as_gpu_threads):
    assert_inference_matches_float64_reference(3)
    as_gpu_threads.assert_compiled_to_ptx()


def test_gpu_inference_matches_float64_reference(gpu):
    assert_inference_matches_float64_reference(3, gpu)


def test_inference_uses_present_weights(field):
    model = build_universal_model().calibrate(field, spacing=0.1)
    previous = model.correlators(field, [2], 1)[2]
    model.operators.network.head.insertion.weight.data *= 2
    assert compute_relative_error(model.correlators(field, [2], 1)[2], previous) > 1e-2


@pytest.mark.parametrize("boundary", ["periodic", "open"])
def test_slabs_and_line_batches_give_same_correlators(boundary, monkeypatch):
    """The slabs have two or three planes, and the second convolution keeps four."""
    inputs = UNIVERSAL_SPEC["inputs"]
    trunk = [inputs["trunk"][0], inputs["trunk"][0] | {"kind": "convolution"}, *inputs["trunk"][1:]]
    field = draw_gauge_field((29, 26, 4, 3), 3, spread=0.3)
    field = apply_open_boundary(field) if boundary == "open" else field
    model = build_universal_model(inputs=inputs | {"trunk": trunk}).calibrate(field, spacing=0.07)
    expected = model.correlators(field, [1, 2], 1)
    monkeypatch.setattr(line_batches, "_BATCH_BYTES_PER_THREAD", 2**20)
    assert min(len(slabs) for plan in model.plan_passes(field, 1e-6) for slabs in plan.slabs_by_axis.values()) > 8
    for r, actual in model.correlators(field, [1, 2], 1, memory=1e-6).items():
        assert compute_relative_error(actual, expected[r]) < 1e-7


@pytest.mark.parametrize("channels", ["Sigma_g+", "Delta_u', Pi_u", ["Sigma_u-"]])
def test_selected_channels_equal_their_blocks_of_all_channels(model, field, channels):
    selected = model.select_channels(channels)
    actual = selected.correlators(field, [2], 1)[2]
    expected = model.correlators(field, [2], 1)[2]
    assert len(selected.spec.blocks) == str(channels).count("_")
    for channel, block in selected.spec.blocks.items():
        expected_block = model.spec.blocks[channel]
        assert compute_relative_error(actual[:, block, block], expected[:, expected_block, expected_block]) < 1e-5


def test_iterate_lines_equals_lines(model, field):
    results = list(model.iterate_lines(field))
    assert [(r, axis) for r, axis, _ in results] == [(r, axis) for axis in range(3) for r in (1, 2)]
    for r, axis, operators in results:
        assert torch.equal(operators, model.lines(field, r, axis))


def test_uncalibrated_model_has_no_operators(field):
    with pytest.raises(InputError, match="not calibrated"):
        build_universal_model().lines(field, 1)


def test_calibration_is_frozen_and_leaves_model_unchanged(model, field):
    calibration = model.spec.universal.calibration
    model.lines(draw_gauge_field((4, 4, 4, 2), 3, seed=4), 1)
    model.calibrate(field, spacing=0.15)
    assert model.spec.universal.calibration == calibration


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spacing": 0.3}, r"test is trained for 0\.06 to 0\.17 fm, but `spacing=0\.3` was stated: use .*`ape`"),
        ({"spacing": float("nan")}, "`spacing=nan` was stated"),
        ({"spacing": 0.1, "channels": "Pi"}, "unknown channel 'Pi'"),
        ({"spacing": 0.1, "channels": []}, "unknown channel ''"),
    ],
)
def test_calibrate_rejects_invalid_options(field, options, message):
    with pytest.raises(InputError, match=message):
        build_universal_model().calibrate(field, **options)


def test_calibrate_rejects_smooth_field():
    with pytest.raises(InputError, match=r"the links suggest less than 0\.054 fm"):
        build_universal_model().calibrate(draw_gauge_field((4, 4, 4, 2), 3, spread=0.01))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"beta": 6.0}, "take no `beta`"), ({"layers": []}, "exactly one layer"), ({"group": None}, "needs group")],
)
def test_spec_rejects_inconsistent_keys(change, message):
    with pytest.raises(ValidationError, match=message):
        build_test_interpolator(**UNIVERSAL_SPEC | change)


def test_gpu_threads_match_cpu_kernels(model, field, request):
    expected = model.correlators(field, [2], 1)[2]
    backend = request.getfixturevalue("as_gpu_threads")
    assert compute_relative_error(model.correlators(field, [2], 1)[2], expected) < 1e-5
    backend.assert_compiled_to_ptx()
