import pytest


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    """The slowest part of a short run. Commands in other processes still draw it."""
    monkeypatch.setattr("poise_training.run.plots.plot", lambda *_: None)
    monkeypatch.setattr("poise_training.run.plots.plot_seeds", lambda *_: None)
