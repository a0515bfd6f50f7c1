"""A fit's estimates as one flat, labelled vector, from which other estimates are made."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import listed
from formreg.covariance.covariance import Covariance
from formreg.inference.estimates import INFERRED, Estimates, Joint
from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.prediction.predictor import Predictor, class_index, labelled

# Gives a p-value and the two 1 − alpha limits.
OwnTest = Callable[[float], tuple[float, float, float]]

NEGLIGIBLE = 1e-5  # a derivative, beside a value's largest
AT_LIMIT = "They depend on a part that is at its limit."


@dataclass(frozen=True)
class Parameters:
    """The coefficients of one output after another, with zeros where they are aliased.

    The last `ancillary` values belong to no column. They are cutpoints, or a dispersion.
    `warnings` are the fit's, which go with every table that is made from these. `own_tests` take
    the place of Wald's for some coefficients, by their places. `at_limit` says that those which
    diverge only leave a simpler model, as an inflation of zero does.
    """

    values: Floats
    terms: tuple[str, ...]
    classes: list[Any] | None
    aliasing: Aliasing
    _covariance: Covariance | None
    ancillary: int = 0
    warnings: tuple[str, ...] = ()
    own_tests: Mapping[int, OwnTest] = field(default_factory=dict)
    at_limit: bool = False

    @classmethod
    def of(cls, predictor: Predictor, covariance: Covariance | None) -> Parameters:
        """The parameters as they were solved for, which is how predictions depend on them."""
        extra = predictor.family.ancillary
        values = np.concatenate([predictor.coefficients.T.ravel(), extra])
        terms = (*predictor.design.layout.names, *["ancillary"] * len(extra))
        aliasing = predictor.aliasing.padded(len(extra))
        return cls(values, terms, predictor.outputs, aliasing, covariance, len(extra))

    def reported(
        self, columns: slice, ancillary: Mapping[str, float], gradient: Floats, undefined: Mask
    ) -> Parameters:
        """Some of the coefficients, and then other parameters, as the users of a model know them.

        `gradient` has a row for each of the others, with its derivatives in these parameters.
        """
        old, covariance, count = self.aliasing, self.covariance, len(ancillary)
        aliasing = Aliasing(old.kept[columns], old.null[columns], old.magnitude[columns])
        null = np.vstack([aliasing.null, gradient @ old.null])
        root = np.vstack([covariance.root[columns], gradient @ covariance.root])
        undefined = np.r_[covariance.undefined[columns], undefined]
        return Parameters(
            np.r_[self.values[columns], list(ancillary.values())],
            (*self.terms[columns], *ancillary),
            None,
            replace(aliasing.padded(count), null=null),
            replace(covariance, root=root, undefined=undefined),
            count,
            self.warnings,
        )

    def without(self, terms: Collection[str]) -> Parameters:
        """The other parameters of a model with one output."""
        flags = np.array([term not in terms for term in self.terms])
        old, covariance = self.aliasing, self.covariance
        # What involves only the hidden columns says nothing of the others.
        null = old.null[flags][:, (np.abs(old.unit_null()[flags]) > 1e-7).any(axis=0)]
        return replace(
            self,
            values=self.values[flags],
            terms=tuple(compress(self.terms, flags)),
            aliasing=Aliasing(old.kept[flags], null, old.magnitude[flags]),
            _covariance=replace(
                covariance, root=covariance.root[flags], undefined=covariance.undefined[flags]
            ),
        )

    @property
    def covariance(self) -> Covariance:
        """The covariance, which only a result that has one may ask for."""
        assert self._covariance is not None
        return self._covariance

    @property
    def has_covariance(self) -> bool:
        return self._covariance is not None

    @property
    def kept(self) -> Mask:
        return np.resize(self.aliasing.kept, len(self.values))

    @property
    def diverging(self) -> Mask:
        """The coefficients that separation leaves without a finite estimate."""
        return self.kept & (self._covariance.undefined if self._covariance else False)

    @property
    def separated(self) -> bool:
        """Whether some coefficients diverge, and leave no simpler model."""
        return bool(self.diverging.any()) and not self.at_limit

    @property
    def estimates(self) -> Floats:
        """The values, with NaN where they are aliased."""
        return np.where(self.kept, self.values, np.nan)

    def index(self) -> pd.Index:
        """The terms, under their classes if there are several sets of coefficients."""
        if self.classes is None:
            return pd.Index(self.terms)
        levels = [class_index(self.classes), self.terms]
        return pd.MultiIndex.from_product(levels, names=["class", "term"])

    def names(self, form: str = "{}:{}") -> list[str]:
        """Each coefficient's name, with its class written in this form."""
        if self.classes is None:
            return list(self.terms)
        return [form.format(*pair) for pair in self.index()]

    def named(self, flags: Mask) -> str:
        """The flagged coefficients, for a message."""
        return listed(compress(self.names(), flags))

    def shaped(self, values: Floats) -> Any:
        """A value for each coefficient, in the shape of `params`."""
        # Each table gets a view of the index, so that naming one's index names no other's.
        rows = values.reshape(len(self.classes or [0]), -1)
        return labelled(rows, self._terms.view(), self.classes)

    @cached_property
    def _terms(self) -> pd.Index:
        return pd.Index(self.terms)

    @cached_property
    def each(self) -> Estimates:
        """The parameters themselves."""
        labels = self.index().to_frame(index=False).rename(columns={0: "term"})
        joint = Joint(np.empty((len(labels), 0)), None)
        if covariance := self._covariance:
            unmeasured = np.equal.outer(range(len(labels)), np.flatnonzero(covariance.undefined))
            joint = Joint(covariance.root, covariance, unmeasured=unmeasured * 1.0)
        return Estimates(labels, self.estimates, joint, warnings=self.warnings)

    def combinations(self, labels: pd.DataFrame, matrix: Floats, null: Floats) -> Estimates:
        """The rows of a hypothesis, in the model without the aliased columns."""
        joint = Joint(matrix @ self.covariance.root, self.covariance)
        return Estimates(labels, matrix @ self.values, joint, null=null, warnings=self.warnings)

    def joint(self, gradients: Floats) -> Joint:
        """How functions of the parameters vary, by the delta method."""
        by_class = gradients.reshape(-1, len(self.aliasing.kept))
        overlaps = by_class / self.aliasing.magnitude @ self.aliasing.unit_null()
        aliased = overlaps * ~self.aliasing.estimable(by_class)[:, None]
        aliased = aliased.reshape(len(gradients), aliased.size // (len(gradients) or 1))
        roots = gradients @ self.covariance.root if self._covariance else gradients[:, :0]
        joint = Joint(roots, self._covariance, aliased, separated=self.separated)
        if not (self.at_limit and self.diverging.any()):
            return joint
        loads, largest = gradients[:, self.diverging], np.abs(gradients).max(1, keepdims=True)
        unmeasured = np.where(np.abs(loads) > NEGLIGIBLE * largest, loads, 0)
        return replace(joint, unmeasured=unmeasured, cause=AT_LIMIT)

    def tidy(self, alpha: float, exponentiate: bool = False) -> pd.DataFrame:
        table = self.each.tidy(alpha)
        for at, test in self.own_tests.items():
            table.loc[at, list(INFERRED[1:])] = (np.nan, *test(alpha))
        if exponentiate:
            rows = table.index[: len(table) - self.ancillary]
            columns = ["estimate", "conf_low", "conf_high"]
            with np.errstate(over="ignore"):
                table.loc[rows, columns] = np.exp(table.loc[rows, columns])
        return table

    def estimable(self, matrix: Floats) -> Mask:
        """Whether each row of combinations is estimable in every class."""
        by_class = matrix.reshape(-1, len(self.aliasing.kept))
        return np.asarray(self.aliasing.estimable(by_class).reshape(len(matrix), -1).all(axis=1))
