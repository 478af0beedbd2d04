"""Crammer and Singer's joint problem for all the classes."""
