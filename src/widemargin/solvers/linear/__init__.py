"""Solvers that keep the weight vector w itself, and see the data through `Features`."""
