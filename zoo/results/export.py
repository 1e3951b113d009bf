"""Writing a result in the formats of other tools."""

import csv
import io
import json
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from wilsonzoo.analysis import Spectrum
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName, atomic_writer, write_atomically
from wilsonzoo.formats.hdf5 import import_h5py
from wilsonzoo.results.analyze import Result
from wilsonzoo.results.exporter import Table
from wilsonzoo.results.tables import (
    build_configuration_arrays,
    build_jackknife_arrays,
    build_result_tables,
    create_exporter,
)
from wilsonzoo.runs.export_pyerrors import check_pyerrors_export, write_pyerrors


def export(result: Result, path: PathName, *, overwrite: bool = False) -> list[Path]:
    """Write `result` to `path`, and return the files written.

    The suffix selects the format: .csv, .h5, .npz for jackknife samples, .json.gz for pyerrors, or .png and .pdf
    for a plot of each energy against t_min and t0. A file that exists is rejected, unless `overwrite` is set.
    """
    path = Path(path)
    check_export(result, path, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    return _get_writer(path)(result, path) or [path]


def check_export(result: Result, path: Path, *, overwrite: bool) -> None:
    """Raise `InputError` if `export` would reject `path`, so that several exports are written all or none."""
    writer = _get_writer(path)
    for file in _map_csv_files(result, path) if writer is _write_csv else [path]:
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists: choose another name, or give `overwrite=True`")
    if writer is _write_hdf5:
        import_h5py()
    elif writer is _write_stability_plot and not isinstance(result, Spectrum):
        raise InputError(f"{path}: a run of shift fields has no energies to plot")
    elif writer is write_pyerrors:
        check_pyerrors_export(result.chain)


def _get_writer(path: Path) -> Callable[[Result, Path], list[Path] | None]:
    for suffix, writer in _WRITERS.items():
        if path.name.lower().endswith(suffix):
            return writer
    raise InputError(f"{path}: an export's name ends in one of {', '.join(_WRITERS)}")


def _map_csv_files(result: Result, path: Path) -> dict[Path, Table]:
    """Return the table of each file. The first table goes to `path`, and the others beside it."""
    tables_by_name = build_result_tables(result)
    first, *others = tables_by_name
    return {path: tables_by_name[first]} | {path.with_suffix(f".{name}.csv"): tables_by_name[name] for name in others}


def _write_csv(result: Result, path: Path) -> list[Path]:
    files = _map_csv_files(result, path)
    for file, table in files.items():
        write_atomically(file, _format_csv(table))
    return list(files)


def _format_csv(table: Table) -> bytes:
    """Return `table` as CSV, with a byte-order mark if it is not ASCII, since Excel then needs one."""
    stream = io.StringIO()
    csv.writer(stream).writerows([table[0].keys(), *(map(_escape_cell, row.values()) for row in table)])
    text = stream.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _escape_cell(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would parse as a formula, a number or a date."""
    return f"'{value}" if isinstance(value, str) and re.match(r"[\s=+\-@\d']", value) else value


def _write_hdf5(result: Result, path: Path) -> None:
    h5py = import_h5py()
    groups = {
        "configurations": build_configuration_arrays(result),
        "measurements": create_exporter(result).build_measured_arrays(),
        "jackknife": build_jackknife_arrays(result),
    }
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file["results"] = json.dumps(result.to_dict())
        for group, arrays in groups.items():
            for name, array in arrays.items():
                is_text = array.dtype.kind == "U"
                file[f"{group}/{name}"] = array.astype(object).astype(h5py.string_dtype()) if is_text else array
    write_atomically(path, content.getvalue())


def _write_jackknife(result: Result, path: Path) -> None:
    arrays = build_jackknife_arrays(result)
    arrays |= {f"configurations/{name}": array for name, array in build_configuration_arrays(result).items()}
    with atomic_writer(path) as stream:
        np.savez(stream, results=json.dumps(result.to_dict()), **arrays)  # type: ignore[arg-type]


def _write_stability_plot(result: Result, path: Path) -> None:
    from wilsonzoo.plots.stability import plot_stability  # Matplotlib is slow to import.

    assert isinstance(result, Spectrum)
    plot_stability(result.subject.model if result.subject else "", result, path)


_WRITERS: dict[str, Callable[[Result, Path], list[Path] | None]] = {
    ".csv": _write_csv,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".npz": _write_jackknife,
    ".json.gz": write_pyerrors,
    ".png": _write_stability_plot,
    ".pdf": _write_stability_plot,
}
