"""SOAP (arXiv:2409.11321): AdamW in the eigenbases of the gradient's row and column covariances.

The terms of a layer are nearly parallel, since each is close to a multiple of the straight Wilson line. AdamW scales
each parameter independently and cannot remove that correlation.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

type State = dict[str, Tensor]
"""The state of one parameter. Checkpoints store its keys:

- `step`: the number of updates applied.
- `mean`: the first moment, in the parameter's own basis.
- `squares`: the second moment, in the eigenbases.
- `covariance0`, `basis0`, `covariance1`, …: the covariance and its eigenvectors, for each rotated axis.
"""


class Soap(torch.optim.Optimizer):
    """The SOAP optimiser for real or complex matrices and tensors. The first step only initialises the eigenbases.

    Args:
        parameters: The matrices to optimise. The caller sets the learning rate in `param_groups`.
        weight_decay: Decoupled weight decay, as in AdamW.
        betas: Decay rates of the first and second moments.
        covariance_beta: Decay rate of the row and column covariances.
        eps: Added to the square root of the second moment.
        max_ratio: Bound on |m|/√v in each eigendirection, and so on a step's RMS in units of the learning rate.
            The default is the most that Adam can reach with the default `betas`: (1 − β₁)/√((1 − β₂)(1 − β₁²/β₂)).
        warmup_steps: The eigenbases are recomputed at every step before this one.
        basis_interval: Steps between recomputations of the eigenbases after `warmup_steps`.
        max_basis_size: An axis longer than this is not rotated, since its eigendecomposition would dominate a step.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        weight_decay: float,
        *,
        betas: tuple[float, float] = (0.9, 0.99),
        covariance_beta: float = 0.98,
        eps: float = 1e-10,
        max_ratio: float = 2.35,
        warmup_steps: int = 20,
        basis_interval: int = 5,
        max_basis_size: int = 2048,
    ) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})
        self.betas = betas
        self.covariance_beta = covariance_beta
        self.eps = eps
        self.max_ratio = max_ratio
        self.warmup_steps = warmup_steps
        self.basis_interval = basis_interval
        self.max_basis_size = max_basis_size

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            state = self.state[parameter]
            if state:
                self._update_moments(state, parameter.grad)
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(self._compute_direction(state), alpha=group["lr"])
            else:
                state |= self._create_state(parameter)
            self._update_preconditioner(state, parameter.grad)

    def _create_state(self, parameter: Tensor) -> State:
        state = {"step": torch.tensor(0.0), "mean": torch.zeros_like(parameter), "squares": torch.zeros_like(parameter)}
        for axis, size in enumerate(parameter.shape):
            if size <= self.max_basis_size:
                state[f"covariance{axis}"] = parameter.new_zeros(size, size)
                state[f"basis{axis}"] = torch.eye(size, dtype=parameter.dtype, device=parameter.device)
        return state

    def _update_moments(self, state: State, gradient: Tensor) -> None:
        beta1, beta2 = self.betas
        rotated_gradient = _rotate_to_eigenbases(state, gradient)
        state["mean"].lerp_(gradient, 1 - beta1)
        state["squares"].lerp_(rotated_gradient * rotated_gradient.conj(), 1 - beta2)
        state["step"] += 1

    def _compute_direction(self, state: State) -> Tensor:
        """Return Adam's direction m/√v in the eigenbases, clipped elementwise and rotated back.

        m and v are rotated separately, so they can be inconsistent. In the null space of a low-rank gradient both are
        rounding errors, and v can be exactly 0 where m is not. After a change of basis v is only an estimate.
        Clipping to `max_ratio` bounds the step in both cases.
        """
        beta1, beta2 = self.betas
        step = int(state["step"])
        first_moment = _rotate_to_eigenbases(state, state["mean"]) / (1 - beta1**step)
        second_moment = state["squares"].real / (1 - beta2**step)
        min_denominator = first_moment.abs() / self.max_ratio
        direction = first_moment / torch.maximum(second_moment.sqrt() + self.eps, min_denominator)
        return _transform_axes(direction, _get_eigenbases(state))

    def _update_preconditioner(self, state: State, gradient: Tensor) -> None:
        """Add `gradient` to the covariances. If new eigenbases are due, transform the second moment to them."""
        step = int(state["step"]) + 1
        squared_overlaps: dict[int, Tensor] = {}
        for axis in range(gradient.ndim):
            rows = gradient.flatten(1) if axis == 0 else gradient.movedim(axis, -1).flatten(0, -2).mH
            covariance = state.get(f"covariance{axis}")
            if covariance is None:
                continue
            covariance.lerp_(rows @ rows.mH, 1 - self.covariance_beta)
            if step < self.warmup_steps or step % self.basis_interval == 0:
                double_dtype = torch.promote_types(rows.dtype, torch.float64)
                basis = torch.linalg.eigh(covariance.to(double_dtype)).eigenvectors.to(rows.dtype)
                overlaps = basis.mH @ state[f"basis{axis}"]
                squared_overlaps[axis] = overlaps * overlaps.conj()
                state[f"basis{axis}"] = basis.contiguous()
        state["squares"] = _transform_axes(state["squares"], squared_overlaps)


def _get_eigenbases(state: State) -> dict[int, Tensor]:
    return {axis: state[f"basis{axis}"] for axis in range(state["mean"].ndim) if f"basis{axis}" in state}


def _rotate_to_eigenbases(state: State, tensor: Tensor) -> Tensor:
    return _transform_axes(tensor, {axis: basis.mH for axis, basis in _get_eigenbases(state).items()})


def _transform_axes(tensor: Tensor, matrices: dict[int, Tensor]) -> Tensor:
    """Multiply axis 0 of `tensor` by its matrix from the left, and each other axis by its adjoint from the right."""
    for axis, matrix in matrices.items():
        if axis == 0:
            tensor = (matrix @ tensor.flatten(1)).view(tensor.shape)
        else:
            tensor = (tensor.movedim(axis, -1) @ matrix.mH).movedim(-1, axis)
    return tensor.contiguous()
