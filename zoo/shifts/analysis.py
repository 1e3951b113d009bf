"""From the records of a run of shift fields to its Wilson loops. No torch."""

from wilsonzoo.analysis.autocorrelation import Blocking
from wilsonzoo.analysis.run_data import AnalysisOptions, RunData
from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.run import ShiftsMeasurement
from wilsonzoo.schemas.shifts import ShiftsSpec
from wilsonzoo.shifts.action import SchwingerDysonStatistic, estimate_beta, sum_reweighted_moments
from wilsonzoo.shifts.wilson_loops import (
    METHODS,
    WilsonLoops,
    choose_loop_blocks,
    describe_heavy_tail,
    estimate_wilson_loop,
)


def analyze_loops(data: RunData[ShiftsSpec, ShiftsMeasurement], options: AnalysisOptions) -> WilsonLoops:
    """Return the means, variance ratios and costs of the loops in `data`, after testing the action."""
    if any(option is not None for option in (options.t0, options.window, options.cut, options.fit, options.fit_range)):
        raise InputError(
            "a run of shift fields has no GEVP, so it takes no `t0=`, `window=`, `cut=`, `fit=` or `fit_range=`"
        )
    assert not isinstance(options.blocks, Blocking)
    measurement = data.measurement
    chain = data.chain
    beta = measurement.wilson_beta
    action_moments = sum_reweighted_moments(data.stack_array("action"), chain.relative_weights)
    colour_count = COLOUR_COUNTS[measurement.group]
    SchwingerDysonStatistic(beta, colour_count).check_moments(action_moments)
    moments = data.stack_array("moments")
    seconds = data.stack_array("seconds")
    means = moments[..., : len(METHODS)]
    blocking = choose_loop_blocks(means, chain, options.blocks)
    loops = tuple(
        estimate_wilson_loop(
            r, t, moments[:, index], seconds[:, index], frames=measurement.frames, chain=chain, blocking=blocking
        )
        for index, (r, t) in enumerate(measurement.loops)
    )
    notes = [
        *data.notes,
        *chain.notes,
        *blocking.notes,
        *(note for loop in loops for note in describe_heavy_tail(loop)),
    ]
    if beta != data.spec.beta:
        notes.append(
            f"The model was trained at β = {data.spec.beta}. "
            f"Means are right at β = {beta} too, and the gains are those measured here."
        )
    trained_sizes = {size for loop in data.spec.loops for size in (loop, loop[::-1])}
    if data.spec.window and (resized := [f"{r}x{t}" for r, t in measurement.loops if (r, t) not in trained_sizes]):
        notes.append(
            f"The shifts for {', '.join(resized)} are resized from those of another loop. The means are right, "
            "and `wilsonzoo train --from` with `--loops` may raise the gains."
        )
    return WilsonLoops(
        loops=loops,
        wilson_beta=beta,
        measured_beta=estimate_beta(action_moments, colour_count),
        frames=measurement.frames,
        means=means,
        chain=chain,
        blocks=blocking.blocks,
        tau_int=blocking.tau,
        widening=blocking.widening,
        notes=tuple(notes),
        subject=data.build_metadata(),
    )
