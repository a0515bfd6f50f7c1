"""What every model shares: a formula on some data, and the steps around a fit."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from formreg.base import progress
from formreg.base.errors import DataError, FormulaError, Note, check_choice, listed, warn
from formreg.covariance.choice import CovarianceChoice
from formreg.data.gaps import after_dropping
from formreg.data.groups import grouped_by
from formreg.data.sample import Sample, sample_of
from formreg.data.sources.opening import open_source
from formreg.data.subsets import restricted_to
from formreg.design.bases.transforms import State
from formreg.design.design import Design
from formreg.design.language.callers import noting_callers_s, with_callers_functions
from formreg.design.language.formula import Formula
from formreg.design.language.further_parts import with_parts
from formreg.design.language.parsing import parse
from formreg.design.layout import MOST_COEFFICIENTS
from formreg.design.learning import DesignSpec, learn
from formreg.design.offsets import check_offsets, with_offsets
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.design.turning import to_turn
from formreg.families.family import Family
from formreg.fitting.combinations import RANDOM, SMOOTH, refusal
from formreg.fitting.fit import Estimator, Fit, Record, covariance_options, described, formula_notes
from formreg.fitting.hints import find_borrowed, no_attribute
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.risk_sets.timeline import STATUS, STOP
from formreg.numerics.threads import blas_held
from formreg.prediction.predictor import Predictor

COLUMN_ROLES = ("weights", "freq_weights", "offset", "exposure")
RANDOM_TERM = re.compile(r"[~+]\s*\(\s*[01]\s*(\+[^|()]*)?\|")  # (a | b) may be a logical or
WIDE = 1000  # from here on, the solvers' own matrices gain from BLAS threads


class Inputs(NamedTuple):
    """The arguments that the models share."""

    formula: str
    data: Any
    weights: Any
    freq_weights: Any
    missing: str
    env: Mapping[str, Any] | None
    offset: Any = None
    exposure: Any = None
    subset: Any = None
    syntax: str = "plain"
    parts: Mapping[str, Any] = MappingProxyType({})  # the further formulas, by their arguments
    baseline: bool = False  # as in `Formula`


@dataclass(frozen=True)
class Origin:
    """The way from a result back to its rows, and to the same fit on other rows."""

    model: Model
    rows: DesignRows
    spec: DesignSpec
    estimator: Estimator
    row_factor: bool  # as in `valid_covariance`
    choice: CovarianceChoice | None = None

    def refit(self, sample: Sample) -> tuple[Predictor, tuple[Note, ...]]:
        """Learn the design and the estimates afresh."""
        rows = relearned(self.spec, sample)
        with own_threads(rows):
            fit = self.estimator(rows)
        return fit.predictor, fit.estimate_notes

    def choosing(self, *options: Any) -> Origin:
        """The same, with another covariance. The options are those of `CovarianceChoice.of`."""
        choice = self.model._choice(*options)
        sample = grouped_by(replace(self.rows.sample, groups=()), self.model._groups(choice))
        return replace(self, rows=replace(self.rows, sample=sample), choice=choice)

    def model_of(self, rows: DesignRows) -> Model:
        """The same model of other rows."""
        return self.model._on(rows)


class Model:
    """A formula on some data. Call `fit()` to get a result."""

    def __init__(
        self,
        name: str,
        inputs: Inputs,
        response: ResponseSpec,
        options: Mapping[str, Any],
        family: Family | None = None,
        most_columns: int = MOST_COEFFICIENTS,
    ) -> None:
        """`family` is given by a model with one linear predictor, which can then take offsets."""
        check_choice("missing", inputs.missing, ("drop", "raise"))
        if not isinstance(inputs.formula, str):
            parse(inputs.formula, (), None)
        if RANDOM_TERM.search(inputs.formula) and (text := refusal(name, RANDOM)):
            raise FormulaError(f"{text} For fixed effects, use feols, or write C(g).")
        source = open_source(inputs.data)
        given = {role: v for role in COLUMN_ROLES if (v := getattr(inputs, role)) is not None}
        named = (getattr(values, "name", values) for values in given.values())
        undotted = [name for name in (*named, inputs.subset) if isinstance(name, str)]
        names = source.names
        if indexed := source.indexed:  # a name in `env` comes before a level of the index
            taken = set(indexed) & set(inputs.env if isinstance(inputs.env, Mapping) else ())
            names = [name for name in names if name not in taken]
        parts = {argument: text for argument, text in inputs.parts.items() if text is not None}
        env = inputs.env
        for own in (inputs.formula, *parts.values()):
            env = with_callers_functions(own, env) if isinstance(own, str) else env
        formula = parse(inputs.formula, names, env, [*undotted, *indexed], inputs.syntax)
        formula = noting_callers_s(with_parts(formula, parts, names, env), inputs.env)
        formula = formula.with_baseline() if inputs.baseline else formula
        if formula.has_smooths and (text := refusal(name, SMOOTH)):
            raise FormulaError(text)
        _check_times(name, formula, response)
        formula, source = with_offsets(formula, source, inputs.offset, inputs.exposure)
        check_offsets(formula, family)
        self._name, self._family = name, family
        self._options = {role: described(values) for role, values in given.items()} | dict(options)
        self._options |= parts
        if inputs.subset is not None:
            self._options["subset"] = described(inputs.subset)
        if formula.trials and response.kind != "shares":
            raise FormulaError(
                f"The response {formula.response} gives successes and failures, which need a "
                "binomial model such as logit. For the sum of two columns, wrap it in I()."
            )
        trials = "counts" if formula.trials else "weights" if "weights" in given else None
        if response.with_trials and not trials:
            raise FormulaError(
                "This model needs each row's trials. Write the response as cbind(successes, "
                'failures). For a proportion of no trials, use family="beta".'
            )
        self._spec = DesignSpec(
            formula, replace(response, trials=trials), inputs.missing, most_columns
        )
        weights = (inputs.weights, inputs.freq_weights)
        sample = sample_of(
            source, formula.fitted_columns, *weights, formula.trials, formula.open_ends
        )
        self._sample: Sample | None = restricted_to(sample, inputs.subset)
        self._design: Design | None = None
        self._check(formula)

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._spec.formula.text

    @property
    def exog_names(self) -> list[str]:
        """The names of the design's columns."""
        return list((self._design or self._learned()[0].design).layout.names)

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self._spec.formula.response

    @property
    def exog(self) -> Floats:
        """The design matrix of the fitted rows. It is built at each use, and may be large."""
        return self._learned()[0].encoded("exog").matrix()

    @property
    def endog(self) -> Array:
        """The response of the fitted rows: numbers, 1 for the event, or the codes of classes."""
        rows = self._learned()[0]
        dtype = np.int64 if rows.design.response.columns else np.float64
        y = np.array(rows.encoded("endog").y, dtype)
        if rows.design.response.timed:
            return y[:, STOP if rows.design.formula.times else STATUS]
        return y[:, 0] if rows.design.response.with_trials else y

    def __repr__(self) -> str:
        return f"<formreg {self._name} model: {self.formula}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name[0] != "_" and (give := find_borrowed("model", self._name, name)):
                return give(self)
            raise no_attribute(f"{type(self).__name__!r} object", name)

    def _check(self, formula: Formula) -> None:
        """Refuse a formula that this model cannot fit."""

    def _choice(self, *options: Any) -> CovarianceChoice:
        """The covariance for `cov_type`, `groups`, `cov_kwds` and `use_t`, if this model has it."""
        return CovarianceChoice.of(*options)

    def _groups(self, choice: CovarianceChoice) -> Any:
        """The groups that stay whole, in a covariance and in folds."""
        return choice.groups

    def _learned(self) -> tuple[DesignRows, list[Note]]:
        if self._sample is None:
            raise no_rows_kept("This")
        if self._design is None:
            with self._spec.formula.explaining():
                self._design, self._tally, self._notes = learn(self._spec, self._sample)
        else:
            self._sample.verify()
        return DesignRows(self._design, self._sample, self._tally), self._notes

    def _fit(
        self,
        estimator: Estimator,
        fit_options: Mapping[str, Any],
        show: bool | None,
        choice: CovarianceChoice | None = None,
        *,
        groups: Any = None,
        row_factor: bool = False,
    ) -> tuple[Fit[Any], Record, Origin]:
        """Learn the design, estimate, choose the covariance, and warn."""
        with progress.showing(self._name, show):
            rows, notes = self._learned()
            rows = replace(
                rows, sample=grouped_by(rows.sample, self._groups(choice) if choice else groups)
            )
            with own_threads(rows), after_dropping(rows.tally):
                fit = estimator(rows)
                if turned := to_turn(fit.predictor.design, fit.predictor.aliasing):
                    rows = self._turned(rows, turned)
                    fit = estimator(rows)
                rows = fit.solution.rows if fit.solution else rows  # it may have dropped some
                fit = fit.with_covariance(choice, rows, row_factor) if choice else fit
        rows = rows.fresh()
        solution = fit.solution and replace(fit.solution, rows=rows)
        fit = replace(
            fit, notes=(*formula_notes(rows.design), *notes, *fit.notes), solution=solution
        )
        warn(*fit.notes)
        fit_options = {**fit_options, **(covariance_options(choice) if choice else {})}
        record = Record(self._name, rows.tally, self._options, fit_options)
        return fit, record, Origin(self._on(rows), rows, self._spec, estimator, row_factor, choice)

    def _turned(self, rows: DesignRows, factors: tuple[str, ...]) -> DesignRows:
        """The rows with these factors' reference last, as later fits and refits will have it."""
        formula = replace(self._spec.formula, turned=self._spec.formula.turned + factors)
        self._spec, self._design = replace(self._spec, formula=formula), None
        return replace(rows, design=self._learned()[0].design)

    def _with_spec(
        self, name: str, spec: DesignSpec, sample: Sample, options: Mapping[str, Any]
    ) -> Self:
        """A model of the same class and family, of another formula."""
        model = copy.copy(self)
        model._name, model._spec, model._options = name, spec, dict(options)
        model._sample, model._design = sample, None
        return model

    def _on(self, rows: DesignRows) -> Self:
        """The model of just the rows that were fitted."""
        if rows.design is self._design:
            return self
        model = copy.copy(self)
        model._sample, model._design, model._tally = rows.sample, rows.design, rows.tally
        return model


