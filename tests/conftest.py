import pytest


@pytest.fixture
def pyplot(monkeypatch):
    """Matplotlib with no window, and no figure left over."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    yield plt
    plt.close("all")
