"""What every result of a treatment's effect offers."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from formreg.base.errors import UnavailableError, notes_once
from formreg.base.replacing import write_atomically
from formreg.causal.found import FOUND, Found, estimates_of
from formreg.covariance.covariance import Covariance
from formreg.fitting.hints import no_attribute
from formreg.inference.estimates import Estimates
from formreg.render import numbers, page
from formreg.render.cells import Sheet
from formreg.render.labels import Label, Part
from formreg.render.phrases import Phrase, named
from formreg.render.plots.canvas import Plot
from formreg.render.summary import Description, readable_coefficients, summarise
from formreg.render.tables.frames import table as as_table
from formreg.render.tables.table import Summary, published
from formreg.results.remarks import errors_text
from formreg.results.result import Result
from formreg.results.saving import READERS, restore
from formreg.results.showing.description import row_facts
from formreg.results.showing.recipe import calls
from formreg.several.foreign import describe_foreign
from formreg.storage.files import stamped, write_document


class Reported(NamedTuple):
    """What a report shows beside the effect, and by its cause what it cannot show."""

    tables: dict[str, Sheet]
    plots: list[Plot]
    left_out: dict[str, list[str]]


@dataclass(frozen=True, repr=False, eq=False)
class EffectResult:
    """An estimated effect, from one fit or pooled over imputations. It never changes."""

    _each: Sequence[Found]

    _title: ClassVar[str]
    _assumes: ClassVar[str]

    def __init_subclass__(cls) -> None:
        READERS[cls.__name__] = cls._read

    @property
    def formula(self) -> str:
        """The formula of the outcome, as it was given."""
        return self._each[0].formulas[0]

    @property
    def nobs(self) -> int:
        """The number of rows that were used."""
        return round(self._each[0].record.tally.observations)

    @property
    def params(self) -> pd.Series:
        """The effect, under the name of its estimand."""
        return self._named(self._effect.values)

    @property
    def bse(self) -> pd.Series:
        """Its standard error."""
        return self._named(self._effect.errors)

    @property
    def tvalues(self) -> pd.Series:
        """The effect over its standard error."""
        return self._named(self._effect.statistics)

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-value, from z, or from t where the clusters are few."""
        return self._named(self._effect.p_values)

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind the effect's test."""
        return self._covariance.kind

    @property
    def fits(self) -> list[Self]:
        """The fit to each imputation, or just this one."""
        return [type(self)([own]) for own in self._each]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The 1 − alpha interval, in the columns 0 and 1."""
        return pd.DataFrame(self._effect.limits(alpha).T, self.params.index)

    def cov_params(self) -> pd.DataFrame:
        """The variance of the effect, as a frame."""
        return pd.DataFrame(np.diag(self.bse**2), self.params.index, self.params.index)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row, with the effect's test and its 1 − alpha interval."""
        return with_method(self._effect, self._effect.tidy(alpha))

    def glance(self) -> pd.DataFrame:
        """One row, with the counts that the summary gives."""
        counts = {name.lower().replace(" ", "_"): count for name, count in self._counts.items()}
        return pd.DataFrame([{"nobs": self.nobs, **counts}])

    def summary(self, alpha: float = 0.05) -> Summary:
        """The facts of the fit, the effect with its 1 − alpha interval, and any warnings."""
        return summarise(self._description(alpha))

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one self-contained web page, with the effect, what it assumes, and its checks.

        `path` ends in .html. Only an earlier report is replaced.
        """
        page.check_path(path)
        page.check_extra()
        model, first, parts = self._description(0.05), self._each[0], self._reported()
        finished = page.Page(
            title or f"Effect of {model.facts['Treatment']} on {model.response}",
            model,
            model.warnings,
            parts.left_out,
            {"Effect": Sheet(self._assumes, (readable_coefficients(model),), ()), **parts.tables},
            tuple(parts.plots),
            calls(first.formulas, first.record, {}),
            dict(first.record.versions),
        )
        write_atomically(path, page.as_html(finished).encode(), page.KIND)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the estimates as JSON, without any row of data. `formreg.load` reads it back."""
        write_document(self._document(), path)

    def _reported(self) -> Reported:
        raise NotImplementedError

    @property
    def _counts(self) -> dict[str, float]:
        """Any that differ between the imputations are averaged."""
        means = pd.DataFrame([dict(own.counts) for own in self._each]).mean()
        counts = {str(name): int(mean) if mean % 1 == 0 else mean for name, mean in means.items()}
        if self._each[0].record.fit_options.get("groups"):
            counts["Clusters"] = self._each[0].values["effect"].covariance.clusters[0]
        return counts | ({"Imputations": len(self._each)} if len(self._each) > 1 else {})

    def _description(self, alpha: float) -> Description:
        first, covariance, name = self._each[0], self._covariance, self.params.index[0]
        facts = {**first.facts, **row_facts(record := first.record)}
        facts |= {key: numbers.count(round(n)) for key, n in self._counts.items() if n}
        treatment, equals, level = facts["Treatment"].partition(" = ")
        facts["Treatment"] = Phrase("{}{}", named(treatment), equals + level)
        groups = record.fit_options.get("groups") or record.options.get("unit")
        facts["Covariance"] = errors_text(
            covariance, replace(record, fit_options={"groups": groups})
        )
        return Description(
            title=self._title,
            formula=" ".join(self.formula.split()),
            facts=facts,
            statistics={},
            tidy=self._effect.tidy(alpha),
            labels=(Label(name, name, (Part(name, name, (name,)),)),),
            classes=(),
            response_columns=tuple(first.tables["response"]["columns"]),
            alpha=alpha,
            statistic="z" if covariance.df is None else "t",
            ratio=None,
            warnings=self._effect.warnings,
            remarks=tuple(filter(None, [self._effect.joint.cause])),
            methods=tuple(filter(None, [covariance.method])),
        )

    def __repr__(self) -> str:
        return f"<formreg {self._each[0].record.model} result: {self.formula}, {self.nobs:,} rows>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name[0] != "_" and hasattr(Result, name):
                raise UnavailableError(
                    f"{name} needs a regression, and this is an effect with no coefficients."
                )
            raise no_attribute(f"{type(self).__name__!r} object", name)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._document(), {})

    def _estimates(self, name: str) -> Estimates:
        warnings = tuple(note.text for note in notes_once([own.notes for own in self._each]))
        return replace(estimates_of(self._each, name), warnings=warnings)

    @property
    def _effect(self) -> Estimates:
        return self._estimates("effect")

    @property
    def _covariance(self) -> Covariance:
        covariance = self._effect.joint.covariance
        assert covariance is not None
        return covariance

    def _named(self, values: Any) -> pd.Series:
        return pd.Series(values, list(self._each[0].values["effect"].labels["term"]))

    def _document(self) -> dict[str, Any]:
        return stamped({"result": type(self).__name__, "fits": list(map(FOUND.write, self._each))})

    @classmethod
    def _read(cls, document: dict[str, Any], _: Mapping[str, Any]) -> Self:
        result = cls([FOUND.read(own) for own in document["fits"]])
        result.summary()  # a damaged file fails here, and not at its first use
        return result


@describe_foreign.register(EffectResult)
def _beside_other_fits(fit: EffectResult, alpha: float, *_: Any) -> Description:
    return fit._description(alpha)


def sheet_of(reading: str, frame: pd.DataFrame) -> Sheet:
    """A table for a report, which has the fit's warnings once, at its top."""
    frame = frame.drop(columns=["statistic", "fmi"], errors="ignore")
    frame.attrs.pop("warnings", None)
    return published(as_table(frame, reading))


def with_method(found: Estimates, table: pd.DataFrame) -> pd.DataFrame:
    """The table, with notes on any correction and on any errors that are missing."""
    covariance = found.joint.covariance
    assert covariance is not None
    if notes := tuple(filter(None, [covariance.method, found.joint.cause])):
        table.attrs["notes"] = notes
    return table
