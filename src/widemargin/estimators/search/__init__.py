"""The cross-validation behind `SVCCV` and `SVRCV`."""
