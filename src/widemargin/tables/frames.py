"""Data frames and arrays as tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from widemargin.tables.table import Table
from widemargin.tables.typed import Cells, cells_from_arrow, cells_from_values


def from_frame(frame: Any, names: Sequence[str]) -> Table:
    """A table from a pandas, Polars or Arrow frame, or from an array whose columns are `names`."""
    import pandas as pd

    if hasattr(frame, "to_arrow"):
        frame = frame.to_arrow()
    if isinstance(frame, pa.Table):
        names, columns = frame.column_names, list(map(cells_from_arrow, frame.columns))
    else:
        if hasattr(frame, "to_pandas"):
            frame = frame.to_pandas()
        if not isinstance(frame, pd.DataFrame):
            frame = pd.DataFrame(frame) if isinstance(frame, dict) else pd.DataFrame(frame, columns=list(names))
        names, columns = list(map(str, frame.columns)), [_series_cells(column) for _, column in frame.items()]
    return Table(names, columns, np.arange(len(frame), dtype=np.int64), "X", "row", has_types=True)


def _series_cells(column: Any) -> Cells:
    import pandas as pd

    if column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) == "string":
        return cells_from_arrow(pa.array(column, from_pandas=True))
    return cells_from_values(column.astype(object).where(column.notna(), None).tolist())
