"""The table of what each model takes is what the models do, and what the manual prints."""

import inspect
from pathlib import Path

import pytest
from model_table import CASES, rows

import formreg as fr
from formreg.fitting.combinations import (
    COMBINATIONS,
    FEATURES,
    IMPUTED,
    KEYWORDS,
    OTHERS,
    RANDOM,
    refusal,
)

MODELS = sorted({case.model.__name__ for case in CASES})


def test_the_manual_prints_the_table():
    def line(first, cells):
        shown = [cell if cell in ("yes", "no") else f"`{cell}`" for cell in cells]
        return "| " + " | ".join([first, *(cell.replace("|", "\\|") for cell in shown)]) + " |"

    lines = [line(", ".join(f"`{m}`" for m in models), row) for models, row in COMBINATIONS.items()]
    page = (Path(__file__).parents[2] / "docs" / "scope.md").read_text(encoding="utf-8")
    assert line("Model", FEATURES).replace(f"`{IMPUTED}`", IMPUTED) in page
    assert "\n".join([*lines, line("The others", OTHERS)]) in page


@pytest.mark.parametrize("name", MODELS)
def test_a_model_takes_an_option_or_says_what_to_use(name):
    for keyword, feature in KEYWORDS.items():
        takes = keyword in inspect.signature(getattr(fr, name)).parameters
        assert takes == (not refusal(name, feature))
        if not takes:
            with pytest.raises(TypeError, match=f"{name} takes no .*{keyword}="):
                getattr(fr, name)("count ~ x", rows(), **{keyword: "~ 1"})


@pytest.mark.parametrize(
    "case", {case.model: case for case in CASES}.values(), ids=lambda c: c.name
)
def test_a_model_takes_a_random_term_or_says_what_to_use(case):
    name, formula = case.model.__name__, f"{case.response} ~ x + (1 | plant)"
    if not refusal(name, RANDOM):
        assert case.model(formula, rows(), **case.options).formula == formula
        return
    with pytest.raises(fr.FormulaError, match="takes no random effects"):
        case.model(formula, rows(), **case.options)
