"""Check a factor's Python code, and turn it into a small tree of row-wise operations.

Nothing runs here, and nothing is ever passed to `eval`.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from formreg.base.errors import FormulaError, suggestion
from formreg.design.bases.transforms import TRANSFORMS
from formreg.design.values import vocabulary as words
from formreg.design.values.advice import (
    ABOUT_RANDOM,
    R_CONSTANTS,
    advice_for,
    constant_advice,
    extra_argument_advice,
    prefix_advice,
    syntax_advice,
)
from formreg.design.values.inspection import why_absent

MOST_DEPTH = 200


@dataclass(frozen=True)
class Node:
    """One operation in an expression. What `name` holds depends on `kind`:

    - "column", "env", "function", "method", "property": the name of that thing.
    - "call": the name of a user's function in `env`.
    - "constant": the value.
    - "operator": the operator's `ast` type.
    - "transform", "C": the text of the call. A transform's learned state is stored under it.
    - "Surv": None. It is a response whose argument is the status, and whose options are the times.
    - "list", "dict", "pick" (as in basis[:, 0]): None.
    """

    kind: str
    name: Any = None
    arguments: tuple[Node, ...] = ()
    options: tuple[tuple[str, Node], ...] = ()

    def walk(self) -> list[Node]:
        """This node and all below it."""
        nodes = [self]
        for child in self.arguments:
            nodes += child.walk()
        for _, child in self.options:
            nodes += child.walk()
        return nodes

    def named(self, *kinds: str) -> tuple[str, ...]:
        """The distinct names of the nodes of these kinds."""
        return tuple(dict.fromkeys(node.name for node in self.walk() if node.kind in kinds))

    @property
    def per_row(self) -> bool:
        return any(node.kind == "column" for node in self.walk())


def read_expression(code: str, columns: Collection[str], env: Mapping[str, Any]) -> Node:
    """Parse a factor's code into a tree. Raise `FormulaError` if it does not work row by row."""
    if code in columns and code.isidentifier():
        return Node("column", code)
    try:
        syntax = ast.parse(code, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise FormulaError(f"This is not a valid expression. {syntax_advice(code)}") from error
    if isinstance(syntax, ast.Tuple):
        raise FormulaError("Join terms with +, not with commas.")
    node = _Reader(columns, env).read(syntax, 0)
    if not node.per_row:
        advice = constant_advice(node.name if node.kind == "constant" else None, columns)
        raise FormulaError(f"This term uses no column of the data. {advice}")
    for inner in node.walk()[1:]:
        if inner.kind == "C" or (inner.kind, inner.name) == ("function", "offset"):
            call = "C" if inner.kind == "C" else inner.name
            raise FormulaError(f"{call}() must be the outermost call of its term.")
    return node


def call_arguments(code: str) -> list[str]:
    """The code of each argument of a call. It is empty if this is no plain call."""
    with suppress(SyntaxError):
        if isinstance(call := ast.parse(code, mode="eval").body, ast.Call):
            return [
                ast.unparse(argument)
                for argument in (*call.args, *(k.value for k in call.keywords))
            ]
    return []


@dataclass(frozen=True)
class _Reader:
    columns: Collection[str]
    env: Mapping[str, Any]

    def read(self, syntax: ast.expr, depth: int) -> Node:
        if depth > MOST_DEPTH:
            raise FormulaError("This expression is nested too deeply. Compute it as a column.")
        match syntax:
            case ast.Constant(value=str() | int() | float() | None as value):
                return Node("constant", value)
            case ast.Name(id=name):
                return self.name(name)
            case ast.Attribute():
                return self.attribute(syntax, depth)
            case ast.Call():
                return self.call(syntax, depth)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return Node("list", None, self.constants(items, depth))
            case ast.Dict(keys=keys, values=values) if all(keys):
                return Node("dict", None, self.constants([*filter(None, keys), *values], depth))
            case ast.Subscript():
                return self.subscript(syntax, depth)
            case ast.BinOp(ast.Constant(value=1), ast.BitOr(), group):
                raise FormulaError(
                    f"This model takes no random effects such as (1 | {ast.unparse(group)}). "
                    f"{ABOUT_RANDOM} For fixed effects, use feols, or write "
                    f"C({ast.unparse(group)})."
                )
            case ast.IfExp():
                raise FormulaError("In place of `a if test else b`, write np.where(test, a, b).")
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.operation(op, [left, right], depth)
            case ast.UnaryOp(op, operand):
                return self.operation(op, [operand], depth)
            case ast.BoolOp() | ast.Compare():
                raise FormulaError("Join conditions with & and |, as in I((x > 0) & (x < 1)).")
        raise FormulaError(f"{ast.unparse(syntax)} is not allowed. {advice_for('')}")

    def name(self, name: str) -> Node:
        if name in self.columns:
            return Node("column", name)
        if name in self.env:
            return Node("env", name)
        if name in words.CONTRASTS or name in words.TYPES:
            return Node("constant", (words.CONTRASTS | words.TYPES)[name])
        raise self.unknown(name)

    def unknown(self, name: str) -> FormulaError:
        if name in R_CONSTANTS:
            return FormulaError(f"Write {R_CONSTANTS[name]} for {name}, as in Python.")
        advice = why_absent(name, self.columns)
        return FormulaError(
            f"{name!r} is not a column of the data.{advice} "
            "A formula reads only `data`; pass functions and constants through env=."
        )

    def operation(self, op: ast.AST, operands: list[ast.expr], depth: int) -> Node:
        if isinstance(op, ast.BitXor):
            if isinstance(operands[0], ast.Compare):
                raise FormulaError("For exactly one of two conditions, write != in place of ^.")
            left, right = map(ast.unparse, operands)
            raise FormulaError(f"^ is not a power in Python. Write I({left}**{right}).")
        if type(op) not in words.OPERATORS:
            raise FormulaError("This operator is not row-wise. Use &, |, ~, == or x.isin([...]).")
        nodes = tuple(self.operand(operand, depth) for operand in operands)
        return Node("operator", type(op), nodes)

    def operand(self, syntax: ast.expr, depth: int) -> Node:
        """Read a value that is combined with the rows elementwise: a column or a scalar."""
        node = self.read(syntax, depth + 1)
        value = self.env[node.name] if node.kind == "env" else ""
        table = node.kind == "function" and node.name in words.TABLES and not node.per_row
        sized = isinstance(value, Sized) and not isinstance(value, str)
        if table or sized or node.kind in ("list", "dict"):
            raise FormulaError(f"{ast.unparse(syntax)} holds many values. Make it a column.")
        return node

    def constants(self, items: list[ast.expr], depth: int) -> tuple[Node, ...]:
        nodes = tuple(self.read(item, depth + 1) for item in items)
        for item, node in zip(items, nodes, strict=True):
            if node.per_row:
                raise FormulaError(f"{ast.unparse(item)} must be a constant here, not a column.")
        return nodes

    def attribute(self, syntax: ast.Attribute, depth: int) -> Node:
        if (path := self.module_path(syntax)) in words.CONSTANTS:
            return Node("constant", words.CONSTANTS[path])
        if path in words.FUNCTIONS:  # as in x.apply(np.log)
            return Node("constant", words.FUNCTIONS[path][0])
        owner, member = _member(syntax)
        if member == "values" and (subject := self.read(owner, depth + 1)).per_row:
            return subject
        if member in words.PROPERTIES:
            return Node("property", member, (self.read(owner, depth + 1),))
        if isinstance(owner, ast.Name) and owner.id not in self.columns and member in self.columns:
            raise FormulaError(prefix_advice(owner.id, member))
        raise self.refusal(ast.unparse(syntax))

    def refusal(self, name: str, called: str = "") -> FormulaError:
        """The error for a function or an attribute that formulas do not allow."""
        root, dot, _ = name.partition(".")
        if (
            dot
            and root in self.env
            and root not in (*self.columns, "np", "numpy", "math", "pd", "patsy")
        ):
            advice = f"Pass it under a plain name, as in env={{'f': {name}}}."
        else:
            advice = advice_for(name)
        nearest = "" if dot else suggestion(name, [*TRANSFORMS, *self.env, "C", "np.log"])
        return FormulaError(f"{name}{called} is not allowed in a formula.{nearest} {advice}")

    def subscript(self, syntax: ast.Subscript, depth: int) -> Node:
        if isinstance(syntax.value, ast.Attribute) and syntax.value.attr == "str":
            return self.characters(syntax.value.value, syntax.slice, depth)
        match syntax.slice:
            case ast.Constant(value=str() as name) if name in self.columns:
                written = name if name.isidentifier() else f"`{name}`"
                raise FormulaError(f"Write {written}, as a formula reads `data`'s columns by name.")
            case ast.Tuple(elts=[ast.Slice(None, None, None), ast.Constant(value=int() as index)]):
                basis = self.read(syntax.value, depth + 1)
                return Node("pick", None, (basis, Node("constant", index)))
        raise FormulaError(f"Indexing is not allowed in a formula. {advice_for('')}")

    def characters(self, text: ast.expr, index: ast.expr, depth: int) -> Node:
        """Read string indexing, such as x.str[0] or x.str[:2]."""
        name, given = "str.get", [index]
        if isinstance(index, ast.Slice):
            ends = (index.lower, index.upper, index.step)
            name, given = "str.slice", [end or ast.Constant(None) for end in ends]
        return Node("method", name, (self.operand(text, depth), *self.constants(given, depth)))

    def module_path(self, syntax: ast.expr) -> str:
        """Return "np.log" for np.log or numpy.log, a plain name as it is, and otherwise ""."""
        match syntax:
            case ast.Name(id=name):
                return name
            case ast.Attribute(ast.Name(id="np" | "numpy" | "math" | "pd" as module), name):
                path = f"{'pd' if module == 'pd' else 'np'}.{name}"
                known = path in words.FUNCTIONS or path in words.CONSTANTS
                return path if known or module not in self.columns else ""
        return ""

    def call(self, syntax: ast.Call, depth: int) -> Node:
        if any(option.arg in (None, "out", "inplace") for option in syntax.keywords):
            raise FormulaError("out=, inplace= and ** are not allowed. Compute a column first.")
        path, given = self.module_path(syntax.func), syntax.args
        if path == "Q":
            return self.quoted(syntax)
        names = [str(option.arg) for option in syntax.keywords]
        values = [option.value for option in syntax.keywords]
        builtin = words.is_builtin(path)
        if path in self.env and (not builtin or words.overrides(path, self.env[path])):
            nodes = [self.read(value, depth + 1) for value in (*given, *values)]
            options = tuple(zip(names, nodes[len(given) :], strict=True))
            return Node("call", path, tuple(nodes[: len(given)]), options)
        if not path and isinstance(syntax.func, ast.Attribute):
            return self.method(syntax, *_member(syntax.func), depth)
        if path == "s":
            raise FormulaError("s() must be a term of its own, as in y ~ s(np.log(x)).")
        if not builtin:
            raise self.refusal(ast.unparse(syntax.func), "()")
        options = tuple(zip(names, self.constants(values, depth), strict=True))
        if path == "C" and (unknown := set(names) - {"contrast", "levels"}):
            raise FormulaError(f"C() has no {min(unknown)}=. {advice_for('relevel')}")
        if path in words.FUNCTIONS:
            return Node("function", path, self.function_arguments(path, syntax, depth), options)
        if path in words.CONTRASTS:
            return Node("function", path, self.constants(given, depth), options)
        count = len(given) if path == "te" else 1
        first = tuple(self.operand(argument, depth) for argument in given[:count])
        if not first or not all(node.per_row for node in first):
            raise FormulaError(f"{path}() needs a column as its first argument.")
        arguments = first + self.constants(given[count:], depth)
        return Node("C" if path == "C" else "transform", ast.unparse(syntax), arguments, options)

    def method(self, syntax: ast.Call, owner: ast.expr, name: str, depth: int) -> Node:
        if name in words.OPERATOR_METHODS and len(syntax.args) == 1 and not syntax.keywords:
            return self.operation(words.OPERATOR_METHODS[name](), [owner, *syntax.args], depth)
        if name not in words.METHODS or not (subject := self.operand(owner, depth)).per_row:
            raise self.refusal(ast.unparse(syntax.func), "()")
        values = [*syntax.args, *(option.value for option in syntax.keywords)]
        if name in words.METHODS_OF_COLUMNS:
            nodes = tuple(self.operand(value, depth) for value in values)
        else:
            nodes = self.constants(values, depth)
        names, count = [str(option.arg) for option in syntax.keywords], len(syntax.args)
        options = tuple(zip(names, nodes[count:], strict=True))
        return Node("method", name, (subject, *nodes[:count]), options)

    def function_arguments(self, path: str, syntax: ast.Call, depth: int) -> tuple[Node, ...]:
        unknown = [option.arg for option in syntax.keywords if option.arg not in words.KEYWORDS]
        if len(syntax.args) > words.FUNCTIONS[path][1] or unknown:
            raise FormulaError(
                f"{path}() has an extra argument here, such as `out`, which is not allowed. "
                + extra_argument_advice(path)
            )
        if path in words.TABLES:
            if path.endswith("array"):  # np.array(x) may also wrap a column
                return tuple(self.read(argument, depth + 1) for argument in syntax.args)
            return self.constants(syntax.args, depth)
        count = 1 if path in words.ONE_COLUMN else len(syntax.args)
        first = tuple(self.operand(argument, depth) for argument in syntax.args[:count])
        return first + self.constants(syntax.args[count:], depth)

    def quoted(self, syntax: ast.Call) -> Node:
        match syntax:
            case ast.Call(args=[ast.Constant(value=str() as name)], keywords=[]):
                if name not in self.columns:
                    raise self.unknown(name)
                return Node("column", name)
        raise FormulaError('Q() takes the name of a column in quotes, as in Q("body mass").')


def _member(syntax: ast.Attribute) -> tuple[ast.expr, str]:
    """Split x.dt.year into x and "dt.year"."""
    owner = syntax.value
    if isinstance(owner, ast.Attribute) and owner.attr in ("dt", "str"):
        return owner.value, f"{owner.attr}.{syntax.attr}"
    return owner, syntax.attr
