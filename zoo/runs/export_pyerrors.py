"""A result as objects of pyerrors, which keep each configuration's number and stream."""

import os
import re
import tempfile
from collections.abc import Sequence
from itertools import combinations_with_replacement
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from wilsonzoo.analysis import Chain, Level, Spectrum
from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.solution import project_measurements
from wilsonzoo.errors import InputError
from wilsonzoo.files import write_atomically
from wilsonzoo.results.analyze import Result
from wilsonzoo.results.spectrum_exporter import build_potential_arrays
from wilsonzoo.results.tables import build_configuration_arrays, create_exporter

_MIN_STREAM_LENGTH = 5
_REPLICA_NAME = re.compile(r"([^/\\*]+?)[/\\]?(?<![a-z])(r[0-9]+)(?=[^/\\]*[/\\]?[^/\\]*$)")
"""An ensemble's name and a replica tag, in a file's name or in that of its directory."""


def to_pyerrors(result: Result, ensemble: str | None = None) -> dict[str, Any]:
    """Return reweighted `Obs` and `Corr` objects, on which `gamma_method` is yet to be called.

    For lines, "r3/n0" is a level's correlator and "r3/matrix" the real part of the Hermitian C_ij(t); complex weights
    add "r3/matrix_imag". A channel follows the separation, as in "r3/Pi_u/n0".
    For shifts, "4x4/plain" and its like are the means. "weights" holds the factors, if any.

    pyerrors takes observables with one `ensemble` name to be correlated. By default it is the files' prefix before
    the replica tag, as in H101r000n7, or the name of their directory.
    """
    builder = _PyerrorsBuilder(result.chain, ensemble)
    objects = create_exporter(result).build_observables(builder)
    if result.chain.weights is not None:
        objects["weights"] = builder.weights
    return objects


def write_pyerrors(result: Result, path: Path) -> None:
    """Write `result` to `path`, for `pyerrors.input.json.load_json_dict`."""
    configurations = {name: array.tolist() for name, array in build_configuration_arrays(result).items()}
    description = {"results": result.to_dict(), "configurations": configurations}
    if isinstance(result, Spectrum):
        description["jackknife"] = {name: array.tolist() for name, array in build_potential_arrays(result).items()}
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory) / "export.json.gz"
        _import_pyerrors().input.json.dump_dict_to_json(to_pyerrors(result), str(file), description, indent=0)
        write_atomically(path, file.read_bytes())


def check_pyerrors_export(chain: Chain) -> None:
    """Raise `InputError` if pyerrors is not installed, or if a stream of `chain` is too short for it."""
    _import_pyerrors()
    if min(chain.lengths) < _MIN_STREAM_LENGTH:
        raise InputError(f"pyerrors needs {_MIN_STREAM_LENGTH} configurations in a stream, not {min(chain.lengths)}")


def get_replica_names(labels: Sequence[str], ensemble: str | None) -> list[str]:
    """Return pyerrors' name `ensemble|replica` for each stream label. It does not depend on where the files lie.

    `H101r001n*` gives `H101|r001`, as pyerrors' readers of openQCD files do, and so does `H101/r001/cfg.*`. Without
    such a tag, the ensemble is the streams' common directory, and the replica what tells their names apart, or `r0`.
    """
    tags = [_REPLICA_NAME.findall(label) for label in labels]
    if all(tags) and len({matches[-1][1] for matches in tags}) == len(labels):
        pairs = [matches[-1] for matches in tags]
    else:
        pairs = _split_untagged_labels(labels)
    name = (ensemble or pairs[0][0].strip("_.-") or "ensemble").replace("|", "_")
    return [f"{name}|{replica.replace('|', '_')}" for _, replica in pairs]


def _split_untagged_labels(labels: Sequence[str]) -> list[tuple[str, str]]:
    directory = PurePath(os.path.commonpath([PurePath(label.partition("*")[0] + "*").parent for label in labels]))
    if len(labels) == 1:
        return [(directory.name, "r0")]
    relative_paths = [PurePath(label).relative_to(directory) for label in labels]
    replicas = [path.parent.as_posix() for path in relative_paths]
    if len(set(replicas)) < len(labels):
        replicas = [path.as_posix().replace("*", "").strip("_.-") for path in relative_paths]
    return [(directory.name, replica.replace("/", "_")) for replica in replicas]


def _import_pyerrors() -> Any:
    try:
        import pyerrors
    except ImportError:
        advice = (
            "run `pip install pyerrors`. It requires h5py, so use Python 3.14 if that has no build for this version"
        )
        raise InputError(f"the .json.gz export needs pyerrors: {advice}") from None
    return pyerrors


class _PyerrorsBuilder:
    """The `ObservableBuilder` that builds pyerrors objects on one chain."""

    def __init__(self, chain: Chain, ensemble: str | None) -> None:
        check_pyerrors_export(chain)
        self._names = get_replica_names([stream.label for stream in chain.streams], ensemble)
        self._pyerrors = _import_pyerrors()
        self._chain = chain
        self._factors = np.ones(len(chain)) if chain.weights is None else chain.weights
        self.weights = self._build_unweighted(self._factors)

    def build_mean(self, series: Array) -> Any:
        if self._chain.weights is None:
            return self._build_unweighted(series)
        return self._build_ratio(series, np.ones(len(series)))

    def build_matrix(self, C: Array, sign: int, step: int) -> Any:
        entries = np.empty(C.shape[1:], object)
        for i, j in combinations_with_replacement(range(C.shape[-1]), 2):
            entries[:, i, j] = [self.build_mean(series) for series in (C[..., i, j] + sign * C[..., j, i]).T / 2]
            entries[:, j, i] = entries[:, i, j] if sign == 1 else -entries[:, i, j]
        content = entries[:, 0, 0] if C.shape[-1] == 1 else entries
        return self._pyerrors.Corr([None if t % step else entry for t, entry in enumerate(content)])

    def build_level(self, C: Array, level: Level, t0: int) -> Any:
        vectors = level.samples.vectors
        numerators = project_measurements(C, vectors).T
        denominators = project_measurements(np.broadcast_to(C[:, t0, None], C.shape), vectors).T
        points = zip(level.correlator, numerators, denominators, strict=False)
        return self._pyerrors.Corr([self._build_ratio(*series) if point else None for point, *series in points])

    def _build_ratio(self, numerator: Array, denominator: Array) -> Any:
        ratio = self._build_unweighted(self._factors * numerator) / self._build_unweighted(self._factors * denominator)
        ratio.reweighted = self._chain.weights is not None
        return ratio

    def _build_unweighted(self, series: Array) -> Any:
        numbers = [list(stream.numbers) for stream in self._chain.streams]
        return self._pyerrors.Obs([series[span] for span in self._chain.spans], self._names, idl=numbers)
