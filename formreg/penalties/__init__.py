"""Lasso, ridge and group penalties: scaling, exact solvers, and paths over alpha."""
