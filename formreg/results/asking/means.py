"""Estimated marginal means, and the contrasts among them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from formreg.base.errors import FormregError, check_choice, warn
from formreg.families.links import IDENTITY, LOG, LOGIT, Link
from formreg.inference.effects.contrasts import contrast_weights
from formreg.inference.estimates import Estimates, led_by
from formreg.inference.multiplicity import ADJUSTMENTS
from formreg.inference.pooling import pooled
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.prediction.scenarios import cell_text, grid_of, level_label, value_text
from formreg.render import numbers
from formreg.render.findings import row_names
from formreg.render.options import new_names
from formreg.render.phrases import Phrase, joined, lowered, named
from formreg.render.plots.canvas import show
from formreg.render.plots.effect import MINUS, EffectPlot, axis_of

INTERVALS = {"holm": "bonferroni", "fdr": "bonferroni"}  # for methods with none of their own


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
    _exists: Mask  # the combinations that have a mean, which is all unless factors are nested
    _classes: tuple[Any, ...] | None
    _estimates: Estimates
    _scale: str
    _factors: frozenset[str] = frozenset()

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each mean, with its 1 − alpha interval.

        The test and the interval are made on the scale of the link, so the test is of a
        probability of ½, or of a rate of 1.
        """
        table = self._estimates.tidy(alpha)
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
        found, families = self._contrasts(kind)
        ratios, names = found.link is LOG, found.labels["contrast"]
        warn(*found.notes("contrast", names))
        table = found.tidy(alpha, adjust, families)
        notes = [*self.notes, *self._contrast_notes(kind, ratios)]
        if table["p_value"].count() > 1:
            notes.append(self._adjustment_note(adjust, _most_tested(table, families)))
        table.attrs["notes"] = tuple(notes)
        if infinite := row_names(found.labels[found.diverging]):
            table.attrs["diverging"] = tuple(infinite)
        return table

    def plot(
        self,
        *,
        alpha: float = 0.05,
        rename: Mapping[str, str] | None = None,
        label: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot the means with 1 − alpha intervals, and return the Axes.

        Numbers and dates keep their spacing. Lines join a factor's levels only if there is a
        second variable, whose interaction they show. `rename` and `label` are as for `plot_effect`.
        """
        (variable, given), *others = self._values.items()
        along = axis_of(given, spaced=len(given) > 1)
        order: Any = slice(None) if isinstance(along, tuple) else np.argsort(along)
        exists, found = np.tile(self._exists, len(self._classes or [0])), self._estimates
        values = np.full((len(exists), 3), np.nan)
        values[exists] = np.column_stack([found.means, *found.limits(alpha)])
        intervals = (
            [f"{numbers.level(alpha)} intervals."] if np.isfinite(values[:, 1]).any() else []
        )
        plot = EffectPlot(
            variable,
            along[order],
            values.reshape(len(self._classes or [0]), -1, len(along), 3)[:, :, order],
            tuple(map(level_label, self._classes or ())),
            ", ".join(name for name, _ in others),
            tuple(map(cell_text, grid_of(dict(others)))) if others else (),
            self._scale,
            self._link is LOGIT,
            joined(" ", [*intervals, *self.notes[1:]]),
            separate=True,
            joined=bool(others) or variable not in self._factors,
            label=label,
        )
        return show(plot.renamed(new_names(rename)), ax)

    def plot_contrasts(
        self,
        kind: Any = "control",
        adjust: str = "holm",
        *,
        alpha: float = 0.05,
        rename: Mapping[str, str] | None = None,
        label: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot the rows of `contrast` along the first variable of `by`, and return the Axes.

        In a trial, ``marginal_means("arm", by="visit").plot_contrasts()`` shows the difference
        from the first arm at each visit. With no `by`, the contrasts stand side by side.
        """
        table = self.contrast(kind, adjust, alpha=alpha)
        found, families = self._contrasts(kind, MINUS)
        variables, ratios = list(self._values.items()), found.link is LOG
        (variable, given), *others = variables[self._compared :] or [("", ("",))]
        along = axis_of(given, spaced=len(given) > 1)
        order: Any = slice(None) if isinstance(along, tuple) else np.argsort(along)
        columns = table[["estimate", "conf_low", "conf_high"]].to_numpy(float)
        ends = np.isinf(columns) | (ratios & (columns == 0)) | found.diverging[:, None]
        codes, names = pd.factorize(found.labels.iloc[:, 0])
        values = _by_contrast(
            np.where(ends, np.nan, columns), codes, families, len(self._classes or [0])
        )
        series = dict(others) | ({"": tuple(names)} if len(names) > 1 else {})
        remarks = [f"{numbers.level(alpha)} intervals."] * bool(np.isfinite(values[..., 1]).any())
        remarks += ["What diverges is left out."] * bool(ends.any())
        remarks += [*self.notes[1:], *self._contrast_notes(kind, ratios)]
        if (tested := _most_tested(table, families)) > 1:  # a plot has intervals, and no p-values
            remarks.append(self._adjustment_note(INTERVALS.get(adjust, adjust), tested))
        compared = joined(" and ", (named(name) for name, _ in variables[: self._compared]))
        plot = EffectPlot(
            variable,
            along[order],
            values.reshape(len(values), -1, len(along), 3)[:, :, order],
            tuple(map(level_label, self._classes or ())),
            ", ".join(name for name, _ in others),
            tuple(", ".join(map(value_text, cell)) for cell in grid_of(series)) if series else (),
            self._contrast_scale(ratios),
            False,
            joined(" ", remarks),
            separate=True,
            joined=not isinstance(along, tuple),
            label=label,
            ratios=ratios,
            differences=not ratios,
            title=str(names[0]) if len(names) == 1 else Phrase("Contrasts of {}", compared),
        )
        return show(plot.renamed(new_names(rename), self._values), ax)

    def __repr__(self) -> str:
        return "\n".join([self.tidy().to_string(index=False), "", *self.notes])

    @property
    def _link(self) -> Link:
        return self._estimates.link

    def _contrasts(self, kind: Any, minus: str = "-") -> tuple[Estimates, list[Ints]]:
        """The contrasts, and the rows of those that are within each `by` and class."""
        compared = dict(list(self._values.items())[: self._compared])
        cells = [cell_text(cell) for cell in grid_of(compared)]
        ratios = self._link in (LOG, LOGIT) and self._classes is None
        groups = np.tile(self._exists, len(self._classes or [0])).reshape(-1, len(cells))
        sizes, names, blocks = groups.sum(axis=1), list[str](), []
        for exists, size in zip(groups, sizes, strict=True):
            own, weights = list[str](), np.empty((0, size))
            if size >= min(sizes.max(), 2):  # a nest with one level has nothing to compare
                sign = "/" if ratios else minus
                own, weights = contrast_weights(kind, [*compress(cells, exists)], sign)
            names += own
            blocks.append(sparse.coo_array(weights))
        counts, matrix = [block.shape[0] for block in blocks], sparse.block_diag(blocks, "csr")
        # Weights that do not add up to zero would give a product of means, and not a ratio.
        ratios = ratios and np.allclose(matrix.sum(axis=1) / abs(matrix).sum(axis=1), 0)
        # Classes are compared by their probabilities, and all else on the scale of the link.
        means = self._estimates if self._classes is None else self._estimates.unlinked()
        first = self._classes is not None
        places = [at for at in range(means.labels.shape[1]) if not 0 <= at - first < len(compared)]
        labels = means.labels.iloc[(sizes.cumsum() - sizes).repeat(counts), places]
        labels = led_by("contrast", names, labels.reset_index(drop=True))
        families = np.split(np.arange(len(names)), np.cumsum(counts)[:-1])
        return means.combined(labels, matrix, LOG if ratios else IDENTITY), families

    def _contrast_scale(self, ratios: bool) -> str:
        scale = lowered(self._scale)
        if ratios:
            return "Odds ratio" if self._link is LOGIT else Phrase("Ratio of {}", scale)
        if self._link is not IDENTITY and self._classes is None:
            return f"Difference on the {self._link.name} scale"
        return Phrase("Difference in {}", scale)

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
        intervals = " The intervals are Bonferroni's." if adjust in INTERVALS else ""
        text = "Adjusted for {} comparisons{} by {}.{}"
        return Phrase(text, numbers.count(count), within, method, intervals)


def _most_tested(table: pd.DataFrame, families: Sequence[Ints]) -> int:
    return int(max(table["p_value"].iloc[rows].count() for rows in families))


def _by_contrast(rows: Floats, codes: Ints, families: Sequence[Ints], classes: int) -> Floats:
    """Rows of contrasts as (classes, contrasts, cells of `by`, 3). A nest may lack some."""
    values = np.full((codes.max() + 1, len(families), 3), np.nan)
    values[codes, np.repeat(np.arange(len(families)), list(map(len, families)))] = rows
    return values.reshape(len(values), classes, -1, 3).swapaxes(0, 1)


def pooled_means(each: Sequence[MarginalMeans], df_resid: float) -> MarginalMeans:
    """The means of all the imputations, by Rubin's rules."""
    return replace(each[0], _estimates=pooled([own._estimates for own in each], df_resid))
