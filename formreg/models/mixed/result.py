"""What a fit with random effects adds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from formreg.base.errors import DataError, check_choice
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.inference.diagnostics.linear import Finding, diagnostics_frame
from formreg.inference.diagnostics.quantile import NOT_WHOLE, quantile_checks
from formreg.inference.intervals import Prediction
from formreg.models.linear.result import OLSResult
from formreg.models.mixed.caterpillar import CaterpillarPlot
from formreg.models.mixed.draws import given_the_data, with_new_effects
from formreg.models.mixed.fitting import Mixed
from formreg.models.mixed.satterthwaite import df_remarks
from formreg.models.mixed.view import MixedView
from formreg.numerics.arrays import Floats, ratio
from formreg.prediction.predictor import GroupEffects, Labelled, Predictor, effects_by_group
from formreg.prediction.simulation import at_scale, has_distribution
from formreg.render import numbers
from formreg.render.cells import Grid
from formreg.render.plots.residuals import Panel, Residuals, diagnostic_panels, effects_panel
from formreg.render.summary import Description
from formreg.results.inferential import InferentialResult
from formreg.results.members import never, only_if, unavailable
from formreg.results.result import Result
from formreg.results.showing.lift_plot import lift_plot, predicts_means
from formreg.results.showing.plots import DiagnosticPlots
from formreg.results.showing.report import PlotMakers
from formreg.results.showing.residual_sample import conditional_residuals, is_discrete
from formreg.storage.codec import (
    ARRAY,
    FLAG,
    FLOAT,
    TEXT,
    optional,
    record,
    sequence,
)

MOST_CATERPILLARS = 4

_UNTIED = "rows that no random effects tie together"
_withdrawn = never(_UNTIED)
_plotted_instead = never(f"{_UNTIED}. Use plot_diagnostics()")


class MixedResult(DiagnosticPlots, InferentialResult[Mixed]):
    """A fitted mixed model. Its effects, means and intervals are those of an average group."""

    _saved_details = record(
        Mixed,
        **dict.fromkeys(("llf", "full_llf"), FLOAT),
        **dict.fromkeys(("converged", "singular", "population"), FLAG),
        **dict.fromkeys(("errors", "parts"), ARRAY),
        method=TEXT,
        covariances=sequence(ARRAY),
        variance_root=optional(ARRAY),
    )
    _view_type = MixedView
    _view: MixedView
    _needs = "the random effects of a mixed model"

    @property
    def fe_params(self) -> pd.Series:
        """The fixed effects, which are all that `params` holds."""
        return self.params

    @property
    def fittedvalues(self) -> pd.Series:
        """The means of the fitted rows, with their groups' effects."""
        return self._fitted_means()

    @property
    def llf(self) -> float:
        """The log-likelihood, which under REML is the restricted one."""
        return self._view.details.llf

    @property
    def scale(self) -> float:
        """The residual variance of a linear model, and otherwise the dispersion of its errors."""
        return self._view.covariance.scale

    @property
    def df_model(self) -> float:
        """The number of estimated fixed effects, less the constant."""
        coding = self._view.design.layout.coding
        constants = sum(part.constant is not None for part in coding.parts or [coding])
        return float(self._view.predictor.aliasing.kept.sum() - constants - self._view.shrunk)

    @property
    def converged(self) -> bool:
        """Whether one more step would move no estimate by a thousandth of its standard error."""
        return self._view.details.converged

    @property
    def singular(self) -> bool:
        """Whether a variance is zero, or a correlation is ±1."""
        return self._view.details.singular

    @property
    def variance_components(self) -> pd.DataFrame:
        """A row for each `group` and `term`, and any residual, with its `variance` and `sd`."""
        rows = [
            (group, term, variance)
            for group, matrix in self._by_grouping().items()
            for term, variance in zip(matrix, np.diag(matrix), strict=True)
        ]
        if (residual := self._view.residual_variance) is not None:
            rows.append(("Residual", "", residual))
        table = pd.DataFrame(rows, columns=["group", "term", "variance"])
        return table.assign(sd=np.sqrt(table["variance"]))

    @property
    def cov_re(self) -> Any:
        """The covariance of a group's effects. With several grouping factors, a dict of them."""
        found = self._by_grouping()
        return found if len(found) > 1 else next(iter(found.values()))

    def ranef(self, se: bool = False) -> dict[str, pd.DataFrame]:
        """Each group's effects: for each grouping factor, a frame of its levels by its terms.

        With `se`, their conditional standard deviations instead.
        """
        design, found = self._view.design, dict[str, list[pd.DataFrame]]()
        values = (
            self._view.details.errors
            if se
            else cast(GroupEffects, self._view.predictor.effects).values
        )
        for groups, part in zip(design.groups, effects_by_group(design, values), strict=True):
            frame = pd.DataFrame(part.T, groups.index, list(groups.layout.names), copy=True)
            found.setdefault(groups.term.name, []).append(frame)
        return {name: pd.concat(frames, axis=1) for name, frames in found.items()}

    @property
    def icc(self) -> float:
        """The share of the random effects in the variance that the fixed ones leave."""
        _, random, residual = self._variances("icc")
        return float(random / (random + residual))

    @property
    def rsquared_marginal(self) -> float:
        """Nakagawa's share of the variance that the fixed effects explain."""
        parts = self._variances("rsquared_marginal")
        return float(parts[0] / parts.sum())

    @property
    def rsquared_conditional(self) -> float:
        """Nakagawa's share of the variance that the fixed and the random effects explain."""
        parts = self._variances("rsquared_conditional")
        return float(parts[:2].sum() / parts.sum())

    def predict(
        self,
        data: Any = None,
        *,
        which: str = "mean",
        random: bool | None = None,
        unseen: str = "raise",
        offset: Any = None,
        exposure: Any = None,
        exog: Any = None,
    ) -> Labelled:
        """Predict means or probabilities.

        Parameters
        ----------
        data, which, offset, exposure, exog
            As for any model.
        random : bool, optional
            Whether to add the groups' effects. By default True, but False after `groups=`.
        unseen : {"raise", "nan", "population"}
            "population" gives a new group no effect of its own.
        """
        check_choice("random", random, (None, True, False))
        check_choice("unseen", unseen, ("raise", "nan", "population"))
        predictor = self._view.predictor
        if self._view.details.population if random is None else not random:
            predictor = predictor.without_groups()
        elif unseen == "population":
            predictor = replace(predictor, design=replace(predictor.design, takes_new_groups=True))
        unseen = "raise" if unseen == "population" else unseen
        options = {"unseen": unseen, "offset": offset, "exposure": exposure, "exog": exog}
        return Result.predict(self._with(predictor), data, which=which, **options)

    def get_prediction(self, data: Any = None, **options: Any) -> Prediction:
        """Predict for an average group, with the errors and intervals of that mean.

        The options are as for any model.
        """
        plain = self._with(self._view.predictor.without_groups())
        return replace(InferentialResult.get_prediction(plain, data, **options), _noise=None)

    def get_robustcov_results(
        self, cov_type: str | None = "cluster", use_t: bool | None = None, **options: Any
    ) -> Self:
        """The same estimates with another covariance. The options are those of `fit`."""
        return super().get_robustcov_results(cov_type, use_t, **options)

    @only_if(has_distribution, "a model of the response's whole distribution")
    def simulate(self, reps: int = 1, seed: int = 0, *, random: str = "new") -> pd.DataFrame:
        """Draw new responses for the fitted rows, taking the estimates as the truth.

        Parameters
        ----------
        reps, seed
            As for any model.
        random : {"new", "fitted"}
            Whether each repetition draws new effects for the groups, as lme4 does, or keeps
            those of `ranef()`.
        """
        check_choice("random", random, ("new", "fitted"))
        covariances = self._view.details.covariances
        if random == "fitted":
            return super().simulate(reps, seed)
        return self._simulated(reps, seed, lambda own, rng: with_new_effects(own, covariances, rng))

    def diagnostics(self) -> pd.DataFrame:
        """Checks of the quantile residuals, of any zeros, and that the random effects are normal.

        The residuals are about one seeded draw of the groups' effects given the data, which leaves
        them independent and unshrunken. The rows must be in memory.

        Returns
        -------
        DataFrame
            A row for each, with its `statistic`, `df`, `p_value` and a plain `reading`.
        """
        view = self._view
        if view.stopped_short:
            raise DataError("diagnostics() needs the maximum, and this fit did not converge.")
        if np.isnan(self.llf) or not has_distribution(view.predictor):
            raise DataError(NOT_WHOLE)
        rows = view.rows("diagnostics()")
        predictor, effects = self._drawn(rows, "diagnostics()")
        found = quantile_checks(rows, predictor, view.rank) | effects
        return self._checks(diagnostics_frame(found))

    get_influence = _plotted_instead(OLSResult.get_influence)
    wild_bootstrap = _withdrawn(InferentialResult.wild_bootstrap)

    def _drawn(self, rows: DesignRows, purpose: str) -> tuple[Predictor, dict[str, Finding]]:
        predictor = at_scale(self._view.predictor, self._view.covariance.scale)
        return given_the_data(predictor, self._view.details.covariances, rows.encoded(purpose))

    def _variances(self, member: str) -> Floats:
        if self._view.family.predictors > 1:
            raise unavailable(self, member, "a model with no zero or dispersion part")
        return self._view.details.parts

    def _with(self, predictor: Predictor) -> Self:
        fit = replace(self._view.fit, predictor=predictor)
        return type(self)(fit, self._view.record, self._view.origin, self._view.saved)

    def _by_grouping(self) -> dict[str, pd.DataFrame]:
        found: dict[str, list[tuple[Sequence[str], Floats]]] = {}
        terms = zip(self._view.design.groups, self._view.details.covariances, strict=True)
        for groups, covariance in terms:
            found.setdefault(groups.term.name, []).append((groups.layout.names, covariance))
        frames = {}
        for name, parts in found.items():
            columns = [column for names, _ in parts for column in names]
            frames[name] = pd.DataFrame(block_diag(*(part for _, part in parts)), columns, columns)
        return frames

    @property
    def _estimated(self) -> float:
        view, family = self._view, self._view.family
        held = 0 if len(family.ancillary) else len(family.values)  # the rank has the ancillary ones
        return view.rank + view.variance_parameters + family.estimates_scale + held

    def _statistics(self) -> dict[str, Any]:
        names = ("rsquared_marginal", "rsquared_conditional", "icc", "converged", "singular")
        return super()._statistics() | {
            name: getattr(self, name) for name in names if hasattr(self, name)
        }

    def _facts(self) -> dict[str, str]:
        groups = self._view.design.groups
        facts = {f"Groups: {g.term.name}": numbers.count(g.size) for g in groups}
        return facts | {"Method": self._view.details.method, "Converged": str(self.converged)}

    def _remarks(self) -> list[str]:
        return df_remarks(self._view.covariance) if self._view.family.estimates_scale else []

    def _description(self, alpha: float = 0.05, scored: bool = False) -> Description:
        table = self.variance_components
        correlations = [row for own in self._by_grouping().values() for row in _correlations(own)]
        columns = {
            "Group": table["group"],
            "Term": table["term"],
            "Variance": numbers.aligned(table["variance"]),
            "Std. dev.": numbers.aligned(table["sd"]),
        }
        if any(correlations):
            columns["Correlation"] = [*correlations, ""][: len(table)]
        grid = Grid(tuple(columns), tuple(zip(*columns.values(), strict=True)))
        return replace(super()._description(alpha, scored), components=grid)

    def _plots(self) -> PlotMakers:
        makers: PlotMakers = {"Caterpillar plots": self._caterpillars}
        if self._has_quantiles and predicts_means(self._view.predictor):
            makers["Lift chart"] = lambda: [lift_plot(self._view)[0]]
        # The calibration curve says more of a classifier than its residuals do.
        events = self._view.response.kind == "event"
        return makers if events else makers | {"Residual plots": self._residual_panels}

    def _reported_checks(self) -> pd.DataFrame | None:
        return self.diagnostics() if self._has_quantiles else None

    @property
    def _has_quantiles(self) -> bool:
        """Whether its plots have quantile residuals, as all do but those of a linear model."""
        by_deviance = isinstance(self._view.family, ExponentialFamily)
        return not by_deviance or is_discrete(self._view.predictor, self.llf)

    def _panels(self) -> list[Panel]:
        return self._residual_panels() + [
            effects_panel(name, term, list(map(str, index)), effects)
            for name, term, index, effects, _ in self._each_effect()
        ]

    def _residual_panels(self) -> list[Panel]:
        """The normal quantiles are about drawn effects, since the modes would flatten them."""
        rows = self._view.rows("plot_diagnostics()")
        panels = diagnostic_panels(self._residuals(rows, self._view.predictor))
        if self._has_quantiles:
            drawn, _ = self._drawn(rows, "plot_diagnostics()")
            panels[1] = diagnostic_panels(self._residuals(rows, drawn))[1]
        return panels

    def _residuals(self, rows: DesignRows, predictor: Predictor) -> Residuals:
        return conditional_residuals(rows, predictor, self.scale, self._has_quantiles)

    def _caterpillars(self) -> list[CaterpillarPlot]:
        plots = [CaterpillarPlot(name, term, *rest) for name, term, _, *rest in self._each_effect()]
        return plots[:MOST_CATERPILLARS]

    def _each_effect(self) -> Iterator[tuple[str, str, pd.Index, Floats, Floats]]:
        """Each random effect's grouping and term, with its groups, their effects and the errors."""
        errors = self.ranef(se=True)
        for name, frame in self.ranef().items():
            columns = zip(frame, frame.to_numpy().T, errors[name].to_numpy().T, strict=True)
            for term, effects, spread in columns:
                yield name, term, frame.index, effects, spread


def _correlations(covariance: pd.DataFrame) -> list[str]:
    """For each effect, its correlations with the earlier ones, as the summary prints them."""
    sizes = np.sqrt(np.diag(covariance))
    rows = enumerate(ratio(covariance.to_numpy(), np.outer(sizes, sizes)))
    return [" ".join(f"{r:.2f}" for r in row[:at] if np.isfinite(r) and r) for at, row in rows]
