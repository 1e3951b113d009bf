"""The arguments and options that several commands take."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wilsonzoo.errors import InputError

AsJson = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
Model = Annotated[str, Argument(help="A bundled model's name, a model's directory, or hf://org/repo@revision.")]
Files = Annotated[list[Path], Argument(help="Gauge files, directories of them, or glob patterns.")]
WilsonBeta = Annotated[float | None, Option(help="The files are pure gauge, Wilson action, at this β.")]
Loops = Annotated[str | None, Option(help="For shift fields: loops, as 4x4,8x8. Default: all that fit.")]
Separations = Annotated[str | None, Option("--r", help="Separations, as 3,5 or 1-6. Default: all that fit.")]


def split_extents(text: str) -> list[str]:
    """Split "12,12,12,24" or "12x12x12x24" into its extents, which a schema then validates."""
    return re.split(r"\s*[,x× ]\s*", text.strip())


def parse_separations(text: str | None) -> list[int] | None:
    """Return the integers of a list with ranges, such as "3,5" or "1-6", or None if `text` is None."""
    if text is None:
        return None
    return [r for part in _split_list(text) for r in _parse_range(part, text, "3,5 or 1-6")]


def parse_vector_separations(text: str | None) -> list[int | str] | None:
    """Return what `parse_separations` does, with vectors such as "2:2:1" left as they are."""
    if text is None:
        return None
    separations: list[int | str] = []
    for part in _split_list(text):
        is_vector = re.fullmatch(r"\d{1,4}(:\d{1,4}){1,2}", part)
        separations += [part] if is_vector else _parse_range(part, text, "3,5 or 1-6, and vectors as 2:2:1")
    return separations


def _split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parse_range(part: str, text: str, example: str) -> range:
    match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
    if match and (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        return numbers
    raise InputError(f"--r {text!r}: write separations as {example}")
