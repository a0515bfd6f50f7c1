"""Each smooth alone, centred and on the scale of the link."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np
import scipy

from formreg.base.errors import DataError, check_share
from formreg.data.sample import Piece
from formreg.design.design import Design
from formreg.design.language.smooths import smooth_in
from formreg.design.smooths import Smooth
from formreg.design.values.expressions import Node
from formreg.inference.effects.smooths import smooth_at
from formreg.numerics.arrays import Floats
from formreg.render import numbers
from formreg.render.labels import Label, check_renamed, picked
from formreg.render.phrases import named
from formreg.render.plots.canvas import Caption, Plot
from formreg.render.plots.smooths import Curve, CurvePlot, SurfacePlot
from formreg.results.labels import factor_name, smooth_label
from formreg.results.showing.effect_plot import MOST_GROUPS
from formreg.results.showing.row_sample import AT_RANDOM, Smallest, random_keys
from formreg.results.view import View

STEPS = {1: 200, 2: 80}  # along each axis, by the number of variables
TOO_FAR = 0.1  # from every row, with both axes of length 1, as in mgcv
PART_SCALES = {
    "zero": "log-odds of an extra zero",
    "hurdle": "log-odds of a zero",
    "dispersion": "log dispersion",
}


def smooth_plots(
    view: View[Any],
    terms: Sequence[str] | None = None,
    alpha: float = 0.05,
    rename: Mapping[str, str] | None = None,
) -> list[Plot]:
    """A plot for each term, in which the levels of a `by` lie together unless they are surfaces."""
    check_share("alpha", alpha)
    design, rename = view.design, rename or {}
    labels = [smooth_label(design, smooth) for smooth in design.smooths]
    response = factor_name(design, design.response.name)
    known = {response.variable, *response.columns, *design.formula.inputs}
    check_renamed(rename, known.union(*(label.spellings | label.uses for label in labels)))
    chosen = range(len(labels)) if terms is None else picked("terms", labels, terms)
    if not chosen:
        raise DataError("terms is empty, so there is nothing to plot.")
    plots: list[Plot] = []
    for _, places in groupby(chosen, lambda at: labels[at].term):
        smooths = [design.smooths[at] for at in places]
        term = _Term(view, smooths[0], rename)
        if len(smooths[0].basis.margins) > 1:
            plots += map(term.surface, smooths)
        else:
            starts = range(0, len(smooths), MOST_GROUPS)
            plots += [term.curves(smooths[at : at + MOST_GROUPS], alpha) for at in starts]
    return plots


@dataclass(frozen=True)
class _Term:
    """What the smooths of one term share, as told by the `first` of them."""

    view: View[Any]
    first: Smooth
    rename: Mapping[str, str]

    def curves(self, smooths: Sequence[Smooth], alpha: float) -> CurvePlot:
        curves = tuple(self._curve(smooth, alpha) for smooth in smooths)
        title = self._label(self.first).whole_term().text(self.rename)
        remarks = [] if self.first.level else [f"{self._edf(self.first)}."]
        if not self._varying:
            remarks.append("Each curve is centred." if self.first.level else "Centred at zero.")
        if any(np.isfinite(curve.values[:, 1]).any() for curve in curves):
            remarks.append(f"{numbers.level(alpha)} intervals.")
        reading = f"How the {self._scale} changes along the curve that the data chose."
        if self._rows is not None:
            reading += " Marks at the foot show where the data lie."
        caption = Caption(title, reading, " ".join(remarks))
        by = self._by if self.first.level else ""
        return CurvePlot(caption, self._variables[0], self._axis, curves, by)

    def surface(self, smooth: Smooth) -> SurfacePlot:
        axes, points = _axes(smooth), self._points(smooth)
        grid = np.reshape(np.meshgrid(*axes), (2, -1))
        heights = smooth_at(self.view.predictor, self.view.solved, smooth, grid).values
        remark = f"{self._edf(smooth)}."
        if points.size:
            spans = np.ptp(axes, axis=1)
            distances = scipy.spatial.KDTree(points.T / spans).query(grid.T / spans)[0]
            heights = np.where(distances > TOO_FAR, np.nan, heights)
            remark += " Blank where no rows are near."
        reading = f"How the {self._scale} changes over the surface that the data chose."
        caption = Caption(self._label(smooth).text(self.rename), reading, remark)
        heights = heights.reshape(STEPS[2], -1)
        return SurfacePlot(caption, self._variables, self._axis, axes[0], axes[1], heights, points)

    def _curve(self, smooth: Smooth, alpha: float) -> Curve:
        (x,), rug = _axes(smooth), np.unique(self._points(smooth))
        if smooth.level and len(rug) > 1 and not smooth.basis.margins[0].cyclic:
            x = np.linspace(
                rug[0], rug[-1], len(x)
            )  # the levels share their knots, not their range
        found = smooth_at(self.view.predictor, self.view.solved, smooth, x[None])
        name = f"{self._label(smooth).parts[0].level} ({self._edf(smooth)})"
        return Curve(name, x, np.column_stack([found.values, *found.limits(alpha)]), rug)

    def _label(self, smooth: Smooth) -> Label:
        return smooth_label(self.view.design, smooth)

    def _edf(self, smooth: Smooth) -> str:
        smoothing = self.view.solved.covariance.smoothing
        assert smoothing is not None
        return f"edf {smoothing.edf[smooth.columns].sum():.2f}"

    def _points(self, smooth: Smooth) -> Floats:
        """(variables, rows): the sampled rows of this smooth, if there are any."""
        if self._rows is None:
            return np.empty((len(smooth.basis.margins), 0))
        if not smooth.level:
            return self._rows[1:]
        by: Any = self.view.design.factors[smooth.term[1]]
        levels = np.flatnonzero(by.full.dense()[:, by.full.suffixes.index(smooth.level)])
        return self._rows[1:, np.isin(self._rows[0], levels)]

    @cached_property
    def _rows(self) -> Floats | None:
        with suppress(DataError, OSError):  # the curves can be drawn without their rows
            sample = self.view.rows("").sample
            return np.asarray(sample.reduce(partial(_sampled, self.view.design, self.first)).values)
        return None

    @property
    def _variables(self) -> tuple[str, ...]:
        call = _call(self.view.design, self.first)
        written: Any = ast.parse(call.name, mode="eval").body
        return tuple(
            named(
                node.name if node.kind == "column" else ast.unparse(code), node.named("column")
            ).renamed(self.rename)
            for node, code in zip(call.arguments, written.args, strict=True)
        )

    @property
    def _by(self) -> str:
        names = (factor_name(self.view.design, name) for name in self.first.term[1:])
        return "".join(name.renamed(self.rename) for name in names)

    @property
    def _varying(self) -> bool:
        """Whether the smooth is the coefficient of a number."""
        return len(self.first.term) > 1 and not self.first.level

    @property
    def _scale(self) -> str:
        design, family = self.view.design, self.view.family
        if part := self._label(self.first).part:
            return PART_SCALES[part]
        if family.ratio_name:
            return "log-odds" if family.ratio_name == "odds" else f"log {family.ratio_name}"
        response = factor_name(design, design.response.name).renamed(self.rename)
        return f"predicted {response}" if family.is_linear else "linear predictor"

    @property
    def _axis(self) -> str:
        scale = self._scale.removeprefix("predicted ")
        return (
            f"Change in {scale} per unit of {self._by}" if self._varying else f"Effect on {scale}"
        )


def _axes(smooth: Smooth) -> list[Floats]:
    margins = smooth.basis.margins
    return [np.linspace(own.knots[0], own.knots[-1], STEPS[len(margins)]) for own in margins]


def _call(design: Design, smooth: Smooth) -> Node:
    call = smooth_in(design.formula.factors[smooth.term[0]])
    assert call is not None
    return call


def _sampled(design: Design, smooth: Smooth, piece: Piece) -> Smallest:
    """Some rows' levels of any `by`, and then their values of the smooth's variables."""
    chosen = Smallest(random_keys(piece), np.arange(piece.size)[None], AT_RANDOM).trimmed()
    piece = piece.take(chosen.values[0])
    levels = np.zeros(piece.size)
    if smooth.level:
        levels = design.without_groups().encode(piece).codes(smooth.term[1]).astype(float)
    values = design.evaluator(piece).arguments(_call(design, smooth))
    return Smallest(chosen.keys, np.vstack([levels, *values]), AT_RANDOM)
