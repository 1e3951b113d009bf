"""The lookup from a model's kind to its view."""

from typing import Any

from wilsonzoo.cards.lines import GluelumpView, LinesView, UniversalView
from wilsonzoo.cards.shifts import ShiftsView
from wilsonzoo.cards.view import SpecView
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.model import ModelConfig

_VIEW_TYPES: dict[str, type[SpecView[Any]]] = {"lines": LinesView, "shifts": ShiftsView}
_VIEW_TYPES_BY_INPUTS: dict[str, type[SpecView[Any]]] = {
    "universal": UniversalView,
    "gluelump-loops": GluelumpView,
    "gluelump-network": GluelumpView,
}


def create_view(config: ModelConfig) -> SpecView[Any]:
    spec = config.spec
    inputs_kind = spec.inputs.kind if isinstance(spec, LinesSpec) else ""
    return _VIEW_TYPES_BY_INPUTS.get(inputs_kind, _VIEW_TYPES[spec.kind])(spec)
