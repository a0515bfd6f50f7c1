"""The likelihood of random effects, and the search for their variances."""
