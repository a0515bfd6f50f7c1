"""The example and the docs' code run, and the docs' links lead on."""

import re
import runpy
from pathlib import Path

import pytest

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