def _check_times(name: str, formula: Formula, response: ResponseSpec) -> None:
    """Refuse `Surv()` and `strata()` where they mean nothing, and ask for a missing `Surv()`."""
    if formula.times and response.kind != "times":
        raise FormulaError(
            f"{name} takes no Surv() response. For such times, use coxph, survreg or survfit, "
            'or give family="cox" to lasso, ridge or elastic_net.'
        )
    if response.kind == "times" and not formula.times:
        raise FormulaError(
            f"{name} needs a response such as Surv(time, event), in {formula.text!r}."
        )
    if "stop" in formula.times and "start" not in formula.times:
        columns = formula.times["stop"].named("column")
        if columns and set(columns) <= {*formula.inputs, *formula.strata_columns}:
            raise FormulaError(
                f"The terms use {listed(columns)}, the time that they are to predict, which is not "
                "known while a row is at risk. For an effect that changes over time, split the "
                "follow-up into periods, as Surv(start, stop, event), and use the period."
            )
    if formula.strata and not formula.baseline:
        raise FormulaError(
            f"{name} takes no strata(), which is for coxph, finegray and clogit. For a "
            "coefficient of each level, write C(g)."
        )


def model_without_rows(name: str, design: Design) -> Model:
    """The model of a loaded result, which has only its names."""
    model = Model.__new__(Model)
    model._name, model._sample, model._design = name, None, design
    model._spec = DesignSpec(design.formula, ResponseSpec(design.response.kind))
    model._family, model._options = None, {}
    return model


