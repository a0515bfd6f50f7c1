"""The examples, the docs' code and the docstrings' code all run, and the docs' links lead on."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import formreg as fr

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def each_of(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_example_fits_all_three_models(capsys):
    runpy.run_path(str(ROOT / "examples" / "penguins.py"), run_name="__main__")
    titles = re.findall(r"^(.*) regression: ", capsys.readouterr().out, re.MULTILINE)
    assert titles == ["Linear", "Logistic", "Multinomial logistic"]


@each_of([page for page in PAGES if BLOCK.search(text_of(page))])
def test_the_code_on_a_page_runs(path):
    text, namespace = text_of(path), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The blank lines make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(path), "exec"), namespace)


@each_of(PAGES)
def test_the_links_on_a_page_lead_to_files(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(path), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_docstring_examples_give_what_they_show():
    found = {module.name for module in pkgutil.walk_packages(fr.__path__, "formreg.")}
    names = sorted(found | {"formreg", "formreg.datasets"})
    results = {name: doctest.testmod(importlib.import_module(name)) for name in names}
    assert sum(result.attempted for result in results.values()) > 0
    assert [name for name, result in results.items() if result.failed] == []
