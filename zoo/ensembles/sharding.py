"""Divide the files of an ensemble among processes."""

import re
from typing import NamedTuple

from wilsonzoo.errors import InputError


class Shard(NamedTuple):
    """The files at the positions `number`, `number + shard_count`, … of a `FileListing`."""

    number: int = 0
    shard_count: int = 1

    @classmethod
    def parse(cls, shard: str | tuple[int, int] | None) -> "Shard":
        """Parse "3/16" or (3, 16). None is the whole ensemble."""
        if shard is None:
            return cls()
        text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.replace(" ", ""))
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"shard {text!r}: write it as i/n, where i runs from 0 to n − 1")
        return cls(int(match[1]), int(match[2]))

    def contains_position(self, position: int) -> bool:
        return position % self.shard_count == self.number

    def get_subshard(self, number: int, count: int) -> "Shard":
        """Return one of `count` shards that together hold the same files as this one."""
        return Shard(self.number + number * self.shard_count, count * self.shard_count)
