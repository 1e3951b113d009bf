"""The address of a model on the Hugging Face Hub."""

import os
import re
from dataclasses import dataclass

from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName

_SEGMENT = r"\w(?:[\w.-]{0,94}\w)?"
# `Path` shortens "hf://" to "hf:/".
_SCHEME = re.compile(r"hf:/+")
_ADDRESS = re.compile(rf"({_SEGMENT}/{_SEGMENT})(?:@({_SEGMENT}(?:/{_SEGMENT})*))?/?", re.ASCII)


@dataclass(frozen=True)
class Address:
    repo: str
    revision: str | None = None
    """A branch, tag or commit. None means the main branch."""

    @classmethod
    def parse(cls, text: PathName) -> "Address":
        """Return the address in `text`, "hf://org/repo@revision". The scheme and the revision are optional."""
        repo_and_revision = _SCHEME.sub("", os.fspath(text), count=1)
        if ".." in repo_and_revision or not (match := _ADDRESS.fullmatch(repo_and_revision)):
            raise InputError(f"{os.fspath(text)!r} is not an address such as hf://org/repo or hf://org/repo@revision")
        return cls(match[1], match[2])

    def __str__(self) -> str:
        return f"hf://{self.repo}" + (f"@{self.revision}" if self.revision else "")


def is_hub_address(model: PathName) -> bool:
    return bool(_SCHEME.match(os.fspath(model)))
