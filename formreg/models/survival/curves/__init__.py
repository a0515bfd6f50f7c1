"""Survival curves and cumulative incidences by group, with their tests and their figure."""
