"""Differences in differences where units adopt a treatment at different times."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress as bar
from formreg.base.errors import (
    DataError,
    DataWarning,
    FormregError,
    Note,
    check_choice,
    listed,
    notes_once,
    warn,
)
from formreg.causal.found import Found
from formreg.causal.model import Part, chosen, of_each
from formreg.causal.result import EffectResult, Reported, sheet_of
from formreg.causal.staggered.averages import Cells
from formreg.causal.staggered.cells import METHODS, Comparison, Estimated, comparisons, estimated
from formreg.causal.staggered.curves import Effects, effect_plots
from formreg.causal.staggered.panel import Panel, Roles
from formreg.causal.staggered.summaries import summaries
from formreg.covariance.choice import CovarianceChoice
from formreg.design.response import ResponseSpec
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.fit import described
from formreg.fitting.hints import hinting
from formreg.fitting.model import Inputs
from formreg.inference.hypotheses.wald import WaldTest, all_at_null
from formreg.numerics.threads import in_threads
from formreg.render.summary import AS_GIVEN
from formreg.results.remarks import column_text

CONTROLS = {"not_yet": "not yet treated", "never": "never treated"}
TOO_FEW = "Too few clusters inform the leads for a joint test. See the band of event_study()."
OTHER_CELLS = (
    "The imputations do not give the same cells, so their averages cannot be pooled. Use fewer "
    "covariates, or leave out the cohorts that differ."
)
LEADS = "Test of the leads"
READINGS = {
    "Event study": "The effects by the time since treatment began. The band holds all at once.",
    "Cohorts": "The effect on the units that start together, averaged over their treated periods.",
    LEADS: "A small p-value says that the trends already differed before treatment.",
}


class DidResult(EffectResult):
    """A staggered treatment's effect. `params["ATT"]` averages all treated units and periods."""

    _title = "Staggered differences in differences"
    _assumes = (
        "The ATT is the mean effect on the treated units in their treated periods. It assumes that "
        "without treatment they would have changed as the controls did, given any covariates, and "
        "that nothing changed in anticipation."
    )

    def event_study(self) -> Effects:
        """The effects by the time since treatment began. Those before it should be near zero."""
        return self._effects("event_study")

    def by_cohort(self) -> Effects:
        """The effect on each cohort, averaged over its treated periods."""
        return self._effects("by_cohort")

    def by_time(self) -> Effects:
        """The effect in each period, averaged over the units that are treated by then."""
        return self._effects("by_time")

    def cells(self) -> Effects:
        """The effect on each cohort in each period."""
        return self._effects("cells")

    def pretrend_test(self) -> WaldTest:
        """The joint test that the event study's effects before treatment are all zero.

        It leaves out any that rest on one cluster. Passing it does not show that the trends would
        have stayed parallel.
        """
        test = self._leads_test()
        if np.isnan(test.pvalue):
            warn(Note(DataWarning, TOO_FEW))
        return test

    def _leads_test(self) -> WaldTest:
        if not len(self._each[0].values["leads"].values):
            raise DataError(
                "There are no leads to test. That needs two periods before some cohort is treated, "
                "and two treated clusters that have them."
            )
        leads = self._estimates("leads")
        df = None if leads.spread.df is None else self._each[0].df_resid
        return replace(all_at_null(leads, df), _label="no effect before treatment")

    def _effects(self, name: str) -> Effects:
        first = self._each[0]
        others = pd.DataFrame(dict(first.tables.get(name, {})))
        periods = pd.Index(first.tables["periods"]["time"])
        response, tails = first.facts["Response"], first.values[name].tails
        return Effects(self._estimates(name), others, response, periods, tails)

    def _reported(self) -> Reported:
        found = Reported({}, [], {})
        for effects, member in [(self.event_study(), "Event study"), (self.by_cohort(), "Cohorts")]:
            found.tables[member] = sheet_of(READINGS[member], effects.tidy())
            found.plots.extend(effect_plots(effects, 0.05))
        found.plots.extend(effect_plots(self.by_time(), 0.05))
        try:
            test = self._leads_test()
        except DataError as error:
            return found._replace(left_out={str(error): [LEADS]})
        if np.isnan(test.pvalue):
            return found._replace(left_out={TOO_FEW: [LEADS]})
        found.tables[LEADS] = sheet_of(READINGS[LEADS], test.tidy())
        return found


