"""Quantile and robust regression."""
