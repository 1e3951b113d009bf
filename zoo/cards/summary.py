"""The summaries by which the catalogue lists and filters models."""

from typing import Any, Literal

from wilsonzoo.cards.formatting import MISSING, format_ranges
from wilsonzoo.cards.kinds import create_view
from wilsonzoo.schemas.base import Beta, Group, Schema
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.shifts import Loop

COLUMNS = ("model", "kind", "group", "β", "a / fm", "r", "description")

_REPRODUCTION_LABEL = "A reproduction, not recommended for measurements. "


def build_summary(identifier: str, config: ModelConfig) -> dict[str, Any]:
    """Return the entry of `list --json` for the model that `load` finds under `identifier`."""
    view = create_view(config)
    summary = {"name": identifier, **config.spec.model_dump(include={"kind", "group", "beta", "separations"})}
    if view.loop_sizes:
        summary["loops"] = [f"{r}x{t}" for r, t in view.loop_sizes]
    if view.spacing_range:
        summary["lattice_spacings_fm"] = list(view.spacing_range)
    return summary | {"lattice_spacing_fm": view.lattice_spacing, "description": config.description}


def build_catalogue_row(identifier: str, config: ModelConfig) -> tuple[object, ...]:
    """Return the model's value for each of `COLUMNS`."""
    spec = config.spec
    view = create_view(config)
    beta_and_spacing = ("any", "any") if view.is_classical else (spec.beta or MISSING, view.lattice_spacing or MISSING)
    if view.spacing_range:
        beta_and_spacing = ("any", "–".join(map(str, view.spacing_range)))
    separations = format_ranges(view.separations) if view.separations else "any"
    description = _REPRODUCTION_LABEL + config.description if view.is_reproduction else config.description
    return identifier, spec.kind, spec.group or "any", *beta_and_spacing, separations, description


def build_search_text(identifier: str, config: ModelConfig) -> str:
    """Return the lower-case text in which words are searched: the name, the description, and each loop's spellings."""
    sizes = [size for r, t in create_view(config).loop_sizes for size in dict.fromkeys([(r, t), (t, r)])]
    loops = [f"{r}{sign}{t}" for r, t in sizes for sign in "x×"]
    return " ".join([identifier, config.description, *loops]).lower()


class ModelFilter(Schema):
    """Criteria that a model must all meet. A classical operator matches any group, coupling and separation."""

    words: str = ""
    kind: Literal["lines", "shifts"] | None = None
    group: Group | None = None
    beta: Beta | None = None
    r: tuple[int, ...] = ()
    loop: Loop | None = None

    def matches_model(self, identifier: str, config: ModelConfig) -> bool:
        spec = config.spec
        view = create_view(config)
        text = build_search_text(identifier, config)
        return (
            all(word in text for word in self.words.lower().split())
            and self.kind in (None, spec.kind)
            and (spec.group is None or self.group in (None, spec.group))
            and (self.beta is None or view.is_trained_for(self.beta))
            and (view.separations is None or set(self.r) <= set(view.separations))
            and (self.loop is None or self.loop in view.loop_sizes or self.loop[::-1] in view.loop_sizes)
        )
