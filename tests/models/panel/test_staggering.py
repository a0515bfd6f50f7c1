"""The remark on a treatment that starts at different times."""

import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf

import formreg as fr

GUNS = fr.datasets.load("guns")
FIRST = GUNS["year"].where(GUNS["law"] == 1).groupby(GUNS["state"]).transform("min")


def remarks(fit):
    return [note for note in fit.summary().notes if "use did" in note]


@pytest.mark.parametrize(
    ("formula", "controls", "weights"),
    [
        ("murder ~ law | state + year", "1", None),
        ("murder ~ income + C(law) | year + state", "income", "population"),
    ],
)
def test_the_weights_are_the_treatments_residuals(formula, controls, weights):
    data = GUNS.sample(frac=0.9, random_state=0)
    w = data[weights] if weights else 1.0
    own = (smf.wls(f"law ~ {controls} + state + C(year)", data, weights=w).fit().resid * w)[
        data["law"] == 1
    ]
    fit = fr.feols(formula, data, weights=weights).fit()
    [text], total = remarks(fit), own[own < 0].sum() / own.sum()
    assert f"in {len(own)} treated cells" in text
    assert f"{(own < 0).mean():.0%} are negative, and those sum to {total:.2g}." in text
    assert remarks(pickle.loads(pickle.dumps(fit))) == [text]


def test_several_rows_of_a_cell_have_one_weight():
    twice = GUNS.loc[GUNS.index.repeat(2)]
    fits = (fr.feols("murder ~ law | state + year", data).fit() for data in (GUNS, twice))
    once, again = map(remarks, fits)
    assert once == again != []


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        (
            "murder ~ law | state + year",
            GUNS[FIRST.isna() | (FIRST == 1990)].sample(frac=0.7, random_state=0),
        ),
        ("murder ~ law | state + year", GUNS.assign(law=GUNS["law"] * (GUNS["year"] != 1995))),
        ("murder ~ law | state", GUNS),
        ("murder ~ I(law * income) | state + year", GUNS),
        (
            "murder ~ i(since, ref=-1) | state + year",
            GUNS.assign(since=np.clip(GUNS["year"] - FIRST, -2, 2).fillna(-1)),
        ),
    ],
    ids=["one start", "reverses", "one factor", "a dose", "event study"],
)
def test_other_fits_have_no_remark(formula, data):
    assert remarks(fr.feols(formula, data).fit()) == []
