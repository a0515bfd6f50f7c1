"""Rank, bases and factors of matrices."""