class Setup(NamedTuple):
    """What a model was given."""

    family: Family | None
    options: Mapping[str, Any]


def setup_of(model: Model) -> Setup:
    """A model's family and options, for code outside its class."""
    return Setup(model._family, model._options)


def rows_of(model: Model) -> DesignRows:
    """A model's rows under its design, for code outside its class."""
    return model._learned()[0]


def with_states(model: Model, states: Mapping[str, State]) -> Model:
    """The same model, with these knots and centres in place of its own."""
    other = copy.copy(model)
    other._spec, other._design = replace(model._spec, states=states), None
    return other


def relearned(spec: DesignSpec, sample: Sample) -> DesignRows:
    """Training rows with a design of their own."""
    design, tally, _ = learn(spec, sample)
    return DesignRows(design, sample, tally)


def own_threads(rows: DesignRows) -> AbstractContextManager[Any]:
    """Hold BLAS for a whole fit: NumPy's and SciPy's idle threads would spin against ours."""
    return blas_held() if rows.coding.width < WIDE else nullcontext()


def wants_progress(progress: bool | None, disp: bool | int | None) -> bool | None:
    """The one choice behind `progress=` and statsmodels' `disp=`."""
    check_choice("progress", progress, (None, True, False))
    return bool(disp) if progress is None and disp is not None else progress


def no_rows_kept(purpose: str) -> DataError:
    """The error for asking a loaded model for its rows."""
    return DataError(
        f"{purpose} needs the fitted rows, and a saved or pickled model holds no rows. "
        "Pass data where the method takes it, or fit the model again."
    )
