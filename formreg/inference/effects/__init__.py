"""Marginal effects, predictions and means."""
