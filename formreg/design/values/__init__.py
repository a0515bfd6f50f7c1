"""A factor's expression, and its values on some rows."""
