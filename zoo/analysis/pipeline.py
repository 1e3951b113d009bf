"""The spectrum analysis: choose the jackknife blocks, solve each sector's GEVP, and fit each level."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, get_args

from wilsonzoo.analysis.anisotropy import validate_anisotropy
from wilsonzoo.analysis.autocorrelation import Blocking, choose_level_blocks
from wilsonzoo.analysis.chain import Array, Chain
from wilsonzoo.analysis.contamination import ContaminationPrior, PriorSettings
from wilsonzoo.analysis.diagnostics import describe_few_blocks, describe_sector
from wilsonzoo.analysis.gaps import add_gaps
from wilsonzoo.analysis.gevp import compute_effective_mass
from wilsonzoo.analysis.jackknife import Jackknife
from wilsonzoo.analysis.notation import Estimate, create_estimate
from wilsonzoo.analysis.overlaps import compute_overlaps
from wilsonzoo.analysis.plateau import Plateau, fit_constant, fit_plateau
from wilsonzoo.analysis.results import NO_OPERATORS, FitMethod, Level, LevelSamples, Spectrum
from wilsonzoo.analysis.scale import estimate_spacing_from_force
from wilsonzoo.analysis.sectors import Sector, index_by_sector, select_leading_correlators
from wilsonzoo.analysis.solution import Solution, solve_sector_gevp, validate_correlators
from wilsonzoo.analysis.windows import FitWindow, FitWindows, resolve_windows
from wilsonzoo.errors import InputError

MIN_EFFECTIVE_COUNT = 5
"""Reweighting factors that leave fewer effective configurations than this give no energy."""


def spectrum(
    correlators: Mapping[Any, Array],
    *,
    t0: int,
    states: int | Mapping[Any, int],
    blocks: int | Blocking | None = None,
    window: FitWindows | None = None,
    chain: Chain | None = None,
    t_max: int | None = None,
    time_step: int = 1,
    anisotropy: float = 1.0,
    fit: FitMethod = "spectral",
    spacing: float | None = None,
    is_positive: bool = False,
) -> Spectrum:
    """Return the lowest `states` levels of each sector, or fewer where the pruned basis is smaller.

    Args:
        correlators: For each r, or each (r, channel), C as [configuration, t, i, j] from t = 0, in the chain's order.
        t0: The GEVP's reference time.
        states: The number of levels, for every channel or by channel. Channels that the mapping lacks are omitted.
        blocks: The number of jackknife blocks. By default 30, or as few as 10 if the autocorrelation needs longer ones.
        window: The first and last t of a constant fit to m_eff, which replaces `fit` for the levels that it names.
        chain: The streams and reweighting factors. By default one stream without reweighting.
        t_max: The levels' lists are padded with None up to this time.
        time_step: Only the t that are multiples of this were measured.
        anisotropy: a_s/a_t. It sets the range of gaps that the fits allow for, so an estimate suffices. Energies
            are in units of 1/a_t.
        fit: "spectral" for a Bayesian fit with excited states, or "aic" for the Akaike average of constant fits.
        spacing: a_s in fm, which sets the gaps that the spectral fit expects; 15% is precise enough. By default it is
            estimated from the force, and if that is unresolved the fit allows for 0.03 to 0.2 fm.
        is_positive: Whether every m_eff(t) is an upper bound on the energy, as with the Wilson action and thin or
            multihit temporal links.
    """
    validate_anisotropy(anisotropy)
    _validate_fit_options(fit, spacing)
    anisotropy = max(anisotropy, 1.0)  # An underestimate below 1 would exclude physical gaps.
    all_sectors = index_by_sector(correlators)
    level_counts = _resolve_level_counts(all_sectors, states)
    sectors = {sector: all_sectors[sector] for sector in level_counts}
    configuration_count = _validate_sectors(sectors, t0, level_counts, time_step)
    chain = chain or Chain.from_lengths(configuration_count)
    last_times = {sector: C.shape[1] - 1 for sector, C in sectors.items()}
    windows = resolve_windows(window, last_times, level_counts, t0, time_step)
    if isinstance(blocks, Blocking):
        blocking = blocks
    else:
        blocking = choose_level_blocks(select_leading_correlators(sectors), t0, chain, blocks, time_step)

    solutions = {
        sector: solve_sector_gevp(
            C, t0, level_counts[sector], blocks=max(blocking.blocks, 2), chain=chain, step=time_step
        ).inflate_errors(blocking.widening)
        for sector, C in sectors.items()
    }
    settings = PriorSettings(spacing, anisotropy, is_positive)
    if spacing is None:
        settings = settings._replace(spacing=_estimate_spacing(solutions, settings, chain))

    levels: list[Level] = []
    all_plateaus: list[Plateau] = []
    notes = [*chain.notes, *blocking.notes]
    for sector, solution in solutions.items():
        priors = [ContaminationPrior(settings, sector, n) for n in range(len(solution.eigenvalues.value))]
        if sector.has_ground_state or sectors[sector].any():
            plateaus = [_fit_level(solution, prior, chain, fit, windows.get((sector, prior.n))) for prior in priors]
            notes += [f"{sector}: {note}" for note in describe_sector(solution, plateaus, blocking, anisotropy)]
        else:
            plateaus = [Plateau(reason=NO_OPERATORS)]
        levels += [_build_level(solution, priors[n], plateau, t_max or 0) for n, plateau in enumerate(plateaus)]
        all_plateaus += plateaus
    notes += describe_few_blocks(blocking.blocks, has_fits=any(level.energy for level in levels))
    return Spectrum(
        levels=tuple(add_gaps(levels, all_plateaus)),
        t0=int(t0),
        correlators=sectors,
        time_step=time_step,
        chain=chain,
        blocks=blocking.blocks,
        tau_int=blocking.tau,
        widening=blocking.widening,
        notes=tuple(notes),
        fit_method=fit,
        prior_settings=settings,
    )


def _validate_fit_options(fit: str, spacing: float | None) -> None:
    if fit not in get_args(FitMethod):
        raise InputError(f"`fit=` must be {' or '.join(get_args(FitMethod))}, got {fit!r}")
    if spacing is not None and not (isinstance(spacing, Real) and 0 < spacing < 1):
        raise InputError(f"`spacing=` is in fm: expected a number above 0 and below 1, got {spacing!r}")


def _resolve_level_counts(sectors: Iterable[Sector], states: int | Mapping[Any, int]) -> dict[Sector, int]:
    if isinstance(states, Mapping):
        return {sector: states[sector.channel] for sector in sectors if sector.channel in states}
    return dict.fromkeys(sectors, states)


def _validate_sectors(
    correlators: Mapping[Sector, Array], t0: int, level_counts: Mapping[Sector, int], step: int
) -> int:
    """Validate each sector's `correlators`, and return their common number of configurations."""
    if not correlators:
        raise InputError("there are no correlators to analyse")
    for sector, C in correlators.items():
        validate_correlators(C, t0, level_counts[sector], f"the correlators at {sector}", step)
    counts = sorted({len(C) for C in correlators.values()})
    if len(counts) > 1:
        raise InputError(f"the separations have different numbers of configurations: {counts}")
    return counts[0]


