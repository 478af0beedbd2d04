"""Solve one problem and certify the answer. Solvers see data only through operators."""
