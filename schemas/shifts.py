"""The spec of a shift-field model, which alone rebuilds its trees, windows and networks.

A loop r×t has r steps along the window's x axis and t along its y axis, from its *corner*; z is normal to it,
and in four dimensions w too.
"""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from wilsonzoo.schemas.base import Beta, Dims, Group, Schema, sort_unique

MAX_EXTENT = 128
"""The limit for the sides of a loop, and for the extents of a lattice that a field covers without a window."""
AXIS_NAMES = "xyzw"


def parse_loop(text: Any) -> Any:
    """Return (r, t) for a string such as "4x6", and any other value unchanged."""
    if not isinstance(text, str):
        return text
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", text)):
        raise ValueError(f"{text!r} is not a loop such as 4x6")
    return int(match[1]), int(match[2])


Side = Annotated[int, Field(ge=1, le=MAX_EXTENT)]
Loop = Annotated[tuple[Side, Side], BeforeValidator(parse_loop), PlainSerializer(lambda loop: f"{loop[0]}x{loop[1]}")]
Loops = Annotated[
    tuple[Loop, ...],
    Field(min_length=1, max_length=256),
    BeforeValidator(lambda loops: loops.strip(", ").split(",") if isinstance(loops, str) else loops),
    AfterValidator(sort_unique),
]
Fraction = Annotated[float, Field(ge=0, le=1)]
Channels = Annotated[int, Field(ge=2, le=64)]


class Tree(Schema):
    """The maximal tree whose links are gauged to 1. The defaults give Eq. 11 of arXiv:2309.00600."""

    root: tuple[Fraction, Fraction] = (0, 0)
    """The position of the root in the loop's plane, as fractions of r and t from its corner."""
    along_loop: bool = False
    """Whether the tree first follows the loop from the root, which must then lie on it, up to the last link."""
    order: tuple[str, ...] = Field(default=("x", "y", "z"), max_length=16)
    """The axes along which it then grows from all its sites, in turn. Those in one word, as "xy", grow together."""
    growth: Literal["one-sided", "two-sided"] = "one-sided"
    """Whether the tree grows along each axis in the positive direction only, or in both directions."""

    @model_validator(mode="after")
    def _check_root(self) -> Self:
        if self.along_loop and not {0, 1} & set(self.root):
            raise ValueError(f"a tree along the loop needs a root on it, with a fraction of 0 or 1, not {self.root}")
        return self


class Margins(Schema):
    """How far a window reaches beyond its loop. Links are shifted where all their plaquettes lie in the window."""

    plane: int = Field(default=2, ge=1, le=8)
    """The margin on each side in the loop's plane, in lattice spacings."""
    normal: int = Field(default=2, ge=1, le=8)
    """The margin on each side normal to the loop's plane, in lattice spacings."""
    hollow: bool = False
    """Whether the window also ends `plane` steps inside the loop, which leaves a tube."""
    radius: float | None = Field(default=None, ge=1.5, le=16, exclude_if=lambda radius: radius is None)
    """If set, the window has only the sites within this distance of the loop, which rounds the tube."""


class Direct(Schema):
    """The shifts themselves are the weights."""

    kind: Literal["direct"] = "direct"
    """Selects directly trained shifts."""
    mirrored: bool = Field(default=False, exclude_if=lambda mirrored: not mirrored)
    """Whether a window's field is symmetric under reflections normal to the loop, so that it has fewer weights."""


class UNet(Schema):
    """A U-net for each loop, from the masks of the tree and the loop to the shifts."""

    kind: Literal["unet"] = "unet"
    """Selects U-nets."""
    channels: Channels = 8
    """The number of features on the finest level. Each halving of the lattice doubles them."""


class Decoders(Schema):
    """Networks that each turn the fields for r×t on one lattice into those for 2r×2t on the doubled lattice."""

    count: int = Field(default=1, ge=1, le=4)
    """The number of successive doublings, each with its own decoder."""
    channels: Channels = 16
    """The number of features on the coarse lattice. The doubled lattice has half as many."""


