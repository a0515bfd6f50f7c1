"""The effect of a treatment that depends on measured covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from formreg.base import progress as bar
from formreg.base.errors import (
    DataError,
    FormregError,
    FormulaError,
    check_choice,
    notes_once,
    warn,
)
from formreg.causal.adjusted.adjusting import ARMS, METHODS, Held, adjusted
from formreg.causal.adjusted.plots import EDGES, BalancePlot, OverlapPlot
from formreg.causal.arms import ESTIMANDS
from formreg.causal.model import Part, chosen, of_each
from formreg.causal.result import EffectResult, Reported, sheet_of, with_method
from formreg.design.response import ResponseSpec
from formreg.families.distributions.binomial import Binomial
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LOG, LOGIT
from formreg.families.naming import family_named
from formreg.fitting.fit import described
from formreg.fitting.hints import hinting
from formreg.fitting.model import Inputs, no_rows_kept
from formreg.models.glm.glm import family_options, response_of
from formreg.render.plots import canvas

NAME = "treatment_effect"


@dataclass(frozen=True, repr=False, eq=False)
class TreatmentEffectResult(EffectResult):
    """An adjusted difference between the arms. `params` is named by the estimand."""

    _held: Sequence[Held] = ()

    _title = "Effect of a treatment"
    _assumes = (
        "The effect is a difference of mean outcomes: over everybody (ATE), the treated (ATT), or "
        "those who could well have been in either arm (overlap). It assumes that the covariates "
        "hold every common cause of the treatment and the outcome, which the data cannot show."
    )

    @property
    def fits(self) -> list[Self]:
        """The fit to each imputation, or just this one."""
        return [type(self)([own], self._held[at : at + 1]) for at, own in enumerate(self._each)]

    @property
    def weights(self) -> pd.Series:
        """Each row's inverse-probability weight for the estimand, times any sampling weight."""
        held = self._one("weights")
        return pd.Series(held.weights, held.index, name="weight", copy=True)

    @property
    def propensities(self) -> pd.Series:
        """Each row's estimated chance of being treated."""
        held = self._one("propensities")
        return pd.Series(held.propensities, held.index, name="propensity", copy=True)

    def means(self, alpha: float = 0.05) -> pd.DataFrame:
        """The population's mean outcome if nobody were treated, and then if everybody were."""
        found = self._estimates("means")
        return with_method(found, found.tidy(alpha).drop(columns=["statistic", "p_value"]))

    def ratio(self, alpha: float = 0.05) -> pd.DataFrame:
        """The ratio of those means, such as a risk ratio. It is tested as a logarithm."""
        if not self._has_ratio:
            raise DataError("A ratio needs both means to be positive. See means().")
        found = replace(self._estimates("ratio"), link=LOG)
        return with_method(found, found.tidy(alpha))

    def balance(self) -> pd.DataFrame:
        """Each covariate's standardised difference, `before` and `after` weighting.

        It is the treated's mean less the controls', over the root of their mean variance. The rows
        are the data's own columns that either formula reads, and their levels.
        ``attrs["effective_sizes"]`` has Kish's effective size of each arm at both stages.
        """
        each = [pd.DataFrame(dict(own.tables["balance"])) for own in self._each]
        table = pd.concat(each).groupby("covariate", sort=False).mean()
        sizes = [pd.DataFrame(dict(own.tables["sizes"]), list(ARMS)) for own in self._each]
        mean = pd.concat(sizes).groupby(level=0).mean()
        said = (
            f"{stage}, {own['treated']:,.0f} treated and {own['controls']:,.0f} controls"
            for stage, own in mean.items()
        )
        notes = [
            "Standardised differences, before and after weighting.",
            f"Effective sizes: {'; '.join(said)}.",
        ]
        if self._each[0].record.fit_options["method"] == "standardization":
            notes.append("Standardisation does not itself use the weights.")
        table.attrs |= {"effective_sizes": mean.to_dict(), "notes": tuple(notes)}
        table.attrs["headings"] = {"before": "Before", "after": "After"}
        table.attrs["unitless"] = ("before", "after")
        return table

    def plot_balance(self, *, ax: Any = None) -> Any:
        """Plot `balance()`, with the largest differences on top, and give the Axes."""
        if (table := self.balance()).empty:
            raise DataError("The formulas have no covariates, so there is no balance to plot.")
        return canvas.show(BalancePlot(table), ax)

    def plot_overlap(self, *, ax: Any = None) -> Any:
        """Plot a histogram of each arm's propensities, one above the other, and give the Axes."""
        if not self._held:
            raise no_rows_kept("plot_overlap()")
        return canvas.show(self._overlap(), ax)

    def _overlap(self) -> OverlapPlot:
        totals = np.zeros((len(ARMS), len(EDGES) - 1))
        for held in self._held:
            for total, arm in zip(totals, (~held.treated, held.treated), strict=True):
                total += np.histogram(held.propensities[arm], EDGES, weights=held.sampling[arm])[0]
        shares = totals / totals.sum(axis=1, keepdims=True)
        return OverlapPlot(shares, self._each[0].facts["Treatment"])

    def _reported(self) -> Reported:
        reading = "The mean outcome if nobody were treated, and if everybody were."
        found = Reported({"Means": sheet_of(reading, self.means())}, [], {})
        if self._each[0].facts["Family"] != "gaussian" and self._has_ratio:
            found.tables["Ratio"] = sheet_of("The second mean over the first.", self.ratio())
        if not (table := self.balance()).empty:
            found.plots.append(BalancePlot(table))
            reading = "How far the treated differ from the controls, in standard deviations."
            found.tables["Balance"] = sheet_of(reading, table)
        if self._held:
            found.plots.append(self._overlap())
        else:
            found.left_out["A saved model holds no rows of data."] = ["The plot of overlap"]
        return found

    @property
    def _has_ratio(self) -> bool:
        return all("ratio" in own.values for own in self._each)

    def _one(self, purpose: str) -> Held:
        if not self._held:
            raise no_rows_kept(purpose)
        if len(self._held) > 1:
            raise FormregError(f"Each imputation has its own {purpose}. Ask each of `fits`.")
        return self._held[0]


