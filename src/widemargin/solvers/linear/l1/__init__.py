"""The L1 penalty with the squared hinge."""
