import pytest

import wilsonzoo
from wilsonzoo import ChainSpec


def test_raw_and_corrected_masses_have_distinct_labels(cli):
    wilsonzoo.generate(ChainSpec(group="su2", dims=(4, 4, 4), beta=3.75, seed=1), 4, "ensemble")
    analysis_output = cli("apply", "ape", "ensemble", "-o", "run", "--r", "2")
    ranking_output = cli("recommend", "ensemble", "--r", "2")
    assert "m_eff(0)" in analysis_output and "m_corr" not in analysis_output
    assert "m_corr(0)" in ranking_output and "m_eff(0)" not in ranking_output
    level = wilsonzoo.analyze("run").level(2)
    masses = {rank.model: rank.standing.mass.value for rank in wilsonzoo.recommend("ensemble", r=2).ranks}
    assert masses["ape"] == pytest.approx(level.samples.corrected_mass.value)
    assert masses["ape"] > level.effective_mass[0].value
