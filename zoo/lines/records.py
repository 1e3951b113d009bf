"""How a run stores the correlation matrices of a configuration. No torch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wilsonzoo.analysis.boundary import average_over_bulk
from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.run_data import stack_arrays
from wilsonzoo.analysis.sectors import Sector
from wilsonzoo.errors import InputError
from wilsonzoo.lines.action import LinkStatistic, create_link_statistic
from wilsonzoo.schemas.geometry import has_channel
from wilsonzoo.schemas.lines import LinesSpec, locate_blocks
from wilsonzoo.schemas.run import LinesMeasurement


@dataclass(frozen=True)
class CorrelatorLayout:
    """A record has C_ij(t) as `correlators`, of shape `[r, t, entry, part]`.

    `part` has the real part, and the imaginary part if the weights have one. The entries are those of one channel's
    block after the other, row by row. Where time has boundaries the shape is `[r, source, t, entry, part]`, for the
    loops from the slice `source` to `source` + t, with zeros where that lies past the last slice.

    With multihit or multilevel, a record also has `action`, the moments that test the action.
    """

    spec: LinesSpec
    measurement: LinesMeasurement

    @property
    def outputs(self) -> dict[str | None, int]:
        """The number of operators in each channel. A separation that lacks a channel has zeros in its block."""
        return self.spec.get_outputs(self.measurement.separations)

    def get_record_shapes(self) -> dict[str, tuple[int, ...]]:
        measurement = self.measurement
        entry_count = sum(count**2 for count in self.outputs.values())
        part_count = 2 if self.spec.weights == "complex" else 1
        sources = () if measurement.boundary == "periodic" else measurement.dims[-1:]
        return {"correlators": (len(measurement.separations), *sources, measurement.t_max + 1, entry_count, part_count)}

    def pack_arrays(self, arrays: Mapping[str, Array]) -> Mapping[str, Array]:
        """Return `arrays` with only the channels' blocks of whole matrices `[…, i, j, part]`, unless already packed."""
        shape = self.get_record_shapes()["correlators"]
        C = arrays["correlators"]
        if C.ndim == len(shape):
            return arrays
        blocks = [
            C[..., block, block, :].reshape(*shape[:-2], -1, shape[-1])
            for block in locate_blocks(self.outputs).values()
        ]
        return {**arrays, "correlators": np.concatenate(blocks, axis=-2)}

    def create_run_statistic(self) -> LinkStatistic | None:
        return create_link_statistic(self.measurement)

    def resolve_channel(self, channel: str | None) -> str | None:
        """Return `channel` if the model has it. None selects the first, which has the ground state if any does."""
        if channel is not None and channel not in self.outputs:
            available = ", ".join(filter(None, self.outputs)) or "none"
            raise InputError(f"the run has no channel {channel!r}; it has {available}")
        return channel or next(iter(self.outputs))

    def read_matrices(self, records: Iterable[Mapping[str, Array]], channel: str | None = None) -> Iterator[Array]:
        """Return an iterator over C_ij(t) of `channel` in each record, as `[r, (source,) t, i, j]`."""
        channel = self.resolve_channel(channel)
        return (self._split_blocks(_read_entries(record))[channel] for record in records)

    def read_sectors(self, records: Sequence[Mapping[str, Array]], cut: int | None) -> dict[Sector, Array]:
        """Return C_ij(t) of each sector as `[configuration, (source,) t, i, j]`. A `cut` averages over sources."""
        if cut is not None and self.measurement.boundary == "periodic":
            raise InputError("the run is periodic in time, so it takes no `cut=`")
        entries: Iterator[Array] = map(_read_entries, records)
        if cut is not None:
            entries = (average_over_bulk(C[..., None], cut)[..., 0] for C in entries)
        blocks = self._split_blocks(stack_arrays(entries, len(records)))
        return {
            Sector(r, channel): C[:, r_index]
            for r_index, r in enumerate(self.measurement.separations)
            for channel, C in blocks.items()
            if has_channel(r, channel)
        }

    def _split_blocks(self, entries: Array) -> dict[str | None, Array]:
        counts = self.outputs
        blocks = np.split(entries, np.cumsum([count**2 for count in counts.values()])[:-1], axis=-1)
        return {
            channel: block.reshape(*block.shape[:-1], count, -1)
            for (channel, count), block in zip(counts.items(), blocks, strict=True)
        }


def _read_entries(record: Mapping[str, Array]) -> Array:
    """Return the correlators of `record` as a real or complex array `[…, entry]`."""
    parts = np.ascontiguousarray(record["correlators"])
    return parts.view(np.complex128 if parts.shape[-1] == 2 else np.float64)[..., 0]
