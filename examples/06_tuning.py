"""Too small a C underfits and too large a C overfits. Cross-validation chooses C and gamma together."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

from widemargin import SVC, SVCCV, plot

X, y = make_moons(1200, noise=0.32, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, train_size=200, random_state=0)

tuned = SVCCV().fit(X, y)
print(f"C = {tuned.C_:.3g} and gamma = {tuned.gamma_:.3g} score {tuned.score(X_test, y_test):.3f} on new rows.")

calibrated = SVC(C=tuned.C_, gamma=tuned.gamma_, probability=True).fit(X, y)
print("The first three have class 1 with probability", calibrated.predict_proba(X_test[:3])[:, 1].round(2))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4.6), layout="constrained")
plot.path(SVC(gamma=4), X, y, np.logspace(-2, 4, 13), validation=(X_test, y_test), ax=left)
plot.search(tuned, ax=right)
plt.show()
