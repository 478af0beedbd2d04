"""Solvers that keep a coefficient for each row, and see the data through `Kernel`."""
