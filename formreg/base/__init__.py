"""Errors and warnings, optional imports, the progress bar, and writing a file."""
