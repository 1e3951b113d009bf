"""The initial weights of an interpolator: those of a parent model, or the straight line with noise."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn

from wilsonzoo.kernels.layers.mixing import compute_channel_overlaps
from wilsonzoo.lines.encoder import Trunk
from wilsonzoo.lines.heads import InputLayer
from wilsonzoo.lines.layers import Bilinear, EquivariantLinear
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.lines.network import Networks
from wilsonzoo.symmetry.projector import EquivariantProjector
from wilsonzoo.trainers.lines.growth import list_active_layers
from wilsonzoo.trainers.lines.patches import TrainingPatch

WHITENING_PATCH_COUNT = 4
WHITENING_SITE_COUNT = 2**15
_WHITENING_EPSILON = 1e-4
_NOISE_SCALE = 0.01


@torch.no_grad()
def initialize_weights(
    model: Interpolator, patches: Iterable[TrainingPatch], seed: int, parent: Interpolator | None, pending_count: int
) -> None:
    """Copy each head from the nearest separation of `parent`, or without one make its first output the straight line.

    The whitening of a trunk is fitted on `patches`. `pending_count` layers of each head stay the exact identity.
    """
    networks = model.operators
    assert isinstance(networks, Networks)
    generator = torch.Generator().manual_seed(seed)
    if parent is None:
        _initialize_straight_lines(networks, pending_count, generator)
    else:
        assert isinstance(parent.operators, Networks)
        _copy_parent_weights(networks, parent.operators, generator)
    smearing = model.spec.inputs.model_dump(exclude={"trunk"})
    inherits_whitening = parent is not None and parent.spec.inputs.model_dump(exclude={"trunk"}) == smearing
    if isinstance(trunk := networks.insertions, Trunk) and not inherits_whitening:
        trunk.whitening.copy_(compute_whitening(_compute_gram_matrix(trunk, patches)))


def _add_noise(layer: EquivariantLinear, row_norm: Tensor | float, generator: torch.Generator) -> None:
    """Add equivariant Gaussian noise of norm `row_norm` to each row of the weights of `layer`."""
    noise = torch.randn(layer.weight.shape, dtype=layer.weight.dtype, generator=generator)
    noise = layer.projector(noise.to(layer.weight.device))
    layer.weight.add_(nn.functional.normalize(noise, dim=1) * row_norm)


def _copy_parent_weights(networks: Networks, parent: Networks, generator: torch.Generator) -> None:
    for layer in networks.modules():  # The new fields and factors of a layer that `parent` lacks stay random.
        if isinstance(layer, EquivariantLinear):
            _add_noise(layer, ~layer.weight.any(1, keepdim=True), generator)
    networks.insertions.load_state_dict(parent.insertions.state_dict(), strict=False)
    for r, head in zip(networks.separations, networks.heads, strict=True):
        nearest = min(parent.separations, key=lambda candidate: (abs(candidate - r), -candidate))
        parent_head = parent.get_head(nearest)
        head.layers.load_state_dict(parent_head.layers.state_dict(), strict=False)
        head.inputs.weight.copy_(_stretch_input_weights(parent_head.inputs, nearest, r))


def _initialize_straight_lines(networks: Networks, pending_count: int, generator: torch.Generator) -> None:
    add_noise = partial(_add_noise, generator=generator)
    hidden_layers: list[nn.Module] = []
    if isinstance(trunk := networks.insertions, Trunk):
        add_noise(trunk.first, 1)
        hidden_layers += trunk.layers
    for head in networks.heads:
        add_noise(head.inputs, 1)
        head.inputs.weight[0] *= _NOISE_SCALE
        head.inputs.weight[0, -1] = 1
        hidden_layers += list_active_layers(head, pending_count)
    for layer in hidden_layers:
        assert isinstance(layer, EquivariantLinear)
        # An output without an input of the same label is random.
        is_empty = ~layer.weight.any(1, keepdim=True)
        add_noise(layer, torch.where(is_empty, 1.0, 0.0) + _NOISE_SCALE)
        if isinstance(layer, Bilinear) and layer.factors:
            add_noise(layer.factors, 1)


def _stretch_input_weights(layer: InputLayer, parent_r: int, r: int) -> Tensor:
    """Return the weights of `layer`, whose line has `parent_r` steps, for a line of `r` steps.

    The insertions keep their distance from the nearer end of the line. A longer line repeats the middle ones.
    """
    middle = parent_r // 2
    positions = [min(k, middle) if 2 * k <= r else max(k + parent_r - r, middle) for k in range(r + 1)]
    line_weights, start_weights = layer.project_weights().tensor_split([-layer.start_path_count], 1)
    return torch.cat([torch.unflatten(line_weights, 1, (parent_r + 1, -1))[:, positions].flatten(1), start_weights], 1)


def compute_whitening(gram: Tensor) -> Tensor:
    """Return the matrix whose rows combine fields with the Gram matrix `gram` into orthonormal ones.

    Each combination is as close as possible to its original field, and so transforms as that field does.
    Combinations that are nearly redundant stay small.
    """
    scale = gram.diagonal().clamp(min=1e-12).rsqrt()
    values, vectors = torch.linalg.eigh(scale[:, None] * gram * scale)
    rows: Tensor = (vectors * (values.clamp(min=0) + _WHITENING_EPSILON).rsqrt()) @ vectors.T * scale
    return rows


def _compute_gram_matrix(trunk: Trunk, patches: Iterable[TrainingPatch]) -> Tensor:
    """Return ⟨Re tr F_i F_j†⟩ / Nc of the gluon fields F on `patches`. The fields are zero on the padding."""
    all_pairs = torch.ones(trunk.whitening.shape, dtype=torch.bool)
    matrices = []
    for patch in patches:
        region = patch.region
        chunks = (
            chunk[0] for block in region.blocks for chunk in trunk.iterate_gluon_fields(region.axis, block, region.slab)
        )
        total = torch.stack(
            [compute_channel_overlaps(chunk, chunk, torch.float32, all_pairs).double() for chunk in chunks]
        ).sum(0)
        colours = region.blocks[0].thin.shape[-1]
        matrices.append(total / (region.slice_count * region.slab.grid.sites * colours))
    gram = torch.stack(matrices).mean(0)
    representation = trunk.loop_representation
    if representation is None:
        return gram
    symmetric_gram: Tensor = EquivariantProjector(representation, representation).to(gram.device)(gram)
    return symmetric_gram
