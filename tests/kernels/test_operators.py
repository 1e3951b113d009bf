"""Every operator's kernels and gradient against its float64 definition, with SIMD lanes and with GPU threads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pytest
import torch
from helpers import compute_relative_error, draw_group_elements, draw_lane_field

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.gauge.paths import compute_path_sums
from wilsonzoo.kernels.layers.bilinear import apply_bilinear_kernel
from wilsonzoo.kernels.layers.convolution import apply_convolution_kernel
from wilsonzoo.kernels.layers.hermitian import add_hermitian_parts, compute_packed_reference, expand_traceless
from wilsonzoo.kernels.layers.insertion import insert_fields
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.kernels.layers.norm_clipping import clip_site_norms
from wilsonzoo.kernels.layers.path_insertion import InsertionPath, insert_along_path
from wilsonzoo.kernels.layers.product import multiply_by_line
from wilsonzoo.kernels.layers.selection import select_sites_and_channels
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.kernels.observables.correlation import LoopShape, correlate_operators
from wilsonzoo.lattice.paths import build_clover, build_straight_line, to_path_sum
from wilsonzoo.lattice.smearing import apply_ape_step

INPUT_COUNT = 3
OUTPUT_COUNT = 7
AXIS = 1
R = 2
SITE_SUBSET = torch.tensor([7, 2, 3], dtype=torch.int32)


@dataclass(frozen=True)
class Setting:
    """The size of the test fields, and the dtype of the weights."""

    colours: int
    grid: Grid
    slice_count: int
    dtype: torch.dtype

    @property
    def axis_count(self):
        return len(self.grid.extents)

    @property
    def displacement(self):
        return tuple(R if axis == AXIS else 0 for axis in range(self.axis_count))

    def create_field(self, channel_count, seed, *, unitary=False):
        return draw_lane_field(self.slice_count, self.grid.sites, channel_count, self.colours, seed, unitary=unitary)

    def create_psi(self):
        return self.create_field(INPUT_COUNT, 1)

    def create_links(self):
        return self.create_field(self.axis_count, 2, unitary=True)

    def create_line(self):
        return self.create_field(1, 3, unitary=True)

    def create_weights(self, term_count, output_count=OUTPUT_COUNT):
        return torch.randn(output_count, term_count, dtype=self.dtype, generator=torch.Generator().manual_seed(4))

    def build_loop_shape(self, t_max, **options):
        return LoopShape(
            self.grid, self.displacement, self.slice_count, t_max, imaginary=self.dtype.is_complex, **options
        )


class OperatorCase(NamedTuple):
    """A `function` of float64 `tensors`, of which the first `differentiable_count` have a gradient kernel."""

    function: Callable
    tensors: list
    differentiable_count: int


def build_bilinear_case(setting):
    weights = setting.create_weights(2**2 + INPUT_COUNT + 1)
    return OperatorCase(apply_bilinear_kernel, [setting.create_field(2, 9), setting.create_psi(), weights], 3)


def build_convolution_case(setting, *, has_hops=True, sites=None):
    axes = tuple(reversed(range(setting.axis_count))) if has_hops else ()
    links = setting.create_links()
    line = compute_path_sums(links, grid=setting.grid, sums=(to_path_sum(build_straight_line(AXIS, R)),))
    weights = setting.create_weights((2 * len(axes) + 1) * INPUT_COUNT + 1)
    function = partial(
        apply_convolution_kernel, grid=setting.grid, displacement=setting.displacement, axes=axes, at=sites
    )
    return OperatorCase(function, [setting.create_psi(), weights, links, line], 2)


def build_insertion_case(setting):
    weights = setting.create_weights((R + 1) * INPUT_COUNT + 1)
    tensors = [weights, setting.create_psi(), setting.create_line(), setting.create_links()]
    return OperatorCase(partial(insert_fields, grid=setting.grid, axis=AXIS, r=R), tensors, 2)


def build_path_insertion_case(setting):
    strides = tuple(stride[: setting.axis_count] for stride in ((1, -1, 1), (0, 1, 0)))
    path = InsertionPath(setting.grid, strides, (0, 1, 0), SITE_SUBSET)
    weights = setting.create_weights(4 * INPUT_COUNT).real.contiguous()
    tensors = [weights, compute_packed_reference(setting.create_psi()), setting.create_links()]
    return OperatorCase(partial(insert_along_path, path=path), tensors, 1)


def build_addition_case(setting):
    tensors = [setting.create_psi(), compute_packed_reference(setting.create_field(10, 2))]
    return OperatorCase(partial(add_hermitian_parts, first=1), tensors, 2)


def build_product_case(setting):
    return OperatorCase(multiply_by_line, [setting.create_psi(), setting.create_line()], 1)


def build_mixing_case(setting):
    mask = torch.arange(19)[:, None] % 4 == torch.arange(INPUT_COUNT)  # Some outputs have no term at all.

    def apply_masked_weights(psi, weights):
        return combine_channels(psi, weights * mask.to(weights.device), allowed=mask)

    return OperatorCase(apply_masked_weights, [setting.create_psi(), setting.create_weights(INPUT_COUNT, 19)], 2)


def build_norm_clipping_case(setting):
    psi = setting.create_psi()
    row_norms = from_lanes(psi)[: setting.slice_count].norm(dim=-1)
    limit = round(row_norms.square().mean().sqrt().item(), 2)  # About half of the sites exceed this limit.
    return OperatorCase(partial(clip_site_norms, limit=limit), [psi], 1)


def build_selection_case(setting):
    function = partial(select_sites_and_channels, sites=torch.tensor([3, 0, 3, 7]), channels=torch.tensor([1, 0, 1]))
    return OperatorCase(function, [setting.create_links()[:, :, :, :-1]], 0)


def build_correlation_case(setting, *, by_source=False):
    shape = setting.build_loop_shape(setting.slice_count - 1, by_source=by_source)
    tensors = [setting.create_field(7, 5), setting.create_line()]
    return OperatorCase(partial(correlate_operators, shape=shape), tensors, 0 if by_source else 1)


def build_grouped_correlation_case(setting):
    shape = setting.build_loop_shape(2, groups=(0, 1, 2, 1, 2, 0, 3))
    return OperatorCase(
        partial(correlate_operators, shape=shape), [setting.create_field(7, 5), setting.create_field(2, 8)], 1
    )


def build_path_case(setting, *, finish=None, sites=None):
    sums = (build_clover(1, 0), to_path_sum(()), ((2.0, build_straight_line(0, 7)), (-0.5, ((1, 1), (0, 3)))))
    function = partial(compute_path_sums, grid=setting.grid, sums=sums, finish=finish, at=sites)
    return OperatorCase(function, [setting.create_links()], 0)


def build_expansion_case(setting):
    return OperatorCase(expand_traceless, [compute_packed_reference(setting.create_psi())], 1)


def build_smearing_case(setting):
    shape = (setting.slice_count, setting.grid.sites, setting.axis_count)
    smooth_links = to_lanes(draw_group_elements(shape, setting.colours, 6, spread=0.4))
    return OperatorCase(lambda U: apply_ape_step(U, setting.grid, 0.4), [smooth_links], 0)


SETTINGS = {
    "su3-real": Setting(3, Grid((3, 4, 5)), 19, torch.float64),
    "su3-complex": Setting(3, Grid((4, 3)), 5, torch.complex128),
    "su2-real": Setting(2, Grid((5, 2)), 32, torch.float64),
    "su2-complex": Setting(2, Grid((2, 3, 4)), 16, torch.complex128),
}
DEFAULT_SETTING = SETTINGS["su3-complex"]
CASE_BUILDERS = {
    "bilinear": build_bilinear_case,
    "convolution": build_convolution_case,
    "linear": partial(build_convolution_case, has_hops=False),
    "insertion": build_insertion_case,
    "path-insertion": build_path_insertion_case,
    "hermitian-parts": build_addition_case,
    "product": build_product_case,
    "correlation": build_correlation_case,
    "paths": build_path_case,
    "antihermitian-paths": partial(build_path_case, finish="antihermitian", sites=SITE_SUBSET),
    "traceless-paths": partial(build_path_case, finish="traceless"),
    "traceless-expansion": build_expansion_case,
    "smearing": build_smearing_case,
    "correlation-by-source": partial(build_correlation_case, by_source=True),
    "selection": build_selection_case,
    "mixing": build_mixing_case,
    "grouped-correlation": build_grouped_correlation_case,
    "norm-clipping": build_norm_clipping_case,
    "convolution-site-subset": partial(build_convolution_case, sites=SITE_SUBSET),
}


def to_single_precision(tensor):
    return tensor.detach().to(torch.complex64 if tensor.is_complex() else torch.float32)


def compute_output_and_gradients(case, inputs):
    """Return the output of `case` for `inputs`, followed by the gradients for a fixed random cotangent."""
    variables = [tensor.requires_grad_() for tensor in inputs[: case.differentiable_count]]
    output = case.function(*inputs).cpu()
    if not variables:
        return [output]
    cotangent = torch.randn(output.shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(7))
    return [output, *torch.autograd.grad((output * cotangent).real.sum(), variables)]


def assert_matches_definition(case, device="cpu"):
    expected_tensors = compute_output_and_gradients(case, case.tensors)
    actual_tensors = compute_output_and_gradients(
        case, [to_single_precision(tensor).to(device) for tensor in case.tensors]
    )
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert compute_relative_error(actual.cpu(), expected) < 5e-6


@pytest.mark.parametrize("setting_name", SETTINGS)
@pytest.mark.parametrize("case_name", CASE_BUILDERS)
def test_cpu_kernel_and_gradient_match_definition(case_name, setting_name, threads):
    threads(3)
    assert_matches_definition(CASE_BUILDERS[case_name](SETTINGS[setting_name]))


@pytest.mark.parametrize("case_name", CASE_BUILDERS)
def test_emulated_gpu_kernel_matches_definition_and_compiles_to_ptx(case_name, as_gpu_threads):
    assert_matches_definition(CASE_BUILDERS[case_name](DEFAULT_SETTING))
    as_gpu_threads.assert_compiled_to_ptx()


@pytest.mark.parametrize("setting_name", SETTINGS)
@pytest.mark.parametrize("case_name", CASE_BUILDERS)
def test_gpu_kernel_matches_definition(case_name, setting_name, gpu):
    assert_matches_definition(CASE_BUILDERS[case_name](SETTINGS[setting_name]), gpu)


@pytest.mark.parametrize("case_name", ["bilinear", "convolution", "path-insertion"])
def test_chunked_gpu_layer_matches_definition(case_name, as_gpu_threads):
    as_gpu_threads.get_chunk_bytes = lambda device, total_bytes: 100_000
    assert_matches_definition(CASE_BUILDERS[case_name](DEFAULT_SETTING))


@pytest.mark.filterwarnings("ignore:.*has no kernel on meta")
@pytest.mark.parametrize("case_name", CASE_BUILDERS)
def test_definition_preserves_input_device(case_name):
    case = CASE_BUILDERS[case_name](DEFAULT_SETTING)
    assert case.function(*(to_single_precision(tensor).to("meta") for tensor in case.tensors)).device.type == "meta"


@pytest.mark.filterwarnings("ignore:.*has no kernel for this gradient")
@pytest.mark.parametrize("case_name", ["convolution", "smearing"])
def test_link_gradient_matches_finite_difference(case_name):
    case = CASE_BUILDERS[case_name](Setting(3, Grid((2, 3)), 2, torch.float64))
    assert_matches_definition(case._replace(differentiable_count=len(case.tensors)))
    links = case.tensors[case.differentiable_count]
    direction = torch.randn(links.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(8))

    def compute_loss(step):
        inputs = (tensor + step * direction if tensor is links else tensor for tensor in case.tensors)
        return case.function(*inputs).square().sin().sum()

    derivative = (torch.autograd.grad(compute_loss(0), links)[0] * direction).sum()
    finite_difference = (compute_loss(1e-7) - compute_loss(-1e-7)) / 2e-7
    assert derivative.item() == pytest.approx(finite_difference.item(), rel=1e-5)


def test_operator_accepts_strided_inputs_and_broadcast_gradient():
    tensors = build_bilinear_case(DEFAULT_SETTING).tensors

    def compute_gradient(factors, psi, weights):
        output = apply_bilinear_kernel(factors.requires_grad_().transpose(3, 4), psi, weights.conj())
        return torch.autograd.grad(output.sum(), factors)[0]

    assert (
        compute_relative_error(compute_gradient(*map(to_single_precision, tensors)), compute_gradient(*tensors)) < 5e-6
    )


def test_layer_rejects_wrong_weight_count():
    factors, psi, weights = build_bilinear_case(DEFAULT_SETTING).tensors
    with pytest.raises(ValueError, match="8 terms per output, got 7"):
        apply_bilinear_kernel(*map(to_single_precision, (factors, psi, weights[:, 1:])))


def test_correlation_resolves_nearly_parallel_operators():
    """Float32 products would leave errors of 1e-7 in C, far above its small eigenvalue of 1e-10."""
    grid = Grid((4, 4))
    base, offset = (from_lanes(draw_lane_field(16, grid.sites, 1, 3, seed)) for seed in (1, 2))
    phi = to_lanes(torch.cat([base, base + 1e-5 * offset], 2)).float()
    shape = LoopShape(grid, displacement=(1, 0), slices=16, t_max=0)
    temporal_links = draw_lane_field(16, grid.sites, 1, 3, 3, unitary=True)
    actual = correlate_operators(phi, temporal_links.float(), shape=shape)
    expected = correlate_operators(phi.double(), temporal_links, shape=shape)
    assert compute_relative_error(torch.linalg.eigvalsh(actual)[0, 0], torch.linalg.eigvalsh(expected)[0, 0]) < 1e-3


def compute_max_trace(matrices):
    """Return max Re tr W†M over SU(3): for singular values s, the maximum of Σ s_k cos α_k with Σ α_k = arg det M."""
    s = torch.linalg.svdvals(matrices)
    theta = torch.linalg.det(matrices).angle()
    angles = torch.linspace(-torch.pi / 2, torch.pi / 2, 201, dtype=torch.float64)
    a, b = (grid.flatten() for grid in torch.meshgrid(angles, angles, indexing="ij"))
    return (s[:, :1] * a.cos() + s[:, 1:2] * b.cos() + s[:, 2:] * (theta[:, None] - a - b).cos()).amax(1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_projection_finds_global_maximum(dtype):
    grid = Grid((8, 8))
    field = draw_lane_field(16, grid.sites, 1, 3, 9)
    projection = compute_path_sums(field.to(dtype), grid=grid, sums=(to_path_sum(((0, 0),)),), finish="project")
    W = from_lanes(projection).cdouble().flatten(0, 2)
    M = from_lanes(field).flatten(0, 2)
    assert (W @ W.mH - torch.eye(3)).abs().max() < 1e-5
    assert (torch.linalg.det(W) - 1).abs().max() < 1e-5
    assert ((W.conj() * M).real.sum((1, 2)) - compute_max_trace(M)).min() > -1e-5


def test_su2_reference_smearing_stays_in_group():
    grid = Grid((3, 4, 4))
    precise = draw_lane_field(2, grid.sites, 3, 2, 0, unitary=True)
    single = precise.float()
    for _ in range(120):
        precise, single = (apply_ape_step(links, grid, 0.25) for links in (precise, single))
    assert (torch.linalg.det(from_lanes(precise)) - 1).abs().max() < 1e-12
    assert compute_relative_error(single, precise) < 1e-3
