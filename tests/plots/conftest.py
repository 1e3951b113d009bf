import pytest
from matplotlib.figure import Figure


@pytest.fixture
def saved_figures(monkeypatch):
    """A list that receives each figure as it is saved."""
    figures = []
    save_figure = Figure.savefig

    def record_and_save(figure, *arguments, **keywords):
        figures.append(figure)
        save_figure(figure, *arguments, **keywords)

    monkeypatch.setattr(Figure, "savefig", record_and_save)
    return figures
