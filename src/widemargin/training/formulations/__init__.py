"""Each kernel model as the one problem of `solvers.kernel.problem`. Weights scale the bounds."""
