"""The members that apply a fit to new rows, or to its own: to predict, score and check them."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from formreg.base import progress
from formreg.base.errors import warn
from formreg.data.sample import Sample, sample_of
from formreg.data.sources.opening import open_source
from formreg.design.offsets import check_given
from formreg.fitting.fit import Details
from formreg.fitting.hints import with_borrowed_options
from formreg.prediction import outputs
from formreg.prediction.checking import check_source
from formreg.prediction.new_rows import frame_source, with_new_offsets
from formreg.prediction.predictor import (
    Labelled,
    Predictor,
    labelled,
    labelled_predictions,
)
from formreg.prediction.scoring import score
from formreg.results.view import View, Viewed, view_of
from formreg.validation.cross_validation import CrossValidation, cross_validate


class Predicting(Viewed[Details]):
    @with_borrowed_options
    def predict(
        self,
        data: Any = None,
        *,
        which: str = "mean",
        unseen: str = "raise",
        offset: Any = None,
        exposure: Any = None,
        exog: Any = None,
    ) -> Labelled:
        """Predict means, or probabilities for a classifier.

        Parameters
        ----------
        data : DataFrame, dict, Series or other source, optional
            New rows, or one row. By default, the fitted rows.
        which : {"mean", "conditional", "zero", "linear"}
            By default the mean of the whole response. With `zero=` or `hurdle=`, "zero" is that
            part's probability, and "conditional" the mean of the other rows. "linear" is the mean's
            linear predictor.
        unseen : {"raise", "nan"}
            What a level that the fit never saw gives.
        offset, exposure : number, str, Series or array, optional
            Those of the new rows. If the fit was given a column's name, that column is the default.
        exog : optional
            statsmodels' name for `data`.

        Returns
        -------
        Series or DataFrame
            A row per input row, which is NaN where a predictor is missing. With an event,
            a Series of its probability. With several classes, a column for each.
        """
        data = exog if data is None else data
        predictor, data = with_new_offsets(self._view.predictor, data, offset, exposure)
        predictor = predictor.predicting(which)
        shape: outputs.Shape = partial(labelled_predictions, predictor.response)
        shape = labelled if which in ("zero", "linear") else shape  # no probabilities of the event
        return predicted(self._view, predictor, data, unseen, shape, "predict() without data")

    def evaluate(self, data: Any, *, offset: Any = None, exposure: Any = None) -> pd.Series:
        """Score the model on other rows.

        Parameters
        ----------
        data : DataFrame or other source
            Rows with the response. If the fit's weights were named by column and `data` has
            those columns, they weight the scores.
        offset, exposure
            As for `predict`.

        Returns
        -------
        Series
            `rmse`, `mae`, `r2`, `r2_corr` and `cross_entropy`, and for a classifier also
            `accuracy`, `zero_one_loss`, `brier` and `auc`. `glm` adds `mean_deviance`, and
            `quantreg` adds `check_loss`.
        """
        predictor, data = with_new_offsets(self._view.predictor, data, offset, exposure)
        metrics, notes = score(predictor, new_sample(self._view, data, predictor))
        warn(*notes)
        return pd.Series(metrics, dtype=float)

    def design_matrix(self, data: Any = None) -> pd.DataFrame:
        """The design matrix of `data`, or of the fitted rows, as patsy would build it.

        Rows of `data` with a missing predictor are NaN.
        """
        if data is not None:
            return outputs.design_frame(self._view.predictor, data)
        rows = self._view.rows("design_matrix() without data")
        matrix = rows.encoded("design_matrix()").matrix()
        return pd.DataFrame(matrix, rows.sample.index(""), self._view.columns, copy=False)

    def augment(self, data: Any = None) -> pd.DataFrame:
        """A copy of `data`, or of the fitted rows, with predictions and residuals added.

        The new columns are `fitted` (what `predict` gives), `resid` if the response is there,
        and a classifier's `predicted_class`. With several classes, the first two come once per
        class, as in `fitted_Adelie`. A name that is taken gets a trailing underscore.
        """
        if data is None:
            data = self._view.rows("augment() without data").sample.as_source(
                "augment()", cells=True
            )
        return outputs.augmented(self._view.predictor, data)

    def check_data(self, data: Any) -> pd.DataFrame:
        """Say whether new data suits the model, without raising on what it finds.

        Returns
        -------
        DataFrame
            A row per predictor column. `ok` is False, with the cause in `problem`, if it is
            absent, changed its type, has unseen levels or cannot be evaluated. `share_missing`
            and `share_outside` are the shares of rows missing, and outside the fitted range.
        """
        return check_source(self._view.design, self._view.ranges, open_source(data, lasting=False))

    def cross_validate(
        self, cv: Any = 5, groups: Any = None, repeats: int = 1, seed: int = 0
    ) -> CrossValidation:
        """Refit without each fold, and score the predictions for it.

        All that was learned is learned again in each training set: knots, centring, scaling and
        the choice of alpha.

        Parameters
        ----------
        cv : int, "loo", splitter or array
            A count of seeded, shuffled folds, which are stratified for a classifier;
            leave-one-out; a scikit-learn splitter; or each row's fold.
        groups : str, Series or array, optional
            Rows of a group share a fold. By default, the groups that the fit was given.
        repeats : int
            How many times to draw the folds.
        seed : int

        Returns
        -------
        CrossValidation
            With `metrics`, `folds` and `predictions`.
        """
        candidate = self._view.candidate("cross_validate()")
        with progress.showing("cross-validation"):
            result, notes = cross_validate(candidate, cv, groups, repeats, seed)
        warn(*notes)
        return result

    def _fitted_means(self) -> Labelled:
        """`fittedvalues` for the models that give means, and not the linear predictor."""
        shape = partial(labelled_predictions, self._view.response)
        return predicted(self._view, self._view.predictor, None, "raise", shape, "fittedvalues")


def predicted(
    view: View[Any],
    predictor: Predictor,
    data: Any,
    unseen: str,
    shape: outputs.Shape,
    purpose: str,
) -> Any:
    """The means of `data`, or of the fitted rows, in the shape that `shape` gives them."""
    if data is not None:
        return outputs.predicted(predictor, data, unseen, shape)
    rows = view.rows(purpose)
    mean = predictor.family.mean(predictor.linear(rows.encoded(purpose)))
    return shape(mean, rows.sample.index(purpose))


def with_own_predictions(result: Any, data: Any) -> pd.DataFrame:
    """`augment` for a model whose residuals are not its response less its prediction."""
    view = view_of(result)
    if data is None:
        source = view.rows("augment() without data").sample.as_source("augment()", cells=True)
        added = {"fitted": result.predict(), "resid": result.resid}
    else:
        source = frame_source(data, "augment()", view.design.formula.inputs)
        added = {"fitted": result.predict(source)}
    return outputs.beside(source.table.whole(), [(k, v.to_numpy()) for k, v in added.items()])


def new_sample(view: View[Any], data: Any, predictor: Predictor | None = None) -> Sample:
    """New rows with a response, weighted by the fit's columns of weights if they have them."""
    source = open_source(data, lasting=False)
    formula = (predictor or view.predictor).design.formula
    check_given(formula, source.names)
    names = [view.record.options.get(key) for key in ("weights", "freq_weights")]
    weights = [name if name in source.names else None for name in names]
    return sample_of(
        source, formula.columns, weights[0], weights[1], formula.trials, formula.open_ends
    )
