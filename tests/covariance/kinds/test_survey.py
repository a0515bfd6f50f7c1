import numpy as np
import pytest
from covariance_cases import FIRMS, MODELS, WITHOUT_LEVERAGE, R, close
from sources import as_dask, cut

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")

PEOPLE = fr.datasets.load("nhanes").assign(
    black=lambda d: d["race"] == "black",
    # This leaves out one whole stratum, and all groups but one of some others.
    some=lambda d: d["black"] & (d["stratum"] != 80) & ((d["stratum"] > 78) | (d["psu"] == 1)),
)
WHOLE = {"groups": "psu", "strata": "stratum"}
DESIGNS = {
    "whole": (WHOLE, None),
    "linear": (WHOLE, None),
    "subset": (WHOLE, "some"),
    "strata": ({"strata": "stratum"}, None),
    "strata_subset": ({"strata": "stratum"}, "black"),
    "groups": ({"groups": "stratum"}, None),
    "weights": ({}, None),
}


def surveyed(data, design=WHOLE, subset=None, model=fr.logit):
    made = model("high_cholesterol ~ age + sex", data, weights="weight", subset=subset)
    return made.fit(cov_type="survey", cov_kwds=design)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("name", DESIGNS)
def test_errors_and_tests_equal_svyglm(name, chunked):
    data = (lambda: iter(cut(PEOPLE))) if chunked else PEOPLE
    fit = surveyed(data, *DESIGNS[name], fr.ols if name == "linear" else fr.logit)
    expected = R["survey"][name]
    close(fit.bse, expected["errors"])
    close(fit.pvalues, expected["p"])
    assert fit.t_test("Intercept").df_denom == expected["df"]
    close(fit.anova().loc["age", ["F", "PR(>F)"]], expected["age"][::2])


def test_a_subset_keeps_the_design_on_dask():
    close(surveyed(as_dask(cut(PEOPLE)), subset="some").bse, R["survey"]["subset"]["errors"])


@pytest.mark.parametrize("name", WITHOUT_LEVERAGE)
def test_one_stratum_is_clustering(name):
    for groups, clusters in (("firm", "firm"), (None, FIRMS.index)):
        fit = MODELS[name](FIRMS).fit(cov_type="survey", groups=groups)
        close(fit.cov_params(), fit.get_robustcov_results("CR1", groups=clusters).cov_params())


def test_a_stratum_with_one_group_is_named():
    with pytest.raises(fr.DataError, match=r"one group in the stratum 76, 77, 78.*subset="):
        surveyed(PEOPLE[PEOPLE["some"]])


def test_a_fitted_row_needs_its_stratum():
    with pytest.raises(fr.DataError, match="`strata` is missing in 1 fitted row"):
        surveyed(PEOPLE, {"groups": "psu", "strata": PEOPLE["stratum"].iloc[1:]})


def test_too_few_groups_leave_no_degrees_of_freedom():
    with pytest.warns(fr.DataWarning, match="too few groups"):
        fit = surveyed(PEOPLE, subset=PEOPLE["stratum"] < 79)
    assert np.isfinite(fit.bse).all() and fit.pvalues.isna().all()
    assert "survey (8 groups, 4 strata)" in str(fit.summary())
