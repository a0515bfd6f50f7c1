"""Random effects in any family, where the likelihood is an integral that must be approximated."""
