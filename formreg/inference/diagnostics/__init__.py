"""Checks of a fit's rows, columns and assumptions."""
