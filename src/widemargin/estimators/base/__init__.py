"""What the estimators share: base classes, validation, parameters, saved state and the entry for Dask."""
