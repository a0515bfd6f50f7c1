"""Penalised fits, whose penalties are chosen by restricted maximum likelihood."""
