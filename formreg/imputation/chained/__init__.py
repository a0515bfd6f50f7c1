"""Chained equations, on plain arrays."""
