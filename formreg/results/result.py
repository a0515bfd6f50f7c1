"""What every result offers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError, DataWarning, Note, warn
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Details, Fit, Record
from formreg.fitting.hints import find_borrowed, with_borrowed_options
from formreg.fitting.independence import fitted_units
from formreg.fitting.model import Model, Origin, no_rows_kept
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction import outputs
from formreg.prediction.checking import fitted_ranges
from formreg.prediction.predictor import (
    Labelled,
    Predictor,
    labelled,
    labelled_predictions,
)
from formreg.prediction.typical import Variable, observed_variables, remembered_variables
from formreg.render.summary import Description, summarise
from formreg.render.tables.table import Summary
from formreg.results.asking import bootstrapping, classifier, marginal, predicting
from formreg.results.findings import with_findings
from formreg.results.labels import exponentiated_notes, parameter_labels, with_labels
from formreg.results.members import (
    RESULT_TYPES,
    for_classifiers,
    for_two_classes,
    missing_member,
    unavailable,
)
from formreg.results.saving import Measured, document_of, restore
from formreg.results.showing import plots
from formreg.results.showing.description import describe, with_scores
from formreg.results.showing.report import PlotMakers, write_report
from formreg.results.spreads import fitted_spreads, guessed_spreads
from formreg.storage.designs import needed_env
from formreg.storage.files import write_document
from formreg.validation.cross_validation import CrossValidation, cross_validate
from formreg.validation.held_out import Candidate
from formreg.validation.shortcuts import least_squares_shortcut


class Result(Generic[Details]):
    """A fitted model. It never changes, and each table it gives is a fresh copy."""

    _titles: ClassVar[Mapping[str, str]] = {}  # by the name of each model that gives this result
    _details_type: ClassVar[type]
    _needs: ClassVar[str]  # what a fit must have for the members that a subclass adds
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
        return self._parameters.shaped(self._parameters.estimates)

    @property
    def fittedvalues(self) -> Labelled:
        """The linear predictor of the fitted rows, so log-odds for a logit."""
        rows = self._rows("fittedvalues")
        linear = self._predictor.linear(rows.encoded("fittedvalues"))
        if self._predictor.response.binary and len(linear) == 1:
            return labelled_predictions(self._predictor.response, linear, rows.sample.index(""))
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

    predict = with_borrowed_options(predicting.predict)
    evaluate = predicting.evaluate
    augment = predicting.augment
    design_matrix = predicting.design_matrix
    check_data = predicting.check_data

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
        candidate = self._candidate("cross_validate()")
        with progress.showing("cross-validation"):
            result, notes = cross_validate(candidate, cv, groups, repeats, seed)
        warn(*notes)
        return result

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row per coefficient, with its test and 1 − alpha interval where the model has them.

        With `exponentiate`, the estimates and limits are ratios, such as odds or rate ratios.
        Standard errors stay on the log scale, and cutpoints and `alpha` stay as they are.
        """
        predictor, parameters = self._predictor, self._parameters
        labels = parameter_labels(predictor.design, parameters)
        table = with_labels(with_findings(parameters.tidy(alpha, exponentiate), parameters), labels)
        notes = self._method_notes()
        if exponentiate:
            ratio = predictor.family.ratio_name
            notes += exponentiated_notes(labels, ratio, parameters.has_covariance)
        table.attrs |= {"notes": tuple(notes)} if notes else {}
        return table

    def glance(self) -> pd.DataFrame:
        """One row with the fit's statistics and its metrics."""
        row = {"nobs": self.nobs, **self._statistics(), **self._metrics}
        # Only robust fits have these, so they come last and move no other column.
        names = sorted(row, key=lambda name: name.startswith("wald"))
        return pd.DataFrame([row], columns=names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The facts of the fit, its coefficients with 1 − alpha intervals, and any warnings."""
        return summarise(self._description(alpha, scored=True))

    marginal_effects = marginal.marginal_effects
    marginal_predictions = marginal.marginal_predictions
    marginal_means = marginal.marginal_means
    bootstrap = bootstrapping.bootstrap
    plot_coefficients = plots.plot_coefficients
    plot_effect = plots.plot_effect
    report = write_report

    @property
    def classes(self) -> list[Any]:
        """The response's classes, in order."""
        if not self._predictor.response.classes:
            raise unavailable(self, "classes", "a response of classes")
        return list(self._predictor.response.classes)

    predict_class = for_classifiers(classifier.predict_class)
    pred_table = for_classifiers(classifier.pred_table)
    plot_roc = for_classifiers(classifier.plot_roc)
    plot_calibration = for_classifiers(classifier.plot_calibration)
    plot_decision_curve = for_two_classes(classifier.plot_decision_curve)
    threshold_table = for_two_classes(classifier.threshold_table)
    auc_interval = for_two_classes(classifier.auc_interval)
    calibration = for_two_classes(classifier.calibration)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without any row of data. `formreg.load` reads it back."""
        write_document(self._document(), path)

    def to_statsmodels(self) -> Any:
        """statsmodels' result with the same design, estimates and covariance.

        It is for libraries that insist on one, and serves `ols`, `glm`, `logit`, `probit`,
        `poisson`, `negativebinomial`, `mnlogit` and `ordinal`. Aliased columns are left out, and
        rows are repeated by their frequency weights.
        """
        return find_borrowed("result", self._record.model, "to_statsmodels")(self)()

    def __repr__(self) -> str:
        return f"<formreg {self._record.model} result: {self.formula}, {self.nobs:,} rows>"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A result cannot be changed, so {name!r} cannot be set.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A result cannot be changed, so {name!r} cannot be deleted.")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):  # the member refused, so let it give its own reason
                return object.__getattribute__(self, name)
            record = vars(self).get("_record")
            if record and (give := find_borrowed("result", record.model, name)):
                return give(self)
            raise missing_member(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        env = needed_env(self._predictor.design.formula)
        return restore, (self._document(), env)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def _predictor(self) -> Predictor:
        return self._fit.predictor

    @cached_property
    def _solved(self) -> Parameters:
        warnings = tuple(note.text for note in self._fit.notes)
        return replace(Parameters.of(self._predictor, self._fit.covariance), warnings=warnings)

    @cached_property
    def _parameters(self) -> Parameters:
        """What `params` holds, which for most models is what was solved for."""
        return self._solved

    @property
    def _details(self) -> Details:
        """The details, with any that are measured only when they are wanted."""
        return self._fit.details

    @property
    def _columns(self) -> pd.Index:
        return pd.Index(self._predictor.design.layout.names)

    @property
    def _title(self) -> str:
        return self._titles[self._record.model]

    def _source(self, purpose: str) -> Origin:
        """The way back to the rows, once they are known to be unchanged."""
        if self._origin is None:
            raise no_rows_kept(purpose)
        self._origin.rows.sample.verify()
        return self._origin

    def _rows(self, purpose: str) -> DesignRows:
        return self._source(purpose).rows.fresh()

    def _fitted_means(self) -> Labelled:
        """`fittedvalues` for the models that give means, and not the linear predictor."""
        shape = partial(labelled_predictions, self._predictor.response)
        return predicting.predicted(self, self._predictor, None, "raise", shape, "fittedvalues")

    def _postestimation(self, purpose: str) -> Postestimation:
        rows = partial(self._rows, purpose)
        return Postestimation(
            self._predictor, self._solved, self._ranges, rows, lambda: self._variables
        )

    def _candidate(self, purpose: str) -> Candidate:
        origin = self._source(purpose)
        solution, shortcut = self._fit.solution, None
        if solution is not None and solution.family.quadratic and not solution.projection:
            shortcut = partial(least_squares_shortcut, self._predictor, solution.basis)
        rows = origin.rows.fresh()
        if rows.design.formula.absorbs:  # whole clusters cannot be held out if they are absorbed
            rows = replace(rows, sample=replace(rows.sample, groups=()))
        sampling = classifier.sampling_of(self, rows.sample)
        parts = (rows, self._predictor.family, origin.refit, partial(fitted_units, origin))
        return Candidate(*parts, shortcut, sampling=sampling)

    @cached_property
    def _metrics(self) -> Mapping[str, float]:
        if self._saved:
            return self._saved.metrics
        return predicting.score(self._predictor, self._rows("metrics").sample)[0]

    @cached_property
    def _ranges(self) -> Mapping[str, Span]:
        if self._saved:
            return self._saved.ranges
        if self._origin is None:
            return {}
        return fitted_ranges(self._predictor.design, self._rows("check_data()").sample)

    @cached_property
    def _spreads(self) -> Floats | None:
        """Each design column's standard deviation, or None if nothing tells it."""
        if self._saved and self._saved.spreads is not None:
            return self._saved.spreads
        if self._origin is None:
            return guessed_spreads(self._predictor, self._ranges)
        with suppress(DataError, OSError):  # the estimates can be drawn though the rows changed
            return fitted_spreads(self._rows(""))
        return None

    @cached_property
    def _variables(self) -> Mapping[str, Variable]:
        if self._origin is None:
            return remembered_variables(self._predictor.design, self._ranges)
        return observed_variables(
            self._predictor.design.without_groups(), self._rows("plot_effect()").sample
        )

    def _profiles(self, alpha: float) -> Floats | None:
        """Limits and tests that need the rows, for a model whose tables show those."""
        return None

    def _document(self) -> dict[str, Any]:
        fit, measured = self._fit, self._saved
        if self._origin is not None:
            try:
                spreads = self._spreads if self._fit.covariance is None else None
                measured = Measured(self._metrics, self._ranges, spreads, self._profiles(0.05))
                fit = replace(fit, details=self._details)
            except (DataError, OSError) as error:  # the estimates must not be lost with the rows
                warn(Note(DataWarning, f"Saved without its metrics and ranges. {error}"))
        name = next(c.__name__ for c in type(self).__mro__ if "_titles" in vars(c))
        return document_of(name, fit, self._record, measured)

    def _statistics(self) -> dict[str, Any]:
        """The model's own statistics, under the names of their attributes."""
        return {}

    def _printed_statistics(self) -> dict[str, Any]:
        """Those of them that a summary shows."""
        return self._statistics()

    def _facts(self) -> dict[str, str]:
        """The model's own facts for a summary, under their headings."""
        return {}

    def _remarks(self) -> list[str]:
        """What a reader of this model's summary needs to be told."""
        return []

    def _method_notes(self) -> list[str]:
        """Which methods stand in for usual ones that would not hold, and how to get those."""
        covariance = self._fit.covariance
        return [covariance.method] if covariance and covariance.method else []

    def _summary_methods(self) -> list[str]:
        """The same for the statistics that only a summary is sure to show."""
        return []

    def _scores(self) -> dict[str, float]:
        """The metrics that a summary shows. It does without them if the rows have changed."""
        names = ["cross_entropy"] if self._predictor.response.classes else ["rmse", "mae"]
        with suppress(DataError, OSError):
            return {name: v for name in names if np.isfinite(v := self._metrics.get(name, np.nan))}
        return {}

    def _plots(self) -> PlotMakers:
        """The model's own plots for a report, under the names that it lists if they fail."""
        return {}

    def _description(self, alpha: float = 0.05, scored: bool = False) -> Description:
        """Only a summary is `scored`, since that takes a pass over the rows."""
        statistics = with_scores(self._printed_statistics(), self._scores() if scored else {})
        parts = (self._facts(), statistics, self._remarks())
        model = describe(self._title, self._fit, self._record, self._parameters, alpha, *parts)
        about_summary = self._summary_methods() if scored else []
        return replace(model, methods=(*self._method_notes(), *about_summary))
