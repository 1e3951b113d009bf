"""The tables, arrays and observables of a `Spectrum`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from wilsonzoo.analysis import Estimate, Level, Spectrum, compute_jackknife_mean
from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.gevp import compute_effective_mass
from wilsonzoo.analysis.notation import SCALE_LABELS
from wilsonzoo.analysis.potential import Potential
from wilsonzoo.analysis.results import convert_to_json
from wilsonzoo.results.exporter import ObservableBuilder, Row, Table, build_estimate_columns


@dataclass(frozen=True)
class SpectrumExporter:
    """The `Exporter` for the result of a run of lines."""

    result: Spectrum

    def build_tables(self, metadata: Row, configurations: Table) -> dict[str, Table]:
        result = self.result
        tables = {
            "levels": [
                _build_level_row(level) | {"t0": result.t0} | metadata | _build_vector_columns(level)
                for level in result.levels
            ],
            "correlators": [row for level in result.levels for row in _build_time_rows(level)],
            "configurations": configurations,
        }
        if result.potential:
            tables["potential"] = _build_potential_table(result.potential)
            if result.potential.samples:
                tables["jackknife"] = _build_sample_table(result.potential)
        return tables

    def build_measured_arrays(self) -> dict[str, Array]:
        step = self.result.time_step
        return {sector.path: _mask_unmeasured_times(C, step) for sector, C in self.result.correlators.items()}

    def build_jackknife_arrays(self) -> dict[str, Array]:
        result = self.result
        arrays = {
            f"{path}/matrix": compute_jackknife_mean(C, result.blocks, result.chain).values
            for path, C in self.build_measured_arrays().items()
        }
        for level in result.levels:
            for name, array in _build_level_arrays(level, result.time_step).items():
                arrays[f"{level.sector.path}/n{level.n}/{name}"] = array
        return arrays | build_potential_arrays(result)

    def build_observables(self, builder: ObservableBuilder) -> dict[str, Any]:
        result = self.result
        observables = {}
        for sector, C in result.correlators.items():
            observables[f"{sector.path}/matrix"] = builder.build_matrix(C.real, 1, result.time_step)
            if np.iscomplexobj(C):
                observables[f"{sector.path}/matrix_imag"] = builder.build_matrix(C.imag, -1, result.time_step)
        for level in result.levels:
            if any(level.correlator):
                C = result.correlators[level.sector]
                observables[f"{level.sector.path}/n{level.n}"] = builder.build_level(C, level, result.t0)
        return observables


def build_potential_arrays(result: Spectrum) -> dict[str, Array]:
    """Return the inflated jackknife samples of the scales and forces, and their systematic errors."""
    arrays = {}
    for name, parameter in (result.potential.samples if result.potential else {}).items():
        arrays[f"potential/{name}"] = parameter.samples.values
        arrays[f"potential/{name}_systematic"] = np.array(parameter.systematic)
    return arrays


def _build_sample_table(potential: Potential) -> Table:
    """Return a column for each quantity. Sample 0 is the full one, and sample 1 + b omits block b."""
    rows = np.transpose([parameter.samples.values for parameter in potential.samples.values()]).tolist()
    return [{"sample": index, **dict(zip(potential.samples, row, strict=True))} for index, row in enumerate(rows)]


def _build_level_arrays(level: Level, time_step: int) -> dict[str, Array]:
    samples = level.samples
    arrays = {
        "correlator": samples.correlator.values,
        "effective_mass": compute_effective_mass(samples.correlator, time_step).values,
        "vectors": samples.vectors,
    }
    if energy := samples.energy:
        arrays["energy"] = energy.samples.values
        arrays["energy_widening"] = np.array(energy.samples.inflation)
        arrays["energy_systematic"] = np.array(energy.systematic)
    return arrays


def _mask_unmeasured_times(C: Array, time_step: int) -> Array:
    return C if time_step == 1 else np.where(np.arange(C.shape[1])[:, None, None] % time_step, np.nan, C)


def _build_level_row(level: Level) -> Row:
    fit = level.fit
    fit_values = (*fit.window, fit.weight, fit.chi2, fit.dof) if fit else ()
    return {
        "r": convert_to_json(level.r),
        "channel": level.channel,
        "n": level.n,
        **build_estimate_columns(energy=level.energy, gap=level.gap, overlap=level.overlap),
        **dict(zip_longest(("t_first", "t_last", "window_weight", "chi2", "dof"), fit_values)),
        "reason": level.reason,
        **build_estimate_columns(gap_r0=level.gap_r0),
    }


def _build_vector_columns(level: Level) -> Row:
    """Return a column for each component, since a spreadsheet would read 2:2:1 as a time."""
    return dict(zip(("vector_1", "vector_2", "vector_3", "irrep"), (*level.vector, level.irrep), strict=True))


def _build_time_rows(level: Level) -> Iterator[Row]:
    for t, (correlator, mass) in enumerate(zip_longest(level.correlator, level.effective_mass)):
        keys = {"r": convert_to_json(level.r), "channel": level.channel, "n": level.n, "t": t}
        yield keys | build_estimate_columns(correlator=correlator, effective_mass=mass) | _build_vector_columns(level)


def _build_potential_table(potential: Potential) -> Table:
    def build_row(quantity: str, value: Estimate | None, r: int | None = None, distance: float | None = None) -> Row:
        keys = {"quantity": quantity, "r": r, "distance": distance}
        return keys | build_estimate_columns(value=value) | {"reason": potential.reasons.get(quantity)}

    rows = [build_row(name, getattr(potential, name)) for name in SCALE_LABELS]
    if potential.cornell:
        rows += [build_row(f"cornell_{name}", getattr(potential.cornell, name)) for name in ("constant", "sigma", "e")]
    return rows + [build_row("force", force, r, distance) for r, distance, force in potential.forces]
