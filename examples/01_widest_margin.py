"""Many lines separate these rows. The maximal-margin classifier takes the one that leaves most room."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from widemargin import MaxMarginClassifier, margin_of, plot

X, y = make_blobs(40, centers=[(2, 2), (6, 5)], cluster_std=0.8, random_state=6)
model = MaxMarginClassifier().fit(X, y)
guesses = {"steep": ((1, 0.25), -5.15), "shallow": ((0.15, 1), -4.2)}

for name, (w, b) in guesses.items():
    print(f"The {name} line has a margin of {margin_of(w, b, X, y):.3f}.")
print(f"The widest has {model.margin_[0]:.3f}, and rests on rows {model.support_.tolist()} alone.")

plot.boundary(model, X, y, lines=guesses)
plt.show()
