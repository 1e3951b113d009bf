"""The overlap |⟨n|O|0⟩|² / C_OO(0) of an operator with a level. For one operator it is C(t) exp(E t) / C(0)."""

import math

import numpy as np

from wilsonzoo.analysis.fit_parameter import FitParameter
from wilsonzoo.analysis.gevp import project_matrix
from wilsonzoo.analysis.notation import Estimate, create_estimate
from wilsonzoo.analysis.solution import Solution


def compute_overlaps(solution: Solution, n: int, t: int, amplitude: FitParameter) -> list[Estimate | None]:
    """Return the overlap of level `n` with each measured operator and, last, with the GEVP's combination v of them.

    At a time `t` in the plateau ⟨n|O⟩ / ⟨n|v⟩ = C_Ov(t) / C_vv(t). `amplitude` is ln Z in λ(t) → Z exp(−E t).
    """
    v = solution.vectors[t, :, n : n + 1]
    operators = np.hstack([np.eye(len(v)), v])
    initial, reference, late = (project_matrix(solution.C[time], operators).values for time in (0, solution.t0, t))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.abs(late[:, -1] / late[:, -1, -1:]) ** 2 / initial.diagonal(axis1=1, axis2=2).real
    norms = reference[:, -1, -1].real * np.exp(amplitude.samples.values)
    result = amplitude.samples.with_values(ratios * norms[:, None])
    return [
        create_estimate(value, math.hypot(error, value * amplitude.systematic))
        for value, error in zip(result.value, result.inflated_error, strict=True)
    ]
