"""Refuse factors that are what they are only because of how the data was saved or read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formreg.data.gaps import check_merged
from formreg.data.sample import Sample, Tally
from formreg.data.sources.cluster import DaskSource
from formreg.design.groups import Groups
from formreg.design.language.formula import Formula
from formreg.design.values import inspection
from formreg.design.values.factors import Categorical, Factor, SeenLabels


def check_keys(formula: Formula, sample: Sample, labels: Mapping[str, SeenLabels]) -> None:
    """Refuse a factor that would be a number if the same files were read from their path."""
    if isinstance(source := sample.source, DaskSource):
        for node in (formula.factors[name] for name in labels):
            if node.kind == "column" and source.could_be_key(node.name):
                raise inspection.key_error(node.name)


def check_first_rows(
    formula: Formula,
    sample: Sample,
    tally: Tally,
    factors: Mapping[str, Factor],
    groups: tuple[Groups, ...],
) -> None:
    """Refuse a factor or a grouping that labels only the first row of each group."""
    labels: dict[str, Any] = {n: f.levels for n, f in factors.items() if isinstance(f, Categorical)}
    labels |= {n: own for g in groups for n, own in zip(g.term.labels, g.labels, strict=True)}
    for name, own in labels.items():
        if len(columns := formula.factors[name].named("column")) == 1:
            check_merged(sample, tally, columns[0], own)
