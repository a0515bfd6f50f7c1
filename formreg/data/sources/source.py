"""The interface of a data source, which summarises chunks of columns and merges the results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from formreg.base.errors import DataError, listed, suggestion
from formreg.data.columns.column import Column
from formreg.numerics.rows import Summary


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a source. Its `number` is the same in every pass."""

    number: int
    size: int
    columns: Mapping[str, Column]
    index: Any = None  # the row labels, unless the chunk is a whole frame in memory


class Source(Protocol):
    """A table that can be read any number of times."""

    @property
    def names(self) -> Sequence[str]:
        """The names of its columns, as text. The named levels of its index are among them."""

    @property
    def indexed(self) -> Sequence[str]:
        """The names that are levels of the index, which a formula's dot leaves out."""

    def reduce(
        self, names: Sequence[str], summarise: Callable[[Chunk], Summary], *, in_order: bool = False
    ) -> Summary | None:
        """Summarise each chunk of these columns, and merge the summaries.

        `in_order` says that the summary relies on the rows keeping their order between passes.
        """

    def with_column(self, role: str, values: Any) -> tuple[Source, str]:
        """The source with the column that `values` names or holds, and that column's name."""


def locate(labels: Iterable[Hashable], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted column, refusing one that is absent or repeated."""
    names = [str(label) for label in labels]
    places = {name: place for place, name in enumerate(names)}
    if absent := [name for name in wanted if name not in places]:
        raise DataError(f"The data has no column {listed(absent)}.{suggestion(absent[0], names)}")
    if len(places) < len(names):
        counts = Counter(names)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise DataError(
                f"The data has more than one column named {listed(repeated)}. Rename or drop one."
            )
    return [places[name] for name in wanted]
