"""Products with the rows themselves, for the linear solvers and linear models."""
