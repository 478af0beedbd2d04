"""Many classes as binary problems, or as one joint problem."""
