"""`losses`."""

import numpy as np
from matplotlib.axes import Axes

from widemargin.plot import style


def losses(label: int = 1, *, ax: Axes | None = None) -> Axes:
    """Draw the hinge loss beside the squared hinge, the logistic loss that it resembles and the 0/1 loss it bounds.

    The logistic loss is in bits, log₂(1 + exp(−y·f(x))), so that every curve is 1 on the boundary.

    Parameters
    ----------
    label : {1, -1, 0}, default=1
        The row's true class. 0 and -1 both mean the negative one.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if label not in (1, 0, -1):
        raise ValueError(f"label must be 1 for the positive class, or -1 or 0 for the negative. Got {label!r}.")
    clearance = np.arange(-300, 301) / 100
    sign, hinge = (1 if label == 1 else -1), np.maximum(0, 1 - clearance)
    curves = {"hinge": hinge, "squared hinge": hinge**2, "logistic": np.logaddexp(0, -clearance) / np.log(2)}
    ax = style.axes(ax)
    for at, (name, loss) in enumerate(curves.items()):
        ax.plot(sign * clearance, loss, style.DASHES[at], color=style.colour(at), lw=1.8 if at else 2.6, label=name)
    ax.plot(sign * np.array([-3, 0, 0, 3]), [1, 1, 0, 0], style.DASHES[3], color=style.INK, label="0/1")
    ax.set(xlim=(-3, 3), ylim=(-0.1, 4), xlabel="score f(x)", ylabel=f"loss when y = {label}".replace("-", "−"))
    ax.legend(loc="upper right" if sign > 0 else "upper left", frameon=False, fontsize="small")
    return ax
