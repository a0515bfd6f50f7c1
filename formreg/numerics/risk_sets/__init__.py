"""Sums over the rows at risk, from which partial likelihoods and survival curves are made."""
