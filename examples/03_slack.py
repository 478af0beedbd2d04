"""When classes overlap, rows may fall short of their edge. The hinge loss charges each for that slack."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from widemargin import SVC, plot

X, y = make_blobs(50, centers=[(2, 2), (5, 4)], cluster_std=1.1, random_state=6)
model = SVC(kernel="linear", C=0.5).fit(X, y)

rows = model.margins(X, y)
print(rows.nlargest(5, "slack"))
print(f"½‖w‖² = {model.report_.norm:.3f}, and C × total slack = {model.report_.loss:.3f}.")

_, panels = plt.subplots(2, 2, figsize=(9, 7.5), layout="constrained", height_ratios=[1.5, 1])
plot.boundary(model, X, y, ax=panels[0, 0])
plot.margins(model, X, y, ax=panels[0, 1])
plot.losses(-1, ax=panels[1, 0])
plot.losses(+1, ax=panels[1, 1])
plt.show()
