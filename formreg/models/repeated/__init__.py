"""Repeated measures, whose rows are correlated within a subject: `gls` and `gee`."""
