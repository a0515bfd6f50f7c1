"""Contrasts, splines and the other transforms that learn from the data."""
