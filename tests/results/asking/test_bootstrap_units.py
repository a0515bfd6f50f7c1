"""The bootstrap draws the units that the fit takes to be independent."""

import numpy as np
import pandas as pd
import pytest
from inference_cases import close

import formreg as fr

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"unit": np.arange(30).repeat(6), "t": np.tile(np.arange(6), 30)})
DATA = DATA.assign(x=RANDOM.normal(size=180), arm=RANDOM.choice(["a", "b"], 180))
DATA = DATA.assign(stratum=DATA["unit"] // 2, psu=DATA["unit"] % 2, w=RANDOM.uniform(1, 2, 180))
DATA["y"] = DATA["x"] + RANDOM.normal(size=30)[DATA["unit"]] + RANDOM.normal(size=180)
DATA["count"] = RANDOM.poisson(np.exp(2 + 0.1 * DATA["x"] + RANDOM.normal(0, 0.5, 30).repeat(6)))
SURVEY = {"cov_type": "survey", "groups": "psu", "cov_kwds": {"strata": "stratum"}}
GROUPED = {
    "feols": lambda: fr.feols("y ~ x + arm | unit + t", DATA).fit(),
    "feglm": lambda: fr.feglm("count ~ x + arm | unit", DATA, "poisson").fit(),
    "mixedlm": lambda: fr.mixedlm("y ~ x + arm + (1 | unit)", DATA).fit(),
    "mixedglm": lambda: fr.mixedglm("count ~ x + arm + (1 | unit)", DATA, "poisson").fit(),
}


def rows_of_each_unit(refit):
    """How many different numbers of copies the rows of a unit have, at most."""
    copies = refit.resid.index.value_counts().reindex(DATA.index, fill_value=0)
    return copies.groupby(DATA["unit"]).nunique().max()


@pytest.mark.parametrize("name", GROUPED)
def test_absorbed_and_random_groups_are_drawn_whole(name):
    assert (GROUPED[name]().bootstrap(rows_of_each_unit, 3).draws == 1).all()


def test_panels_are_drawn_whole():
    fit = fr.ols("y ~ x", DATA).fit(cov_type="HAC", cov_kwds={"panel": "unit", "time": "t"})
    assert (fit.bootstrap(rows_of_each_unit, 3).draws == 1).all()


def test_a_few_long_absorbed_levels_leave_the_rows_to_be_drawn():
    absorbed, dummies = fr.feols("y ~ x | t", DATA).fit(), fr.ols("y ~ x + C(t)", DATA).fit()
    close(absorbed.bootstrap(reps=3).draws["x"], dummies.bootstrap(reps=3).draws["x"])


@pytest.mark.parametrize("name", GROUPED)
def test_marginal_statistics_are_those_of_a_fit_to_the_resample(name):
    def statistics(fit):
        tables = [fit.marginal_effects(), fit.marginal_predictions("arm", at={"x": 1})]
        tables.append(fit.marginal_means("arm").tidy())
        return np.r_[*(table["estimate"] for table in tables), fit.predict().mean()]

    fit = GROUPED[name]()
    units = np.sort(np.random.default_rng(0).integers(30, size=30))
    parts = [DATA[DATA["unit"] == unit].assign(unit=new) for new, unit in enumerate(units)]
    family = ["poisson"] * name.endswith("glm")
    peer = getattr(fr, name)(fit.formula, pd.concat(parts, ignore_index=True), *family).fit()
    close(fit.bootstrap(statistics, 2).draws.loc[0], statistics(peer), 1e-5)


def test_rows_of_the_fitted_groups_are_predicted_only_where_rows_are_independent():
    assert GROUPED["feols"]().bootstrap(lambda f: f.predict(DATA[:2]), 3).bse.gt(0).all()
    fit = GROUPED["mixedlm"]()
    with pytest.raises(fr.FormregError, match=r"predict\(data, random=False\)"):
        fit.bootstrap(lambda f: f.predict(DATA[:2]), 3)
    assert fit.bootstrap(lambda f: f.predict(DATA[:2], random=False), 3).bse.gt(0).all()


@pytest.mark.filterwarnings("ignore:The fit is singular")
def test_nested_random_terms_are_drawn_by_the_outermost():
    fit = fr.mixedlm("y ~ x + (1 | unit) + (1 | stratum)", DATA).fit()
    found = fit.bootstrap(lambda refit: {name: len(own) for name, own in refit.ranef().items()}, 2)
    assert found.draws.to_numpy().tolist() == [[30, 15]] * 2


@pytest.mark.parametrize(
    "design",
    [
        SURVEY,
        {"cov_type": "survey", "cov_kwds": {"strata": "unit"}},
        SURVEY | {"cov_kwds": None, "groups": "unit"},
    ],
)
@pytest.mark.parametrize("subset", [None, DATA["unit"] % 6 > 0])
def test_a_survey_has_the_errors_of_its_design(design, subset):
    fit = fr.ols("y ~ 1", DATA, weights="w", subset=subset).fit(**design)
    found = fit.bootstrap(reps=1500)
    close(found.bse, fit.bse, 0.06)
    close(fit.bootstrap(lambda refit: refit.params, 3).draws, found.draws[:3])
    close(found.conf_int(method="bca"), found.conf_int(method="percentile"), 0, fit.bse.iloc[0] / 2)


def test_groups_that_are_named_stay_within_their_strata():
    fit = fr.ols("y ~ x", DATA, weights="w").fit(**SURVEY)
    close(fit.bootstrap(reps=4, groups="psu").draws, fit.bootstrap(reps=4).draws)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cov_type": "cluster", "groups": ["unit", "t"]}, "clusters cross"),
        ({"cov_type": "driscoll-kraay", "cov_kwds": {"time": "t"}}, "over time"),
    ],
)
def test_a_fit_with_no_independent_units_is_refused(options, cause):
    with pytest.raises(fr.DataError, match=cause):
        fr.ols("y ~ x", DATA).fit(**options).bootstrap()
