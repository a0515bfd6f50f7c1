"""Covariances of the estimates, from a fit's bread and scores, with their degrees of freedom."""
