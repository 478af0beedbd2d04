"""The benchmark data, as float64 unless a case asks otherwise. Missing sets raise FileNotFoundError."""

import gzip
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from widemargin.runtime.arrays import Array, Matrix

FOLDER = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


@dataclass(frozen=True)
class Data:
    X: Matrix
    y: Array
    X_test: Matrix
    y_test: Array

    def standardised(self) -> "Data":
        return self._scaled(StandardScaler())

    def unit_range(self) -> "Data":
        return self._scaled(MinMaxScaler())

    def first(self, count: int) -> "Data":
        return replace(self, X=self.X[:count], y=self.y[:count])

    def as_csr(self) -> "Data":
        return replace(self, X=sparse.csr_matrix(self.X), X_test=sparse.csr_matrix(self.X_test))

    def as_frames(self) -> "Data":
        return replace(self, X=pd.DataFrame(self.X).add_prefix("x"), X_test=pd.DataFrame(self.X_test).add_prefix("x"))

    def tested_on(self, count: int) -> "Data":
        return replace(self, X_test=self.X_test[:count], y_test=self.y_test[:count])

    def one_against_rest(self, label: int) -> "Data":
        return replace(self, y=(self.y == label).astype(int), y_test=(self.y_test == label).astype(int))

    def even_against_odd(self) -> "Data":
        return replace(self, y=self.y % 2, y_test=self.y_test % 2)

    def target_over(self, divisor: float) -> "Data":
        return replace(self, y=self.y / divisor, y_test=self.y_test / divisor)

    def _scaled(self, scaler: StandardScaler | MinMaxScaler) -> "Data":
        return replace(self, X=scaler.fit_transform(self.X), X_test=scaler.transform(self.X_test))


def scale_gamma(X: Matrix) -> float:
    """scikit-learn's default."""
    X = X.astype(np.float64, copy=False)
    return 1 / (X.shape[1] * (X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()))


def load(name: str, dtype: type = np.float64) -> Data:
    with np.load(FOLDER / f"{name}.npz") as stored:

        def features(part: str) -> Matrix:
            if part in stored:
                return np.ascontiguousarray(stored[part], dtype=dtype)
            arrays = tuple(stored[f"{part}_{piece}"] for piece in ("data", "indices", "indptr"))
            return sparse.csr_matrix(arrays, shape=tuple(stored[f"{part}_shape"]), dtype=dtype)

        return Data(features("X_train"), stored["y_train"], features("X_test"), stored["y_test"])


def fashion() -> Data:
    def read(name: str, header: int) -> Array:
        return np.frombuffer(gzip.decompress((FASHION_FOLDER / f"{name}-ubyte.gz").read_bytes()), np.uint8)[header:]

    train, test = (read(f"{part}-images-idx3", 16).reshape(-1, 784) / 255 for part in ("train", "t10k"))
    return Data(train, read("train-labels-idx1", 8), test, read("t10k-labels-idx1", 8))


def bundled(name: str) -> Data:
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return Data(np.ascontiguousarray(X), y, np.ascontiguousarray(X), y)


def synthetic(rows: int, features: int, **options: float) -> Data:
    return _split(*datasets.make_classification(rows + rows // 4, features, random_state=0, **options), rows)


def moons(rows: int) -> Data:
    return _split(*datasets.make_moons(rows + rows // 4, noise=0.3, random_state=0), rows)


def _split(X: Matrix, y: Array, rows: int) -> Data:
    X, X_test, y, y_test = train_test_split(X, y, train_size=rows, shuffle=False)
    return Data(X, y, X_test, y_test)
