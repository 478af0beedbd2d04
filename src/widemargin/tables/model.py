"""An estimator together with the preparation of its table."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Array, Matrix, Vector
from widemargin.runtime.state import Versioned
from widemargin.tables.encoders import Encoder, SparseEncoder
from widemargin.tables.frames import from_frame
from widemargin.tables.schema import Schema, SparseSchema, UnseenValues, plain_schema
from widemargin.tables.table import MOST_COLUMNS, AnyTable, SparseTable, Table, labelled_part
from widemargin.tables.target import Target, task_of
from widemargin.tables.vocabulary import Vocabulary

MOST_FEATURES = 2**25


@dataclass(eq=False)
class PreparedModel(Versioned):
    """What `widemargin train` saves and `widemargin.load` returns for it: a raw table in, predictions out.

    `predict`, `predict_proba` and `decision_function` take a pandas or Polars frame with the training file's
    columns, in any order, or a sparse matrix if that file was in LIBSVM's format.

    Attributes
    ----------
    estimator : estimator
        The fitted SVM. It sees the features that `transform` gives, classes as their places in `classes_`, and a
        regression target as (y − `target_centre`) / `target_spread`.
    training : dict
        What training measured: `rows`, `cv` (the cross-validated scores) and `search` (each cell tried).
    """

    schema: Schema | SparseSchema = field(repr=False)
    encoder: Encoder | SparseEncoder = field(repr=False)
    target: Target
    estimator: Any
    target_centre: float = 0.0
    target_spread: float = 1.0
    guess: float | None = None
    """The best constant answer for the training rows."""
    training: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def around(cls, estimator: Any, first_index: int | None = None) -> Self:
        """Feed an estimator that was fitted in Python from tables, or from LIBSVM rows that count from an index."""
        width, labels = estimator.n_features_in_, [str(label) for label in getattr(estimator, "classes_", ())]
        if width > MOST_FEATURES:
            raise ValueError(f"The estimator has {width:,} features, and the commands take up to {MOST_FEATURES:,}.")
        target = Target(None, task_of(estimator), Vocabulary(labels, True))
        if first_index is None and width > MOST_COLUMNS:  # No table is that wide.
            first_index = 1
        if first_index is not None:
            encoder = SparseEncoder(np.zeros(width), np.ones(width))
            return cls(SparseSchema(first_index + np.arange(width)), encoder, target, estimator)
        schema = plain_schema(width, getattr(estimator, "feature_names_in_", None))
        return cls(schema, Encoder.identity(width), target, estimator)

    @property
    def classes_(self) -> Array:
        """The labels, in the type that they had. From a text file: numbers if all of them are, and text otherwise.

        A spelling that a number would lose, such as `007` or `3.10`, makes them text.
        """
        return (
            self.target.labels if self.target.name is not None else np.asarray(getattr(self.estimator, "classes_", ()))
        )

    def get_feature_names_out(self) -> list[str]:
        """The name of each column that `transform` gives."""
        schema: Any = self.schema
        return self.encoder.feature_names(schema)

    def transform(self, X: Any) -> Matrix:
        """The features that the estimator sees."""
        unseen = UnseenValues()
        features = self.features(self._as_table(X), unseen)
        unseen.check()
        unseen.warn()
        return features

    def predict(self, X: Any) -> Array:
        """Each row's label, its amount in the target's units, or +1 for an inlier and −1 for an outlier."""
        return self.predictions(self.answers(self.transform(X)))

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`. It needs a model trained with `--probability`."""
        return np.asarray(self.estimator.predict_proba(self.transform(X)))

    def decision_function(self, X: Any) -> Array:
        """The estimator's scores."""
        return np.asarray(self.estimator.decision_function(self.transform(X)))

    def features(self, table: AnyTable, unseen: UnseenValues) -> Matrix:
        with np.errstate(over="ignore"):
            features = self.encoder.transform(self.schema.read(table, unseen))
        wrong = ~np.isfinite(features.data if sparse.issparse(features) else features)
        if wrong.any():
            rows = features.tocoo().row[wrong] if sparse.issparse(features) else np.nonzero(wrong)[0]
            raise ValueError(f"{labelled_part(table).where(rows[0])}: a value is blank or too large for this model.")
        return self.named(features)

    def named(self, features: Matrix) -> Matrix:
        """As a frame, if the estimator was fitted on one."""
        if hasattr(self.estimator, "feature_names_in_") and not sparse.issparse(features):
            import pandas as pd

            return pd.DataFrame(features, columns=self.estimator.feature_names_in_)
        return features

    def answers(self, features: Matrix) -> Vector:
        """Predictions in the form of `Target.read`: a class is its place among the labels."""
        predicted = self.estimator.predict(features)
        if self.target.task != "classification":
            return np.asarray(predicted * self.target_spread + self.target_centre, dtype=np.float64)
        if self.target.name is not None:  # Trained here, on the places themselves.
            return np.asarray(predicted, dtype=np.float64)
        order = np.argsort(self.estimator.classes_)
        places = order[np.searchsorted(self.estimator.classes_, predicted, sorter=order)]
        return np.asarray(places, dtype=np.float64)

    def predictions(self, answers: Vector) -> Array:
        """Answers in the target's own type."""
        if self.target.task == "classification":
            return self.classes_[answers.astype(np.int64)]
        return np.rint(answers * 1e6).astype("timedelta64[us]") if self.target.cell_type == "duration" else answers

    def _as_table(self, X: Any) -> AnyTable:
        if isinstance(self.schema, Schema):
            columns = self.schema.columns
            table = from_frame(X, [column.name for column in columns if column.kind != "target"])
            return table if self.schema.has_header else replace(table, has_header=False)
        rows = sparse.csr_array(X, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        # As scikit-learn reads such files: column 0 is index 1, unless the training file used index 0.
        shift = int(self.schema.indices[0] > 0)
        rows = sparse.csr_array((rows.data, rows.indices + shift, rows.indptr), (rows.shape[0], rows.shape[1] + shift))
        return SparseTable(rows, Table([], [], np.arange(rows.shape[0]), "X", "row"))
