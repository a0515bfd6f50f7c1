"""The examples, the docs' code and the docstrings' code give what they show, and links lead on."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import formreg as fr

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# A block of code, and the block of text straight after it, if any, which shows what it prints.
BLOCK = re.compile(r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def each_of(paths):
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: path.relative_to(ROOT).as_posix()
    )


def prose_of(page):
    return re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)


def links_of(page):
    """The file and the anchor, if any, of each link within the repository."""
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    links = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose)
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in links]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_aloud(code, namespace):
    """Run the code, and print formreg's warnings and errors where a reader would see them."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", fr.FormregWarning)
        warnings.showwarning = lambda message, kind, *_: print(f"{kind.__name__}: {message}")
        try:
            exec(code, namespace)
        except fr.FormregError as error:
            print(f"{type(error).__name__}: {error}")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def test_the_example_fits_all_three_models(capsys):
    runpy.run_path(str(ROOT / "examples" / "penguins.py"), run_name="__main__")
    titles = re.findall(r"^(.*) regression: ", capsys.readouterr().out, re.MULTILINE)
    assert titles == ["Linear", "Logistic", "Multinomial logistic"]


@each_of([page for page in PAGES if BLOCK.search(text_of(page))])
def test_the_code_on_a_page_runs_and_prints_what_is_shown(path, capsys):
    text, namespace = text_of(path), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The blank lines make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        code, shown = compile(source, str(path), "exec"), block[2]
        (exec if shown is None else run_aloud)(code, namespace)
        plt.close("all")  # as a notebook does after each cell
        printed = capsys.readouterr().out
        assert shown is None or printed.split() == shown.split(), printed


@each_of([*PAGES, ROOT / "CHANGELOG.md"])
def test_the_links_on_a_page_lead_to_files_and_headings(path):
    links = links_of(path)
    assert [file for file, _ in links if not file.exists()] == []
    assert [(file, at) for file, at in links if at and at not in anchors_of(file)] == []


def test_every_page_and_image_is_linked_from_another_page():
    linked = {file for page in PAGES for file, _ in links_of(page) if file != page}
    assert {*ROOT.glob("docs/**/*.md"), *ROOT.glob("docs/images/*")} - linked == set()


def test_the_first_page_routes_to_every_model():
    functions = [name for name in fr.__all__ if inspect.isfunction(getattr(fr, name))]
    models = {
        name for name in functions if "data" in inspect.signature(getattr(fr, name)).parameters
    }
    routes = [line for line in text_of(ROOT / "docs/index.md").splitlines() if ".md" in line]
    assert {"ols", "did"} <= models
    assert models - set(re.findall(r"`(\w+)`", " ".join(routes))) == set()


def test_docstring_examples_give_what_they_show():
    found = {module.name for module in pkgutil.walk_packages(fr.__path__, "formreg.")}
    names = sorted(found | {"formreg", "formreg.datasets"})
    results = {name: doctest.testmod(importlib.import_module(name)) for name in names}
    assert sum(result.attempted for result in results.values()) > 0
    assert [name for name, result in results.items() if result.failed] == []
