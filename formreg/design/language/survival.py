"""Read `Surv()` and `strata()`, as R's survival package writes them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from formreg.base.errors import FormulaError
from formreg.design.language.algebra import Term
from formreg.design.language.parts import GroupTerm
from formreg.design.values.expressions import Node

USAGE = 'Write Surv(time, event), Surv(start, stop, event) or Surv(low, high, type="interval2").'
ROLES = {  # of the arguments, by the type and their number
    ("right", 1): ("stop",),
    ("right", 2): ("stop", "status"),
    ("counting", 3): ("start", "stop", "status"),
    ("interval2", 2): ("low", "high"),
}


def surv_node(code: str, read: Callable[[str], Node]) -> Node:
    """The response. It evaluates to the status, and its options are the times."""
    call = ast.parse(code, mode="eval").body
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise FormulaError(USAGE)
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    given = [*call.args, *(named.pop(name) for name in ("time", "time2", "event") if name in named)]
    kind = getattr(named.pop("type", None), "value", "counting" if len(given) == 3 else "right")
    if named or not isinstance(kind, str) or (kind, len(given)) not in ROLES:
        raise FormulaError(USAGE)
    nodes = dict(zip(ROLES[kind, len(given)], map(read, map(ast.unparse, given)), strict=True))
    if not all(node.per_row for role, node in nodes.items() if role != "start"):
        raise FormulaError(f"The times and the event must come from columns. {USAGE}")
    # With no status, an event is seen wherever the first and the last time are the same.
    ends = (next(iter(nodes.values())), next(reversed(nodes.values())))
    status = nodes.pop("status", Node("operator", ast.Eq, ends))
    return Node("Surv", None, (status,), tuple(nodes.items()))


def is_stratum(term: Term) -> bool:
    """Whether a term is of `strata()` alone, and so has baselines in the place of coefficients."""
    return bool(term) and all(name.startswith("strata(") for name in term)


def with_strata_apart(terms: Sequence[Term]) -> tuple[list[Term], GroupTerm | None]:
    """The other terms, and the strata. One that interacts stays too, since it shapes codings."""
    others = [term for term in terms if not is_stratum(term)]
    labels = tuple(dict.fromkeys(name for term in terms if is_stratum(term) for name in term))
    kept = [t for t in terms if not is_stratum(t) or any(set(t) <= set(other) for other in others)]
    name = ", ".join(label.removeprefix("strata(")[:-1] for label in labels)
    return kept, GroupTerm(name, labels) if labels else None
