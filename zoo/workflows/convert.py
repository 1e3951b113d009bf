"""Writing a gauge file in a format that other codes read."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from wilsonzoo.ensembles.naming import remove_compression_suffix
from wilsonzoo.ensembles.reader import add_action_keys, build_validated_field
from wilsonzoo.errors import InputError, prefix_errors
from wilsonzoo.files import PathName, atomic_path, check_absent, check_output_directory
from wilsonzoo.formats import read_file, write_ildg, write_nersc
from wilsonzoo.formats.writing import is_header_line
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.schemas.layout import FileLayout


def convert(
    source: PathName | GaugeField,
    out: PathName,
    *,
    to: str | None = None,
    precision: int | None = None,
    drop_row: bool = False,
    wilson_beta: float | None = None,
    layout: FileLayout | None = None,
) -> GaugeField:
    """Validate `source`, write it to `out` as NERSC or ILDG, and return the field. The header's keys are kept.

    If they lack a sequence number, it is the number at the end of the source's name, if any.

    Args:
        source: A file in any supported format, or a field.
        out: The file to create. It appears only once it is complete, and never replaces another.
        to: "nersc" or "ildg". By default ILDG if `out` ends in .ildg or .lime, and otherwise NERSC.
        precision: 32 or 64. By default that of the source.
        drop_row: For NERSC, whether to leave out each link's last row.
        wilson_beta: Marks the file as pure gauge with the Wilson action at this β.
        layout: The description of a source file without metadata.
    """
    out = Path(out)
    to = (to or ("ildg" if out.suffix.lower() in (".ildg", ".lime") else "nersc")).lower()
    if to not in ("nersc", "ildg"):
        raise InputError(f"`to=` must be nersc or ildg, not {to!r}")
    if precision not in (None, 32, 64):
        raise InputError(f"`precision=` must be 32 or 64, not {precision}")
    if drop_row and to != "nersc":
        raise InputError("`drop_row=True` is for NERSC only: most readers of ILDG need all rows")
    check_absent(out)
    check_output_directory(out.parent)
    field, header = _read_source(source, layout, precision)
    with prefix_errors("the field" if isinstance(source, GaugeField) else source):
        header = add_action_keys(header, field, wilson_beta)
    if field.boundary != "periodic":
        header[f"BOUNDARY_{len(field.dims)}"] = field.boundary.upper()
    write = write_ildg if to == "ildg" else partial(write_nersc, all_rows=not drop_row)
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with atomic_path(out, replace=False) as temporary_path:
            write(
                temporary_path,
                field.links.numpy(),
                plaquette=field.plaquette,
                link_trace=field.averages.link_trace,
                header=header,
            )
    except FileExistsError:
        check_absent(out)  # Another process has created it since the first check.
        raise
    return field


def _read_source(
    source: PathName | GaugeField, layout: FileLayout | None, precision: int | None
) -> tuple[GaugeField, dict[str, str]]:
    """Return the validated field of `source` in `precision` bits, and the header keys that can be written again."""
    header: dict[str, str] = {}
    if isinstance(source, GaugeField):
        field = source
    else:
        file = read_file(Path(source), layout, single=precision == 32)
        field = build_validated_field(file, source)
        header = {key: " ".join(text.split()) for key, text in file.header.items()}
        name = remove_compression_suffix(Path(source).name)
        if file.format != "HDF5" and (number := re.search(r"([0-9]{1,9})$", name)):  # Not the 5 of .h5.
            header.setdefault("SEQUENCE_NUMBER", str(int(number[1])))
    if precision not in (None, 4 * field.links.itemsize):
        field = replace(field, links=field.links.to(torch.complex64 if precision == 32 else torch.complex128))
    return field, {key: value for key, value in header.items() if is_header_line(key, value)}