class Target(NamedTuple):
    """One shift field of a model: that of the spec's `loop` after some `doublings` by decoders."""

    loop: tuple[int, int]
    doublings: int = 0

    @property
    def size(self) -> tuple[int, int]:
        return self.loop[0] << self.doublings, self.loop[1] << self.doublings


class ShiftsSpec(Schema):
    """One shift field for each loop, and optional decoders that double them."""

    kind: Literal["shifts"] = "shifts"
    """Selects a model of shift fields."""
    group: Group = "SU(2)"
    """The gauge group. SU(3) needs a `window`, as do four dimensions."""
    beta: Beta
    """The coupling in training. At any other the means stay unbiased, and only the gain is lower."""
    dims: Dims
    """The extents of the training lattice. Without a window, the fields apply to this lattice and its doubles only."""
    loops: Loops
    """The loop sizes. Each also serves its transpose, since results are averaged over all planes."""
    base: Fraction = 0
    """Where the elements of the loop are taken, as a fraction of the perimeter from the corner."""
    tree: Tree = Tree()
    """The maximal tree that fixes the gauge."""
    window: Margins | None = None
    """None for the paper's form: the tree spans the whole lattice, and its own links are not shifted."""
    field: Direct | UNet = Field(default=Direct(), discriminator="kind")
    """The parametrisation of the shifts."""
    decoders: Decoders | None = None
    """The networks that double the fields. They exclude a `window`."""

    @property
    def doublings(self) -> int:
        return self.decoders.count if self.decoders else 0

    @property
    def training_lattices(self) -> tuple[tuple[int, ...], ...]:
        """The extents of each lattice that the model is trained on: `dims`, and its double for each decoder."""
        return tuple(self.compute_doubled_dims(doublings) for doublings in range(self.doublings + 1))

    def compute_doubled_dims(self, doublings: int) -> tuple[int, ...]:
        """Return `dims` after the given number of `doublings`."""
        return tuple(extent << doublings for extent in self.dims)

    def compute_min_extents(self, target: Target) -> tuple[int, ...]:
        """Return the minimal extents of a lattice for the field of `target`.

        Opposite faces of a window may coincide, since no link in them is shifted.
        """
        if self.window is None:
            return self.compute_doubled_dims(target.doublings)
        return *(side + 2 * self.window.plane for side in target.size), *[2 * self.window.normal] * (len(self.dims) - 2)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        *axes, last_axis = list(AXIS_NAMES[: len(self.dims)])
        if sorted("".join(self.tree.order)) != sorted([*axes, last_axis]):
            expected = f"each of {', '.join(axes)} and {last_axis} once"
            raise ValueError(f"`tree.order` must name {expected}, not {list(self.tree.order)!r:.80}")
        if not self.window and (self.group, len(self.dims)) != ("SU(2)", 3):
            theory = f"{self.group} in {len(self.dims)}"
            raise ValueError(f"a field on the whole lattice is for SU(2) in 3 dimensions: {theory} needs a `window`")
        if not self.window and isinstance(self.field, Direct) and self.field.mirrored:
            raise ValueError("a `mirrored` field needs a `window`")
        if self.window and (self.field.kind != "direct" or self.decoders or self.tree.growth != "two-sided"):
            raise ValueError("a window takes a direct field, no decoders, and a tree of two-sided growth")
        if not self.window and max(self.compute_doubled_dims(self.doublings)) > MAX_EXTENT:
            raise ValueError(f"a field on the whole lattice reaches extents of {MAX_EXTENT}: use a window")
        if self.field.kind == "unet" and (len(set(self.dims)) > 1 or self.dims[0] not in (4, 8, 16, 32)):
            raise ValueError(f"a U-net halves the lattice down to 2³, so it needs 4³, 8³, 16³ or 32³, not {self.dims}")
        for r, t in self.loops:
            min_extents = self.compute_min_extents(Target((r, t))) if self.window else (r + 1, t + 1, 3)
            pairs = zip(*(sorted(x) if self.window else x for x in (min_extents, self.dims)), strict=True)
            if any(minimum > extent for minimum, extent in pairs):
                raise ValueError(f"the loop {r}x{t} needs a lattice of at least {min_extents}, but dims is {self.dims}")
        return self
