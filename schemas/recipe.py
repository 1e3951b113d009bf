"""A recipe: the complete input of a training."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from wilsonzoo.schemas.base import Beta, Dims, Schema, Seed
from wilsonzoo.schemas.chain import GaugeAction, Sampling
from wilsonzoo.schemas.channels import Channel, GluelumpChannel
from wilsonzoo.schemas.layout import FileLayout
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.shifts import ShiftsSpec
from wilsonzoo.schemas.universal import Spacing


def _check_utf8(path: str) -> str:
    if any(0xD800 <= ord(character) <= 0xDFFF for character in path):
        raise ValueError(f"a checkpoint stores the path {path!r}, so it must be valid UTF-8: rename it or link to it")
    return path


StoredPath = Annotated[str, AfterValidator(_check_utf8)]
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=100)]
ShiftsLoss = Literal["modulus", "real"]
Description = Annotated[str, Field(max_length=2000)]


class TrainingEnsemble(Schema):
    """One of the Markov chains on which a universal interpolator is trained."""

    beta: Beta
    """The coupling 2 Nc / g0²."""
    action: GaugeAction = "wilson"
    """The gauge action. With an improved one the temporal links are thin, and the loss starts at t0 = 1."""
    dims: Dims
    """The extents x, y, z, t. Lines are along the longest spatial extent, and at most half as long."""
    spacing: Spacing | None = Field(default=None, exclude_if=lambda spacing: spacing is None)
    """The lattice spacing in fm. By default each step estimates it from the links, which takes longer."""
    weight: float = Field(default=1.0, gt=0)
    """The relative frequency with which a step takes this chain."""

    @property
    def wilson_beta(self) -> float | None:
        """`beta` for the Wilson action, and None for an improved action."""
        return self.beta if self.action == "wilson" else None


class Data(Schema):
    """Where the configurations come from: a Markov chain on the model's lattice, or files."""

    chain: Sampling | None = None
    """The seed and sampling of a Markov chain that runs during the training. It excludes `files`."""
    ensembles: tuple[TrainingEnsemble, ...] = Field(default=(), max_length=64, exclude_if=lambda items: not items)
    """For universal inputs: the chains, each of which is sampled as `chain` says."""
    files: tuple[StoredPath, ...] = ()
    """Files, directories or glob patterns, relative to the recipe."""
    wilson_beta: Beta | None = None
    """States that the files are pure gauge with the Wilson action at this β."""
    layout: FileLayout | None = None
    """The description of files without metadata."""

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if (self.chain is None) == (not self.files):
            raise ValueError("give either `chain` or `files`")
        return self


