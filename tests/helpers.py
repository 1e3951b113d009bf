"""Builders of random inputs and small models. The reference physics is in `reference`."""

from itertools import islice

import torch

from wilsonzoo import ChainSpec, MarkovChain
from wilsonzoo.formats import write_nersc
from wilsonzoo.kernels.layout import to_lanes
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.shifts.model import ShiftFields
from wilsonzoo.workflows import demo

TRUNK = [
    {"kind": "linear", "width": 3},
    {"kind": "convolution", "width": 3},
    {"kind": "bilinear", "width": 2, "factors": 2},
]


def draw_group_elements(shape, colours, seed, spread=10.0):
    """Return random SU(Nc) matrices `[*shape, row, col]`. A small `spread` keeps them near the unit matrix."""
    generator = torch.Generator().manual_seed(seed)
    matrices = torch.randn(*shape, colours, colours, dtype=torch.complex128, generator=generator)
    antihermitian = (matrices - matrices.mH) / 2
    trace_part = torch.eye(colours) * antihermitian.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
    return torch.linalg.matrix_exp(spread * (antihermitian - trace_part))


def draw_gauge_field(dims, colours, seed=0, spread=0.6):
    """Return a `GaugeField` of extents `dims`, with independent links from `draw_group_elements`."""
    return GaugeField(draw_group_elements((*dims[::-1], len(dims)), colours, seed, spread))


def draw_lane_field(slice_count, site_count, channel_count, colours, seed, *, unitary=False):
    """Return a float64 lane field of Gaussian matrices, or with `unitary` of SU(Nc) matrices."""
    shape = slice_count, site_count, channel_count
    if unitary:
        return to_lanes(draw_group_elements(shape, colours, seed))
    generator = torch.Generator().manual_seed(seed)
    return to_lanes(torch.randn(*shape, colours, colours, dtype=torch.complex128, generator=generator))


def randomize_weights(model, seed):
    """Return `model` with random weights, scaled so that its outputs are of order one."""
    generator = torch.Generator().manual_seed(seed)
    for tensor in model.state_dict().values():
        term_count = tensor[0].numel()
        tensor.copy_(torch.randn(tensor.shape, dtype=tensor.dtype, generator=generator) / term_count**0.5)
    return model


def compute_relative_error(actual, expected):
    """Return max |`actual` − `expected`| / max |`expected`|."""
    return float((actual.detach() - expected.detach()).abs().max() / expected.detach().abs().max())


def build_test_interpolator(**spec):
    return Interpolator(ModelConfig(name="test", spec={"kind": "lines", **spec}))


def build_ape_model(steps, staple_weight=0.4, **options):
    return build_test_interpolator(inputs={"kind": "ape", "steps": steps, "staple_weight": staple_weight, **options})


def compute_mean_and_error(samples, blocks=20):
    """Return the mean of `samples` along axis 0, and its standard error from the means of `blocks` blocks."""
    means = torch.tensor(samples, dtype=torch.float64).unflatten(0, (blocks, -1)).mean(1)
    return means.mean(0), means.std(0) / blocks**0.5


def apply_open_boundary(field):
    """Return `field` with an open boundary as openQCD stores it: the temporal links of the last slice are zero."""
    links = field.links.clone()
    links[-1, ..., -1, :, :] = 0
    return GaugeField(links)


def write_field(path, field):
    path.parent.mkdir(exist_ok=True)
    write_nersc(path, field.links.numpy(), plaquette=field.plaquette, link_trace=field.averages.link_trace, header={})


def generate_wilson_fields(dims, count, beta=3.75, seed=1, group="su2"):
    """Return `count` thermalised configurations of the Wilson action at `beta`."""
    spec = ChainSpec(group=group, dims=dims, beta=beta, seed=seed, thermalisation=40, separation=2, overrelaxation=1)
    return list(islice(MarkovChain(spec), count))


def build_test_shift_fields(size=0.0, **spec):
    """Return a frozen model of shift fields whose weights are Gaussian with the standard deviation `size`."""
    model = ShiftFields(ModelConfig(name="test", spec={"kind": "shifts", "beta": 3.75, **spec})).requires_grad_(False)
    for weights in model.parameters():
        weights.copy_(size * torch.randn(weights.shape, generator=torch.Generator().manual_seed(0)))
    return model


def shrink_demo(monkeypatch):
    monkeypatch.setattr(
        demo, "DEMO_CHAIN", demo.DEMO_CHAIN.model_copy(update={"dims": (6, 6, 6, 8), "thermalisation": 10})
    )
    monkeypatch.setattr(demo, "SEPARATIONS", [2])
    monkeypatch.setattr(demo, "DEMO_CONFIGURATION_COUNT", 10)


def create_interrupting_progress(step):
    """Return a progress callback that raises `KeyboardInterrupt` after `step` steps."""

    def report_progress(completed_count, total, text):
        if completed_count == step:
            raise KeyboardInterrupt

    return report_progress
