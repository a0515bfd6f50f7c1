"""The models that are fitted by a partial likelihood, and so leave their baseline free."""
