"""The term algebra is written afresh here, so it is held against patsy's on generated formulas."""

import random

import patsy
import pytest

import formreg as fr
from formreg.design.language.parsing import parse

COLUMNS = ["y", *"abcde"]


def generated(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*"abcde" * 3, "0", "1", "-1", "-0", "+a", "+1", "- - 1"])
    if rng.random() < 0.12:
        return f"({generated(rng, depth - 1)})**{rng.randint(1, 4)}"
    sides = [generated(rng, depth - 1) for _ in range(2)]
    sides = [f"({side})" if rng.random() < 0.5 else side for side in sides]
    return f" {rng.choice('+++--**::/')} ".join(sides)


def patsys_terms(formula):
    try:
        terms = patsy.ModelDesc.from_formula(formula).rhs_termlist
    except patsy.PatsyError:
        return []
    return [tuple(factor.name() for factor in term.factors) for term in terms]


@pytest.mark.parametrize("seed", range(3))
def test_generated_formulas_give_patsys_terms_in_its_order(seed):
    rng, compared = random.Random(seed), 0
    for _ in range(500):
        formula = f"y ~ {generated(rng, rng.randint(1, 4))}"
        try:
            terms = list(parse(formula, COLUMNS, None).terms)
        except fr.FormulaError as error:
            if "Outside I()" in str(error):  # patsy reads a**2 as a
                continue
            terms = []
        assert terms == patsys_terms(formula), formula
        compared += bool(terms)
    assert compared > 200


@pytest.mark.parametrize(
    "terms", ["a + -1", "a + (0)", "a + (0 + b)", "a - (-1)", "a - 0", "a:+b*c", "0 + a + (b + 1)"]
)
def test_signs_and_intercepts_follow_patsy(terms):
    assert list(parse(f"y ~ {terms}", COLUMNS, None).terms) == patsys_terms(f"y ~ {terms}")


def test_each_dot_stands_for_all_the_other_columns():
    expected = parse("y ~ (a+b+c+d+e) - a + (a+b+c+d+e):b", COLUMNS, None).terms
    assert parse("y ~ . - a + .:b", COLUMNS, None).terms == expected
