"""Block sparsity of weight matrices `[output, term]`. With quantum numbers, only a quarter of the weights is nonzero.

A *group* is a list of outputs together with the terms for which any of them has a nonzero weight. The CPU kernels
treat each group as a dense matrix, and skip all other weights.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.tracing import Value, serial_range
from wilsonzoo.kernels.compiler.views import ScalarArray

_MAX_FILL_RATIO = 1.25
"""An output joins a group only if the group then has at most this multiple of the output's nonzero terms."""


class WeightGroup(NamedTuple):
    """One row of a group table, as a kernel reads it."""

    output_count: Value
    outputs: ScalarArray
    term_count: Value
    terms: ScalarArray


def iterate_groups(group_table: ScalarArray) -> Iterator[WeightGroup]:
    """Emit a loop over the groups of `group_table`, a result of `get_group_table`."""
    for index in serial_range(group_table.shape[0]):
        row = group_table.get_view(index)
        yield WeightGroup(row[0], row.get_view_from(2), row[1], row.get_view_from(row[0] + 2))


def get_group_table(weights: Tensor) -> Tensor:
    """Return the groups of the nonzero entries of `weights` `[output, term]`, which is on the CPU.

    Each row holds the output count, the term count, the output indices and the term indices of one group.
    """
    return _build_group_table((weights.detach().resolve_conj().numpy() != 0).tobytes(), len(weights))


def get_gradient_mask(weights: Tensor, allowed: Tensor | None) -> Tensor:
    """Return the mask of the `weights` that need a gradient: all of them, unless `allowed` is specified.

    A layer's `allowed` masks the weights that its symmetry does not constrain to zero.
    """
    return torch.ones(weights.shape, dtype=torch.bool) if allowed is None else allowed


@lru_cache(maxsize=256)
def _build_group_table(mask_bytes: bytes, output_count: int) -> Tensor:
    mask = np.frombuffer(mask_bytes, bool).reshape(output_count, -1)
    groups: list[list[int]] = []
    for output in np.argsort(-mask.sum(1), kind="stable").tolist():
        max_term_count = _MAX_FILL_RATIO * mask[output].sum()
        for group in groups:
            if mask[[*group, output]].any(0).sum() <= max_term_count:
                group.append(output)
                break
        else:
            groups.append([output])
    table = np.zeros((len(groups), 2 + sum(mask.shape)), np.int32)
    for row, group in zip(table, groups, strict=True):
        terms = np.flatnonzero(mask[group].any(0))
        row[: 2 + len(group) + len(terms)] = [len(group), len(terms), *group, *terms]
    return torch.from_numpy(table)
