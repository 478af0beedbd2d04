"""Kernel values on the CPU: computed from features, given by the caller, or kept from earlier."""
