"""scikit-learn estimators that fit a formula. Importing this module imports scikit-learn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

import formreg
from formreg.base.errors import DataError, FormregError, FormulaError, check_choice, counted
from formreg.data.columns.series import as_series, is_foreign, is_from
from formreg.data.sources.tables import as_table
from formreg.design.class_codes import could_be_codes, for_codes
from formreg.design.language.parts import has_random_terms
from formreg.numerics.arrays import Array, Floats
from formreg.results.view import view_of

__all__ = ["FormulaClassifier", "FormulaRegressor"]

TIMED = ("coxph", "phreg", "finegray", "survreg", "survfit", "clogit")
MODELS: dict[str, Callable[..., Any]] = {
    name: function
    for name in formreg.__all__
    if name.islower()
    and name not in TIMED
    and getattr(function := getattr(formreg, name), "__module__", "").startswith("formreg.models")
}
PENALISED = ("lasso", "ridge", "elastic_net")
WITH_FAMILY = tuple(name for name in MODELS if "family" in signature(MODELS[name]).parameters)
TWO_CLASSES = ("logit", "probit", *(name for name in WITH_FAMILY if name not in PENALISED))
OPTIONS = ("options", "fit_options")
ARROW = ("Table", "RecordBatch")
CLEAR_FALL = 3  # in standard errors, of the mean score from one class to the next
LIKELIHOODS = (*TWO_CLASSES, "mnlogit", "ordinal", "poisson", "negativebinomial", "tobit")
WITH_CLASSES = (*TWO_CLASSES, *PENALISED, "mnlogit", "ordinal", "lda", "linear_classifier")


class _FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    formula: str
    model: str
    options: Mapping[str, Any] | None
    fit_options: Mapping[str, Any] | None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the public attributes, which suit any version of scikit-learn."""
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({key: v for key, v in state.items() if key != "_sklearn_version"})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. If `deep`, each option is also one, such as `fit_options__alpha`."""
        params: dict[str, Any] = super().get_params(deep)
        for group in OPTIONS if deep else ():
            if isinstance(params[group], Mapping):
                params |= {f"{group}__{name}": value for name, value in params[group].items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A name such as `fit_options__alpha` sets just that option."""
        single = [key for key in params if "__" in key and key.partition("__")[0] in OPTIONS]
        super().set_params(**{key: value for key, value in params.items() if key not in single})
        for key in single:
            group, _, name = key.partition("__")
            setattr(self, group, {**(getattr(self, group) or {}), name: params[key]})
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, options: Mapping[str, Any] | None) -> Any:
        """Fit the model. Rows go by position, as everywhere in scikit-learn."""
        if self.model in TIMED or (options or {}).get("family") == "cox":
            raise FormregError(
                f"This {self.model} model needs censored times or matched sets, which "
                "scikit-learn's y and its scores cannot hold. Use the fit's own cross_validate(), "
                "or formreg.compare."
            )
        check_choice("model", self.model, MODELS)
        frame, options = _frame_of(X), dict(options or {})
        if len(y) != len(frame):
            raise DataError(f"X has {counted(len(frame), 'row')}, and y has {len(y):,}.")
        if sample_weight is not None:
            if options.get("weights") is not None:
                raise FormregError("Give sample_weight, or weights in options, but not both.")
            options["weights"] = np.asarray(sample_weight)
        response = "y"
        while response in (*frame.columns, *frame.index.names):
            response += "_"
        formula, data = f"{response} ~ {_terms(self.formula)}", frame.assign(**{response: y})
        result = MODELS[self.model](formula, data, **options).fit(**self._fit_options(options))
        self.n_features_in_ = frame.shape[1]
        if _has_names(X):
            self.feature_names_in_ = np.asarray(frame.columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):  # from an earlier fit
            del self.feature_names_in_
        return result

    def _fit_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A likelihood refuses weights that may not be counts, unless a covariance is named."""
        given = dict(self.fit_options or {})
        if options.get("weights") is None or self.model not in LIKELIHOODS:
            return given
        mixed = self.model == "mixedglm" or has_random_terms(self.formula)
        has_sandwich = not mixed and given.get("method") != "firth"
        return {"cov_type": "HC1" if has_sandwich else "nonrobust"} | given

    def _predicted(self, X: Any) -> Any:
        check_is_fitted(self, "result_")
        frame = _frame_of(X)
        if not _has_names(X):
            self._check_unnamed(frame.shape[1])
        # A held-out fold often has groups that its training set lacks.
        view = view_of(self.result_)
        mixed = view.variance_parameters and view.design.groups
        return self.result_.predict(frame, **{"unseen": "population"} if mixed else {})

    def _check_unnamed(self, width: int) -> None:
        if width != self.n_features_in_:
            raise DataError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if hasattr(self, "feature_names_in_"):
            raise DataError("X had named columns in the fit. Pass a DataFrame with those names.")


class FormulaRegressor(RegressorMixin, _FormulaEstimator):  # type: ignore[misc]
    """A regression from a formula, as a scikit-learn estimator.

    Parameters
    ----------
    formula : str
        The terms, with no response, such as ``"bs(age, df=4) + C(region)"``.
    model : str
        The name of one of formreg's models.
    options : dict, optional
        Arguments of the model, such as `family`, or `env` for your own functions.
    fit_options : dict, optional
        Arguments of its `fit`, such as a penalty's `alpha`.

    Attributes
    ----------
    result_ : Result
        The fit.
    """

    def __init__(
        self,
        formula: str,
        model: str = "ols",
        options: Mapping[str, Any] | None = None,
        fit_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.model = formula, model
        self.options, self.fit_options = options, fit_options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a DataFrame and its response. `sample_weight` is the model's `weights`.

        The columns of an array are named `x0`, `x1` and so on.
        """
        numbers = check_array(_target(y), ensure_2d=False, dtype=float, input_name="y")
        result = self._fit(X, numbers, sample_weight, self.options)
        if view_of(result).response.columns:
            raise FormregError(f"This {self.model} model predicts classes. Use FormulaClassifier.")
        self.result_ = result
        return self

    def predict(self, X: Any) -> Floats:
        """The prediction for each row, which is NaN where a predictor is missing."""
        return np.array(self._predicted(X), float)


