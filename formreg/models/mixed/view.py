"""How a mixed model is averaged, cross-validated and set beside other fits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from formreg.base.errors import Note
from formreg.data.sample import Sample
from formreg.fitting.model import Origin, own_threads, relearned
from formreg.inference.effects.postestimation import Postestimation
from formreg.models.mixed.fitting import Mixed
from formreg.models.mixed.new_groups import for_new_groups
from formreg.models.mixed.population import Population, RandomEffects
from formreg.prediction.predictor import Predictor
from formreg.render import numbers
from formreg.results.asking.refits import is_separated
from formreg.results.labels import column_labels, group_name
from formreg.results.view import View
from formreg.validation.held_out import Candidate


class MixedView(View[Mixed]):
    """Its predictions, effects and means leave out the effects of the fitted groups."""

    @property
    def refits(self) -> bool:
        return False

    @property
    def stopped_short(self) -> bool:
        return not self.details.converged and not is_separated(self.fit)

    @property
    def variance_parameters(self) -> int:
        return sum(len(own) * (len(own) + 1) // 2 for own in self.details.covariances)

    @property
    def residual_variance(self) -> float | None:
        """That of a normal response, or of a latent one, if it has just one."""
        family = self.family
        if family.estimates_scale:
            return self.covariance.scale
        return family.values.get("dispersion") if family.name == "gaussian" else None

    def postestimation(self, purpose: str, random: str = "zero") -> Postestimation:
        fitted = super().postestimation(purpose, random)
        fitted = replace(fitted, predictor=self.predictor.without_groups())
        if random == "zero" or self.family.is_linear:  # and then the effects cancel
            return fitted
        parts = (self.design, self.details.covariances, self.details.variance_root)
        return Population(**vars(fitted), random=RandomEffects.of(*parts))

    def candidate(self, purpose: str) -> Candidate:
        refit = partial(_for_new_groups, self.source(purpose))
        return replace(super().candidate(purpose), refit=refit)

    def variance_rows(self, rename: Mapping[str, str]) -> list[dict[str, str | float]]:
        sections = (_deviations, _correlations, _residual, _group_counts)
        return [dict(section(self, rename)) for section in sections]


def _for_new_groups(origin: Origin, sample: Sample) -> tuple[Predictor, tuple[Note, ...]]:
    """A training set's fit, to predict groups that it lacks. Their effects add to the noise."""
    rows = relearned(origin.spec, sample)
    with own_threads(rows):
        fit = origin.estimator(rows)
        family = for_new_groups(fit, rows)
    return replace(fit.predictor.without_groups(), family=family), fit.estimate_notes


def _random_terms(
    view: View[Mixed], rename: Mapping[str, str]
) -> Iterator[tuple[str, list[str], Any]]:
    """For each random term, the names of its groups and of its effects, and their covariance.

    The name of the groups says which part they enter.
    """
    design = view.design
    for groups, covariance in zip(design.groups, view.details.covariances, strict=True):
        labels = column_labels(replace(design, layout=groups.layout, factors=groups.factors))
        name = labels[0].in_part(group_name(design, groups, rename), rename)
        yield name, [label.short(rename) for label in labels], covariance


def _deviations(view: View[Mixed], rename: Mapping[str, str]) -> Iterator[tuple[str, str | float]]:
    for group, effects, covariance in _random_terms(view, rename):
        for effect, variance in zip(effects, np.diag(covariance), strict=True):
            yield f"SD of {effect}: {group}", float(np.sqrt(variance))


def _correlations(
    view: View[Mixed], rename: Mapping[str, str]
) -> Iterator[tuple[str, str | float]]:
    for group, effects, covariance in _random_terms(view, rename):
        for i, j in combinations(range(len(effects)), 2):
            if size := np.sqrt(covariance[i, i] * covariance[j, j]):
                heading = f"Correlation of {effects[i]} and {effects[j]}: {group}"
                yield heading, float(covariance[i, j] / size)


def _residual(view: MixedView, _: Mapping[str, str]) -> Iterator[tuple[str, str | float]]:
    # A variance that is one of the family's own parameters is shown with those.
    if view.residual_variance is not None and view.family.estimates_scale:
        yield "Residual SD", float(np.sqrt(view.residual_variance))


def _group_counts(
    view: View[Mixed], rename: Mapping[str, str]
) -> Iterator[tuple[str, str | float]]:
    design = view.design
    for groups in design.groups:
        yield f"Groups: {group_name(design, groups, rename)}", numbers.count(groups.size)
