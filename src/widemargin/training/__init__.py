"""From data to problems and back: formulations, class pairs, folds, paths and calibration."""
