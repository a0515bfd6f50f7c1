"""Folds, cross-validation and the comparison of models, given a function that refits."""
