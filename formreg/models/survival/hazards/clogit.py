"""Conditional logistic regression, which compares each matched set's cases with its controls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, FormulaError, counted
from formreg.covariance.choice import CLUSTERED, CovarianceChoice
from formreg.data.groups import grouped_by
from formreg.data.sample import Choice
from formreg.design.language.formula import Formula
from formreg.design.response import ResponseSpec
from formreg.design.times import stratum_codes
from formreg.fitting.imputed import model_function
from formreg.fitting.independence import group_codes
from formreg.fitting.model import Inputs
from formreg.inference.bootstrap import Bootstrap
from formreg.inference.intervals import Prediction
from formreg.models.glm.likelihood import LIKELIHOOD
from formreg.models.survival.hazards.matched import (
    Matched,
    check_whole_sets,
    conditional_likelihood,
)
from formreg.models.survival.hazards.model import PartialModel, relative_risk
from formreg.models.survival.hazards.result import PartialResult, PartialView
from formreg.numerics.arrays import weighted
from formreg.numerics.risk_sets.timeline import STATUS, STRATUM
from formreg.prediction.new_rows import frame_source
from formreg.prediction.outputs import within_sets
from formreg.render import numbers
from formreg.results.asking.predicting import with_own_predictions
from formreg.results.asking.resampling import DRAW
from formreg.storage.codec import INTEGER, record
from formreg.validation.cross_validation import CrossValidation


class MatchedView(PartialView):
    """Its details count the sets."""

    details: Matched


class ConditionalLogitResult(PartialResult):
    """A fitted conditional logistic regression."""

    _titles = {"clogit": "Conditional logistic regression"}
    _saved_details = record(Matched, **LIKELIHOOD, sets=INTEGER, idle=INTEGER)
    _view_type = MatchedView
    _view: MatchedView
    _needs = "a model of matched sets"

    @property
    def uninformative_sets(self) -> int:
        """The number of sets with no case or no control, which say nothing of the coefficients."""
        return self._view.details.idle

    @property
    def resid(self) -> pd.Series:
        """Whether each row is a case, less its share of its set's cases by `predict`."""
        rows = self._view.rows("resid")
        encoded: Any = rows.encoded("resid")
        codes, cases = encoded.y[:, STRATUM].astype(np.intp), encoded.y[:, STATUS]
        totals = np.bincount(codes, weighted(cases, encoded.piece.counts))
        return cases - self.predict() * totals[codes]

    def predict(self, data: Any = None, *, which: str = "mean", **options: Any) -> pd.Series:
        """The chance that each row is its set's case, if the set has one.

        The rows of `data` are compared within its own sets, which need not be the fitted ones.
        `which="linear"` gives the linear predictor. The other options are as for any model.
        """
        self._view.family.predicting(which)
        copies = None
        if data is None:
            sample = self._view.rows("predict() without data").sample
            data, copies = sample.as_source("predict() without data"), sample.piece("").counts
        source = frame_source(data, "predict() of matched sets")
        linear = super().predict(source, which="linear", **options)
        if which == "linear":
            return linear
        sets = self._sets_of(source)
        chances = within_sets(linear.to_numpy(), sets, copies)
        return pd.Series(chances, linear.index).mask(sets < 0)

    def get_prediction(self, data: Any = None, **options: Any) -> Prediction:
        """With `which="linear"`, the log odds ratio to a row of zeros, with its errors."""
        if options.get("which", "mean") == "mean":
            raise FormregError(
                'The chances within sets have no errors. Give which="linear" for log odds ratios, '
                "or compare rows with marginal_means(...).pairwise()."
            )
        return super().get_prediction(data, **options)

    def marginal_effects(self, at: Any = None, **options: Any) -> pd.DataFrame:
        """As for any model, with `scale="ratio"` or `which="linear"`."""
        return super().marginal_effects(at, **only_relative(options))

    def marginal_predictions(self, variables: Any, **options: Any) -> pd.DataFrame:
        """As for any model, with `which="linear"`."""
        return super().marginal_predictions(variables, **only_relative(options))

    def bootstrap(
        self, statistic: Any = None, reps: int = 999, groups: Any = None, seed: int = 0
    ) -> Bootstrap:
        """As for any model. It draws whole sets, or `groups` that hold them whole."""
        return super().bootstrap(statistic, reps, self._holding_sets(groups), seed)

    def cross_validate(
        self, cv: Any = 5, groups: Any = None, repeats: int = 1, seed: int = 0
    ) -> CrossValidation:
        """As for any model. It holds out whole sets, or `groups` that hold them whole."""
        return super().cross_validate(cv, self._holding_sets(groups), repeats, seed)

    def _holding_sets(self, groups: Any) -> Any:
        if groups is not None:
            rows = self._view.rows("Resampling")
            check_whole_sets(replace(rows, sample=grouped_by(rows.sample, groups)))
        return groups

    def augment(self, data: Any = None) -> pd.DataFrame:
        """A copy of `data` with `predict` as `fitted`. The fitted rows get `resid` too."""
        return with_own_predictions(self, data)

    def _sets_of(self, source: Any) -> Any:
        design = self._view.design
        formula = design.formula
        assert formula.strata is not None
        # A resample numbers the sets that it draws, but other rows have only their own labels.
        labels = tuple(own for own in formula.strata.labels if own != DRAW or own in source.names)
        formula = replace(formula, strata=replace(formula.strata, labels=labels))
        names = list(formula.strata_columns)
        if absent := [name for name in names if name not in source.names]:
            raise DataError(
                f"predict() compares the rows of a set, so it needs the column {absent[0]!r}."
            )
        chunk = source.chunk(names)
        piece, sets = Choice(tuple(names)).pick(chunk)[0], np.full(chunk.size, -1)
        sets[piece.places] = stratum_codes(formula, design.evaluator(piece), None)
        return sets

    def _facts(self) -> dict[str, str]:
        counts = {"Sets": self._view.details.sets, "Cases": self._view.events}
        return {name: numbers.count(count) for name, count in counts.items()} | super()._facts()

    def _remarks(self) -> list[str]:
        sets = counted(self.uninformative_sets, "set")
        text = f"The estimates take nothing from {sets} with no case or no control."
        return super()._remarks() + [text] * bool(self.uninformative_sets)


