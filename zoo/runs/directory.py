"""The files of a run directory. No torch.

It has `run.json`, and one file `configurations/<fingerprint>.safetensors` for each distinct configuration.
`aliases/` holds their further names. `weights.json`, `anisotropy.json` and `action.json` hold statements about the
ensemble. With a `bins.json`, each record is a mean.
"""

from collections.abc import Mapping
from pathlib import Path

from wilsonzoo.errors import InputError
from wilsonzoo.files import read_bytes, write_atomically
from wilsonzoo.methods import create_record_layout, get_method
from wilsonzoo.runs.records import Record, read_record
from wilsonzoo.schemas.model import Stored
from wilsonzoo.schemas.run import RunConfig

RUN_CONFIG = "run.json"
RECORDS = "configurations"
ALIASES = "aliases"
WEIGHTS = "weights.json"
ACTION = "action.json"
ANISOTROPY = "anisotropy.json"
BINS = "bins.json"
RESULTS = "results.json"


def create_run_directory(directory: Path, config: RunConfig) -> RunConfig:
    """Write `config` to `directory` unless it has one, and return the stored config. The first process wins."""
    config_path = directory / RUN_CONFIG
    reserved_names = (
        RECORDS,
        ALIASES,
        WEIGHTS,
        ANISOTROPY,
        ACTION,
        BINS,
        RESULTS,
        *get_method(config.model).plot_files,
    )
    existing_names = [name for name in reserved_names if (directory / name).exists()]
    if not config_path.exists():  # Tested last, since another process may be starting the run, and writes it first.
        if existing_names:
            raise InputError(
                f"{directory} is not a run, and a run would overwrite its {existing_names[0]}: choose another directory"
            )
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(config_path, config.to_json(), replace=False)
    return RunConfig.parse(read_bytes(config_path), config_path)


def read_document[Document: Stored](schema: type[Document], path: Path) -> Document | None:
    """Return the JSON file at `path`, validated by `schema`, or None if it does not exist."""
    return schema.parse(read_bytes(path), path) if path.exists() else None


def update_document(path: Path, document: Stored | None) -> None:
    """Write `document` to `path`, unless it is None or equals the file's content."""
    if document is not None and document != read_document(type(document), path):
        write_atomically(path, document.to_json())


def read_records(
    directory: Path, config: RunConfig, checked_records: Mapping[str, Record]
) -> tuple[dict[str, Record], dict[Path, str]]:
    """Return the intact records in `directory` by fingerprint, and an error message for each damaged file.

    `checked_records` have been read before, and are not read again.
    """
    shapes = create_record_layout(config.model, config.measurement).get_record_shapes()
    records = {}
    error_messages = {}
    for path in sorted((directory / RECORDS).glob("[!.]*.safetensors")):
        try:
            record = checked_records.get(path.stem) or read_record(path, shapes)
        except InputError as error:
            error_messages[path] = str(error)
        else:
            records[record.origin.fingerprint] = record
    return records, error_messages
