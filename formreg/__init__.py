"""Regression from a formula and a DataFrame.

>>> import formreg as fr
>>> fit = fr.ols("murder ~ poverty + single", fr.datasets.load("statecrime")).fit()
>>> list(fit.params.index)
['Intercept', 'poverty', 'single']
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

import formreg.datasets as datasets
from formreg import interop as _interop  # noqa: F401
from formreg import metrics
from formreg.base.errors import (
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
from formreg.base.version import VERSION as __version__
from formreg.baseline.describe import BaselineTable, describe
from formreg.causal.adjusted.treatment import TreatmentEffectResult, treatment_effect
from formreg.causal.staggered.curves import Effects
from formreg.causal.staggered.did import DidResult, did
from formreg.fitting.hints import no_attribute as _no_attribute
from formreg.imputation.imputations import Imputations
from formreg.imputation.impute import impute
from formreg.imputation.result import PooledResult
from formreg.inference.bootstrap import Bootstrap
from formreg.inference.diagnostics.influence import Influence
from formreg.inference.hypotheses.wald import TTest, WaldTest
from formreg.inference.hypotheses.wild_bootstrap import WildBootstrap
from formreg.inference.intervals import Prediction
from formreg.interop.survival import phreg
from formreg.loading import load
from formreg.models.censored.tobit import MixedTobitResult, TobitResult, tobit
from formreg.models.classes.lda import LDAResult, lda
from formreg.models.classes.linear_classifier import LinearClassifierResult, linear_classifier
from formreg.models.classes.mnlogit import MNLogitResult, mnlogit
from formreg.models.classes.ordinal import MixedOrdinalResult, OrdinalResult, ordinal
from formreg.models.glm.distributional import DistributionalResult
from formreg.models.glm.glm import glm
from formreg.models.glm.logit import LogitResult, logit
from formreg.models.glm.negativebinomial import NegativeBinomialResult, negativebinomial
from formreg.models.glm.poisson import PoissonResult, poisson
from formreg.models.glm.probit import ProbitResult, probit
from formreg.models.glm.result import GLMResult
from formreg.models.linear.ols import ols
from formreg.models.linear.result import OLSResult
from formreg.models.mixed.mixedglm import MixedGLMResult, mixedglm
from formreg.models.mixed.mixedlm import MixedLMResult, mixedlm
from formreg.models.panel.feglm import FeglmResult, feglm
from formreg.models.panel.feols import FeolsResult, feols
from formreg.models.penalized.cox import PenalizedCoxResult
from formreg.models.penalized.elastic_net import elastic_net, lasso, ridge
from formreg.models.penalized.result import PenalizedClassifierResult, PenalizedResult
from formreg.models.repeated.gee import GEEResult, gee
from formreg.models.repeated.gls import GLSResult, gls
from formreg.models.robust.quantreg import QuantRegResult, quantreg
from formreg.models.robust.rlm import RLMResult, rlm
from formreg.models.survival.curves.result import SurvfitResult
from formreg.models.survival.curves.survfit import survfit
from formreg.models.survival.hazards.clogit import ConditionalLogitResult, clogit
from formreg.models.survival.hazards.coxph import CoxResult, coxph
from formreg.models.survival.hazards.finegray import FineGrayResult, finegray
from formreg.models.survival.survreg import MixedSurvregResult, SurvregResult, survreg
from formreg.render.tables.frames import table
from formreg.render.tables.table import Summary, Table
from formreg.results.asking.means import MarginalMeans
from formreg.results.result import Result
from formreg.several.anova_lm import anova_lm
from formreg.several.compare import compare
from formreg.several.summary_col import summary_col
from formreg.validation.cross_validation import CrossValidation

wls = ols

__all__ = [
    "BaselineTable",
    "Bootstrap",
    "CollinearityWarning",
    "ConditionalLogitResult",
    "ConvergenceWarning",
    "CoxResult",
    "CrossValidation",
    "DataError",
    "DataWarning",
    "DidResult",
    "DistributionalResult",
    "Effects",
    "ExtrapolationWarning",
    "FeglmResult",
    "FeolsResult",
    "FineGrayResult",
    "FormregError",
    "FormregWarning",
    "FormulaError",
    "GEEResult",
    "GLMResult",
    "GLSResult",
    "Imputations",
    "Influence",
    "LDAResult",
    "LinearClassifierResult",
    "LogitResult",
    "MNLogitResult",
    "MarginalMeans",
    "MixedGLMResult",
    "MixedLMResult",
    "MixedOrdinalResult",
    "MixedSurvregResult",
    "MixedTobitResult",
    "ModelFileError",
    "NegativeBinomialResult",
    "OLSResult",
    "OrdinalResult",
    "PenalizedClassifierResult",
    "PenalizedCoxResult",
    "PenalizedResult",
    "PoissonResult",
    "PooledResult",
    "Prediction",
    "ProbitResult",
    "QuantRegResult",
    "RLMResult",
    "Result",
    "SeparationWarning",
    "Summary",
    "SurvfitResult",
    "SurvregResult",
    "TTest",
    "Table",
    "TobitResult",
    "TreatmentEffectResult",
    "WaldTest",
    "WildBootstrap",
    "__version__",
    "anova_lm",
    "clogit",
    "compare",
    "coxph",
    "datasets",
    "describe",
    "did",
    "elastic_net",
    "feglm",
    "feols",
    "finegray",
    "gee",
    "glm",
    "gls",
    "impute",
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
    "phreg",
    "poisson",
    "probit",
    "quantreg",
    "ridge",
    "rlm",
    "summary_col",
    "survfit",
    "survreg",
    "table",
    "tobit",
    "treatment_effect",
    "wls",
]

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "sklearn":  # it imports scikit-learn, so it waits until it is asked for
            return _import_module("formreg.sklearn")
        raise _no_attribute("module 'formreg'", name)
