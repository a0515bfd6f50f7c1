"""A hint never sends the user to a member that the fit lacks too."""

import re

import pytest
from every_model import quietly
from model_table import CASES, rows

import formreg as fr
from formreg.fitting.hints import HINTS


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_hint_offers_a_member_that_exists(case):
    fit, offered = quietly(case.fit, rows()), set()
    for name in HINTS:
        try:
            quietly(getattr, fit, name)
        except (AttributeError, fr.FormregError) as error:
            offered |= set(re.findall(r"\. Use (\w+)", str(error)))
    members = offered - {"formreg", "statsmodels", *fr.__all__}
    assert members
    assert [name for name in members if not hasattr(fit, name)] == []
