import numpy as np
import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Axes that are rendered once the test is over, since some faults only show then."""
    figure = Figure(layout="constrained")
    yield figure.add_subplot()
    figure.draw_without_rendering()


@pytest.fixture
def drawn():
    """The coordinates of the marks, segments or curves that carry a name."""

    def drawn(ax, name):
        found = []
        for artist in ax.findobj(lambda artist: artist.get_gid() == name):
            if hasattr(artist, "get_segments"):
                found += artist.get_segments()
            else:
                found.append(np.asarray(artist.get_xydata() if hasattr(artist, "get_xydata") else artist.get_offsets()))
        return found

    return drawn


@pytest.fixture
def thirteen():
    X = [[1, 1], [2, 1], [1, 2], [1.5, 1.5], [3, 4], [2, 5], [4, 3], [7, 2], [3, 5], [2, 6], [6, 2], [3, 4], [4, 4]]
    return np.array(X), np.array([0, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1])
