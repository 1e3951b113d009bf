"""The further file names under which a run knows its configurations. No torch."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from wilsonzoo.ensembles.known import TrainingData
from wilsonzoo.errors import InputError
from wilsonzoo.files import read_bytes, write_atomically
from wilsonzoo.runs.directory import ALIASES
from wilsonzoo.runs.records import Record
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.run import Aliases, Origin


def write_aliases(run_directory: Path, aliases: Aliases) -> None:
    content = aliases.to_json()
    (run_directory / ALIASES).mkdir(exist_ok=True)
    write_atomically(run_directory / ALIASES / _get_file_name(content), content)


def read_aliases(run_directory: Path) -> list[Aliases]:
    """Return the alias files of all processes, each checked against the checksum in its name."""
    documents = []
    for path in sorted((run_directory / ALIASES).glob("[!.]*.json")):
        content = read_bytes(path)
        if path.name != _get_file_name(content):
            raise InputError(f"{path} is damaged: remove it, and apply the model again to all files")
        documents.append(Aliases.parse(content, path))
    return documents


def resolve_origins(records: Mapping[str, Record], documents: Sequence[Aliases], model: ModelConfig) -> list[Origin]:
    """Return an origin for each name of each of `records`, with that record's fingerprint."""
    origins = [record.origin for record in records.values()]
    if not documents:
        return origins
    origins += [origin for aliases in documents for origin in aliases.origins]
    overwritten = {pair for aliases in documents for pair in aliases.overwritten}
    # Files that the model was trained on come first: they show which records are copies in another gauge.
    origins.sort(key=lambda origin: origin.fingerprint in records)
    training_data = TrainingData(model.provenance)
    return [
        origin
        for origin in dict.fromkeys(origins)
        if not training_data.contains_configuration(origin)
        and origin.fingerprint in records
        and (origin.name, origin.fingerprint) not in overwritten
    ]


def _get_file_name(content: bytes) -> str:
    """Return the checksum of `content` as a file name, so that processes need not agree on names."""
    return f"{hashlib.sha256(content).hexdigest()[:32]}.json"