def only_relative(options: dict[str, Any]) -> dict[str, Any]:
    """Options whose answer does not depend on the sets' own intercepts, which are unknown."""
    if options.get("scale") != "ratio" and options.get("which", "mean") == "mean":
        raise FormregError(
            "Odds are only known relative to others in a set, so their averages mean nothing. Use "
            'odds_ratios(), or marginal_effects() with scale="ratio" or which="linear".'
        )
    return options


class ConditionalLogit(PartialModel[ConditionalLogitResult]):
    """A conditional logistic model, ready to be fitted."""

    _result_type = ConditionalLogitResult
    _estimate = staticmethod(conditional_likelihood)
    _kinds = ("cluster", "CR1", "CR3")

    def _check(self, formula: Formula) -> None:
        if formula.strata is None:
            raise FormulaError("clogit needs the matched sets, as in case ~ x + strata(set).")

    def _choice(self, *options: Any) -> CovarianceChoice:
        """The clusters are the sets, unless larger ones are named."""
        kind, groups, cov_kwds, use_t = options
        kind = "cluster" if kind is None and self._is_robust else kind
        named = isinstance(cov_kwds, Mapping) and cov_kwds.get("groups") is not None
        by_sets = str(kind).lower() in map(str.lower, CLUSTERED) and groups is None and not named
        if by_sets and (groups := self._column_of_sets) is None:
            raise FormregError("The sets are not one column, so give the clusters as groups=.")
        return super()._choice(kind, groups, cov_kwds, use_t)

    def _groups(self, choice: CovarianceChoice) -> Any:
        """Folds and resamples keep the sets whole."""
        if (groups := self._column_of_sets if choice.groups is None else choice.groups) is not None:
            return groups
        rows = self._learned()[0]
        piece = rows.sample.piece("A conditional likelihood")
        sets = np.full(piece.chunk.size, -1)
        [sets[piece.places]] = group_codes(rows.design, piece).values()
        return sets

    @property
    def _column_of_sets(self) -> str | None:
        formula = self._spec.formula
        assert formula.strata is not None
        [node, *others] = (formula.factors[label].arguments[0] for label in formula.strata.labels)
        return None if others or node.kind != "column" else str(node.name)


@model_function
def clogit(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> ConditionalLogit:
    """Set up a logistic regression within matched sets, as R's `survival::clogit`.

    Its likelihood is exact for any number of cases in a set.

    Parameters
    ----------
    formula : str
        Such as ``case ~ x + strata(set)``.
    event : optional
        The value that marks a case. It is needed unless the response is 0 and 1, or True and False.
    weights : str, Series or array, optional
        The sampling weight of each row's set. The errors are then clustered by the sets.
    data, offset, freq_weights, missing, env, subset
        As for `ols`. The data must be in memory.

    Returns
    -------
    ConditionalLogit
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    family = relative_risk("matched", "exact")
    return ConditionalLogit("clogit", inputs, ResponseSpec("sets", event), family)
