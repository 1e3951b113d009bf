"""Communication between the ranks of a data-parallel training. In a single process these functions do nothing."""

from collections.abc import Sequence

import torch
from torch import Tensor, distributed

from wilsonzoo.runtime.distributed import get_process_count


def all_reduce_tensors(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Sum `tensors`, which have one dtype, over the ranks in place with a single all-reduce, and return them."""
    if get_process_count() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))
    return tensors


def broadcast_weights(model: torch.nn.Module) -> None:
    """Copy the weights of rank 0 to all ranks. Ranks on different hardware round differently, and would diverge."""
    if get_process_count() > 1:
        for tensor in model.state_dict().values():
            distributed.broadcast(tensor, 0)


def wait_for_ranks() -> None:
    if get_process_count() > 1:
        distributed.all_reduce(torch.zeros(1))
