import pytest
from matplotlib.figure import Figure


@pytest.fixture
def drawn():
    """Plot a result, render it, and return its axes."""

    def draw(result):
        ax = Figure().subplots()
        assert result.plot(ax) is ax
        ax.figure.draw_without_rendering()
        return ax

    return draw
