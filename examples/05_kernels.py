"""A kernel makes the boundary straight in a space of more features, and so curved in this one."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from widemargin import SVC, plot

X, y = make_moons(120, noise=0.2, random_state=3)
models = {
    "cubic polynomial": SVC(kernel="poly", degree=3, coef0=1, C=5),
    "radial": SVC(kernel="rbf", gamma=1.5, C=5),
}

_, panels = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
for (name, model), ax in zip(models.items(), panels, strict=True):
    plot.boundary(model.fit(X, y), X, y, ax=ax).set_title(name)
plt.show()
