"""Networks that grow during training. The *pending* layers, just before a head's last one, are still the identity."""

import copy

from torch import nn

from wilsonzoo.lines.encoder import Encoder
from wilsonzoo.lines.heads import SeparationHead
from wilsonzoo.lines.layers import EquivariantLinear
from wilsonzoo.lines.model import Interpolator


def list_active_layers(head: SeparationHead, pending_count: int) -> list[nn.Module]:
    """Return the layers of `head` without the `pending_count` layers before the last."""
    layers = list(head.layers)
    return layers[: max(0, len(layers) - 1 - pending_count)] + layers[-1:]


def omit_pending_layers(model: Interpolator, pending_count: int) -> Interpolator:
    """Return a model that shares the weights of `model`, and skips `pending_count` layers of each head."""
    shared_modules = {
        id(module): module for module in model.modules() if isinstance(module, Encoder | EquivariantLinear)
    }
    partial_model = copy.deepcopy(model, shared_modules)
    for head in partial_model.operators.children():
        if isinstance(head, SeparationHead):
            head.layers = nn.ModuleList(list_active_layers(head, pending_count))
    return partial_model
