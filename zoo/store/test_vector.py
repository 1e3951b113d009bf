"""A model's test vector: a few links, and the model's outputs on small lattices that are tiled with them."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from wilsonzoo.lines.model import Interpolator
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.shifts.model import ShiftFields
from wilsonzoo.store.limits import TEST_VECTOR
from wilsonzoo.store.lines_outputs import compute_lines_outputs
from wilsonzoo.store.model_directory import ModelDirectory
from wilsonzoo.store.shifts_outputs import compute_shifts_outputs
from wilsonzoo.store.synthetic_fields import DISTINCT_LINK_COUNT, FieldFactory, draw_group_elements
from wilsonzoo.store.tensors import read_tensors

LINKS = "links"
"""The key of the input. All other tensors of a test vector are outputs."""

_MAX_EVALUATED_SITE_COUNT = 2**16
"""The largest volume on which a shift field is evaluated. Above it the PyTorch definition would take gigabytes."""

_OUTPUT_FUNCTIONS: dict[str, Callable[[Any, FieldFactory], Iterator[tuple[str, Tensor]]]] = {
    "lines": compute_lines_outputs,
    "shifts": compute_shifts_outputs,
}


def build_test_links(model: Interpolator | ShiftFields) -> Tensor:
    """Return links `[n, row, col, real or imaginary]` for `model`, about as smooth as in a real configuration."""
    return torch.view_as_real(draw_group_elements(DISTINCT_LINK_COUNT, COLOUR_COUNTS[model.spec.group or "SU(3)"], 0.3))


def compute_test_vector(model: Interpolator | ShiftFields) -> dict[str, Tensor]:
    """Return the test vector of `model`, from the PyTorch definitions in double precision on the CPU.

    Every kernel and device must agree with those.
    """
    links = build_test_links(model)
    precise_model = copy.deepcopy(model).cpu().double()
    weights = {
        name: tensor.to(torch.promote_types(tensor.dtype, torch.float64))
        for name, tensor in precise_model.state_dict().items()
    }
    precise_model.load_state_dict(weights, assign=True)
    return {LINKS: links, **compute_test_outputs(precise_model, links)}


def serialize_test_vector(model: Interpolator | ShiftFields) -> bytes:
    """Return the content of a new test-vector file for `model`."""
    return safetensors.torch.save(compute_test_vector(model))


def read_test_vector(directory: ModelDirectory, model: Interpolator | ShiftFields) -> dict[str, Tensor]:
    """Return the test vector in `directory`, after checking that it has the input and the outputs of `model`."""
    links = build_test_links(model)
    return read_tensors(directory, TEST_VECTOR, {LINKS: links, **compute_test_outputs(model, links)})


@torch.no_grad()
def compute_test_outputs(
    model: Interpolator | ShiftFields, links: Tensor, *, transformed: bool = False
) -> dict[str, Tensor]:
    """Return gauge-invariant functions of `links` that depend on all weights of `model`, as float64 on the CPU.

    With `transformed=True`, each field first undergoes a random gauge transformation, which must change nothing.
    """
    factory = FieldFactory(torch.view_as_complex(links), transformed, _MAX_EVALUATED_SITE_COUNT)
    return {
        name: torch.view_as_real(value.cpu().to(torch.complex128)).contiguous()
        for name, value in _OUTPUT_FUNCTIONS[model.spec.kind](model, factory)
    }
