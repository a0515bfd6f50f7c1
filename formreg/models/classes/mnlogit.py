"""Multinomial regression: each class has log-odds xβₖ against a base, by maximum likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formreg.design.layout import check_classes_width
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.links import LOGIT
from formreg.families.multinomial import Multinomial
from formreg.fitting.fit import Fit
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import LikelihoodModel, MaximumLikelihood, maximum_likelihood
from formreg.fitting.model import Inputs
from formreg.models.glm.likelihood import LikelihoodResult
from formreg.numerics.newton.likelihood import Search


class MNLogitResult(LikelihoodResult):
    """A fitted multinomial regression, whose `params` has a column for each class but the base."""

    _titles = {"mnlogit": "Multinomial logistic regression"}


class MNLogit(LikelihoodModel[MNLogitResult]):
    """A multinomial model, ready to be fitted."""

    _result_type = MNLogitResult

    @staticmethod
    def _estimate(family: None, search: Search, rows: DesignRows) -> Fit[MaximumLikelihood]:
        classes, base = len(rows.design.response.classes), rows.design.response.base
        check_classes_width(rows.design.layout, classes - 1, classes)
        return maximum_likelihood(Multinomial(LOGIT, classes, base), search, rows)


@model_function
def mnlogit(
    formula: str,
    data: Any,
    *,
    base: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> MNLogit:
    """Set up a multinomial (softmax) regression.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, env, subset
        As for `logit`.
    base : optional
        The class that the others are compared with. By default the first level.

    Returns
    -------
    MNLogit
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, subset=subset)
    return MNLogit("mnlogit", inputs, ResponseSpec("classes", base=base), {"base": base})