@dataclass(frozen=True, repr=False)
class TreatmentEffect:
    """An outcome and a treatment, ready to be fitted."""

    _each: Sequence[Sequence[Part]]
    _estimand: str
    _family: ExponentialFamily

    @hinting
    def fit(
        self,
        *,
        method: str = "aipw",
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> TreatmentEffectResult:
        """Estimate the effect. Its errors allow for fitting both models.

        Parameters
        ----------
        method : {"aipw", "ipw", "standardization"}
            "ipw" needs the treatment's model to be right, and "standardization" the outcome's.
            "aipw" is doubly robust: it needs either.
        cov_type : {"cluster", "HC0", "CR1", "CR2"}, optional
            By default, the errors are the usual sandwich ("HC0", or with groups "CR1") wherever
            that holds, and are "CR2" where an arm has few rows or clusters.
        groups : str, Series or array, optional
            The clusters.
        cov_kwds, progress
            As for `ols`.

        Returns
        -------
        TreatmentEffectResult
        """
        check_choice("method", method, METHODS)
        choice = chosen(cov_type, groups, cov_kwds)
        if cov_type in ("cluster", "CR1") and choice.groups is None:
            raise FormregError(f'cov_type="{cov_type}" and groups= go together.')
        with bar.showing(NAME, progress):
            found = [
                adjusted(y, arm, self._family, self._estimand, method, choice)
                for y, arm in self._each
            ]
        each, held = zip(*found, strict=True)
        warn(*notes_once([own.notes for own in each]))
        return TreatmentEffectResult(each, held)

    def __repr__(self) -> str:
        return repr(self._each[0][0])


@hinting
def treatment_effect(
    outcome: str,
    treatment: str,
    data: Any,
    *,
    estimand: str = "ATE",
    family: Any = "gaussian",
    link: str | None = None,
    event: Any = None,
    treated: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> TreatmentEffect:
    """Set up the estimate of a treatment's effect, adjusted for confounders.

    Parameters
    ----------
    outcome : str
        A formula such as ``"y ~ age + sex"``, without the treatment. It is fitted in each arm.
    treatment : str
        A formula such as ``"treated ~ age + sex"``, for a logit. Both take smooths.
    data : DataFrame or Imputations
        It must be in memory. Both formulas use the rows that are complete in both.
    estimand : {"ATE", "ATT", "overlap"}
        Whom the effect is averaged over: everybody, the treated, or those who could well have
        been in either arm.
    family, link, event
        Those of the outcome, as for `glm`. The effect is always a difference of means.
    treated : optional
        The treatment's level that counts as treated, as `event` is for `logit`.
    weights : str, Series or array, optional
        Sampling weights.
    freq_weights, missing, env, subset
        As for `ols`.

    Returns
    -------
    TreatmentEffect
        Call its `fit()`.
    """
    check_choice("estimand", estimand, ESTIMANDS)
    base = family_named(family, link)
    if not (isinstance(base, ExponentialFamily) and base.is_glm):
        raise FormregError(
            f'{NAME} takes no {base.name} family. Use "gaussian", "binomial" or "poisson".'
        )
    options = {"estimand": estimand, **family_options(family, link, None, event)}
    options |= {} if treated is None else {"treated": described(treated)}

    def build(frame: Any) -> list[Part]:
        inputs = Inputs(outcome, frame, weights, freq_weights, missing, env, subset=subset)
        of_outcome = Part(NAME, inputs, response_of(base, event), options, base)
        arms = ResponseSpec("event", treated)
        of_treatment = Part(NAME, inputs._replace(formula=treatment), arms, {}, Binomial(LOGIT))
        _check_apart(of_outcome, of_treatment)
        for part, other in ((of_outcome, of_treatment), (of_treatment, of_outcome)):
            for name in other.columns:
                part.column(name, name)
        return [of_outcome, of_treatment]

    return TreatmentEffect(of_each(data, build), estimand, base)


def _check_apart(outcome: Part, treatment: Part) -> None:
    first, second = outcome.parsed, treatment.parsed
    if first.trials:
        raise FormulaError(f"{NAME} takes a row for each subject. Give counts as freq_weights=.")
    if (name := second.factors[second.response].named("column")[0]) in first.inputs:
        raise FormulaError(f"The outcome's model is fitted in each arm, so leave {name} out of it.")
    if (name := first.factors[first.response].named("column")[0]) in second.inputs:
        raise FormulaError(
            f"The outcome {name} comes after the treatment, so it cannot predict it."
        )
