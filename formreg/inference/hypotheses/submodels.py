"""Submodels as subspaces: the directions of the coefficients that dropping terms sets to zero."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.design.language.algebra import Term
from formreg.design.layout import Layout
from formreg.inference.hypotheses.profiles import complement
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.aliasing import Aliasing

MANY_COLUMNS = 200  # from here on, it pays to find a term's axes from the columns that it leaves


@dataclass(frozen=True)
class TermTest:
    """A term, tested in the model that lacks the `absent` terms."""

    term: Term
    absent: tuple[Term, ...]


def tested_axes(
    layout: Layout,
    parameters: Parameters,
    tests: Sequence[TermTest],
    whitened: Callable[[Floats], Floats],
) -> Iterator[tuple[TermTest, Floats, Floats]]:
    """Each test, with the axes that its absent terms set to zero, and those that its own adds.

    Type 1 tests are taken from the last term back, so that each can reuse the one before.
    """
    fixed = partial(dropped_axes, layout, parameters.aliasing, parameters.covariance.root)
    width = len(parameters.aliasing.kept)

    def large(terms: Sequence[Term]) -> bool:
        return sum(len(layout.terms[term]) for term in terms) > max(MANY_COLUMNS, width / 2)

    def free(terms: Sequence[Term]) -> Floats:
        left = _left_free(layout, parameters.aliasing, terms)
        return whitened(np.kron(np.eye(len(parameters.values) // width), left))

    gone: set[Term] = set()
    outer = fixed(())
    for test in tests:
        both = (*test.absent, test.term)
        if set(test.absent) == gone:
            inner = outer
        else:
            inner = complement(free(test.absent)) if large(test.absent) else fixed(test.absent)
        if large(test.absent):
            larger = np.linalg.qr(free(test.absent))[0]
            axes = larger @ complement(larger.T @ free(both))
        elif large(both):
            axes = complement(np.hstack([inner, free(both)]))
        elif parameters.kept.all():
            own = fixed((test.term,))
            axes = _beyond(inner, own, own.shape[1])
        else:  # a term can be estimable with the absent ones, though it is not alone
            own = fixed(both)
            axes = _beyond(inner, own, own.shape[1] - inner.shape[1])
        gone, outer = set(both), np.hstack([inner, axes])
        yield test, inner, axes


def dropped_axes(
    layout: Layout, aliasing: Aliasing, to_params: Floats, terms: Sequence[Term]
) -> Floats:
    """Orthonormal axes, in the coordinates of `to_params`, that dropping the terms sets to zero.

    Only estimable combinations count: an aliased column elsewhere can stand in for the others.
    """
    columns = [column for term in terms for column in layout.terms[term]]
    if not columns:
        return np.zeros((to_params.shape[1], 0))
    normals = to_params.reshape(-1, len(aliasing.kept), to_params.shape[1])[:, columns]
    if not aliasing.kept.all():
        axes, overlaps, _ = np.linalg.svd(aliasing.unit_null()[columns])
        combinations = axes[:, int((overlaps > 1e-10).sum()) :].T * aliasing.magnitude[columns]
        normals = combinations @ normals
    return np.asarray(np.linalg.qr(normals.reshape(-1, to_params.shape[1]).T)[0])


def _beyond(inner: Floats, own: Floats, df: int) -> Floats:
    """The `df` orthonormal axes that `own` adds to `inner`."""
    if not inner.size:
        return own
    for _ in range(2):  # the second round removes the rounding errors of the first
        own = own - inner @ (inner.T @ own)
    return np.asarray(np.linalg.svd(own, full_matrices=False)[0][:, :df])


def _left_free(layout: Layout, aliasing: Aliasing, terms: Sequence[Term]) -> Floats:
    """The directions in which the coefficients can still move once the terms are dropped.

    They are the other columns, and what the aliased ones among those can stand in for.
    """
    dropped = np.zeros(len(aliasing.kept), bool)
    dropped[[column for term in terms for column in layout.terms[term]]] = True
    others = np.arange(len(dropped))[:, None] == np.flatnonzero(aliasing.kept & ~dropped)
    stand_ins = aliasing.unit_null()[:, ~dropped[~aliasing.kept]] * dropped[:, None]
    axes, overlaps, _ = np.linalg.svd(stand_ins, full_matrices=False)
    return np.hstack([others, axes[:, overlaps > 1e-10] / aliasing.magnitude[:, None]])
