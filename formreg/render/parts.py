"""The headings and the ratios of a model in several parts, such as a zero-inflated one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import groupby

from formreg.render.cells import Row
from formreg.render.dispersion import ALPHA
from formreg.render.labels import PARTS, Label

# Under any family and link, these parts are the logs of the same things.
RATIOS = {"zero": "odds", "hurdle": "odds", "dispersion": "dispersion"}


def has_parts(labels: Iterable[Label]) -> bool:
    """Whether any of these is not the mean's."""
    return any(label.part for label in labels)


def section_of(label: Label) -> str:
    """The part that a row stands under, if its table has parts."""
    return "dispersion" if label == ALPHA else label.part


def by_section(labels: Iterable[Label]) -> list[Label]:
    """Each part's labels together, and otherwise in the same order."""
    labels, order = list(labels), list(PARTS)
    return sorted(labels, key=lambda x: order.index(section_of(x))) if has_parts(labels) else labels


def ratio_of(part: str, of_mean: str | None) -> str | None:
    """What the exponentials of a part's coefficients are ratios of."""
    return RATIOS.get(part, of_mean)


def ratios_text(labels: Iterable[Label], of_mean: str | None) -> str:
    """What the exponentials of these coefficients are, part by part if they have parts."""
    kinds = {part: _kind(ratio_of(part, of_mean)) for part in [x.part for x in labels] or [""]}
    if not any(kinds):
        return kinds[""]
    *others, last = (f"{kind} for the {PARTS[part].lower()}" for part, kind in kinds.items())
    return " and ".join(filter(None, [", ".join(others), last]))


def _kind(ratio: str | None) -> str:
    """The dispersion's ratios are always named beside that word, which need not come twice."""
    if ratio is None:
        return "the exponentials of the coefficients"
    return f"{ratio} ratios".removeprefix("dispersion ")


def heading(part: str, rename: Mapping[str, str] | None = None, ratio: str | None = None) -> str:
    """A part's heading, with the kind of its ratios if it shows those."""
    return (rename or {}).get(PARTS[part], PARTS[part]) + (f" ({_kind(ratio)})" if ratio else "")


def headed(rows: Iterable[tuple[str, Row]], name: Callable[[str], str] = heading) -> list[Row]:
    """The rows, given each with its part, and a heading wherever the part changes."""
    body: list[Row] = []
    for part, run in groupby(rows, key=lambda each: each[0]):
        body += [(name(part),), *(row for _, row in run)]
    return body