class FormulaClassifier(ClassifierMixin, _FormulaEstimator):  # type: ignore[misc]
    """A classifier from a formula, as a scikit-learn estimator.

    Parameters
    ----------
    formula, model, options, fit_options
        As for `FormulaRegressor`. A model that takes a `family` gets the binomial by default,
        and a penalised one gets the multinomial if there are more than two classes.

    Attributes
    ----------
    result_ : Result
        The fit.
    classes_ : array
        The classes in sorted order, which is that of the columns of `predict_proba`.
    """

    def __init__(
        self,
        formula: str,
        model: str = "logit",
        options: Mapping[str, Any] | None = None,
        fit_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.model = formula, model
        self.options, self.fit_options = options, fit_options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a DataFrame and its classes. `sample_weight` is the model's `weights`.

        The columns of an array are named `x0`, `x1` and so on.
        """
        y = as_series(y) if is_foreign(y) and np.ndim(y) == 1 else y
        labels = check_array(_target(y), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
        classes = np.unique(labels)
        if len(classes) > 2 and self.model in TWO_CLASSES:
            raise DataError(
                f"Only binary classification is supported by {self.model}, and y has "
                f'{len(classes)} classes. Use model="mnlogit".'
            )
        if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
            labels = pd.Categorical(y)  # it keeps its order, which an ordinal model needs
        elif self.model != "ordinal":
            labels = pd.Categorical(labels)
        if self.model in MODELS and self.model not in WITH_CLASSES:
            raise FormregError(f"{self.model} predicts numbers. Use FormulaRegressor.")
        family = "binomial" if len(classes) <= 2 else "multinomial"
        defaults = {"family": family} if self.model in WITH_FAMILY else {}
        options, coded = defaults | dict(self.options or {}), could_be_codes(y, classes)
        if coded:
            options = for_codes(options, _terms(self.formula), classes.tolist())
        result = self._fit(X, labels, sample_weight, options)
        if coded and self.model == "ordinal" and options.get("levels") is None and not classes[0]:
            _check_order(result)
        self.result_, self.classes_ = result, classes
        return self

    def predict(self, X: Any) -> Array:
        """The most likely class of each row."""
        scores = self._by_class(X)
        if unknown := int(np.isnan(scores).any(axis=1).sum()):
            raise DataError(
                f"No class can be predicted for {counted(unknown, 'row')}, where a predictor is "
                "missing or the prediction is not estimable. Impute or drop those rows first."
            )
        return np.asarray(self.classes_[scores.argmax(axis=1)])

    @available_if(lambda self: self.model != "linear_classifier")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`, which is NaN where a predictor is missing."""
        return self._by_class(X)

    @available_if(lambda self: self.model != "linear_classifier")  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self._by_class(X))

    @available_if(lambda self: self.model == "linear_classifier")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """The scores of `linear_classifier`. With two classes, the second's less the first's."""
        scores = self._by_class(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.model not in TWO_CLASSES
        return tags

    def _more_tags(self) -> dict[str, Any]:
        """The same, for scikit-learn before 1.6."""
        return {"binary_only": self.model in TWO_CLASSES}

    def _by_class(self, X: Any) -> Floats:
        """A column for each of `classes_`. One that had no rows of positive weight gets zeros."""
        predicted = np.atleast_2d(self._predicted(X).to_numpy().T)
        response = view_of(self.result_).response
        scores = np.zeros((predicted.shape[1], len(self.classes_)))
        places = [list(self.classes_).index(label) for label in response.classes]
        scores[:, places] = response.by_class(predicted).T
        return scores


def _terms(formula: Any) -> str:
    terms = formula.strip().removeprefix("~") if isinstance(formula, str) else None
    if terms is None or "~" in terms.partition("|")[0]:  # after a bar, a ~ names instruments
        raise FormulaError(
            f"The formula is text with no response, as in 'x + z', since y is that: {formula!r}."
        )
    return terms


def _has_names(X: Any) -> bool:
    names = X.column_names if is_from(X, "pyarrow", *ARROW) else getattr(X, "columns", ())
    return any(isinstance(name, str) for name in names)


def _frame_of(X: Any) -> pd.DataFrame:
    if _has_names(X):
        return X.to_pandas() if (table := as_table(X)) is None else table.whole()
    return pd.DataFrame(check_array(X, input_name="X")).add_prefix("x")


def _check_order(result: Any) -> None:
    """Refuse codes that the predictors put in another order, as codes of sorted names often are."""
    scores = result.fittedvalues.groupby(result.model.endog)
    variances = scores.transform(lambda own: own - own.mean()).var() / scores.size()
    falls = -scores.mean().diff() / np.sqrt(variances + variances.shift())
    if (falls > CLEAR_FALL).any():
        raise DataError(
            "The classes of y are not in the order of their codes. scikit-learn often replaces "
            "labels by their places in sorted order, and so loses that of a Categorical. Give the "
            "classes from low to high as options={'levels': [...]}."
        )


def _target(y: Any) -> Array:
    if y is None:
        raise DataError("The estimator requires y to be passed, but the target y is None.")
    return np.asarray(column_or_1d(y, warn=True))
