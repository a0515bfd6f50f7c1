"""Regression from a formula and a DataFrame.

>>> import formreg as fr
>>> fit = fr.ols("murder ~ poverty + single", fr.datasets.load("statecrime")).fit()
>>> list(fit.params.index)
['Intercept', 'poverty', 'single']
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

import formreg.datasets as datasets
from formreg import compat as _compat  # noqa: F401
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
from formreg.fitting.hints import no_attribute as _no_attribute
from formreg.inference.bootstrap import Bootstrap
from formreg.inference.hypotheses import TTest, WaldTest
from formreg.inference.influence import Influence
from formreg.inference.intervals import Prediction
from formreg.inference.wild_bootstrap import WildBootstrap
from formreg.loading import load
from formreg.models.feglm import FeglmResult, feglm
from formreg.models.feols import FeolsResult, feols
from formreg.models.glm import glm
from formreg.models.lda import LDAResult, lda
from formreg.models.linear_classifier import LinearClassifierResult, linear_classifier
from formreg.models.logit import LogitResult, logit
from formreg.models.mixedglm import MixedGLMResult, mixedglm
from formreg.models.mixedlm import MixedLMResult, mixedlm
from formreg.models.mnlogit import MNLogitResult, mnlogit
from formreg.models.negativebinomial import NegativeBinomialResult, negativebinomial
from formreg.models.ols import ols
from formreg.models.ordinal import OrdinalResult, ordinal
from formreg.models.penalized import elastic_net, lasso, ridge
from formreg.models.poisson import PoissonResult, poisson
from formreg.models.probit import ProbitResult, probit
from formreg.models.quantreg import QuantRegResult, quantreg
from formreg.models.rlm import RLMResult, rlm
from formreg.reports.frames import table
from formreg.reports.tables import Summary, Table
from formreg.results.comparison import compare
from formreg.results.glm import GLMResult
from formreg.results.least_squares import OLSResult
from formreg.results.means import MarginalMeans
from formreg.results.nested import anova_lm
from formreg.results.penalized import PenalizedClassifierResult, PenalizedResult
from formreg.results.result import Result
from formreg.results.summary_col import summary_col
from formreg.selection.validation import CrossValidation
from formreg.version import VERSION as __version__

wls = ols

__all__ = [
    "Bootstrap",
    "CollinearityWarning",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "DataWarning",
    "ExtrapolationWarning",
    "FeglmResult",
    "FeolsResult",
    "FormregError",
    "FormregWarning",
    "FormulaError",
    "GLMResult",
    "Influence",
    "LDAResult",
    "LinearClassifierResult",
    "LogitResult",
    "MNLogitResult",
    "MarginalMeans",
    "MixedGLMResult",
    "MixedLMResult",
    "ModelFileError",
    "NegativeBinomialResult",
    "OLSResult",
    "OrdinalResult",
    "PenalizedClassifierResult",
    "PenalizedResult",
    "PoissonResult",
    "Prediction",
    "ProbitResult",
    "QuantRegResult",
    "RLMResult",
    "Result",
    "SeparationWarning",
    "Summary",
    "TTest",
    "Table",
    "WaldTest",
    "WildBootstrap",
    "__version__",
    "anova_lm",
    "compare",
    "datasets",
    "elastic_net",
    "feglm",
    "feols",
    "glm",
    "lasso",
    "lda",
    "linear_classifier",
    "load",
    "logit",
    "metrics",
    "mixedglm",
    "mixedlm",
    "mnlogit",
    "negativebinomial",
    "ols",
    "ordinal",
    "poisson",
    "probit",
    "quantreg",
    "ridge",
    "rlm",
    "summary_col",
    "table",
    "wls",
]

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "sklearn":  # it imports scikit-learn, so it waits until it is asked for
            return _import_module("formreg.sklearn")
        raise _no_attribute("module 'formreg'", name)
