"""Estimated marginal means, and the contrasts among them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError, check_choice, warn
from formreg.design.bases.contrasts import level_text
from formreg.families.links import IDENTITY, LOG, LOGIT, Link
from formreg.inference.effects.contrasts import contrast_weights
from formreg.inference.effects.diverging import diverging
from formreg.inference.estimates import Estimates, back_transformed, by_class, led_by
from formreg.inference.hypotheses.multiplicity import ADJUSTMENTS
from formreg.prediction.scenarios import cell_text, grid_of
from formreg.render import numbers
from formreg.render.findings import row_names
from formreg.render.phrases import Phrase, joined, named
from formreg.render.plots.canvas import show
from formreg.render.plots.effect import EffectPlot, axis_of


@dataclass(frozen=True, repr=False, eq=False)
class MarginalMeans:
    """Predictions for each level of some variables, with the other variables evened out.

    Attributes
    ----------
    notes : tuple of str
        What the means are of, and what they are averaged over.
    """

    notes: tuple[str, ...]
    _values: Mapping[str, tuple[Any, ...]]  # of the variables, and then of those in `by`
    _compared: int  # how many of those are the variables
    _classes: tuple[Any, ...] | None
    _estimates: Estimates  # on the scale of `_link`
    _link: Link
    _scale: str
    _factors: frozenset[str] = frozenset()

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each mean, with its 1 − alpha interval.

        The test and the interval are made on the scale of the link, so the test is of a
        probability of ½, or of a rate of 1.
        """
        labels = by_class(_frame(self._values), self._classes)
        table = back_transformed(self._estimates.table(labels, alpha), self._link)
        tested = table["p_value"].notna().any()
        table.attrs["notes"] = (*self.notes, self._null_note()) if tested else self.notes
        return table

    def pairwise(self, adjust: str = "tukey", *, alpha: float = 0.05) -> pd.DataFrame:
        """Compare every pair of means, within each `by`. See `contrast`."""
        return self.contrast("pairwise", adjust, alpha=alpha)

    def contrast(self, kind: Any, adjust: str = "holm", *, alpha: float = 0.05) -> pd.DataFrame:
        """Test contrasts of the means, within each `by`.

        Parameters
        ----------
        kind : str or dict
            "control" sets each level against the first, and "consecutive" against the one before.
            "poly" gives the linear, quadratic and higher trends. A dict names each contrast, and
            gives its weights as a list or by level, as in ``{"drugs": [-1, 0.5, 0.5]}``.
        adjust : {"holm", "tukey", "dunnett", "bonferroni", "fdr", "none"}
            How the tests and the intervals allow for being several. Tukey's is for pairs only.
            Holm's and the false discovery rate give Bonferroni's intervals.
        alpha : float

        Returns
        -------
        DataFrame
            `contrast`, any `by`, and the columns of `tidy`. Means under a log link give ratios, and
            those under a logit link give odds ratios.
        """
        check_choice("adjust", adjust, ADJUSTMENTS)
        if adjust == "tukey" and not (isinstance(kind, str) and kind == "pairwise"):
            raise FormregError(
                'Tukey\'s adjustment is for all pairs. Use "dunnett" or "holm" here.'
            )
        pairs = list(self._values.items())
        compared, within = dict(pairs[: self._compared]), dict(pairs[self._compared :])
        ratios = self._link in (LOG, LOGIT) and self._classes is None
        cells = [cell_text(cell) for cell in grid_of(compared)]
        names, weights = contrast_weights(kind, cells, "/" if ratios else "-")
        # Weights that do not add up to zero would give a product of means, and not a ratio.
        ratios = ratios and np.allclose(weights.sum(axis=1) / np.abs(weights).sum(axis=1), 0)
        means, groups = self._compared_estimates(), by_class(_frame(within), self._classes)
        tables, infinite = [], list[str]()
        for at in range(len(groups)):
            found = means.take(slice(at * len(cells), (at + 1) * len(cells))).combined(weights)
            warn(*found.notes("contrast", names))
            labels = groups.iloc[[at] * len(names)].reset_index(drop=True)
            labels = led_by("contrast", names, labels)
            tables.append(found.adjusted_table(labels, adjust, alpha))
            infinite += row_names(labels[diverging(found)])
        table = back_transformed(pd.concat(tables, ignore_index=True), LOG if ratios else IDENTITY)
        tested = max(each["p_value"].count() for each in tables)
        notes = [*self.notes, *self._contrast_notes(kind, ratios)]
        if table["p_value"].count() > 1:
            notes.append(self._adjustment_note(adjust, tested))
        table.attrs["notes"] = tuple(notes)
        if infinite:
            table.attrs["diverging"] = tuple(infinite)
        return table

    def plot(self, *, alpha: float = 0.05, label: str | None = None, ax: Any = None) -> Any:
        """Plot the means with 1 − alpha intervals, and return the Axes.

        Numbers and dates keep their spacing. Lines join a factor's levels only if there is a
        second variable, whose interaction they show. `label` names the plot in the legend.
        """
        (variable, given), *others = self._values.items()
        along = axis_of(given, spaced=len(given) > 1)
        order: Any = slice(None) if isinstance(along, tuple) else np.argsort(along)
        values = self.tidy(alpha)[["estimate", "conf_low", "conf_high"]].to_numpy()
        intervals = (
            [f"{numbers.level(alpha)} intervals."] if np.isfinite(values[:, 1]).any() else []
        )
        plot = EffectPlot(
            variable,
            along[order],
            values.reshape(len(self._classes or [0]), -1, len(along), 3)[:, :, order],
            tuple(map(level_text, self._classes or ())),
            ", ".join(name for name, _ in others),
            tuple(map(cell_text, grid_of(dict(others)))) if others else (),
            self._scale,
            self._link is LOGIT,
            " ".join([*intervals, *self.notes[1:]]),
            separate=True,
            joined=bool(others) or variable not in self._factors,
            label=label,
        )
        return show(plot, ax)

    def __repr__(self) -> str:
        return "\n".join([self.tidy().to_string(index=False), "", *self.notes])

    def _compared_estimates(self) -> Estimates:
        """Classes are compared by their probabilities, and all else on the scale of the link."""
        found = self._estimates
        if self._classes is None:
            return found
        gradients = self._link.gradient(found.values)[:, None] * found.gradients
        return replace(found, values=self._link.mean(found.values), gradients=gradients)

    def _null_note(self) -> str:
        with np.errstate(divide="ignore"):
            null = float(self._link.mean(np.zeros(1))[0])
        value = f"{null:.3g}" if np.isfinite(null) else f"0 on the {self._link.name} scale"
        unit = " in these units" * (self._link is LOG)
        return f"Each p-value tests a mean of {value}{unit}, and not a difference between means."

    def _contrast_notes(self, kind: Any, ratios: bool) -> Iterator[str]:
        if kind == "poly":
            yield "The trends take the levels to be evenly spaced."
            yield "Their weights are whole numbers, such as -3, -1, 1, 3, so they are not slopes."
        if ratios:
            yield f"Each contrast is {'an odds ratio' if self._link is LOGIT else 'a ratio'}."
        elif self._link is not IDENTITY and self._classes is None:
            yield f"The contrasts are on the {self._link.name} scale."

    def _adjustment_note(self, adjust: str, count: int) -> str:
        """`count` is the most comparisons that were adjusted together."""
        by = map(named, list(self._values)[self._compared :])
        groups = joined(" and ", [*by, *["class"] * (self._classes is not None)])
        within = Phrase(" within each {}", groups) if groups else ""
        if adjust == "none":
            return "Not adjusted for multiple comparisons."
        if count == 1:
            return Phrase("Not adjusted, since there is only one comparison{}.", within)
        method = "the false discovery rate" if adjust == "fdr" else f"{adjust.title()}'s method"
        intervals = " The intervals are Bonferroni's." if adjust in ("holm", "fdr") else ""
        text = "Adjusted for {} comparisons{} by {}.{}"
        return Phrase(text, numbers.count(count), within, method, intervals)


def _frame(values: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    grid = grid_of(values)
    return pd.DataFrame(grid, range(len(grid)), list(values))
