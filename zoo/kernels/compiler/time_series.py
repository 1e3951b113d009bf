"""Access to a lane field at an arbitrary time offset, with time periodic."""

from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.launch import uses_fused_kernels
from wilsonzoo.kernels.compiler.tracing import INDEX, WORD, Index, Value, get_lane_count, get_thread_lane, serial_range
from wilsonzoo.kernels.compiler.views import Field, View
from wilsonzoo.kernels.compiler.workspace import allocate_per_worker


class RingBuffer(View[Value]):
    """The per-worker buffer `[channel, matrix component, time]` of a `TimeSeries`."""

    is_per_worker = True


def allocate_ring_buffer(field: Tensor, channel_count: int, *, parts: int) -> Tensor:
    """Return a `RingBuffer` of `channel_count` channels for a kernel whose items are the sites of the lane `field`.

    A GPU does not use the buffer, so there it is empty.
    """
    block_count, site_count, _, colours = field.shape[:4]
    buffered_channel_count = channel_count if uses_fused_kernels(field) else 0
    shape = (buffered_channel_count, 2 * colours**2, 2 * block_count * field.shape[-1])
    return allocate_per_worker(field, site_count, *shape, parts=parts)


class TimeSeries:
    """A `field` `[block, site, channel]` at one `site`, as a function of time with the period `slice_count`.

    Lanes are time slices, so a later time is in other lanes. A GPU thread reads these directly. A CPU copies two
    consecutive periods into `ring_buffer`, from which the slices from any start time are a single load.
    """

    def __init__(self, field: Field, site: Value, slice_count: Value, ring_buffer: RingBuffer) -> None:
        self._field = field
        self._site = site
        self._slice_count = slice_count
        self._ring_buffer = ring_buffer
        if get_thread_lane() is not None:
            return
        for period in serial_range(2):
            for block in serial_range(field.shape[0]):
                for channel in serial_range(field.shape[2]):
                    for k, component in enumerate(field[block, site, channel].components):
                        ring_buffer.get_view(channel, k).store_lanes(
                            period * slice_count + block * get_lane_count(), component
                        )

    def load(self, channel: Index, start_time: Value) -> Matrix:
        """Return `channel` at the time `start_time` + k in lane k.

        `start_time` may be at most one period after the start of a block.
        """
        colours = self._field.colours
        lane = get_thread_lane()
        indices = range(2 * colours**2)
        if lane is None:
            components = [self._ring_buffer.get_view(channel, k).load_lanes(start_time) for k in indices]
        else:
            time = ((start_time + lane).to(WORD) % self._slice_count.to(WORD)).to(INDEX)
            item = self._field.get_view(time // get_lane_count(), self._site, channel)
            components = [item.load_scalar(time % get_lane_count() + k * get_lane_count()) for k in indices]
        return Matrix.from_components(components, colours)
