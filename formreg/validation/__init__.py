"""Folds and cross-validation, given a function that refits."""
