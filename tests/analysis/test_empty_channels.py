from matplotlib.figure import Figure

import wilsonzoo
from wilsonzoo import ChainSpec
from wilsonzoo.analysis.results import NO_OPERATORS


def test_ape_in_three_dimensions_shows_no_hybrid_levels(cli, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    wilsonzoo.generate(ChainSpec(group="su2", dims=(4, 4, 4), beta=3.75, seed=1), 4, "ensemble")
    output = cli("apply", "ape", "ensemble", "-o", "run", "--r", "2")
    assert "Sigma_g+ 0" in output
    assert [channel for channel in ("Pi_u", "Sigma_u-", "Delta_g") if channel in output] == []
    assert [text.get_text() for text in figures[0].legends[0].get_texts()] == ["Σg⁺, n = 0", "Σg⁺, n = 1"]
    level = wilsonzoo.analyze("run").level(2, 0, "Pi_u")
    assert (level.energy, level.reason) == (None, NO_OPERATORS)
