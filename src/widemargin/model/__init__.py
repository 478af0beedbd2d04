"""A fitted model: its kernel, its decision function, and the votes and probabilities that follow from its scores."""
