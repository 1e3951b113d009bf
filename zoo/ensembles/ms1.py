"""Parse the binary reweighting files of openQCD's `ms1` program.

All values are little-endian int32 or float64. There is no version field. After the header, each record holds the
configuration number `nc` and one block for each of the `nrw` factors:

| Layout | Header | Block |
|---|---|---|
| 1.2 | nrw, nsrc[nrw] | sqn[nsrc], lnr[nsrc] |
| 1.6 | nrw, nfct[nrw], nsrc[nrw] | nfct times: sqn[nsrc], lnr[nsrc] |
| 2.0 | 2 nrw, nfct[nrw], nsrc[nrw], 0 | Arrays sqn and lnr, each: 2, nfct, 2 nsrc, 8, values[nfct][nsrc][2] |
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from wilsonzoo.errors import InputError

type Version = Literal["1.2", "1.6", "2.0"]

_VERSIONS: tuple[Version, ...] = ("1.2", "1.6", "2.0")
_ARRAY_HEADER_BYTES = 16


@dataclass(frozen=True)
class _Records:
    version: Version
    numbers: NDArray[np.int32]
    lnr_blocks: list[NDArray[np.float64]]
    """For each factor, `lnr` with shape (record count, nfct, nsrc)."""


def is_ms1_file(content: bytes) -> bool:
    """Return whether `content` starts with an int32 below 256, which no text file does."""
    return content[1:4] == b"\0\0\0"


def parse_log_factors(content: bytes, file_name: str) -> dict[int, float]:
    """Return ln w by configuration number, where w = Π over nrw and nfct of the mean over nsrc of exp(−lnr)."""
    candidates = [records for version in _VERSIONS if (records := _parse_records(content, version))]
    if not candidates:
        raise InputError(
            f"truncated, damaged or not an openQCD ms1.dat file: its {len(content)} bytes are not a header and "
            "one or more whole records in the layout of openQCD 1.2, 1.6 or 2.0"
        )
    if len(candidates) > 1:
        versions = " and ".join(records.version for records in candidates)
        raise InputError(f"ambiguous ms1.dat file: it matches the layouts of openQCD {versions}")
    records = candidates[0]
    _validate_numbers(records, file_name)
    log_factors = np.zeros(len(records.numbers))
    for lnr in records.lnr_blocks:
        invalid_numbers = records.numbers[~np.isfinite(lnr).all(axis=(1, 2))]
        if invalid_numbers.size:
            raise InputError(f"the reweighting factor of configuration {invalid_numbers[0]} is not a finite number")
        log_factors += (logsumexp(-lnr, axis=2) - np.log(lnr.shape[2])).sum(axis=1)
    return dict(zip(records.numbers.tolist(), log_factors.tolist(), strict=True))


def _parse_header(content: bytes, version: Version) -> tuple[int, list[tuple[int, int]]] | None:
    """Return the header's size in bytes and (nfct, nsrc) of each factor, or None if it is invalid for `version`."""
    words = np.frombuffer(content, "<i4", len(content) // 4)
    factor_count = int(words[0]) // 2 if version == "2.0" else int(words[0])
    word_count = {"1.2": 1 + factor_count, "1.6": 1 + 2 * factor_count, "2.0": 2 + 2 * factor_count}[version]
    if factor_count < 1 or len(words) < word_count:
        return None
    sizes = words[1:word_count].tolist()
    if version == "1.2":
        sizes = [1] * factor_count + sizes
    if version == "2.0" and (sizes.pop() != 0 or words[0] % 2):
        return None
    if min(sizes) < 1:
        return None
    return 4 * word_count, list(zip(sizes[:factor_count], sizes[factor_count:], strict=True))


def _parse_records(content: bytes, version: Version) -> _Records | None:
    """Return the records, or None if the header, the file size or the contents rule out the layout `version`."""
    header = _parse_header(content, version)
    if header is None:
        return None
    header_bytes, shapes = header
    block_bytes = [16 * nfct * nsrc for nfct, nsrc in shapes]
    if version == "2.0":
        block_bytes = [2 * (_ARRAY_HEADER_BYTES + size) for size in block_bytes]
    record_count, remainder = divmod(len(content) - header_bytes, 4 + sum(block_bytes))
    if remainder or not record_count:
        return None
    record_bytes = np.frombuffer(content, np.uint8, offset=header_bytes).reshape(record_count, -1)
    number_bytes, *blocks = np.split(record_bytes, np.cumsum([4, *block_bytes[:-1]]), axis=1)
    lnr_blocks = []
    for block, (nfct, nsrc) in zip(blocks, shapes, strict=True):
        if version == "2.0":
            arrays = block.reshape(record_count, 2, -1)
            if (arrays[..., :_ARRAY_HEADER_BYTES].view("<i4") != [2, nfct, 2 * nsrc, 8]).any():
                return None
            # Each value is a (high, low) pair. The low part is below the rounding error of the high part.
            values = arrays[..., _ARRAY_HEADER_BYTES:].view("<f8").reshape(record_count, 2, nfct, nsrc, 2)[..., 0]
        else:
            values = block.view("<f8").reshape(record_count, nfct, 2, nsrc).swapaxes(1, 2)
        # sqn is a squared norm, of the order of the lattice volume. Misaligned bytes are negative, tiny or huge.
        if not ((values[:, 0] >= 1e-30) & (values[:, 0] <= 1e30)).all():
            return None
        lnr_blocks.append(values[:, 1])
    return _Records(version, number_bytes.view("<i4")[:, 0], lnr_blocks)


def _validate_numbers(records: _Records, file_name: str) -> None:
    """Raise `InputError` unless the records' `nc` increase and are known to be configuration numbers."""
    numbers = records.numbers.astype(np.int64)
    steps = np.diff(numbers)
    if (steps < 1).any():
        index = int(np.argmax(steps < 1))
        raise InputError(f"configuration numbers must increase, but {numbers[index + 1]} follows {numbers[index]}")
    # sfqcd writes trajectory numbers in the 1.6 layout. Only the file name distinguishes its files from those of ms1.
    if records.version == "2.0" or file_name.lower().endswith("ms1.dat"):
        return
    if (steps != 1).any() or (file_name.lower().endswith("rwms.dat") and numbers[0] != 1):
        raise InputError(
            f"the record numbers {', '.join(map(str, numbers[:3]))}, … may be trajectory numbers, as sfqcd writes "
            "them: give a text file of configuration numbers and factors, or, if they are configuration numbers, "
            "rename the file to end in .ms1.dat"
        )
