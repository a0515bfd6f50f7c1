"""Linear, logistic and multinomial regression from a formula and a DataFrame.

>>> import formreg as fr
>>> fit = fr.ols("murder ~ poverty + single", fr.datasets.load("statecrime")).fit()
>>> list(fit.params.index)
['Intercept', 'poverty', 'single']
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import formreg.datasets as datasets
from formreg import metrics
from formreg.errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DataError,
    DataWarning,
    ExtrapolationWarning,
    FormregError,
    FormregWarning,
    FormulaError,
    ModelFileError,
    SeparationWarning,
)
from formreg.inference.hypotheses import TTest, WaldTest
from formreg.inference.influence import Influence
from formreg.inference.intervals import Prediction
from formreg.models.comparing import anova_lm, compare
from formreg.models.hints import no_attribute as _no_attribute
from formreg.models.lda import lda
from formreg.models.lda_result import LDAResult
from formreg.models.linear_classifier import LinearClassifierResult, linear_classifier
from formreg.models.loading import load
from formreg.models.logit import logit, mnlogit
from formreg.models.logit_result import LogitResult, MNLogitResult
from formreg.models.ols import ols
from formreg.models.ols_result import OLSResult
from formreg.models.penalized import elastic_net, lasso, ridge
from formreg.models.penalized_result import PenalizedClassifierResult, PenalizedResult
from formreg.models.result import Result
from formreg.models.tabulating import summary_col
from formreg.reports.tables import Summary, Table
from formreg.selection.validation import CrossValidation
from formreg.version import VERSION as __version__

wls = ols

__all__ = [
    "CollinearityWarning",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "DataWarning",
    "ExtrapolationWarning",
    "FormregError",
    "FormregWarning",
    "FormulaError",
    "Influence",
    "LDAResult",
    "LinearClassifierResult",
    "LogitResult",
    "MNLogitResult",
    "ModelFileError",
    "OLSResult",
    "PenalizedClassifierResult",
    "PenalizedResult",
    "Prediction",
    "Result",
    "SeparationWarning",
    "Summary",
    "TTest",
    "Table",
    "WaldTest",
    "__version__",
    "anova_lm",
    "compare",
    "datasets",
    "elastic_net",
    "lasso",
    "lda",
    "linear_classifier",
    "load",
    "logit",
    "metrics",
    "mnlogit",
    "ols",
    "ridge",
    "summary_col",
    "wls",
]

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _no_attribute("module 'formreg'", name)
