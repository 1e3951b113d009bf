"""Conversion between tensors and the safetensors files of a model."""

from collections.abc import Mapping

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from wilsonzoo.errors import InputError, prefix_errors
from wilsonzoo.schemas.model import HashedFile
from wilsonzoo.store.model_directory import ModelDirectory


def to_serializable_tensor(tensor: Tensor) -> Tensor:
    """Return `tensor` contiguous and on the CPU, with any lazy conjugation resolved, which safetensors ignores."""
    return tensor.detach().cpu().resolve_conj().contiguous()


def read_tensors(
    directory: ModelDirectory, file_name: HashedFile, expected_tensors: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return the tensors in `file_name`. They must be finite, and match `expected_tensors` in name, dtype and shape."""
    content = directory.read_file(file_name)
    with prefix_errors(f"{directory.location}: {file_name}"):
        try:
            tensors = safetensors.torch.load(content)
        except (SafetensorError, KeyError, ValueError) as error:  # The last two are for dtypes that torch lacks.
            raise InputError(f"it cannot be read: {error}") from None
        for name in sorted(expected_tensors.keys() | tensors.keys()):
            actual = _describe_tensor(tensors.get(name))
            expected = _describe_tensor(expected_tensors.get(name))
            if actual != expected:
                raise InputError(f"tensor {name!r} is {actual}, but by the spec it is {expected}")
            if not tensors[name].isfinite().all():
                raise InputError(f"tensor {name!r} contains NaN or infinity")
    return tensors


def _describe_tensor(tensor: Tensor | None) -> str:
    return "absent" if tensor is None else f"{tensor.dtype}{list(tensor.shape)}"
