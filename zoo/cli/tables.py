"""Print results as tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wilsonzoo.analysis import Fit, Level, Spectrum
from wilsonzoo.analysis.notation import Spacings, format_product, get_spacings
from wilsonzoo.analysis.potential import Potential
from wilsonzoo.analysis.results import Statistics
from wilsonzoo.cards.formatting import format_ranges
from wilsonzoo.cli.terminal import print_message, print_table
from wilsonzoo.shifts.wilson_loops import METHODS, WilsonLoop, WilsonLoops

_MIN_PRINTED_WEIGHT = 0.005
_KEY_COLUMNS = ("level", "r")


def print_result(result: Spectrum | WilsonLoops, details: bool = False) -> None:
    """Print the tables and notes of `result`. With `details`, a spectrum has its windows, overlaps and correlations."""
    _print_statistics(result)
    _PRINTERS[type(result)](result, details)
    for note in result.notes:
        print_message(note)


def _print_statistics(result: Statistics) -> None:
    chain = result.chain
    metadata = result.subject
    assert metadata
    streams = f" of {len(chain.streams)} streams" if len(chain.streams) > 1 else ""
    if len(chain) > 1:
        parts = [f"{result.configurations} configurations{streams} in {result.blocks} blocks"]
    else:
        parts = ["one configuration, so no errors"]
    if result.tau_int:
        unit = f" bins of {metadata.bin_size}" if metadata.bin_size > 1 else ""
        parts.append(f"τ_int = {result.tau_int}{unit}")
    parts.append("not reweighted" if chain.weights is None else f"reweighted ({chain.effective_count:.1f} effective)")
    checksum = f" (sha256 {metadata.sha256[:12]})" if metadata.sha256 else ""
    print_message(f"{metadata.model}{checksum}: {', '.join(parts)}")


def _print_spectrum(result: Spectrum, details: bool) -> None:
    _print_levels(result)
    if result.potential and len(result.potential.distances) > 1:
        _print_potential(result.potential, get_spacings(result.anisotropic))
    if details:
        _print_details(result)


def _print_levels(result: Spectrum) -> None:
    metadata = result.subject
    assert metadata
    beta = metadata.wilson_beta
    action = f"Wilson action at β = {beta}" if beta else "Action unknown (see --wilson-beta)"
    if metadata.action and not beta:
        action = f"{metadata.action.capitalize()} gauge action"
    energy_shift = ", which shift all energies" if metadata.temporal_links.startswith("hyp") else ""
    multilevel = ""
    if metadata.multilevel:
        multilevel = f"; multilevel with {metadata.multilevel} updates, t in steps of {result.time_step}"
    print_message(f"{action}; {metadata.temporal_links} temporal links{energy_shift}; t0 = {result.t0}{multilevel}")
    if metadata.anisotropic:
        ratio = f"= {metadata.anisotropy}" if metadata.anisotropy else "unknown (see --anisotropy)"
        print_message(f"Anisotropic lattice, a_s/a_t {ratio}: energies are in units of 1/a_t, t of a_t and r of a_s")
    if metadata.cut:
        print_message(f"Boundaries in time ({metadata.boundary}): the cut drops {metadata.cut} slices at each end")
    if not result.levels[0].r:
        print_message("Gluelump masses contain the adjoint source's self-energy. The gaps to T1+- are free of it.")
    if any(level.energy for level in result.levels):
        print_message(_describe_fit(result))
    has_scaled_gaps = any(level.gap_r0 for level in result.levels)
    rows = [
        (
            *_get_level_keys(level),
            _format_energy(level),
            level.gap or "",
            *([level.gap_r0 or ""] if has_scaled_gaps else []),
            _format_effective_mass(level, result.t0),
            level.overlap or "",
            *_format_fit(level.fit),
        )
        for level in _sort_levels(result)
    ]
    mass_label = f"a_t m_eff({result.t0})" if result.anisotropic else f"m_eff({result.t0})"
    gap_labels = ("gap", "gap × r0") if has_scaled_gaps else ("gap",)
    header = (_get_energy_label(result), *gap_labels, mass_label, "overlap", "best window", "weight", "χ²/dof")
    print_table((*_KEY_COLUMNS, *header), rows)


def _describe_fit(result: Spectrum) -> str:
    if result.fit_method == "aic":
        return "Akaike average of constant fits: the errors omit excited states that the data do not resolve"
    if all(fit.gap is None for level in result.levels for fit in level.windows):
        return "Constant fits: the errors are statistical only"
    spacing = result.prior_settings.spacing
    return f"Spectral fit, with the string's gaps at {f'a ≈ {spacing:.2g} fm' if spacing else 'an unknown spacing'}"


def _get_energy_label(result: Spectrum) -> str:
    return f"energy {format_product(get_spacings(result.anisotropic).time, 'E')}"


def _print_potential(potential: Potential, spacings: Spacings) -> None:
    a = spacings.space
    if potential.forces:
        print_message("")
        kind = (
            "tree-level improved" if potential.improved else "not improved, since the action is unknown (see --action)"
        )
        rows = [(f"V({r}) − V({r - 1})", f"{distance:.3f}", force) for r, distance, force in potential.forces]
        print_table(("force", f"at r/{a}", f"{a}²F"), rows, f"Distances are {kind}")
    print_message("")
    if reason := potential.reasons.get("forces"):
        print_message(f"Forces: {reason}")
    if fit := potential.cornell:
        quality = "" if fit.chi2 is None else f", χ²/dof = {fit.chi2:.1f}/{fit.dof}"
        parameters = f"{format_product(a, 'V0')} = {fit.constant}, {a}²σ = {fit.sigma}, e = {fit.e}"
        print_message(f"Cornell fit at r = {format_ranges(fit.separations)}: {parameters}{quality}")
    for key, label in spacings.scale_labels.items():
        print_message(
            f"{label} = {value}" if (value := getattr(potential, key)) else f"No {label}: {potential.reasons[key]}"
        )


def _print_details(result: Spectrum) -> None:
    fitted = [level for level in _sort_levels(result) if level.energy]
    if not fitted:
        return
    fits = [(level, fit) for level in fitted for fit in level.windows if fit.weight >= _MIN_PRINTED_WEIGHT]
    rows = [(*_get_level_keys(level), fit.energy, *_format_fit(fit), fit.gap or "constant") for level, fit in fits]
    print_message("")
    print_table((*_KEY_COLUMNS, _get_energy_label(result), "window", "weight", "χ²/dof", "fit's gap"), rows, "Windows")
    overlap_rows = [(*_get_level_keys(level), *(overlap or "-" for overlap in level.overlaps)) for level in fitted]
    print_message("")
    operator_count = max(len(level.overlaps) for level in fitted)
    print_table((*_KEY_COLUMNS, *map(str, range(operator_count))), overlap_rows, "Overlap of each operator")
    levels, covariance = result.compute_covariance(result.get_level_series())
    errors = np.sqrt(covariance.diagonal())
    correlation = covariance / np.maximum(np.outer(errors, errors), 1e-300)
    matrix = [(str(level.r), *(f"{x:.2f}" for x in row)) for level, row in zip(levels, correlation, strict=True)]
    print_message("")
    print_table(("r", *(str(level.r) for level in levels)), matrix, "Correlation of the ground states' energies")


def _sort_levels(result: Spectrum) -> list[Level]:
    channels = [level.channel for level in result.levels]
    return sorted(result.measured_levels, key=lambda level: (channels.index(level.channel), level.n, level.r))


def _get_level_keys(level: Level) -> tuple[str, str]:
    irrep = f" ({level.irrep})" if level.irrep else ""
    return f"{level.channel or 'n ='} {level.n}{irrep}", str(level.r)


def _print_loops(result: WilsonLoops, details: bool) -> None:
    """Print the means, variance ratios and costs. `details` adds nothing to them."""
    has_several_frames = result.frames > 1

    def print_loop_table(
        title: str, header: Sequence[str], build_row: Callable[[WilsonLoop], Iterable[object]]
    ) -> None:
        print_message("")
        print_table(("loop", *header), [(f"{loop.r}x{loop.t}", *build_row(loop)) for loop in result.loops], title)

    def format_means(loop: WilsonLoop) -> list[str]:
        return [f"{getattr(loop, method)}{'' if loop.resolved[method] else ' unresolved'}" for method in METHODS]

    def format_gains(loop: WilsonLoop) -> list[object]:
        frame_ratios = [loop.variance_ratio_all_frames] if has_several_frames else []
        ratios = [loop.variance_ratio, *frame_ratios, loop.variance_ratio_multihit]
        return [*(ratio or "-" for ratio in ratios), loop.tail.samples, "heavy" if loop.tail.heavy else "light"]

    def format_costs(loop: WilsonLoop) -> list[str]:
        seconds, merits, best = loop.cost
        cells = [
            f"{1e3 * seconds[method]:.3g} ms" + (f", {merits[method]:.1e}" if merits else "") for method in METHODS
        ]
        return [*cells, best or "-"]

    frame_columns = [f"{result.frames} frames"] if has_several_frames else []
    print_message(f"Wilson action at β = {result.wilson_beta}; the links give {result.measured_beta}")
    print_loop_table("⟨Re tr W⟩ / Nc", METHODS, format_means)
    print_loop_table(
        "Variance of the plain loop over that of one evaluation",
        ("deformed", *frame_columns, "multihit", "samples", "tail"),
        format_gains,
    )
    print_loop_table(
        "Time for a configuration, and error² × total seconds: lower is better", (*METHODS, "best"), format_costs
    )


_PRINTERS: dict[type, Callable[[Any, bool], None]] = {Spectrum: _print_spectrum, WilsonLoops: _print_loops}


def print_comparison(spectra: Mapping[str, Spectrum]) -> None:
    """Print the ground states of `spectra`, which several models gave on the same configurations."""
    separations = sorted({level.r for result in spectra.values() for level in result.levels})
    header = ("r", *spectra)
    energies = [(r, *(_format_energy(result.level(r)) for result in spectra.values())) for r in separations]
    masses = [
        (r, *(_format_effective_mass(result.level(r), result.t0) for result in spectra.values())) for r in separations
    ]
    spacings = get_spacings(any(result.anisotropic for result in spectra.values()))
    energy_label = format_product(spacings.time, "V(r)")
    print_table(header, energies, f"Static energy {energy_label}")
    print_message("")
    print_table(header, masses, f"Effective mass at t0: an upper bound on {energy_label}, so lower is better")


def _format_energy(level: Level) -> str:
    return str(level.energy or level.reason)


def _format_effective_mass(level: Level, t0: int) -> str:
    return str(level.effective_mass[t0] or "-")


def _format_fit(fit: Fit | None) -> tuple[str, str, str]:
    if fit is None:
        return "", "", ""
    quality = "-" if fit.chi2 is None else f"{fit.chi2:.1f}/{fit.dof}"
    return f"t = {fit.window[0]}…{fit.window[1]}", f"{fit.weight:.0%}", quality
