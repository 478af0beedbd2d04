"""One stray row swings the boundary when C is large, and is ignored when C is moderate."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from widemargin import SVC, MaxMarginClassifier, NotSeparableError, plot

X, y = make_blobs(40, centers=[(2, 2), (6, 5)], cluster_std=0.8, random_state=6)
X, y = np.vstack([X, (1.2, 4.6)]), np.append(y, 1)

_, panels = plt.subplots(1, 2, figsize=(9, 3.9), layout="constrained")
for C, ax in zip([1000, 0.3], panels, strict=True):
    plot.boundary(SVC(kernel="linear", C=C).fit(X, y), X, y, ax=ax).set_title(f"C = {C}")

# Deeper among the other class, it leaves no hard margin at all.
X[-1] = (2, 2)
try:
    MaxMarginClassifier().fit(X, y)
except NotSeparableError as error:
    print(f"No line separates the rows {error.rows.tolist()}.")
plt.show()
