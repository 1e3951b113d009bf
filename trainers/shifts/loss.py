"""The losses of shift fields, on one batch of evaluations."""

import math

from torch import Tensor

from wilsonzoo.schemas.recipe import ShiftsLoss
from wilsonzoo.shifts.observable import Samples


def compute_log_variance_loss(samples: Samples, kind: ShiftsLoss) -> Tensor:
    """Return the logarithm of a variance, without overflow.

    "real" is the variance of Re Q. "modulus" is ⟨|Q|²⟩ over all contours, as in arXiv:2309.00600, which exceeds the
    variance of the complex Q by ⟨Q⟩², a constant. It does not depend on the phase of Q, whose gradient is mostly noise.
    """
    if kind == "real":
        offset = samples.log_weight.real.detach().max()
        return samples._replace(log_weight=samples.log_weight - offset).Q.var().log() + 2 * offset
    loop = samples.deformed_loop
    log_squares = 2 * samples.log_weight.real + (loop.real**2 + loop.imag**2 + 1e-100).log()
    return log_squares.flatten().logsumexp(0) - math.log(log_squares.numel())
