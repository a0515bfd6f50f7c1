"""The members that show one effect within subgroups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from formreg.base import progress
from formreg.base.errors import check_share, warn
from formreg.fitting.fit import Details
from formreg.inference.estimates import with_warnings
from formreg.render.options import new_names
from formreg.render.plots.canvas import show
from formreg.results.members import only_if
from formreg.results.subgroups.effects import Subgroups
from formreg.results.subgroups.wording import Wording
from formreg.results.view import Viewed

_for_one_effect = only_if(
    lambda predictor: predictor.outputs is None and not predictor.design.formula.instruments,
    "one set of coefficients, and no instruments",
)


class BySubgroup(Viewed[Details]):
    @_for_one_effect
    def subgroups(
        self,
        treatment: str | Mapping[str, Sequence[Any]],
        by: str | Sequence[str],
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """A treatment's effect overall and within subgroups, with a test of each interaction.

        For each variable of `by`, the model is fitted again with that variable and its interaction
        with the treatment added, and with the same options and covariance.

        Parameters
        ----------
        treatment : str or dict
            A variable of the model with two values, whose reference level is the control. A dict
            chooses the control and the treated, as in ``{"arm": ["placebo", "high"]}``.
        by : str or list of str
            Columns of the fitted data, which need not be in the model. Each value is a subgroup.
        at : dict, optional
            A value of each variable that the treatment already interacts with, such as the visit.
        alpha : float

        Returns
        -------
        DataFrame
            `variable`, `level`, `estimate`, `std_error`, `conf_low`, `conf_high`, `p_interaction`,
            and each arm's `n` and any `events`. The estimates are ratios if the coefficients are
            logs of ratios, and otherwise differences. The first row is the fit's own effect.
        """
        said = self._subgroups(treatment, by, at, alpha, None)
        table = said.found.table
        table.attrs = {"conf_alpha": float(alpha), "notes": tuple(said.notes())}
        notes = (*self._view.fit.notes, *said.found.notes)
        return with_warnings(table, tuple(note.text for note in notes))

    @_for_one_effect
    def plot_subgroups(
        self,
        treatment: str | Mapping[str, Sequence[Any]],
        by: str | Sequence[str],
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        rename: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw `subgroups` as a forest plot, with its counts and tests, and return the Axes.

        Parameters
        ----------
        treatment, by, at, alpha
            As for `subgroups`.
        rename : dict, optional
            New names for variables and levels, as in ``{"m": "Men"}`` or ``{"stage: 1": "I"}``.
        ax : matplotlib Axes, optional
            The columns of text lie beside it, so its figure needs ``layout="constrained"``.
        """
        return show(self._subgroups(treatment, by, at, alpha, rename).plot(), ax)

    def _subgroups(self, treatment: Any, by: Any, at: Any, alpha: float, rename: Any) -> Wording:
        check_share("alpha", alpha)
        renamed = new_names(rename)
        with progress.showing("subgroups"):
            found = Subgroups.of(self._view, treatment, by, at, alpha)
        warn(*found.notes)
        return Wording(found, self._view, alpha, renamed)
