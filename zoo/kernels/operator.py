"""Torch operators that have a PyTorch definition and compiled kernels."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wilsonzoo.kernels.compiler.launch import BACKENDS

_KERNEL_DTYPES = (torch.float32, torch.complex64)


@dataclass(frozen=True)
class Operator[**Arguments]:
    """A function of tensors with two implementations: a PyTorch `definition`, and kernels for float32.

    The definition is the reference in the tests, and runs wherever the kernels do not: in float64, on a device
    without kernels, and for gradients that `backward` does not compute (those of links).
    """

    definition: Callable[Arguments, Tensor]
    forward: Callable[Arguments, Tensor]
    backward: Callable[..., tuple[Tensor | None, ...]] | None = None
    """Maps the output's gradient and the arguments to the gradients of the first `differentiable_count` arguments.
    It may return None for an argument without `requires_grad`."""
    differentiable_count: int = 0

    @staticmethod
    def has_kernels_for(*tensors: Tensor) -> bool:
        """Return whether kernels exist for the device and dtype of all `tensors`."""
        return all(tensor.device.type in BACKENDS and tensor.dtype in _KERNEL_DTYPES for tensor in tensors)

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Tensor:
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        constant_tensors = tensors[self.differentiable_count :]
        needs_autograd = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in constant_tensors)
        if self.has_kernels_for(*tensors) and not needs_autograd:
            result: Tensor = _KernelFunction.apply(self, keywords, *arguments)
            return result
        if all(tensor.dtype in _KERNEL_DTYPES for tensor in tensors):
            reason = "for this gradient" if self.has_kernels_for(*tensors) else f"on {tensors[0].device.type}"
            _warn_of_fallback(self.definition.__module__, reason)
        with disable_tf32():
            return self.definition(*arguments, **keywords)


@cache
def _warn_of_fallback(operator_module: str, reason: str) -> None:
    """Warn once per process. Double precision is not a fallback, since it is how a caller selects the definition."""
    warnings.warn(f"{operator_module} has no kernel {reason}, so its slower PyTorch definition runs", stacklevel=3)


class _KernelFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: Operator[...], keywords: dict[str, Any], *tensors: Tensor) -> Tensor:
        tensors = tuple(tensor.contiguous() for tensor in tensors)
        ctx.operator = operator
        ctx.keywords = keywords
        ctx.save_for_backward(*tensors)
        return operator.forward(*tensors, **keywords)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        tensors = [
            tensor.detach().requires_grad_(needs_gradient)
            for tensor, needs_gradient in zip(ctx.saved_tensors, ctx.needs_input_grad[2:], strict=True)
        ]
        gradients = ctx.operator.backward(gradient.contiguous(), *tensors, **ctx.keywords)
        return None, None, *gradients, *[None] * (len(tensors) - len(gradients))


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Disable TF32 within the context, since its precision is too low for smeared operators.

    torch uses TF32 for convolutions by default, and for matrix products if the calling program enables it.
    """
    matmul = torch.backends.cuda.matmul
    conv = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    previous_matmul_precision = matmul.fp32_precision
    previous_conv_precision = conv.fp32_precision
    matmul.fp32_precision = "ieee"
    conv.fp32_precision = "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = previous_matmul_precision
        conv.fp32_precision = previous_conv_precision
