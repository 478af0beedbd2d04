"""Folds, paths over C, the parameter search and calibration."""
