"""statsmodels' `get_margeff`: the effect of each column of the design, with the others held.

Shapes are (means, rows) for an effect, and (means, coefficients) for the gradient of its average.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import (
    DataWarning,
    FormregError,
    Note,
    check_choice,
    check_share,
    listed,
    warn,
)
from formreg.covariance.covariance import ALWAYS_T, Covariance
from formreg.design.design import Design
from formreg.design.values.factors import Numeric
from formreg.fitting.hints import borrowed_method
from formreg.inference.parameters import INFERRED
from formreg.interop.arrays import Arrays
from formreg.interop.likelihood import DISCRETE
from formreg.numerics.arrays import Floats, Mask, ratio
from formreg.prediction.predictor import Predictor
from formreg.render.tables.frames import table
from formreg.render.tables.table import Summary
from formreg.results.inferential import InferentialResult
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
    _covariance: Floats | None
    _index: pd.Index
    _reference: Covariance | None = None  # for the degrees of freedom, where z would be wrong

    @property
    def margeff_cov(self) -> Floats:
        if self._covariance is None:
            raise FormregError('With at="all" there is only margeff, and no standard errors.')
        return self._covariance

    @property
    def margeff_se(self) -> Floats:
        return self._shaped(np.sqrt(np.diag(self.margeff_cov)))

    @property
    def tvalues(self) -> Floats:
        return np.asarray(ratio(self.margeff, self.margeff_se))

    @property
    def pvalues(self) -> Floats:
        if self._reference:
            return self._shaped(self._reference.p_values(self.tvalues.ravel("F")))
        return np.asarray(2 * special.ndtr(-np.abs(self.tvalues)))

    def conf_int(self, alpha: float = 0.05) -> Floats:
        check_share("alpha", alpha)
        critical = self._reference.critical(alpha) if self._reference else -special.ndtri(alpha / 2)
        margin = self._shaped(critical * self.margeff_se.ravel("F"))
        return np.stack([self.margeff - margin, self.margeff + margin], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        low, high = self.conf_int(alpha).swapaxes(0, 1)
        columns = {
            HEADINGS[self.margeff_options["method"]]: self.margeff,
            "Std. Err.": self.margeff_se,
            "z": self.tvalues,
            "Pr(>|z|)": self.pvalues,
            "Conf. Int. Low": low,
            "Cont. Int. Hi.": high,  # spelled as statsmodels spells it
        }
        return pd.DataFrame({k: values.ravel("F") for k, values in columns.items()}, self._index)

    def summary(self, alpha: float = 0.05) -> Summary:
        frame = self.summary_frame(alpha)
        letter, limits = "t" if self._reference else "z", [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        headings = [frame.columns[0], "std err", letter, f"P>|{letter}|", *limits]
        frame = frame.set_axis(["estimate", *INFERRED], axis=1)
        frame.attrs["conf_alpha"] = float(alpha)
        caption = "Marginal effects: {method}, at {at}".format(**self.margeff_options)
        return table(frame, caption, rename=dict(zip(frame, headings, strict=True)))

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
    covariance, reference = _inference(fit, np.stack(gradients, axis=1), varying)
    return ColumnEffects(
        values if predictor.response.columns else values[..., 0],
        {"method": method, "at": at},
        None if at == "all" else covariance,
        _labels(predictor, varying),
        reference,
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


def _inference(
    fit: InferentialResult[Any], gradients: Floats, varying: Any
) -> tuple[Floats, Covariance | None]:
    """The effects' covariance by the delta method, and the fit's own if its tests need t."""
    (means, _, size), covariance = gradients.shape, view_of(fit).solved.covariance
    roots = gradients.reshape(-1, size) @ covariance.root[:size]
    undefined = _by_column(covariance.undefined, view_of(fit).predictor)
    blank = np.tile(np.take(undefined, varying), means) | np.isnan(covariance.errors(roots))
    matrix = np.where(blank | blank[:, None], np.nan, covariance.between(roots))
    return matrix, covariance.along(roots) if covariance.kind in ALWAYS_T else None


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
