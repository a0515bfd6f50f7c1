"""Generalised linear models, and what any fit by maximum likelihood offers."""
