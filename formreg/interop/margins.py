"""statsmodels' `get_margeff`: the effect of each column of the design, with the others held.

Shapes are (means, rows) for an effect, and (means, coefficients) for the gradient of its average.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import (
    DataWarning,
    FormregError,
    Note,
    check_choice,
    listed,
    warn,
)
from formreg.covariance.covariance import ALWAYS_T
from formreg.design.design import Design
from formreg.design.values.factors import Numeric
from formreg.families.distributional import Distributional
from formreg.fitting.hints import borrowed_method
from formreg.inference.estimates import Estimates, Joint
from formreg.interop.arrays import Arrays
from formreg.interop.likelihood import DISCRETE
from formreg.numerics.arrays import Floats, Mask
from formreg.prediction.predictor import Predictor
from formreg.render.tables.frames import table
from formreg.render.tables.table import Summary
from formreg.results.inferential import InferentialResult
from formreg.results.members import unavailable
from formreg.results.view import view_of

HEADINGS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}


class _Points(NamedTuple):
    """The rows of the design at which the effects are taken, and the offset of each."""

    x: Floats
    offset: Floats

    def linear(self, predictor: Predictor) -> Floats:
        return np.asarray((self.x @ predictor.coefficients).T + self.offset)


@dataclass(frozen=True, repr=False)
class ColumnEffects:
    """The effects, shaped (columns,) or (columns, classes). With at="all", the rows come first."""

    margeff: Floats
    margeff_options: Mapping[str, str]
    _found: Estimates | None  # one class after another
    _index: pd.Index

    @property
    def margeff_cov(self) -> Floats:
        return self._estimates.joint.matrix()

    @property
    def margeff_se(self) -> Floats:
        return self._shaped(self._estimates.errors)

    @property
    def tvalues(self) -> Floats:
        return self._shaped(self._estimates.statistics)

    @property
    def pvalues(self) -> Floats:
        return self._shaped(self._estimates.p_values)

    def conf_int(self, alpha: float = 0.05) -> Floats:
        return np.stack([self._shaped(ends) for ends in self._estimates.limits(alpha)], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        # The last is spelled as statsmodels spells it.
        others = ["Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        headings = [HEADINGS[self.margeff_options["method"]], *others]
        return pd.DataFrame(self._tidy(alpha).to_numpy(), self._index, headings)

    def summary(self, alpha: float = 0.05) -> Summary:
        frame, letter = self._tidy(alpha), "z" if self._estimates.spread.df is None else "t"
        first = HEADINGS[self.margeff_options["method"]]
        limits = [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        headings = [first, "std err", letter, f"P>|{letter}|", *limits]
        caption = "Marginal effects: {method}, at {at}".format(**self.margeff_options)
        return table(frame, caption, rename=dict(zip(frame, headings, strict=True)))

    @property
    def _estimates(self) -> Estimates:
        if self._found is None:
            raise FormregError('With at="all" there is only margeff, and no standard errors.')
        return self._found

    def _tidy(self, alpha: float) -> pd.DataFrame:
        return self._estimates.tidy(alpha).iloc[:, :6].set_axis(self._index)

    def __repr__(self) -> str:
        return "<formreg effects of columns: see summary()>"

    def _shaped(self, values: Floats) -> Floats:
        return np.reshape(values, self.margeff.shape, order="F")


@borrowed_method("glm", *DISCRETE)
def get_margeff(
    fit: InferentialResult[Any],
    at: str = "overall",
    method: str = "dydx",
    atexog: Any = None,
    dummy: bool = False,
    count: bool = False,
) -> ColumnEffects:
    """Slopes or elasticities. `dummy` takes 0/1 columns from 0 to 1, and `count` steps by ±1."""
    check_choice("at", at := at.lower(), ("overall", "mean", "median", "zero", "all"))
    check_choice("method", method := method.lower(), HEADINGS)
    if (dummy or count) and (method.endswith("ex") or at in ("median", "zero")):
        raise FormregError(f"dummy= and count= do not go with method={method!r} and at={at!r}.")
    if at == "zero" and atexog is not None:
        raise FormregError('at="zero" sets every column, so it does not go with atexog=.')
    if view_of(fit).record.model == "glm" and isinstance(view_of(fit).family, Distributional):
        raise unavailable(fit, "get_margeff", "a mean that depends on the coefficients of one part")
    if view_of(fit).design.smooths:
        raise unavailable(fit, "get_margeff", "a model with no smooths. Use marginal_effects()")
    predictor, arrays = view_of(fit).predictor, Arrays.of(fit.model, "get_margeff()")
    warn(*_shared_variable_notes(predictor.design, dummy))
    fitted = arrays.encoded.matrix()[arrays.copies]
    varying = np.flatnonzero(np.ptp(fitted, axis=0))
    if not len(varying):
        raise FormregError("get_margeff needs a column that varies, and this model has none.")
    offset = arrays.encoded.offset
    offset = np.zeros(len(fitted)) if offset is None else offset[arrays.copies]
    points, effects, gradients = _points(_Points(fitted, offset), varying, at, atexog), [], []
    diverging = _by_column(view_of(fit).solved.diverging, predictor)
    for column in varying.tolist():
        ends = _ends(fitted[:, column], points.x[:, column], dummy, count)
        if ends is None:
            effect, gradient = _slope(predictor, points, column, method)
        else:
            effect, gradient = _change(predictor, points, column, method, *ends)
        # The slope of a diverging coefficient is wherever the optimiser stopped.
        if not predictor.aliasing.kept[column] or (ends is None and diverging[column]):
            effect = effect * np.nan
        effects.append(effect.T if at == "all" else effect.mean(axis=1))
        gradients.append(gradient)
    values = np.stack(effects, axis=-2)
    joint = _joint(fit, np.stack(gradients, axis=1), varying)
    return ColumnEffects(
        values if predictor.response.columns else values[..., 0],
        {"method": method, "at": at},
        None if at == "all" else Estimates(pd.DataFrame(), values.ravel("F"), joint),
        _labels(predictor, varying),
    )


def _points(fitted: _Points, varying: Any, at: str, atexog: Any) -> _Points:
    """Each row keeps its offset. A point that is no row has their median or else their mean."""
    x, offset, width = fitted.x.copy(), fitted.offset, fitted.x.shape[1]
    middle: Any = np.median if at == "median" else np.mean
    if isinstance(atexog, Mapping):
        for column, value in atexog.items():
            check_choice("A key of atexog", column, range(-width, width))
            x[:, column] = value
    elif atexog is not None:
        x, offset = np.atleast_2d(np.asarray(atexog, float)), middle(offset, keepdims=True)
        if x.shape[1] != width:
            raise FormregError(f"atexog needs a value for each of the design's {width} columns.")
    if at in ("overall", "all"):
        return _Points(x, offset)
    if at == "zero":
        x[:, varying] = 0
    return _Points(middle(x, axis=0, keepdims=True), middle(offset, keepdims=True))


def _ends(fitted: Floats, values: Floats, dummy: bool, count: bool) -> tuple[Any, Any, int] | None:
    """For a column that is taken as discrete, its two values and the gap between them."""
    if np.isin(fitted, (0, 1)).all():
        return (0, 1, 1) if dummy else None
    if count and fitted.min() >= 0 and not (fitted % 1).any():
        return values - 1, values + 1, 2
    return None


def _slope(
    predictor: Predictor, points: _Points, column: int, method: str
) -> tuple[Floats, Floats]:
    family, slopes = predictor.family, predictor.coefficients[column]
    linear, outputs = points.linear(predictor), len(slopes)
    first = family.mean_gradient(linear)[:, :outputs]
    second = family.mean_hessian(linear, slopes[:, None] * np.ones_like(linear))[:, :outputs]
    if method.startswith("ey"):
        mean = family.mean(linear)[:, None]
        first = first / mean
        second = second / mean - first * (slopes @ first)[:, None]
    if method.endswith("ex"):
        first, second = first * points.x[:, column], second * points.x[:, column]
    gradient = second @ points.x / len(points.x)
    gradient[:, :, column] += first.mean(axis=2)
    return slopes @ first, gradient.reshape(len(gradient), -1)


def _change(
    predictor: Predictor, points: _Points, column: int, method: str, low: Any, high: Any, gap: int
) -> tuple[Floats, Floats]:
    def at(value: Any) -> tuple[Floats, Floats]:
        moved = points.x.copy()
        moved[:, column] = value
        linear = points._replace(x=moved).linear(predictor)
        mean = predictor.family.mean(linear)
        first = predictor.family.mean_gradient(linear)[:, : len(linear)]
        if method.startswith("ey"):
            mean, first = np.log(mean), first / mean[:, None]
        return mean, (first @ moved / len(moved)).reshape(len(mean), -1)

    effect, gradient = ((b - a) / gap for a, b in zip(at(low), at(high), strict=True))
    return effect, gradient


def _joint(fit: InferentialResult[Any], gradients: Floats, varying: Any) -> Joint:
    """By the delta method. As in statsmodels the tests are by z, unless that would be wrong."""
    (means, _, size), covariance = gradients.shape, view_of(fit).solved.covariance
    if covariance.kind not in ALWAYS_T:
        covariance = replace(covariance, df=None, satterthwaite=None)
    blank = np.tile(_by_column(covariance.undefined, view_of(fit).predictor)[varying], means)
    roots = gradients.reshape(-1, size) @ covariance.root[:size]
    return Joint(roots, covariance, unmeasured=np.eye(len(blank))[:, blank])


def _by_column(flags: Mask, predictor: Predictor) -> Mask:
    """The columns of the design that are flagged in any class."""
    coefficients = predictor.coefficients
    return np.asarray(flags[: coefficients.size].reshape(-1, len(coefficients)).any(axis=0))


def _labels(predictor: Predictor, varying: Any) -> pd.Index:
    names, response = pd.Index(predictor.design.layout.names)[varying], predictor.response
    if not response.columns:
        return names
    classes = [f"{response.name}={label}" for label in response.columns]
    return pd.MultiIndex.from_product([classes, names], names=["endog", "exog"])


def _shared_variable_notes(design: Design, dummy: bool) -> list[Note]:
    """A factor's own columns can be read one at a time, unless each is switched on in turn."""
    widths: dict[str, int] = {}
    for term, span in design.layout.terms.items():
        numeric = any(isinstance(design.factors[factor], Numeric) for factor in term)
        for name in {c for factor in term for c in design.formula.factors[factor].named("column")}:
            widths[name] = widths.get(name, 0) + (len(span) if numeric or dummy else 1)
    if not (shared := sorted(name for name, width in widths.items() if width > 1)):
        return []
    text = (
        f"In several columns of the design: {listed(shared)}. get_margeff moves one column and "
        "holds the others, which is not the effect of such a variable. Use marginal_effects()."
    )
    return [Note(DataWarning, text)]
