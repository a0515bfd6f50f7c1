"""Find one date that a column of labels spells in two ways."""

from __future__ import annotations

import re
import string
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any

from formreg.base.errors import DataError, listed

MOST_DATES, FEW = 100_000, 50
MONTHS = "january february march april may june july august september october november december"
_NUMBERS = {name[:n]: at for at, name in enumerate(MONTHS.split(), 1) for n in (3, 4, None)}
_SHAPES = str.maketrans(string.digits + string.ascii_letters, "0" * 10 + "a" * 52)
_FIELD = r"(?:0{1,4}(?:aa)?|a{3,9})"
_DATE_SHAPE = re.compile(rf" *(?:0{{8}}|{_FIELD}(?:[-/., ]+{_FIELD}){{1,2}})(?:[ a]00?:00.*)? *")
_ORDERS = [re.compile(rf"\n{month}(?:1[3-9]|[23]\d)\D") for month in ("", r"\d\d?\D")]
_CLOCK = re.compile(r"[ t](\d\d?):(\d\d)(?::00(?:\.0+)?)?(.*)")

Moment = tuple[int, int, int, str]  # the year, the month, the day or else 0, and the time


def respelt_dates(name: str, labels: Sequence[Any]) -> list[str]:
    """Refuse labels that are surely the same date, and word a warning for those that may be."""
    if not any(_DATE_SHAPE.fullmatch(_shape(str(v))) for v in labels[:: len(labels) // FEW + 1]):
        return []
    spelt = [str(label) for label in labels[:MOST_DATES] if isinstance(label, str | date)]
    if not _could_repeat(spelt):
        return []
    texts = [text for text in dict.fromkeys(spelt) if _DATE_SHAPE.fullmatch(_shape(text))]
    orders = [{text: _moment(text, first) for text in texts} for first in (True, False)]
    # A label such as 14/01/2023 shows the order of the others, unless both orders occur.
    read = [{t: own[t] or orders[0][t] or orders[1][t] for t in texts} for own in orders]
    likely = [at for at in (0, 1) if read[at] == orders[at]] or [0, 1]
    twins = [_twins(read[at]) for at in likely]
    if not (found := twins[0] or twins[-1]):
        return []
    dayfirst = not likely[0 if twins[0] else -1]
    text = (
        f"the same date in several ways: {listed(found)}. To join them, convert the column with "
        f".map(lambda v: pd.to_datetime(str(v), format='mixed'"
        f"{', dayfirst=not str(v)[:4].isdigit()' * dayfirst}))."
    )
    # With no year in full and no month by name, they could be codes such as 1.2.10.
    if all(twins) and any(re.search(r"\d{4}|[A-Za-z]{3}", label) for label in found):
        raise DataError(f"{name} spells {text}")
    return [f"{name} may spell {text}"]


def _shape(text: str) -> str:
    return text.translate(_SHAPES)


def _could_repeat(texts: list[str]) -> bool:
    """A quick look, since dates of one shape and in one order cannot."""
    text = "\n".join(["", *texts])
    shapes = {s for s in set(_shape(text).split("\n")) if _DATE_SHAPE.fullmatch(s)}
    if len(shapes) > 1 and not re.search(r"\D0\d", text):  # no day or month is padded
        shapes = {re.sub(r"\b00\b", "0", shape) for shape in shapes}
    return len(shapes) > 1 or all(order.search(text) for order in _ORDERS)


def _twins(moments: dict[str, Moment | None]) -> list[str]:
    spellings = defaultdict(list)
    for text, moment in moments.items():
        spellings[moment].append(text)
    return [t for moment, texts in spellings.items() if moment and len(texts) > 1 for t in texts]


def _moment(text: str, dayfirst: bool) -> Moment | None:
    """What a label means, or None if it is no date in this order."""
    text, clock = text.lower().strip(), ""
    if time := _CLOCK.search(text):
        text, clock = text[: time.start()], f"{int(time[1])}:{time[2]}{time[3]}"
    fields = re.findall(r"\d+|[a-z]{3,}", text)
    if len(text) == 8 and text.isdigit():
        fields = [text[:4], text[4:6], text[6:]]
    if len(fields) < 2:
        return None
    if len(fields[0]) == 4 and fields[0].isdigit():
        year, month, *day = fields
    else:
        *day, month, year = fields
        if day and month.isdigit() and not (dayfirst and day[0].isdigit()):
            day, month = [month], day[0]
    # Two numbers alone are a month only with a whole year, and 2020.1 is not 2020.01.
    if not day and month.isdigit() and (len(year) != 4 or "." in text):
        return None
    try:
        number = _NUMBERS.get(month) or int(month)
        century = 0 if len(year) != 2 else 2000 if int(year) < 69 else 1900  # as in strptime
        found = date(century + int(year), number, int(day[0]) if day else 1)
    except ValueError:
        return None
    moment = (found.year, found.month, found.day * len(day), "" if clock == "0:00" else clock)
    return moment if 1800 <= found.year <= 2200 else None
