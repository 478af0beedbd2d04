"""Rows that stay on the workers of a Dask cluster. Only `placement` and `lazy` import Dask, and they load on first use."""
