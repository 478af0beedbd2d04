"""One problem posed as another that is quicker to solve."""
