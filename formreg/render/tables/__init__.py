"""A table in each format."""
