"""Blocks, losses and solvers. Nothing here knows of formulas, frames or models."""
