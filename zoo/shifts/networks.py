"""The parametrisations of a shift field. Each gives shifts `[i, mu, x, y, …]` that start at zero."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from wilsonzoo.shifts.cartan_shift import convert_to_local_gauge, convert_to_tree_gauge
from wilsonzoo.shifts.region import DeformationRegion
from wilsonzoo.shifts.spanning_tree import Box

_COMPONENT_COUNT = 6
TYPICAL_SHIFT = 0.1
"""The unit of the shifts at the input and output of the convolutions.

This value is part of the function of every stored network, but not of its spec: changing it changes their results.
"""


def _build_periodic_convolution(input_channels: int, output_channels: int, *, bias: bool = True) -> nn.Conv3d:
    return nn.Conv3d(input_channels, output_channels, 3, padding=1, padding_mode="circular", bias=bias)


class DirectField(nn.Module):
    """A shift field with one parameter for each shift, or if `mirrored` for each at no negative normal coordinate."""

    def __init__(self, box: Box, colours: int, *, mirrored: bool) -> None:
        super().__init__()
        self._mirrored_axes = range(2, box.dimensions) if mirrored else range(0)
        margins = [box.corner[axis] if axis in self._mirrored_axes else 0 for axis in range(box.dimensions)]
        shape = (extent - margin for extent, margin in zip(box.shape, margins, strict=True))
        self.shifts = nn.Parameter(torch.zeros(2 * (colours - 1), box.dimensions, *shape))

    def forward(self, region: DeformationRegion) -> Tensor:
        shifts: Tensor = self.shifts
        for axis in self._mirrored_axes:
            shifts = torch.cat([_reflect_shifts(shifts, axis), shifts], 2 + axis)
        return shifts * region.convert_link_mask(region.shiftable, shifts)

    @torch.no_grad()
    def assign_shifts(self, shifts: Tensor) -> None:
        """Set the parameters from `shifts` on the whole box."""
        for axis in self._mirrored_axes:
            count = self.shifts.shape[2 + axis]
            shifts = shifts.narrow(2 + axis, -count, count)
        self.shifts.copy_(shifts)


def _reflect_shifts(shifts: Tensor, axis: int) -> Tensor:
    """Return the shifts at negative coordinates along `axis`, from those at the others. A reversed link has −Δ_1."""
    count = shifts.shape[2 + axis] - 1
    signs = shifts.new_tensor([-1, 1] * (len(shifts) // 2)).view(-1, *[1] * (shifts.ndim - 2))
    parts = [links.narrow(1 + axis, 1, count) for links in shifts.unbind(1)]
    parts[axis] = signs * shifts[:, axis].narrow(1 + axis, 0, count)
    return torch.stack(parts, 1).flip(2 + axis)


class UNetField(nn.Module):
    """Eq. 12 and Figure 1 of arXiv:2309.00600: from the masks of the tree and the loop, down to 2³ and up again."""

    def __init__(self, extent: int, channels: int) -> None:
        super().__init__()
        widths = [channels << level for level in range(extent.bit_length() - 2)]
        self.first = _build_periodic_convolution(_COMPONENT_COUNT, channels)
        self.last = _build_periodic_convolution(channels, _COMPONENT_COUNT)
        self.before = nn.ModuleList(_build_periodic_convolution(n, n) for n in widths)
        self.after = nn.ModuleList(_build_periodic_convolution(n, n) for n in widths)
        self.down = nn.ModuleList(nn.Conv3d(n, 2 * n, 2, stride=2) for n in widths)
        self.up = nn.ModuleList(nn.ConvTranspose3d(2 * n, n, 2, stride=2) for n in widths)
        self.bottom = nn.Conv3d(2 * widths[-1], 2 * widths[-1], 1)

    def forward(self, region: DeformationRegion) -> Tensor:
        tree = region.convert_link_mask(region.on_tree, self.first.weight)
        loop = region.convert_link_mask(region.on_loop, self.first.weight)
        x = gelu(self.first(torch.cat([tree, loop])[None]))
        skip_connections = []
        for convolution, down in zip(self.before, self.down, strict=True):
            skip_connections.append(gelu(convolution(x)))
            x = gelu(down(skip_connections[-1]))
        x = gelu(self.bottom(x))
        for up, convolution in zip(reversed(self.up), reversed(self.after), strict=True):
            x = gelu(convolution(up(x) + skip_connections.pop()))
        shifts: Tensor = self.last(x).view(2, *tree.shape) * TYPICAL_SHIFT
        return shifts * (1 - tree)


class Decoder(nn.Module):
    """Figure 2: from the shifts for r×t on one lattice to those for 2r×2t on the doubled lattice.

    The convolutions work on the local form of the field, and have no bias, so far from the loop the shifts stay zero.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        fine_channels = channels // 2
        self.coarse = nn.ModuleList(
            _build_periodic_convolution(n, channels, bias=False) for n in (_COMPONENT_COUNT, channels)
        )
        self.up = nn.ConvTranspose3d(channels, fine_channels, 2, stride=2, bias=False)
        self.fine = _build_periodic_convolution(fine_channels, fine_channels, bias=False)
        self.last = _build_periodic_convolution(fine_channels, _COMPONENT_COUNT, bias=False)

    def forward(self, shifts: Tensor, coarse: DeformationRegion, fine: DeformationRegion) -> Tensor:
        x = convert_to_local_gauge(shifts, coarse).flatten(0, 1)[None] / TYPICAL_SHIFT
        for layer in (*self.coarse, self.up, self.fine):
            x = gelu(layer(x))
        return convert_to_tree_gauge(self.last(x).view(2, 3, *fine.box.shape) * TYPICAL_SHIFT, fine)


@torch.no_grad()
def initialize_convolutions(network: nn.Module, generator: torch.Generator) -> None:
    """Draw variance-preserving weights for `network`. The last layers are zero, which is the undeformed contour."""
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
            fan_in = layer.in_channels if layer.transposed else layer.weight[0].numel()
            scale = 0 if name.endswith("last") else (2 / fan_in) ** 0.5
            layer.weight.copy_(torch.randn(layer.weight.shape, generator=generator) * scale)
            if layer.bias is not None:
                layer.bias.zero_()
