"""Rows that stay on the workers of a Dask cluster. Dask is imported only once a collection is met."""
