"""Parse a formula, learn its design from the data, and build the design matrix in blocks."""