class Loss(Schema):
    """Eqs. 16–19 and 23 of arXiv:2604.07226, for the levels of each channel's GEVP."""

    t_max: int = Field(default=3, ge=1)
    """The last time in the loss. For universal inputs it counts from t0, in reference spacings."""
    t0: int | None = Field(default=None, ge=0)
    """The GEVP's reference time: by default 0 where the action is known to be Wilson's, and 1 otherwise."""
    state_decay: float = Field(default=0.6, ge=0)
    """Level n has the weight exp(−state_decay · n)."""
    regulator: float = Field(default=1.0, ge=0)
    """The weight of L_reg (Eq. 17), which keeps C_ii(0) near 1."""
    orthogonality: float = Field(default=1.0, ge=0)
    """The weight of L_ortho (Eq. 23), which keeps the operators orthogonal at t = 0."""
    channels: dict[Channel | GluelumpChannel, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    """The weight of each channel in the loss. The default is 1."""

    def get_channel_weight(self, channel: str | None) -> float:
        return next((weight for name, weight in self.channels.items() if name == channel), 1)


class Schedule(Schema):
    """The learning rate rises over the first twentieth of the steps, and falls along a cosine to zero."""

    steps: int = Field(ge=1)
    """The number of optimiser steps. Each takes new configurations."""
    learning_rate: float = Field(default=3e-3, gt=0)
    """The peak learning rate."""


class Training(Schedule):
    weight_decay: float = Field(default=0.0, ge=0)
    """The decoupled weight decay, as in AdamW."""
    clip: float = Field(default=1.0, gt=0)
    """The largest norm of one network's gradient."""
    seed: Seed = 0
    """The seed of the initial weights, the order of the files and the positions of windows."""


class Growth(Schema):
    """The network starts without some layers before its last. They are inserted in turn, each as the identity."""

    layers: int = Field(ge=1)
    """The number of layers to insert: those that directly precede the last layer."""
    alone: Schedule
    """The schedule for a new layer, while the other layers are frozen."""
    together: Schedule
    """The schedule for the whole network, after `alone`."""


class LinesTraining(Training):
    """The optimiser, schedule and loss of an interpolator's training."""

    optimiser: Literal["adamw", "soap"] = "adamw"
    """SOAP is AdamW in the eigenbases of each layer's gradients. It takes a larger `learning_rate`."""
    loss: Loss = Loss()
    """The time range and the weights of the loss."""
    growth: Growth | None = None
    """The insertion of layers after the first schedule. By default all layers are trained from the start."""
    windows: int = Field(default=1, ge=1, le=1024)
    """The number of windows over which a step averages C: one for each spatial axis, then those of the next
    configuration. They are distributed over the ranks."""
    multihit: bool = False
    """Whether the temporal links are integrated, which lowers the gradient's noise. It needs the Wilson action."""
    freeze_trunk: bool = Field(default=False, exclude_if=lambda is_frozen: not is_frozen)
    """Whether only the head of a universal model is trained, which takes a fraction of the memory."""
    off_axis: bool = Field(default=False, exclude_if=lambda is_off_axis: not is_off_axis)
    """Whether only the head for vectors off the axes is trained. Every other training leaves that head as it is."""
    sites: int = Field(default=16**4, ge=1)
    """The approximate number of sites in a window. In a larger configuration its position is random."""
    cut: int | None = Field(default=None, ge=1)
    """The number of slices omitted at each boundary in time. By default, those where the loops' profile is not flat."""

    @property
    def schedules(self) -> tuple[Schedule, ...]:
        """All schedules in these settings."""
        return (self, self.growth.alone, self.growth.together) if self.growth else (self,)


class ShiftsTraining(Training):
    """The schedules and the batch size of a training of shift fields, which uses AdamW."""

    optimiser: ClassVar[str] = "adamw"
    batch: int = Field(default=192, ge=1, le=10**6)
    """The number of evaluations of each loop in a step."""
    loss: ShiftsLoss = Field(default="modulus", exclude_if=lambda loss: loss == "modulus")
    """Whether ⟨|Q|²⟩ or the variance of Re Q is minimised. The latter needs far larger batches for the same gain."""
    then: tuple[Schedule, ...] = ()
    """One schedule for each further stage: the fields come first, then each decoder, fine-tuned from the last."""

    @property
    def schedules(self) -> tuple[Schedule, ...]:
        """All schedules in these settings."""
        return (self, *self.then)


class Transfer(Schema):
    """Models to start from, by name or as directories relative to the recipe."""

    fields: str
    """The model whose fields, and decoders if it has any, are kept unchanged."""
    decoder: str | None = None
    """The model whose last decoder the first new one starts from."""


class RecipeBase(Schema):
    name: Name
    """The name of the trained model, and by default of its directory."""
    description: Description = ""
    """The model's purpose, for its card and the catalogue."""
    data: Data
    """The training configurations."""

    def replace_start(self, start: str) -> Self:
        """Return a copy whose training starts from the weights of the model `start`."""
        return self.model_copy(update={"start": start})


class LinesRecipe(RecipeBase):
    """The recipe of a Wilson-line interpolator."""

    model: LinesSpec
    """The architecture, and the theory that it is trained on."""
    start: StoredPath | None = None
    """A model whose weights the training starts from: a name, a hub address, or a directory relative to the recipe.
    Its smearing levels may differ. An r that it lacks starts from the nearest one.
    Further layers may follow its own, in the trunk too. They start as the identity, so they end at the same width."""
    training: LinesTraining
    """The optimiser, schedule and loss."""

    @property
    def separations(self) -> tuple[int, ...]:
        """The separations of the networks to train."""
        return self.model.separations or ()

    @model_validator(mode="after")
    def _check_trainable(self) -> Self:
        if self.model.classical:
            raise ValueError(f"`{self.model.inputs.kind}` inputs have no weights to train")
        if bool(self.data.ensembles) != bool(self.model.universal and self.data.chain):
            raise ValueError("`data.ensembles` goes with `data.chain` and universal inputs, which need it")
        if self.training.freeze_trunk and not self.model.universal:
            raise ValueError("`freeze_trunk` needs universal inputs")
        if self.training.off_axis and not self.model.has_off_axis_head:
            raise ValueError("`off_axis` needs `model.inputs.off_axis_factors`")
        if self.model.has_adjoint_source and self.training.multihit:
            raise ValueError("`multihit` is wrong for the adjoint source of a gluelump")
        if self.model.universal and self.training.growth:
            raise ValueError("universal inputs take no `growth`")
        if growth := self.training.growth:
            widths = [self.model.inputs.width, *(layer.width for layer in self.model.layers)][-2 - growth.layers : -1]
            if self.start or len(widths) <= growth.layers or any(width != widths[0] for width in widths):
                raise ValueError(
                    f"`growth` needs {growth.layers} layers before the last that keep the width, and no `start`"
                )
        if self.data.chain and not self.data.ensembles and self.model.beta is None:
            raise ValueError("a chain needs the model's `beta`")
        return self


class ShiftsRecipe(RecipeBase):
    """The recipe of a model of shift fields."""

    model: ShiftsSpec
    """The loops and the architecture, and the theory that they are trained on."""
    transfer: Transfer | None = None
    """The models to start from, for a training of further decoders."""
    training: ShiftsTraining
    """The schedules and the batch size."""
    start: StoredPath | None = Field(default=None, exclude_if=lambda start: start is None)
    """A model with the same tree and window, whose fields the training starts from: a name, a hub address, or a
    directory relative to the recipe. A loop that it lacks starts from the resized field of the nearest one."""
    separations: ClassVar[tuple[int, ...]] = ()

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        if self.training.loss == "real" and self.training.batch < 2:
            raise ValueError("the variance of Re Q needs a `batch` of at least 2")
        return self


Recipe = LinesRecipe | ShiftsRecipe


def parse_recipe(data: dict[str, Any], source: object) -> Recipe:
    """Validate the TOML table `data` as a recipe for the kind of its model. Error messages name `source`."""
    model = data.get("model")
    is_shifts = isinstance(model, dict) and (model.get("kind") == "shifts" or "loops" in model)
    return (ShiftsRecipe if is_shifts else LinesRecipe).parse(data, source)
