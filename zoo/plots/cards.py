"""Draw the figures of a model's page. They take numbers from its config, but none of its text."""

from matplotlib.figure import Figure

from wilsonzoo.plots import lines_card, shifts_card
from wilsonzoo.plots.style import CARD_SIZE, COLOURS, create_panel, style_axes
from wilsonzoo.schemas.model import ModelConfig

_MODULES_BY_KIND = {"lines": lines_card, "shifts": shifts_card}
"""Each module has `draw_summary_figures(config)`, `draw_design_figures(spec)` and `draw_quality_figures(quality)`."""


def draw_card_figures(config: ModelConfig) -> dict[str, list[Figure]]:
    """Return the panels of each figure, by its name on the card. They are separate so that a page can stack them."""
    module = _MODULES_BY_KIND[config.spec.kind]
    figures: dict[str, list[Figure]] = module.draw_summary_figures(config) | module.draw_design_figures(config.spec)
    for index, quality in enumerate(config.quality):
        figures[f"quality-{index}"] = module.draw_quality_figures(quality)
    if config.provenance and config.provenance.history:
        figure, axes = create_panel(CARD_SIZE)
        style_axes(axes, "step", "mean loss", CARD_SIZE)
        axes.plot(*zip(*config.provenance.history, strict=True), ".-", color=COLOURS[0])
        figures["training"] = [figure]
    return figures
