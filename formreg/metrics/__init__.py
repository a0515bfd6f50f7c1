"""Scores of predictions, on plain arrays and Series.

Pandas arguments are matched by index, and others by position. Missing values are an error.
"""

from formreg.metrics.classification import accuracy, auc, brier, zero_one_loss
from formreg.metrics.information import cross_entropy, entropy, kl_divergence
from formreg.metrics.regression import mae, r2, r2_corr, rmse

__all__ = [
    "accuracy",
    "auc",
    "brier",
    "cross_entropy",
    "entropy",
    "kl_divergence",
    "mae",
    "r2",
    "r2_corr",
    "rmse",
    "zero_one_loss",
]