def _estimate_spacing(solutions: Mapping[Sector, Solution], settings: PriorSettings, chain: Chain) -> float | None:
    """Return a_s in fm from the ground state's energies, fitted with the prior for an unknown spacing."""
    energies = {
        sector.r: energy.estimate
        for sector, solution in solutions.items()
        if sector.has_ground_state
        and sector.r > 1
        and (energy := _fit_level(solution, ContaminationPrior(settings, sector), chain).energy)
    }
    return estimate_spacing_from_force(energies, settings.anisotropy)


def _fit_level(
    solution: Solution,
    prior: ContaminationPrior,
    chain: Chain,
    method: FitMethod = "spectral",
    window: FitWindow | None = None,
) -> Plateau:
    effective_count = chain.effective_count
    if effective_count < min(MIN_EFFECTIVE_COUNT, len(chain) / 2):
        return Plateau(reason=f"too few effective configurations ({effective_count:.1f} < {MIN_EFFECTIVE_COUNT})")
    correlator = solution.eigenvalues[prior.n]
    if window is not None:
        return fit_constant(correlator, solution.t0, window, solution.step)
    mass_bias = solution.compute_mass_bias(prior.n)
    return fit_plateau(correlator, solution.t0, prior, step=solution.step, method=method, mass_bias=mass_bias)


def _build_level(solution: Solution, prior: ContaminationPrior, plateau: Plateau, t_max: int) -> Level:
    sector = prior.sector
    n = prior.n
    correlator = solution.eigenvalues[n]
    overlaps = compute_overlaps(solution, n, plateau.onset_time, plateau.amplitude) if plateau.amplitude else [None]
    return Level(
        r=sector.r,
        n=n,
        energy=plateau.energy.estimate if plateau.energy else None,
        correlator=_list_estimates(correlator, t_max + 1),
        effective_mass=_list_estimates(compute_effective_mass(correlator, solution.step), t_max),
        samples=LevelSamples(
            correlator, solution.vectors[..., n], plateau.energy, solution.compute_corrected_mass(n), prior
        ),
        reason=plateau.reason,
        windows=plateau.windows,
        overlap=overlaps[-1],
        overlaps=tuple(overlaps[:-1]),
        channel=sector.channel,
    )


def _list_estimates(series: Jackknife, min_length: int) -> list[Estimate | None]:
    """Return the points of `series` [t] with inflated errors, padded with None to `min_length`."""
    points = [create_estimate(value, error) for value, error in zip(series.value, series.inflated_error, strict=True)]
    return points + [None] * (min_length - len(points))
