"""The same idea with three classes, with many features, with amounts to predict, and with no labels."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer, load_iris, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVR, OneClassSVM, plot

_, panels = plt.subplots(2, 2, figsize=(9, 8.2), layout="constrained")

iris = load_iris(as_frame=True)  # Fisher's irises.
X, y = iris.data.iloc[:, 2:], iris.target_names[iris.target]
plot.boundary(make_pipeline(StandardScaler(), SVC(C=3)).fit(X, y), X, y, ax=panels[0, 0])

cancer = load_breast_cancer()  # Wolberg, Street and Mangasarian's 30 measurements of tumours.
X, y = cancer.data, cancer.target_names[cancer.target]
plot.boundary(make_pipeline(StandardScaler(), SVC(kernel="linear", C=0.01)).fit(X, y), X, y, ax=panels[0, 1])

random = np.random.default_rng(0)
X = random.uniform(0, 6, (60, 1))
y = np.sin(X[:, 0]) + random.normal(0, 0.2, 60)
plot.boundary(SVR(C=10, epsilon=0.25).fit(X, y), X, y, ax=panels[1, 0])

X, _ = make_moons(200, noise=0.08, random_state=0)
plot.boundary(OneClassSVM(nu=0.15, gamma=3).fit(X), X, ax=panels[1, 1])
plt.show()
