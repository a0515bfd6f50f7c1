"""What every result offers."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

import numpy as np
import pandas as pd

from formreg import progress
from formreg.data.opening import open_source
from formreg.data.sample import Sample, sample_of
from formreg.design.rows import Rows
from formreg.errors import DataError, DataWarning, Note, warn
from formreg.inference.estimates import estimates_table
from formreg.models import describing
from formreg.models.effect_grid import effect_plot
from formreg.models.fit import Details, Fit, Record
from formreg.models.hints import no_attribute
from formreg.models.model import Model, Origin, no_rows_kept
from formreg.models.reporting import PlotMakers, write_report
from formreg.models.saving import RESULT_TYPES, Measured, document_of, restore
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction import outputs
from formreg.prediction.checking import check_source, fitted_ranges
from formreg.prediction.predictor import (
    Labelled,
    Predictor,
    class_index,
    labelled,
    labelled_predictions,
)
from formreg.prediction.scoring import over_forecasts, scores_of
from formreg.prediction.typical import Variable, observed_variables, remembered_variables
from formreg.reports.canvas import show
from formreg.reports.coefficient_plot import USUAL_TOP, CoefficientPlot
from formreg.reports.summary import Description, summarise
from formreg.reports.tables import Summary
from formreg.selection.held_out import Contender
from formreg.selection.validation import CrossValidation, cross_validate
from formreg.storage.designs import needed_env
from formreg.storage.files import write_document


class Result(Generic[Details]):
    """A fitted model. It never changes, and each table it gives is a fresh copy."""

    _details_type: ClassVar[type]
    _fit: Fit[Details]
    _record: Record
    _origin: Origin | None
    _saved: Measured | None

    def __init__(
        self,
        fit: Fit[Details],
        record: Record,
        origin: Origin | None,
        saved: Measured | None = None,
    ) -> None:
        vars(self).update(_fit=fit, _record=record, _origin=origin, _saved=saved)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        RESULT_TYPES.setdefault(cls.__name__, cls)

    @property
    def model(self) -> Model:
        """The model that was fitted, with `exog`, `endog` and their names."""
        if self._origin is None:
            return Model._without_rows(self._record.model, self._predictor.design)
        return self._origin.model

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._predictor.design.formula.text

    @property
    def nobs(self) -> int:
        """The number of rows fitted, each as many times as its frequency weight."""
        return round(self._record.tally.observations)

    @property
    def params(self) -> Labelled:
        """The coefficients: a Series, or a DataFrame with a column per class. NaN if aliased."""
        return self._shaped(self._estimates)

    @property
    def fittedvalues(self) -> Labelled:
        """The linear predictor of the fitted rows, so log-odds for a logit."""
        rows = self._rows("fittedvalues")
        linear = self._predictor.linear(rows.encoded("fittedvalues"))
        return labelled(linear, rows.sample.index(""), self._predictor.outputs)

    @property
    def resid(self) -> Labelled:
        """The response, or a classifier's 0/1 indicator, less its prediction."""
        rows = self._rows("resid")
        residuals = outputs.residuals(self._predictor, rows.encoded("resid"))
        return labelled_predictions(self._predictor.response, residuals, rows.sample.index(""))

    @property
    def metrics(self) -> pd.Series:
        """The scores on the fitted rows, which flatter the model. See `evaluate`."""
        return pd.Series(self._metrics, dtype=float)

    def predict(self, data: Any = None, *, unseen: str = "raise", exog: Any = None) -> Labelled:
        """Predict means, or probabilities for a classifier.

        Parameters
        ----------
        data : DataFrame, dict, Series or other source, optional
            New rows, or one row. By default, the fitted rows.
        unseen : {"raise", "nan"}
            What a level that the fit never saw gives.
        exog : optional
            statsmodels' name for `data`.

        Returns
        -------
        Series or DataFrame
            A row per input row, which is NaN where a predictor is missing. With an event,
            a Series of its probability. With several classes, a column for each.
        """
        data = exog if data is None else data
        shape = partial(labelled_predictions, self._predictor.response)
        return self._predicted(data, unseen, shape, "predict() without data")

    def evaluate(self, data: Any) -> pd.Series:
        """Score the model on other rows.

        Parameters
        ----------
        data : DataFrame or other source
            Rows with the response. If the fit's weights were named by column and `data` has
            those columns, they weight the scores.

        Returns
        -------
        Series
            `rmse`, `mae`, `r2`, `r2_corr` and `cross_entropy`, and for a classifier also
            `accuracy`, `zero_one_loss`, `brier` and `auc`.
        """
        metrics, notes = self._score(self._new_sample(data))
        warn(*notes)
        return pd.Series(metrics, dtype=float)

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
        contender = self._contender("cross_validate()")
        with progress.showing("cross-validation"):
            result, notes = cross_validate(contender, cv, groups, repeats, seed)
        warn(*notes)
        return result

    def design_matrix(self, data: Any = None) -> pd.DataFrame:
        """The design matrix of `data`, or of the fitted rows, as patsy would build it.

        Rows of `data` with a missing predictor are NaN.
        """
        if data is not None:
            return outputs.design_frame(self._predictor, data)
        rows = self._rows("design_matrix() without data")
        matrix = rows.encoded("design_matrix()").matrix()
        return pd.DataFrame(matrix, rows.sample.index(""), self._terms, copy=False)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row per coefficient, with its test and 1 − alpha interval where the model has them."""
        covariance = self._fit.covariance
        errors = covariance.standard_errors() if covariance else None
        labels = self._stacked_index().to_frame(index=False).rename(columns={0: "term"})
        return estimates_table(labels, self._estimates, errors, covariance, alpha)

    def glance(self) -> pd.DataFrame:
        """One row with the fit's statistics and its metrics."""
        return pd.DataFrame([{"nobs": self.nobs, **self._statistics(), **self._metrics}])

    def augment(self, data: Any = None) -> pd.DataFrame:
        """A copy of `data`, or of the fitted rows, with predictions and residuals added.

        The new columns are `fitted` (what `predict` gives), `resid` if the response is there,
        and a classifier's `predicted_class`. With several classes, the first two come once per
        class, as in `fitted_Adelie`. A name that is taken gets a trailing underscore.
        """
        if data is None:
            sample = self._rows("augment() without data").sample
            data = sample.frame("augment()", cells=True).take(sample.piece("").places)
        return outputs.augmented(self._predictor, data)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The facts of the fit, its coefficients with 1 − alpha intervals, and any warnings."""
        return summarise(self._description(alpha))

    def plot_coefficients(
        self,
        terms: Sequence[str] | None = None,
        *,
        top: int | None = USUAL_TOP,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Plot the estimates, with 1 − alpha intervals if there are any, and return the Axes.

        Parameters
        ----------
        terms : list of str, optional
            Columns or whole terms. By default, all but the intercept.
        top : int or None
            The most rows to draw: those with the largest test statistics, or else estimates.
        alpha : float
        ax : matplotlib Axes, optional
        """
        return show(CoefficientPlot.of(self._description(alpha), terms, top), ax)

    def plot_effect(
        self,
        variable: str,
        by: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Plot the predicted mean or probability along a variable, and return the Axes.

        Parameters
        ----------
        variable, by : str
            Columns of the data. There is a curve for each level of `by`, or for three values.
        at : dict, optional
            Values to hold other variables at, in place of their mean or commonest level.
            For `variable` and `by`, a list of the values to show.
        alpha : float
            For the 1 − alpha intervals, where the model has them.
        ax : matplotlib Axes, optional
        """
        plot, notes = effect_plot(self._fit, self._variables, variable, by, at, alpha)
        warn(*notes)
        return show(plot, ax)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        cv: Any = 5,
        groups: Any = None,
        seed: int = 0,
        title: str | None = None,
    ) -> None:
        """Write one self-contained web page on the model, for a reader who did not fit it.

        A part that cannot be had is left out, and the page says why. Warnings go on the page.

        Parameters
        ----------
        path : str or path
            Ending in .html.
        cv, groups, seed
            As for `cross_validate`. With `cv=None` there are no cross-validated scores.
        title : str, optional
        """
        with progress.showing("report"):
            write_report(self, path, title, {"cv": cv, "groups": groups, "seed": seed})

    def check_data(self, data: Any) -> pd.DataFrame:
        """Say whether new data suits the model, without raising on what it finds.

        Returns
        -------
        DataFrame
            A row per predictor column. `ok` is False, with the cause in `problem`, if it is
            absent, changed its type, has unseen levels or cannot be evaluated. `share_missing`
            and `share_outside` are the shares of rows missing, and outside the fitted range.
        """
        return check_source(self._predictor.design, self._ranges, open_source(data, lasting=False))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without any row of data. `formreg.load` reads it back."""
        write_document(self._document(any_label=False), path)

    def __repr__(self) -> str:
        return f"<formreg {self._record.model} result: {self.formula}, {self.nobs:,} rows>"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A result cannot be changed, so {name!r} cannot be set.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A result cannot be changed, so {name!r} cannot be deleted.")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(f"{type(self).__name__!r} object", name)

    def __reduce__(self) -> tuple[Any, ...]:
        env = needed_env(self._predictor.design.formula)
        return restore, (self._document(any_label=True), env)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def _predictor(self) -> Predictor:
        return self._fit.predictor

    @property
    def _terms(self) -> pd.Index:
        return pd.Index(self._predictor.design.layout.names)

    @property
    def _estimates(self) -> Floats:
        """The coefficients of one class after another, with NaN where they are aliased."""
        return np.where(
            self._predictor.aliasing.kept, self._predictor.coefficients.T, np.nan
        ).ravel()

    def _shaped(self, stacked: Floats) -> Any:
        """Values in the order of `_estimates`, in the shape of `params`."""
        terms = self._terms
        return labelled(stacked.reshape(-1, len(terms)), terms, self._predictor.outputs)

    def _stacked_index(self) -> pd.Index:
        if (classes := self._predictor.outputs) is None:
            return self._terms
        return pd.MultiIndex.from_product(
            [class_index(classes), self._terms], names=["class", "term"]
        )

    def _source(self, purpose: str) -> Origin:
        """The way back to the rows, once they are known to be unchanged."""
        if self._origin is None:
            raise no_rows_kept(purpose)
        self._origin.rows.sample.verify()
        return self._origin

    def _rows(self, purpose: str) -> Rows:
        return self._source(purpose).rows.fresh()

    def _contender(self, purpose: str) -> Contender:
        origin = self._source(purpose)
        return Contender(origin.rows.fresh(), origin.refit)

    def _new_sample(self, data: Any) -> Sample:
        source = open_source(data, lasting=False)
        names = [self._record.options.get(key) for key in ("weights", "freq_weights")]
        weights = [name if name in source.names else None for name in names]
        return sample_of(source, self._predictor.design.formula.columns, *weights)

    def _predicted(self, data: Any, unseen: str, shape: outputs.Shape, purpose: str) -> Any:
        if data is not None:
            return outputs.predicted(self._predictor, data, unseen, shape)
        rows = self._rows(purpose)
        linear = self._predictor.linear(rows.encoded(purpose))
        return shape(self._predictor.expected(linear), rows.sample.index(purpose))

    def _score(self, sample: Sample) -> tuple[dict[str, float], list[Note]]:
        score = partial(scores_of, self._predictor.response, sample.in_memory)
        with progress.showing("metrics"):
            scores, notes = over_forecasts(self._predictor, sample, score)
        return scores.metrics(), notes

    @cached_property
    def _metrics(self) -> Mapping[str, float]:
        return self._saved.metrics if self._saved else self._score(self._rows("metrics").sample)[0]

    @cached_property
    def _ranges(self) -> Mapping[str, Span]:
        if self._saved:
            return self._saved.ranges
        if self._origin is None:
            return {}
        return fitted_ranges(self._predictor.design, self._rows("check_data()").sample)

    @cached_property
    def _variables(self) -> Mapping[str, Variable]:
        if self._origin is None:
            return remembered_variables(self._predictor.design, self._ranges)
        return observed_variables(self._predictor.design, self._rows("plot_effect()").sample)

    def _document(self, any_label: bool) -> dict[str, Any]:
        measured = self._saved
        if self._origin is not None:
            try:
                measured = Measured(self._metrics, self._ranges)
            except (DataError, OSError) as error:  # the estimates must not be lost with the rows
                warn(Note(DataWarning, f"Saved without its metrics and ranges. {error}"))
        name = next(c.__name__ for c in type(self).__mro__ if "_details_type" in vars(c))
        return document_of(name, self._fit, self._record, measured, any_label=any_label)

    def _statistics(self) -> dict[str, Any]:
        """The family's own statistics, under the names of their attributes."""
        return {}

    def _facts(self) -> dict[str, str]:
        """The family's own facts for a summary, under their headings."""
        return {}

    def _remarks(self) -> list[str]:
        """What a reader of this family's summary needs to be told."""
        return []

    def _plots(self) -> PlotMakers:
        """The family's own plots for a report, under the names that it lists if they fail."""
        return {}

    def _description(self, alpha: float = 0.05) -> Description:
        parts = (self._facts(), self._statistics(), self._remarks())
        return describing.describe(self._fit, self._record, self.tidy(alpha), alpha, *parts)
