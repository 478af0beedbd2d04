"""The L2 penalty, with the hinge, the ε-insensitive loss or their squares."""
