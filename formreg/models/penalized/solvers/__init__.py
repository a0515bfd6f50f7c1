"""Scaling, exact solvers, and paths over alpha."""
