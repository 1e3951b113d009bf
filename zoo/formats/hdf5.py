"""HDF5 files: one complex dataset, or PyQUDA's group with a dataset for each direction."""

import importlib
import math
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from types import ModuleType
from typing import Any

import numpy as np

from wilsonzoo.errors import InputError
from wilsonzoo.formats.common import GaugeFile, Links, ReadOptions, get_remaining_size, is_link_array, quote_text
from wilsonzoo.formats.compression import get_size_limit
from wilsonzoo.formats.reordering import Block, allocate_array_links, fill_links

MAGIC = b"\x89HDF\r\n\x1a\n"
# Object header messages of the HDF5 file format specification, which are stored uncompressed.
_DATASPACE_MESSAGE = re.compile(
    rb"(\x01[\x06\x07][\x00\x01]\x00{5}|\x02[\x06\x07][\x00\x01]\x01)(..\x00\x00(\x00{4})?){6}", re.DOTALL
)
"""Version 1 or 2, rank 6 or 7, and extents below 2¹⁶."""
_COMPLEX_DATATYPE_MESSAGE = re.compile(rb"([\x16\x26\x36\x46\x56]\x02|\x5b\x01)\x00\x00[\x08\x10]\x00\x00\x00")
"""A compound of two members or a native complex type, of 8 or 16 bytes."""
_SCAN_BYTES = 2**16
_SCAN_OVERLAP_BYTES = 64
_MAX_LISTED_FIELDS = 4


def import_h5py() -> ModuleType:
    """Import h5py on first use: the import is slow, and h5py has no build for some Python versions.

    Raises:
        InputError: If h5py cannot be imported. The message names the remedy.
    """
    try:
        return importlib.import_module("h5py")
    except ImportError as error:
        raise InputError(
            f"HDF5 files require h5py, which cannot be imported ({error}): run `pip install h5py`,"
            " or use Python 3.14 if h5py has no build for this Python version"
        ) from None


def matches_format(prefix: bytes, file_size: int) -> bool:
    return prefix.startswith(MAGIC)


def contains_links(stream: BufferedIOBase) -> bool:
    """Return whether `stream` has a complex dataset of rank 6 or 7. This works without h5py and without seeking."""
    try:
        import_h5py()
    except InputError:
        return _scan_for_links(stream)
    if not stream.seekable():
        return _scan_for_links(stream)
    with _open_fields(stream) as fields:
        return bool(fields)


def _scan_for_links(stream: BufferedIOBase) -> bool:
    """Return whether the bytes of `stream` include both a dataspace of rank 6 or 7 and a complex datatype."""
    missing_patterns = [_DATASPACE_MESSAGE, _COMPLEX_DATATYPE_MESSAGE]
    buffer = b""
    while missing_patterns and (chunk := stream.read(_SCAN_BYTES)):
        buffer = buffer[-_SCAN_OVERLAP_BYTES:] + chunk
        missing_patterns = [pattern for pattern in missing_patterns if not pattern.search(buffer)]
    return not missing_patterns


def read_stream(stream: BufferedIOBase, options: ReadOptions) -> GaugeFile:
    size_limit = get_size_limit(get_remaining_size(stream))
    layout = options.layout
    with _open_fields(stream) as fields:
        datasets = _select_field(fields, layout.dataset)
        first_dataset = datasets[0]
        required_size = sum(
            max(math.prod(dataset.shape), math.prod(dataset.chunks or ())) * dataset.dtype.itemsize
            for dataset in datasets
        )
        if required_size > size_limit:
            raise InputError(f"the links require {required_size} bytes, above the limit of {size_limit} for this file")
        shape = first_dataset.shape
        chunk_shape = first_dataset.chunks or (1,) * first_dataset.ndim
        is_split_by_direction = len(datasets) > 1
        if is_split_by_direction:
            shape = (4, *shape)
            chunk_shape = (1, *chunk_shape)
            axes = _get_stacked_axes(first_dataset, layout.axes)
            layout = layout.model_copy(update={"axes": axes, "directions": None})

        def load_block(block: Block) -> Links:
            if is_split_by_direction:
                return np.stack([dataset[block[1:]] for dataset in datasets[block[0]]])
            return np.asarray(first_dataset[block])

        axis_indices, direction_indices = layout.arrangement(shape)
        links = allocate_array_links(shape, axis_indices, first_dataset.dtype, options)
        fill_links(links, axis_indices, direction_indices, load_block, chunk_shape)
    return GaugeFile(links, "HDF5", direction_indices=direction_indices)


@contextmanager
def _open_fields(stream: BufferedIOBase) -> Iterator[dict[str, list[Any]]]:
    """Yield the datasets of each gauge field in `stream`, by field name. References to other files are not opened."""
    h5py = import_h5py()
    try:
        with h5py.File(stream, "r") as file:
            names: list[str] = []
            file.visit(names.append)
            datasets = {
                name: item
                for name in names
                if isinstance(item := file[name], h5py.Dataset)
                and not (item.is_virtual or item.external)
                and item.shape
            }
            yield _group_datasets(datasets)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # h5py maps the errors of the HDF5 library to many exception types.
        raise InputError(f"the HDF5 file is truncated or corrupt: {str(error)[:150]!r}") from None


def _group_datasets(datasets: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the fields in `datasets` by name: groups with datasets X, Y, Z and T, then single datasets."""
    ungrouped = dict(datasets)
    fields = {}
    for group_name in sorted({posixpath.dirname(name) for name in datasets}):
        names = [posixpath.join(group_name, direction) for direction in "XYZT"]
        if not all(name in datasets for name in names):
            continue
        (shape, dtype), *other_types = {(datasets[name].shape, datasets[name].dtype) for name in names}
        if not other_types and is_link_array((4, *shape), dtype):
            fields[group_name] = [ungrouped.pop(name) for name in names]
    return fields | {name: [item] for name, item in ungrouped.items() if is_link_array(item.shape, item.dtype)}


def _select_field(fields: dict[str, list[Any]], name: str | None) -> list[Any]:
    """Return the datasets of the field `name`, or of the only one of `fields` if `name` is None."""
    if not fields:
        raise InputError(
            "contains no complex dataset with the 6 or 7 axes of a gauge field"
            " (links and virtual or external datasets are not followed)"
        )
    if name is None and len(fields) == 1:
        return next(iter(fields.values()))
    if name is None or name.strip("/") not in fields:
        choices = [quote_text(field_name or "/") for field_name in list(fields)[:_MAX_LISTED_FIELDS]]
        if len(fields) > _MAX_LISTED_FIELDS:
            choices.append("...")
        cause = f"contains {len(fields)} fields" if name is None else f"contains no field {name!r}"
        raise InputError(f"{cause}: give `dataset=`, one of {', '.join(choices)}")
    return fields[name.strip("/")]


def _get_stacked_axes(dataset: Any, axes: str | None) -> str | None:
    """Return the axes of the stack of X, Y, Z and T, given one `dataset` of them and the user's `axes`.

    The attribute `Lattice` identifies PyQUDA's order.
    """
    if "Lattice" in dataset.parent.attrs:
        return "mu t z y x"
    return axes if axes is None or "mu" in axes.lower() else f"mu {axes}"
