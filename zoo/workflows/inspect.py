"""The metadata and averages of a gauge file."""

from pathlib import Path
from typing import Any

from wilsonzoo.ensembles.reader import build_validated_field
from wilsonzoo.formats import read_file
from wilsonzoo.schemas.layout import FileLayout


def inspect(path: Path, layout: FileLayout | None = None) -> dict[str, Any]:
    """Read and validate `path`, and return its properties as JSON-serialisable values.

    `layout` describes a file without metadata.
    """
    file = read_file(path, layout)
    field = build_validated_field(file, path)
    return {
        "format": file.format,
        "group": field.group,
        "dims": list(field.dims),
        "boundary": field.boundary,
        **field.averages._asdict(),
        "precision": file.links.itemsize * 4,
        "checksum": file.checksum,
        "wilson_beta": field.wilson_beta,
        "fingerprint": field.fingerprint,
    }
