"""Copy the pages to build/pages for Zensical, so that one text serves GitHub and the site."""

import inspect
import re
import shutil
from pathlib import Path
from typing import Any

import griffe

import formreg as fr

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "build" / "pages"


def main():
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    shutil.copy(ROOT / "datasets" / "README.md", PAGES / "datasets.md")
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))
    for page in PAGES.rglob("*.md"):
        if (name := page.relative_to(PAGES).as_posix()) not in listed:
            raise SystemExit(f"The nav in mkdocs.yml does not list {name}.")
        text = page.read_text("utf-8").replace("../datasets/README.md", "datasets.md")
        if page.name == "api.md":
            text += "\n" + "\n\n".join(api_sections())
        page.write_text(re.sub(r"(?m)^\|.*", with_plain_bars, text), "utf-8")


def with_plain_bars(row):
    """GitHub needs a backslash before a bar in a table's code, and the site would show it."""
    return re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), row[0])


class AssignedMembers(griffe.Extension):
    """Document a class's `name = guard(Other.method)` or `name = Other.property` as that is."""

    def on_class(self, *, cls, **_):
        for name, member in list(cls.members.items()):
            if name.startswith("_") or member.is_alias or not member.is_attribute:
                continue
            value = member.value
            if isinstance(value, griffe.ExprCall) and value.arguments:
                value = value.arguments[0]
            path = getattr(value, "canonical_path", "")
            if path.startswith(f"{cls.path}.") and not member.docstring:
                member.docstring = griffe.Docstring(f"Another name for `{value}`.", parent=member)
            if not path.startswith(("formreg.results.", "formreg.models.")):
                continue
            found = cls.modules_collection[path]
            if found.is_function:
                method = griffe.Function(name, parameters=found.parameters, returns=found.returns)
                method.docstring = found.docstring
                cls.set_member(name, method)
            elif not member.docstring:
                member.docstring, member.annotation = found.docstring, found.annotation
                member.labels, member.value = set(found.labels), None


def entry(path, **options):
    """An instruction to mkdocstrings."""
    return f"::: {path}\n    options: {options}"


def api_sections():
    public = {name: getattr(fr, name) for name in fr.__all__}
    functions = {name: value for name, value in public.items() if inspect.isfunction(value)}
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    models = {name: value for name, value in functions.items() if ".models." in value.__module__}
    results = {name: value for name, value in classes.items() if issubclass(value, fr.Result)}
    errors = [name for name, value in classes.items() if issubclass(value, Exception)]

    yield "## Models"
    for name, function in models.items():
        if name != function.__name__:
            yield f"### {name}\n\nAnother name for `{function.__name__}`."
            continue
        yield entry(f"formreg.{name}")
        model = inspect.get_annotations(inspect.unwrap(function), eval_str=True)["return"]
        if model is not Any:  # otherwise the formula decides which model it is
            yield entry(f"{model.__module__}.{model.__name__}.fit", heading_level=4)

    yield "## Functions"
    yield from (entry(f"formreg.{name}") for name in functions if name not in models)

    yield "## Results"
    for name, result in sorted(results.items(), key=lambda item: len(item[1].__mro__)):
        # A member is shown once for each line of descent, under the first public class to have it.
        parent = next((base for base in result.__mro__[1:] if base in results.values()), object)
        own = [kind for kind in result.__mro__ if kind not in parent.__mro__]
        members = sorted({key for kind in own for key in vars(kind) if not key.startswith("_")})
        yield entry(f"formreg.{name}", inherited_members=members, members=members or False)
        if parent is not object:
            link = f"[`{parent.__name__}`][formreg.{parent.__name__}]"
            yield f"`{name}` also has the members of {link}."

    yield "## What results return"
    others = [name for name in classes if name not in results and name not in errors]
    yield from (entry(f"formreg.{name}", inherited_members=True) for name in others)

    yield "## formreg.metrics"
    yield from (entry(f"formreg.metrics.{name}") for name in fr.metrics.__all__)

    yield "## formreg.datasets"
    yield from (entry(f"datasets.{name}") for name in fr.datasets.__all__)

    yield "## Errors and warnings"
    yield from (entry(f"formreg.{name}") for name in errors)


if __name__ == "__main__":
    main()
