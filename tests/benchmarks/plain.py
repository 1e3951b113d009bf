"""The network of arXiv:2604.07226 in plain PyTorch, on any device: the baseline that the kernels are timed against.

Fields are complex tensors `[channel, t, z, y, x, row, column]`. The baseline has the optimisations that need no kernel:
it carries ψ = φ S†, computes the transporters once for all layers, and contracts the bilinear layer's weights first.
A layer's weights are wilsonzoo's: one matrix `[output, term]`, with the bias last.
"""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from wilsonzoo.lines.model import Interpolator
from wilsonzoo.schemas.model import ModelConfig

WIDTH = 18
OUTPUT_COUNT = 10
T_MAX = 19


def build_paper_spec(dims, separations):
    kinds = ["convolution"] * 2 + ["bilinear", "convolution"] * 6
    return {
        "kind": "lines",
        "group": "su3",
        "beta": 6.281,
        "dims": list(dims),
        "separations": list(separations),
        "weights": "complex",
        "inputs": {"kind": "plaquettes", "width": WIDTH},
        "layers": [*({"kind": kind, "width": WIDTH} for kind in kinds), {"kind": "linear", "width": OUTPUT_COUNT}],
        "states": 3,
    }


def build_paper_model(dims, separations):
    """Return wilsonzoo's model of the paper. Its layers are the identity plus noise, so that all weights contribute."""
    model = Interpolator(ModelConfig(name="paper", spec=build_paper_spec(dims, separations)))
    generator = torch.Generator().manual_seed(0)
    for name, weights in model.state_dict().items():
        noise = torch.randn(weights.shape, dtype=weights.dtype, generator=generator) / weights[0].numel() ** 0.5
        weights += noise * (0.5 if "inputs" in name else 0.02)
    return model


def extract_links(field, device="cpu"):
    """Return the links of `field` as `[mu, t, z, y, x, row, column]`."""
    return field.links.movedim(-3, 0).to(device, torch.complex64).contiguous()


def shift_field(field, axis, distance=1):
    """Return the value of `field` at `distance` sites further along `axis`."""
    return field.roll(-distance, -3 - axis)


def get_link(U, axis, sign):
    return U[axis] if sign > 0 else shift_field(U[axis], axis, -1).mH


def list_steps(axis):
    """Return the six spatial steps `(axis, sign)`, starting with those along `axis`."""
    return [((axis + k) % 3, sign) for k in range(3) for sign in (1, -1)]


def compute_straight_line(U, axis, r):
    S = U[axis]
    for _ in range(r - 1):
        S = U[axis] @ shift_field(S, axis)
    return S


def compute_transporters(U, S, axis, r):
    """Return `(step, left, right)` for each neighbour: the matrices that multiply its ψ on the left and the right."""
    steps = [(step, get_link(U, *step)) for step in list_steps(axis)]
    return [(step, left, shift_field(S, *step) @ shift_field(left, axis, r).mH @ S.mH) for step, left in steps]


def mix_channels(weights, fields):
    return torch.tensordot(weights, fields, 1)


def scale_identity(weights):
    return weights.reshape(-1, 1, 1, 1, 1, 1, 1) * torch.eye(3, device=weights.device)


def apply_input_layer(U, weight, axis, r):
    """Return ψ from Eq. 8 and the first linear layer."""

    def compute_plaquette(i, j):
        return (
            get_link(U, *i) @ shift_field(get_link(U, *j), *i) @ (get_link(U, *j) @ shift_field(get_link(U, *i), *j)).mH
        )

    pairs = [(i, j) for i in list_steps(axis) for j in list_steps(axis) if i[0] != j[0]]
    forward_plaquettes = torch.stack([compute_plaquette(*pair) for pair in pairs if (axis, -1) not in pair])
    backward_plaquettes = torch.stack([compute_plaquette(*pair) for pair in pairs if (axis, -1) in pair])
    split_sizes = [len(forward_plaquettes)] * (r + 1) + [len(backward_plaquettes), 1]
    *site_weights, backward_weights, bias = weight.split(split_sizes, 1)
    psi = mix_channels(site_weights[r], forward_plaquettes)
    for weights in reversed(site_weights[:r]):
        psi = mix_channels(weights, forward_plaquettes) + U[axis] @ shift_field(psi, axis) @ U[axis].mH
    return psi + mix_channels(backward_weights, backward_plaquettes) + scale_identity(bias)


def apply_convolution(psi, hops, weight):
    """Return Eq. 11, which for empty `hops` is Eq. 9."""
    terms = torch.cat([psi, *(left @ shift_field(psi, *step) @ right for step, left, right in hops)])
    return mix_channels(weight[:, :-1], terms) + scale_identity(weight[:, -1])


def apply_bilinear(psi, weight):
    """Return Eq. 10."""
    products, linear, bias = weight.split([len(psi) ** 2, len(psi), 1], 1)
    right_factors = mix_channels(products.unflatten(1, (len(psi), -1)), psi)
    return torch.einsum("j...ab,ij...bc->i...ac", psi, right_factors) + mix_channels(linear, psi) + scale_identity(bias)


def compute_correlators(phi, U, axis, r, t_max):
    """Return Eq. 21 as `[t, i, j]`. The last product is in double precision, as in wilsonzoo."""
    left_links = U[3].mH
    right_links = shift_field(U[3], axis, r)
    sinks = phi.flatten(1).to(torch.complex128).mH
    matrices = []
    for t in range(t_max + 1):
        matrices.append(phi.flatten(1).to(torch.complex128) @ sinks)
        if t < t_max:
            phi = (left_links @ phi @ right_links).roll(1, 1)
    return torch.stack(matrices) / (len(sinks) / 3)


class PlainNetwork(nn.Module):
    """A copy of one separation's network in a model with plaquette inputs."""

    def __init__(self, model, r):
        super().__init__()
        self.r = r
        self.kinds = [layer.kind for layer in model.spec.layers]
        network = model.operators.get_head(r)
        self.inputs = nn.Parameter(network.inputs.weight.detach().clone())
        self.layers = nn.ParameterList(nn.Parameter(layer.weight.detach().clone()) for layer in network.layers)

    def forward(self, U, axis):
        """Return the operators φ_i along `axis`, as `model.lines` gives them."""
        S = compute_straight_line(U, axis, self.r)
        hops = compute_transporters(U, S, axis, self.r)
        psi = apply_input_layer(U, self.inputs, axis, self.r)
        for kind, weights in zip(self.kinds, self.layers, strict=True):
            if kind == "bilinear":
                psi = apply_bilinear(psi, weights)
            else:
                psi = apply_convolution(psi, hops if kind == "convolution" else [], weights)
        return psi @ S

    def compute_correlators(self, U, t_max, axes=(0, 1, 2), slice_count=None):
        """Return the mean of Eq. 21 over `axes`.

        `slice_count` limits memory: the network runs on that many time slices at once, with gradient checkpointing.
        """

        def compute_lines(axis):
            if slice_count is None:
                return self(U, axis)
            chunks = U.split(slice_count, 1)
            return torch.cat([checkpoint(self, chunk, axis, use_reentrant=False) for chunk in chunks], 1)

        return sum(compute_correlators(compute_lines(axis), U, axis, self.r, t_max) for axis in axes) / len(axes)
