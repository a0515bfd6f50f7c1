"""One chain of equations, which draws each variable in turn from all the others."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from formreg.base.errors import DataError, counted
from formreg.imputation.chained.draws import Logistic, Regression, donors_for
from formreg.imputation.chained.intercepts import Intercepts, subject_means
from formreg.imputation.chained.sheets import Sheet
from formreg.imputation.chained.variables import Variable
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.threads import check_wanted

EXACT = 1e-4  # the share of a variable's variance that is left when others determine it
LEAST_DF = 2


class Chain:
    """`donors` has, for each variable and unit, the unit whose observed value it now holds.

    In the first round, a variable predicts only once it has been filled. So where subjects only
    drop out, that round is already a draw from the right distribution.
    """

    def __init__(self, sheet: Sheet, random: Generator) -> None:
        self._sheet, self._random, variables = sheet, random, sheet.variables
        self.donors = [np.arange(len(own.values)) for own in variables]
        size = len(variables[0].values if sheet.subjects is None else sheet.subjects)
        self._x = np.ones((len(sheet.owners), size))
        self._usable = sheet.owners < 0
        self._fits: dict[int, Logistic] = {}
        for place, own in enumerate(variables):
            self._store(place, slice(None))
            self._usable[sheet.owners == place] = not len(own.gaps)

    def rounds(self, count: int) -> Iterator[None]:
        """Go round the variables, from the most complete, and pause after each round."""
        variables = self._sheet.variables
        shares = [len(own.gaps) / len(own.values) for own in variables]
        order = [int(place) for place in np.argsort(shares, kind="stable") if shares[place]]
        for number in range(count):
            for place in order:
                check_wanted()
                self._update(place, first=not number)
            yield

    def _update(self, place: int, first: bool) -> None:
        own = self._sheet.variables[place]
        if not len(own.coded):  # it has only one value
            self.donors[place][own.gaps] = own.seen[0]
            return
        x = self._predictors(place)
        seen, gaps, y = x.take(own.seen, 1), x.take(own.gaps, 1), own.coded.take(own.seen, 1)
        if first:
            # What others determine, as parts do their total, would hold them at their first draw.
            fit = Regression.of(seen, y)
            exact = fit.df >= LEAST_DF and (fit.residuals**2).sum() < EXACT * (y**2).sum()
            self._usable[self._sheet.owners == place] = not exact
        donors = (
            self._labels(place, seen, y, gaps) if own.levels else self._numbers(own, seen, y, gaps)
        )
        self.donors[place][own.gaps] = own.seen[donors]
        self._store(place, own.gaps)

    def _store(self, place: int, units: Ints | slice) -> None:
        own, donors = self._sheet.variables[place], self.donors[place]
        start = int(np.searchsorted(self._sheet.owners, place))
        columns = self._x[start : start + len(own.coded)]
        if self._sheet.is_of_subjects(own):
            columns[:] = own.coded[:, donors[own.units]]
        else:
            columns[:, units] = own.coded[:, donors[units]]

    def _predictors(self, place: int) -> Floats:
        """With subjects, their means of the other variables are predictors too."""
        sheet = self._sheet
        x = self._x[self._usable & sheet.predictors[place]]
        if sheet.subjects is None:
            return x
        means = subject_means(x, sheet.subjects, sheet.subjects.max() + 1)
        if sheet.is_of_subjects(sheet.variables[place]):
            return means
        means = means[:, sheet.subjects]
        return np.vstack([x, means[(np.abs(means - x) > 1e-9).any(axis=1)]])

    def _subjects(self, own: Variable) -> Ints | None:
        """Each unit's subject, if a subject has several."""
        return None if self._sheet.is_of_subjects(own) else self._sheet.subjects

    def _numbers(self, own: Variable, seen: Floats, y: Floats, gaps: Floats) -> Ints:
        """Predictive mean matching: the donors have the estimates, and the gaps a draw of them."""
        fit, random = Regression.of(seen, y[0]), self._random
        if fit.df < LEAST_DF:
            raise DataError(
                f"{own.title} has {counted(len(own.seen), 'observed value')}, which is too few to "
                "impute it from the other columns. Name fewer in columns=."
            )
        if (subjects := self._subjects(own)) is None:
            wanted, usual = fit.drawn(random) @ gaps, fit.coefficients @ gaps
            return donors_for(y[0], y[0] - fit.residuals, wanted, random, usual)
        intercepts = Intercepts.of(fit.residuals[None], subjects[own.seen], subjects.max() + 1)
        fit = intercepts.regression(seen, y[0])
        variance = float(fit.residuals @ fit.residuals / max(fit.df, 1))

        def means(coefficients: Floats, x: Floats, units: Ints) -> Floats:
            effects = intercepts.drawn(y[0] - coefficients @ seen, variance, random)
            return np.asarray(coefficients @ x + effects[subjects[units]])

        wanted = means(fit.drawn(random), gaps, own.gaps)
        return donors_for(y[0], means(fit.coefficients, seen, own.seen), wanted, random)

    def _labels(self, place: int, seen: Floats, y: Floats, gaps: Floats) -> Ints:
        """A donor for each gap, which has the level that a logistic model draws."""
        own = self._sheet.variables[place]
        if (subjects := self._subjects(own)) is not None:
            residuals = Regression.of(seen, y).residuals
            intercepts = Intercepts.of(residuals, subjects[own.seen], subjects.max() + 1)
            of_seen, of_gaps = intercepts.of_others(residuals, subjects[own.gaps])
            size = of_seen.std() or 1.0
            seen, gaps = np.vstack([seen, of_seen / size]), np.vstack([gaps, of_gaps / size])
        codes = own.values[own.seen].astype(np.intp)
        fit = self._fits[place] = Logistic.of(seen, codes, own.levels, self._fits.get(place))
        examples = np.zeros(own.levels, np.intp)
        examples[codes] = np.arange(len(codes))
        return examples[fit.drawn(gaps, self._random)]
