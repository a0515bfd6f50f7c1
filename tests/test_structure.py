"""The rules of the tree that import-linter cannot hold."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1] / "formreg"
MODULES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for path in ROOT.rglob("*.py")
}
MOST_FILES = 15
# Those of named tuples, Dask, python-docx and statsmodels, which have no public name.
FOREIGN = {"_replace", "_asdict", "_fields", "_make", "_meta", "_tr", "_tc", "_results"}


def test_a_folder_fits_on_a_screen():
    sizes = Counter(path.parent for path in MODULES if path.name != "__init__.py")
    assert {folder: size for folder, size in sizes.items() if size > MOST_FILES} == {}


def test_no_free_function_takes_self():
    found = [
        f"{path}: {node.name}"
        for path, tree in MODULES.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and "self" in [arg.arg for arg in node.args.args]
    ]
    assert found == []


def defined_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            yield getattr(node, "attr", getattr(node, "id", ""))


def test_no_module_reads_the_private_attributes_of_another():
    found = []
    for path, tree in MODULES.items():
        own = {*defined_in(tree), *FOREIGN}
        for node in ast.walk(tree):
            private = isinstance(node, ast.Attribute) and node.attr[0] == "_" != node.attr[1]
            if private and node.attr not in own:
                inherited = ast.unparse(node.value) in ("self", "cls", "super()")
                found += [] if inherited else [f"{path}:{node.lineno} {node.attr}"]
    assert found == []
