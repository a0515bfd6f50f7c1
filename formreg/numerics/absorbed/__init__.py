"""Solvers that take out factors with too many levels to be written as columns."""
