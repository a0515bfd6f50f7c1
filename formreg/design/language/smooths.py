"""Read `s()`, as R's mgcv writes it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence

from formreg.base.errors import FormulaError
from formreg.design.language.algebra import Term
from formreg.design.values.expressions import Node

USAGE = 'Write s(x), s(x, k=20), s(x, by=g), s(x, z) or s(x, bs="cc", bounds=(low, high)).'
OPTIONS = ("k", "bs", "bounds")


def smooth_node(code: str, read: Callable[[str], Node]) -> tuple[Node, str | None]:
    """The smooth's transform, and the code of its `by`."""
    try:
        call = ast.parse(code, mode="eval").body
    except SyntaxError:
        raise FormulaError(USAGE) from None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise FormulaError(f"s() must be a term of its own. {USAGE}")
    named = {str(keyword.arg): ast.unparse(keyword.value) for keyword in call.keywords}
    by = named.pop("by", "None")
    if unknown := set(named) - set(OPTIONS):
        raise FormulaError(f"s() has no {min(unknown)}=. The data choose how smooth it is. {USAGE}")
    if named.get("bs") == "'re'":
        raise FormulaError("For random effects, write (1 | g) in a mixed model.")
    if not 1 <= len(call.args) <= 2 or any(isinstance(a, ast.Constant) for a in call.args):
        raise FormulaError(f"s() takes one or two variables, and then options by name. {USAGE}")
    arguments = tuple(read(ast.unparse(argument)) for argument in call.args)
    if len(arguments) == 2 and arguments[0] == arguments[1]:
        raise FormulaError("The two variables of s() must differ.")
    # Options are read as those of any other transform are.
    written = ", ".join([ast.unparse(call.args[0]), *map("=".join, named.items())])
    options = read(f"cr({written})").options if named else ()
    call.keywords = [keyword for keyword in call.keywords if keyword.arg != "by"]
    node = Node("transform", ast.unparse(call), arguments, options)
    if len(arguments) == 2:  # the means of the products are known only once the knots are
        node = Node("transform", f"center({node.name})", (node,))
    return node, None if by == "None" else by


def same_code(first: str, second: str) -> bool:
    """Whether two expressions differ only in their spaces and their kind of quotes."""
    one, other = ("".join(code.replace('"', "'").split()) for code in (first, second))
    return one == other


def smooth_in(node: Node) -> Node | None:
    """The call of `s()` that a factor is, if it is one."""
    if node.kind != "transform":
        return None
    inner = node.arguments[0] if node.name.startswith("center(s(") else node
    return inner if inner.kind == "transform" and inner.name.startswith("s(") else None


def plain_products(nodes: Sequence[Node]) -> list[str]:
    """A warning for each te(x, z) of bare columns, which is a surface only in mgcv."""
    return [
        f"{node.name} is only the product of its columns. For a smooth surface, write s(x, z)."
        for node in dict.fromkeys(own for own in nodes if own.kind == "transform")
        if node.name.startswith("te(") and all(own.kind == "column" for own in node.arguments)
    ]


def variables_of(term: Term, factors: Mapping[str, Node]) -> tuple[Node, ...]:
    """Those of a smooth, and then any `by`. Other terms have none."""
    call = smooth_in(factors[term[0]]) if term else None
    return (*call.arguments, *(factors[by] for by in term[1:])) if call else ()


def simplest_first(terms: Sequence[Term], factors: Mapping[str, Node]) -> list[Term]:
    """The terms, with each smooth before those that have its variables and more.

    The first keeps the straight line that they share, so the others are what they add to it.
    """
    ordered: list[Term] = []
    for term in terms:
        own = set(variables_of(term, factors))
        earlier = enumerate(ordered if own else ())
        wider = (at for at, other in earlier if own < set(variables_of(other, factors)))
        ordered.insert(next(wider, len(ordered)), term)
    return ordered


def with_main_effects(
    terms: Sequence[Term], smooths: Mapping[str, Term]
) -> tuple[list[Term], tuple[Term, ...]]:
    """The terms with each `by` that they lack, and those. `smooths` has each one's own term.

    A smooth is centred, so without that term every level would be forced to the same mean.
    """
    for term in terms:
        if crossed := [name for name in term if smooths.get(name, term) != term]:
            raise FormulaError(
                f"{crossed[0]} cannot be crossed with : or *. For a curve in each level, write "
                "s(x, by=g), and for a surface s(x, z)."
            )
    wanted = dict.fromkeys(term[1:] for term in terms if term and term[0] in smooths)
    implied = tuple(term for term in wanted if term and term not in terms)
    return [*terms, *implied], implied
