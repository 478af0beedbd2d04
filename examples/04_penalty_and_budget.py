"""Two dials for one trade. A larger price C narrows the margin, and a larger budget of slack widens it."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from widemargin import SVC, BudgetSVC, plot

X, y = make_blobs(50, centers=[(2, 2), (5, 4)], cluster_std=1.1, random_state=6)

_, panels = plt.subplots(2, 3, figsize=(9, 5.4), layout="constrained", sharex=True, sharey=True)
for C, ax in zip([0.01, 0.1, 10], panels[0], strict=True):
    model = SVC(kernel="linear", C=C).fit(X, y)
    spent = model.margins(X, y)["slack"].sum()
    plot.boundary(model, X, y, legend=False, ax=ax).set_title(f"C = {C}, so slack = {spent:.1f}")
for budget, ax in zip([8, 12, 24], panels[1], strict=True):
    model = BudgetSVC(budget=budget).fit(X, y)
    plot.boundary(model, X, y, legend=False, ax=ax).set_title(f"budget = {budget}, so C = {model.C_[0]:.2g}")

# The shorter w is, the farther from the boundary a row must lie to score 1.
_, panels = plt.subplots(2, figsize=(6, 5.4), layout="constrained", sharex=True)
for C, ax in zip([10, 0.01], panels, strict=True):
    plot.projections(SVC(kernel="linear", C=C).fit(X, y), X, y, ax=ax)
plt.show()
