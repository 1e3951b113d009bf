"""The config of a stored model."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from wilsonzoo.schemas.base import Fingerprint, Schema, Sha256, Signature
from wilsonzoo.schemas.chain import Sampling
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.quality import Label, Quality
from wilsonzoo.schemas.recipe import Description, LinesTraining, Name, ShiftsTraining, TrainingEnsemble
from wilsonzoo.schemas.shifts import ShiftsSpec

License = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.+-]*$", max_length=40)]
HashedFile = Literal["model.safetensors", "test_vector.safetensors"]

MAX_KEY_LENGTH = 64


def _check_key_lengths(data: Any) -> None:
    """Refuse long keys in `data`, since pydantic copies a key into the location of every validation error below it."""
    if isinstance(data, dict):
        if (key_length := max(map(len, map(str, data)), default=0)) > MAX_KEY_LENGTH:
            raise ValueError(f"a key has {key_length} characters, but may have at most {MAX_KEY_LENGTH}")
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            _check_key_lengths(item)


class Stored(Schema):
    """A file format that users store. A change to its layout raises the version, and comes with a migration."""

    newest_version: ClassVar[int] = 2
    format_version: Literal[1, 2] = 2
    """Version 2 adds optional keys and files to version 1, which is therefore read as it is."""

    @model_validator(mode="before")
    @classmethod
    def _check_format_version(cls, data: Any) -> Any:
        version = data.get("format_version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > cls.newest_version:
            raise ValueError(
                f"format version {version} is newer than {cls.newest_version}, the newest supported: upgrade wilsonzoo"
            )
        return data


class Parent(Schema):
    """The model that a fine-tuning started from."""

    name: Name
    """The name in its config."""
    sha256: Sha256
    """The hash of its weights."""
    seconds: float = 0.0
    """The total training time of the parent and its ancestors."""


class Provenance(Schema):
    """How the weights were trained. It names no path, user or host."""

    wilsonzoo_version: Label
    """The version that trained the model."""
    training: LinesTraining | ShiftsTraining
    """The `training` table of the recipe."""
    parent: Parent | None = None
    """The model that the training started from, if any."""
    chain: Sampling | None = None
    """The seed and sampling, if the model was trained on a Markov chain."""
    ensembles: tuple[TrainingEnsemble, ...] = Field(default=(), max_length=64, exclude_if=lambda items: not items)
    """The couplings and lattices of a universal model's chains."""
    trained_on: tuple[Fingerprint, ...] = ()
    """The fingerprints of the training files, which `apply` leaves out."""
    trained_on_signatures: tuple[Signature, ...] = Field(default=(), exclude_if=lambda signatures: not signatures)
    """Their gauge-invariant signatures, by which `apply` also leaves out their gauge-transformed copies."""
    seconds: float
    """The training time, without that of the parent."""
    threads: int
    """The number of CPU threads, summed over the ranks."""
    device: Label
    """Either "cpu" or the name of the GPU."""
    history: tuple[tuple[int, float], ...] = ()
    """Pairs of a step and the mean loss (for lines, its physical term) since the previous pair."""
    level_history: dict[int, tuple[tuple[int, float, float], ...]] = Field(default_factory=dict)
    """For a network that grew, and each r: a step, and the mean L_phys of levels 0 and 1 since the previous entry.
    Fine-tuned descendants inherit it unchanged."""
    insertions: tuple[int, ...] = ()
    """The steps of `level_history` at which a layer was inserted."""


class ModelConfig(Stored):
    """The `config.json` of a model directory."""

    name: Name
    """The model's name."""
    description: Description = ""
    """The model's purpose, for its card and the catalogue."""
    license: License | None = None
    """The Hub's identifier of the licence, such as "mit" or "cc-by-4.0"."""
    spec: LinesSpec | ShiftsSpec = Field(discriminator="kind")
    """The architecture, from which the model is rebuilt."""
    sha256: dict[HashedFile, Sha256] = Field(default_factory=dict)
    """The hashes of the other files in the directory, except the card."""
    provenance: Provenance | None = None
    """The record of the training. A classical operator has none."""
    quality: tuple[Quality, ...] = Field(default=(), max_length=64, fail_fast=True)
    """The results of `assess`, for each lattice and coupling."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and not {"format_version", "spec"} & data.keys():
            raise ValueError("it describes no wilsonzoo model")
        _check_key_lengths(data)
        return data

    @model_validator(mode="after")
    def _check_quality_kind(self) -> Self:
        if any(quality.kind != self.spec.kind for quality in self.quality):
            raise ValueError(f"`quality` is not that of a model of {self.spec.kind}")
        return self
