"""Run the solvers' passes over the rows of a design."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from formreg.base import progress
from formreg.data.lockstep import in_lockstep
from formreg.data.sample import Piece, Sample, Tally
from formreg.design.design import Design, Encoded
from formreg.design.language.algebra import PartTerm
from formreg.design.layout import lay_out_parts
from formreg.numerics.arrays import Floats, scrambled
from formreg.numerics.merging import merge
from formreg.numerics.rows import Batch, Coding, Summary
from formreg.numerics.threads import in_threads

MOST_CACHED_CELLS = 4_000_000  # the blocks of a design up to this size are cached between passes
THINNING = 16  # a subsample has at most one row in this many
LEAST_THINNED, MOST_THINNED = 4000, 250_000

Tagger = Callable[[Piece], Any]


@dataclass(frozen=True)
class DesignRows:
    """Runs passes over a sample.

    For data in memory it caches the evaluated factors, which are large, so do not keep it long.
    """

    design: Design
    sample: Sample
    tally: Tally
    _encoded: list[Encoded] = field(default_factory=list, init=False)
    _kept: dict[bool, list[Batch]] = field(default_factory=dict, init=False)

    @property
    def coding(self) -> Coding:
        return self.design.coding

    @property
    def size(self) -> int:
        return self.tally.rows

    @property
    def weight(self) -> float:
        return self.tally.weight

    @property
    def in_memory(self) -> bool:
        return self.sample.in_memory

    def fresh(self) -> DesignRows:
        """The same rows with empty caches."""
        return replace(self)

    def intercept_only(self) -> DesignRows:
        """The same rows in the null model, which keeps the response, the offsets and the parts."""
        others = ([PartTerm(part.name, ())] for part in self.design.formula.parts)
        layout = lay_out_parts([[()], *others], {}, 1)
        return replace(
            self,
            design=replace(self.design, factors={}, layout=layout, groups=(), instruments=None),
        )

    def encoded(self, purpose: str) -> Encoded:
        """Encode all rows at once. If the data is read in chunks, the error names `purpose`."""
        if not self._encoded:
            self._encoded.append(self.design.encode(self.sample.piece(purpose), with_response=True))
        return self._encoded[0]

    def reduce(
        self,
        summarise: Callable[[Batch], Summary],
        *,
        shifted: bool = False,
        tag: Tagger | None = None,
    ) -> Summary:
        """Summarise each batch, and merge the summaries.

        `tag` computes extra values from a piece, as an array whose last axis is the rows. Each
        batch gets its slice of that array.
        """
        if not self.sample.in_memory:
            return self.sample.reduce(partial(_reduce_piece, self.design, summarise, shifted, tag))
        progress.begin_pass()
        encoded = self.encoded("")
        if tag or self.size * self.design.layout.dense_width > MOST_CACHED_CELLS:
            return reduce_blocks(encoded, summarise, shifted, tag, counting=True)
        if shifted not in self._kept:
            self._kept[shifted] = reduce_blocks(encoded, lambda batch: [batch], shifted)
        progress.advance(self.size)
        return reduce(merge, in_threads(summarise, self._kept[shifted]))

    def together(self, *jobs: Callable[[DesignRows], Any]) -> list[Any]:
        """What each job gives for these rows. On data read in chunks, they share their passes."""
        if self.in_memory:
            return [job(self) for job in jobs]

        def run(job: Callable[[DesignRows], Any], sample: Sample) -> Any:
            return job(replace(self, sample=sample))

        return list(in_lockstep(self.sample, [partial(run, job) for job in jobs]))

    def thinned(self, most: int = MOST_THINNED) -> DesignRows | None:
        """A small subsample, or None if the data is read in chunks or has too few rows.

        It takes one row from each run of consecutive rows, because the data may be sorted.
        """
        count = min(self.size // THINNING, most)
        if not self.sample.in_memory or count < max(LEAST_THINNED, 20 * self.coding.width):
            return None
        stride = self.size // count
        jitter = scrambled(np.arange(count), 0) % np.uint64(stride)
        chosen = np.arange(count) * stride + jitter.astype(np.intp)
        piece = self.sample.piece("").take(chosen)
        weight = float(count if piece.weights is None else piece.weights.sum())
        rows = DesignRows(self.design, self.sample, self.tally._replace(rows=count, weight=weight))
        rows._encoded.append(self.design.encode(piece, with_response=True))
        return rows


def reduce_blocks(
    encoded: Encoded,
    summarise: Callable[[Batch], Summary],
    shifted: bool = False,
    tag: Tagger | None = None,
    *,
    counting: bool = False,
) -> Summary:
    """Summarise each block of one piece, and merge. With `counting`, report the progress."""
    tags = tag(encoded.piece) if tag else None

    def of_block(rows: slice) -> tuple[int, Summary]:
        batch = encoded.batch(rows, shifted, tags)
        return batch.x.rows, summarise(batch)

    total: Any = None
    for rows, summary in in_threads(of_block, encoded.cuts()):
        total = merge(total, summary)
        progress.advance(rows * counting)
    return total  # type: ignore[no-any-return]


def per_row(
    encoded: Encoded, compute: Callable[[Batch], Floats], most: int | None = None
) -> Floats:
    """Run `compute` on each block of at most `most` rows, and concatenate on the last axis."""
    parts = list(in_threads(lambda rows: compute(encoded.batch(rows)), encoded.cuts(most)))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def _reduce_piece(
    design: Design,
    summarise: Callable[[Batch], Summary],
    shifted: bool,
    tag: Tagger | None,
    piece: Piece,
) -> Summary:
    return reduce_blocks(design.encode(piece, with_response=True), summarise, shifted, tag)