@dataclass(frozen=True, repr=False)
class Did:
    """A panel with a staggered treatment, ready to be fitted."""

    _each: Sequence[Sequence[Part]]
    _roles: Roles
    _controls: str

    @hinting
    def fit(
        self,
        *,
        method: str = "doubly_robust",
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> DidResult:
        """Estimate the effects.

        Parameters
        ----------
        method : {"doubly_robust", "regression", "ipw"}
            How covariates are allowed for: by a linear model of the controls' changes, by
            weighting the controls by a logit of treatment, or by both. Then either may be wrong.
        cov_type : {"cluster", "CR1", "CR2"}, optional
            By default, the errors are the usual analytic ones ("CR1") wherever those hold, and
            are "CR2" where few clusters inform an effect.
        groups : str, Series or array, optional
            The clusters, which must hold each unit whole. By default, the units.
        cov_kwds, progress
            As for `ols`.

        Returns
        -------
        DidResult
        """
        check_choice("method", method, METHODS)
        choice = chosen(cov_type, groups, cov_kwds)
        with bar.showing("did", progress):
            each = [
                _found(part, self._roles, self._controls, method, choice) for [part] in self._each
            ]
        notes = notes_once([own.notes for own in each])
        if any(own.values["cells"].labels != each[0].values["cells"].labels for own in each):
            raise DataError(" ".join([OTHER_CELLS, *(note.text for note in notes)]))
        warn(*notes)
        return DidResult(each)

    def __repr__(self) -> str:
        return repr(self._each[0][0])


@hinting
def did(
    formula: str,
    data: Any,
    *,
    unit: Any,
    time: Any,
    treated: Any,
    controls: str = "not_yet",
    weights: Any = None,
    freq_weights: None = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Did:
    """Set up Callaway and Sant'Anna's estimator for staggered adoption, as R's `did`.

    Parameters
    ----------
    formula : str
        The outcome and any covariates, which are taken in each cohort's last untreated period,
        or for an effect before that, in its own. ``"y ~ 1"`` has none.
    data : DataFrame or Imputations
        A row for each unit and period, in any order. It must be in memory.
    unit, time : str, Series or array
    treated : str, Series or array
        1 from a unit's first treated period onward, and otherwise 0.
    controls : {"not_yet", "never"}
        Whether units that are treated later serve as controls until then.
    weights : str, Series or array, optional
        Sampling weights, such as populations. They are taken in the same periods.
    freq_weights : None
        Refused, since a unit has one row in each period.
    missing, env, subset
        As for `ols`.

    Returns
    -------
    Did
        Call its `fit()`.
    """
    check_choice("controls", controls, CONTROLS)
    if freq_weights is not None:
        raise FormregError(
            "did takes no freq_weights, since a unit has one row in each period. To weight the "
            "units, as by their populations, use weights=."
        )
    options = {"unit": described(unit), "time": described(time), "treated": described(treated)}
    options, roles = options | {"controls": controls}, []

    def build(frame: Any) -> list[Part]:
        inputs = Inputs(formula, frame, weights, None, missing, env, subset=subset)
        part = Part("did", inputs, ResponseSpec("numbers"), options, Gaussian(IDENTITY))
        names = (part.column("unit", unit), part.column("time", time))
        roles.append(Roles(*names, part.column("treated", treated, required=False)))
        return [part]

    each = of_each(data, build, unit, treated)
    if (name := roles[0].treated) in each[0][0].columns:
        raise FormregError(f"The formula's terms are covariates, so leave {name} out of it.")
    return Did(each, roles[0], controls)


def _found(part: Part, roles: Roles, controls: str, method: str, choice: CovarianceChoice) -> Found:
    rows, notes = part.rows(choice)
    if not rows.design.layout.has_intercept:
        raise FormregError("did needs the intercept. Write the formula without 0 or - 1.")
    panel = Panel.of(rows, roles)
    compared = list(comparisons(panel, controls))
    outcomes = list(in_threads(partial(estimated, panel, method), compared))
    missed = [
        (own, why) for own, why in zip(compared, outcomes, strict=True) if isinstance(why, str)
    ]
    parts, notes = [o for o in outcomes if isinstance(o, Estimated)], notes + panel.notes(roles)
    notes += _missed_notes(panel, missed)
    if not any((p.comparison.periods >= p.comparison.start).any() for p in parts):
        raise _nothing_to_compare(roles, panel, controls, notes)
    values, tables = summaries(
        Cells(panel, parts, panel.clusters(rows.sample)), [own for own, _ in missed], choice.kind
    )
    used = int((panel.rows >= 0).sum())
    never = int((panel.starts == len(panel.periods)).sum())
    counts = {"Units": len(panel.starts), "Never treated": never}
    counts |= {"Treated from the start": panel.always}
    counts |= {"Cohorts": len(values["by_cohort"].values), "Periods": len(panel.periods)}
    treatment = column_text(roles.treated).replace(AS_GIVEN, "the treatment")
    facts = {"Response": rows.design.response.name, "Treatment": treatment}
    estimator = "Callaway and Sant'Anna" + f", {METHODS[method]}" * (len(panel.x) > 1)
    facts |= {"Estimator": estimator, "Controls": CONTROLS[controls]}
    record = part.record(rows.tally._replace(rows=used, observations=used), method, choice)
    tables["response"] = {"columns": part.response_columns}
    return Found([part.formula], record, facts, counts, values, tuple(notes), tables)


def _missed_notes(panel: Panel, missed: Sequence[tuple[Comparison, str]]) -> list[Note]:
    """A warning for each cause, which names the cells by their cohorts."""
    found: dict[str, dict[int, list[int]]] = {}
    for comparison, why in missed:
        found.setdefault(why, {}).setdefault(comparison.start, []).extend(comparison.periods)
    notes = []
    for why, cohorts in found.items():
        cells = (
            f"cohort {panel.periods[start]} in {listed(panel.periods[sorted(own)], 4)}"
            for start, own in cohorts.items()
        )
        text = f"Some cells {why}, and are left out of every average: {'; '.join(cells)}."
        notes.append(Note(DataWarning, text))
    return notes


def _nothing_to_compare(
    roles: Roles, panel: Panel, controls: str, notes: Sequence[Note]
) -> DataError:
    never = panel.starts == len(panel.periods)
    if never.all():
        return DataError(f"In no unit does {roles.treated} go from 0 to 1, so there is no effect.")
    if not never.any() and controls == "never":
        return DataError(
            'No unit is never treated, so there are no controls. Use controls="not_yet".'
        )
    return DataError(" ".join(["No effect can be estimated.", *(note.text for note in notes)]))
