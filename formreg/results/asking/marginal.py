"""The members that turn a fit into effects, predictions and means on the scale of the response."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from formreg.base import progress
from formreg.base.errors import warn
from formreg.design.design import Design
from formreg.fitting.fit import Details
from formreg.inference.effects import marginal as effects
from formreg.prediction.scenarios import chosen_variables, scenarios, value_text
from formreg.render.phrases import Phrase
from formreg.results.asking import grid_means
from formreg.results.asking.means import MarginalMeans
from formreg.results.labels import with_effect_labels
from formreg.results.remarks import (
    error_remarks,
    group_remarks,
    input_name,
    prediction_name,
    scale_remarks,
    values_text,
)
from formreg.results.view import Viewed

CUT_OFF = (
    "Some intervals are cut off at the end of the possible range. They are symmetric otherwise, "
    "and so only rough there."
)


class Marginal(Viewed[Details]):
    def marginal_effects(
        self,
        at: Any = None,
        *,
        variables: Any = None,
        by: Any = None,
        scale: str = "difference",
        which: str = "mean",
        random: str = "average",
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """How the predicted mean or probability changes with each variable, through the formula.

        Parameters
        ----------
        at : dict or DataFrame, optional
            Values to hold variables at, as in ``{"age": 40}``. The others keep their values in
            the fitted rows, over which the effects are averaged. Lists of values, or several rows,
            give the effects at each setting, under extra columns such as `at_age`.
        variables : str, list or dict, optional
            By default, all. A dict asks for the change between two values, as in ``{"smoke": [0,
            1]}``.
        by : str or list, optional
            Columns of the data. The effects are averaged within each of their subgroups.
        scale : {"difference", "ratio"}
            A ratio is of the average predictions, with its test and interval made on the log scale.
            A number then goes between its two values, or if it has more, one unit up. A response
            such as `np.log(y)` gives ratios of the geometric means of y.
        which : {"mean", "conditional", "zero", "linear"}
            What is predicted, as for `predict`.
        random : {"average", "zero"}
            For `mixedglm`, whether to average over the distribution of the random effects, which
            gives the population's effects, or to set them to zero, which gives a typical group's.
        alpha : float
            For the 1 − alpha intervals.

        Returns
        -------
        DataFrame
            The columns of `tidy`, with a slope for each numeric variable, and a difference from
            the reference for each other level of a factor. `contrast` says what each row is. With
            several classes, each has its own rows. `attrs["notes"]` says what is predicted.
        """
        fitted = self._view.predicting(which).postestimation(
            "marginal_effects(), unless at gives every variable,", random
        )
        with progress.showing("marginal effects"):
            found, notes = effects.marginal_effects(fitted, variables, by, at, scale)
        table = found.tidy(alpha)
        warn(*notes)
        design, ratios = fitted.predictor.design, scale == "ratio"
        what = "ratios of averages" if ratios else "changes, averaged"
        table.attrs["notes"] = (
            Phrase("{}: {} over the fitted rows.", prediction_name(fitted.predictor), what),
            *scale_remarks(design, undone=ratios and fitted.log_of_base is not None),
            *group_remarks(fitted.predictor, fitted),
            *_setting_remarks(design, at, variables, with_unit=not ratios),
            *error_remarks(self._view.fit.covariance, self._view.record),
        )
        return with_effect_labels(table, design)

    def marginal_predictions(
        self,
        variables: Any,
        *,
        by: Any = None,
        at: Any = None,
        which: str = "mean",
        random: str = "average",
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The average prediction if every fitted row had each value of some variables.

        Parameters
        ----------
        variables : str, list or dict
            A dict gives their values. Otherwise a factor takes each level, and a number its mean
            and a standard deviation to each side.
        by, at, which, random, alpha
            As for `marginal_effects`.

        Returns
        -------
        DataFrame
            A column for each variable, and then the columns of `tidy`. The intervals are symmetric,
            but end where a probability or a count must. Over random effects they are made on the
            scale of the link. `attrs["notes"]` says what is predicted.
        """
        fitted = self._view.predicting(which).postestimation("marginal_predictions()", random)
        with progress.showing("marginal predictions"):
            found, notes = effects.marginal_predictions(fitted, variables, by, at)
        table = found.tidy(alpha)
        moved = abs(found.limits(alpha) - replace(found, ends=None).limits(alpha)) > 0
        warn(*notes)
        design = fitted.predictor.design
        table.attrs["notes"] = (
            Phrase("{}, averaged over the fitted rows.", prediction_name(fitted.predictor)),
            *scale_remarks(design),
            *group_remarks(fitted.predictor, fitted),
            *_setting_remarks(design, at, variables),
            *error_remarks(self._view.fit.covariance, self._view.record),
            *[CUT_OFF] * bool(moved.any() and not fitted.over_random),
        )
        return table

    def marginal_means(
        self,
        variables: Any,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        scale: str = "response",
        which: str = "mean",
    ) -> MarginalMeans:
        """The estimated marginal means of R's emmeans, for comparing the levels of a factor.

        They are predictions on the grid of all factors, with numbers at their means and offsets at
        zero, averaged on the scale of the link. A number that has two values counts as a factor.
        A nested factor, as `b` is in ``a / b``, is averaged over and shown only within its own `a`.
        In a mixed model they are those of a typical group, whose random effects are zero.

        Parameters
        ----------
        variables : str or list
            The variables whose levels are compared.
        by : str or list, optional
            Variables within whose levels they are compared.
        at : dict, optional
            The value or values of a variable, in place of its mean or its levels. An exposure takes
            one value, so that ``{"years": 1000}`` gives rates per 1,000 years.
        weights : {"equal", "proportional"}
            Whether the other factors' levels count equally, or by their frequencies.
        scale : {"response", "link"}
            On the scale of the response, the means of `np.log(y)`, `np.sqrt(y)` and `I(1 / y)` are
            transformed back to the units of y.
        which : {"mean", "conditional", "zero", "linear"}
            What is predicted, as for `predict`.

        Returns
        -------
        MarginalMeans
            With `tidy()`, `pairwise()`, `contrast()` and `plot()`.
        """
        fitted = self._view.predicting(which).postestimation(
            "marginal_means(), unless at gives every number,"
        )
        errors = error_remarks(self._view.fit.covariance, self._view.record)
        found, notes = grid_means.marginal_means(fitted, variables, by, at, weights, scale, errors)
        warn(*notes)
        return found


def _setting_remarks(
    design: Design, at: Any, variables: Any, with_unit: bool = True
) -> Iterator[str]:
    """What `at` holds, and what each variable of an offset was, which is the unit of a count."""
    formula, settings = design.formula, scenarios(design, at)
    names = (name for offset in formula.offsets for name in formula.factors[offset].named("column"))
    units, varied = dict.fromkeys(names), chosen_variables(design, variables)
    # Several settings have columns of their own, but a unit must be stated.
    held = [
        (name, " or ".join(dict.fromkeys(value_text(setting[name]) for setting in settings)))
        for name in settings[0]
        if name in units or len(settings) == 1
    ]
    if held:
        yield Phrase("These are for {}.", values_text(held))
    for name in units:
        if with_unit and name not in settings[0] and name not in varied:
            text = "Each row keeps its own {}, so these are per row, and not per unit of it."
            yield Phrase(text, input_name(name))
