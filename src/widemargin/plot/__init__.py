"""Pictures of models, on Matplotlib. Each function takes `ax=` and returns the axes that it drew on."""

from widemargin.plot.boundaries import boundary
from widemargin.plot.distributions import margins, projections
from widemargin.plot.loss_curves import losses
from widemargin.plot.paths import path
from widemargin.plot.searches import search

__all__ = ["boundary", "losses", "margins", "path", "projections", "search"]
