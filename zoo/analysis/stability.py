"""How each energy depends on the first time of its fit, and on the GEVP's reference time."""

from wilsonzoo.analysis.notation import Estimate
from wilsonzoo.analysis.plateau import fit_plateau
from wilsonzoo.analysis.results import Level, Spectrum
from wilsonzoo.analysis.solution import solve_sector_gevp

_REFERENCE_TIME_COUNT = 3
_FIRST_TIME_COUNT = 6


def scan_fit_start(result: Spectrum, level: Level) -> dict[int, dict[int, Estimate]]:
    """Return the energy of `level` by t0 and then by t_min, from the fit of `result`, wherever that gives one."""
    step = result.time_step
    C = result.correlators[level.sector]
    state_count = sum(other.sector == level.sector for other in result.levels)
    energies: dict[int, dict[int, Estimate]] = {}
    for t0 in range(result.t0, C.shape[1] - step, step)[:_REFERENCE_TIME_COUNT]:
        solution = solve_sector_gevp(C, t0, state_count, blocks=max(result.blocks, 2), chain=result.chain, step=step)
        solution = solution.inflate_errors(result.widening)
        if level.n >= len(solution.eigenvalues.value):
            continue
        for t_min in range(t0, C.shape[1], step)[:_FIRST_TIME_COUNT]:
            plateau = fit_plateau(
                solution.eigenvalues[level.n],
                t_min,
                level.samples.prior,
                step=step,
                method=result.fit_method,
                mass_bias=solution.compute_mass_bias(level.n) if t_min == t0 else 0,
            )
            if plateau.energy:
                energies.setdefault(t0, {})[t_min] = plateau.energy.estimate
    return energies
