"""A design with coefficients: what it predicts for any rows, and how well."""
