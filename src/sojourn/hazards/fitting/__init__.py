"""From a study's loss to estimates, errors and baselines."""
