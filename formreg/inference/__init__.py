"""Covariances, tests, intervals and effects, from plain values."""
