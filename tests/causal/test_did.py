"""`did` against R's did and fixest on real panels, and against means that are written out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import formreg as fr

ANSWERS = json.loads(Path(__file__).with_name("did_answers.json").read_bytes())
ROLES = {"unit": "state", "time": "year", "treated": "law"}


def panel(name):
    """As did_answers.R makes it."""
    data = fr.datasets.load("guns" if name in ("guns", "gaps") else "castle")
    data["y"] = np.log(data["violent" if "violent" in data else "homicide"])
    data["size"] = np.sqrt(data.groupby("state")["population"].transform("mean"))
    data["region"] = (pd.factorize(data["state"], sort=True)[0] + 1) % 17
    if name == "gaps":
        data = data[data["year"].isin([1980, 1984, 1985, 1988, 1992, 1997])]
    first = data["year"].where(data["law"] == 1).groupby(data["state"]).transform("min")
    data = data.assign(first=first)[first != data["year"].min()]
    return data.dropna() if name == "all_treated" else data


CASTLE = panel("castle")


def fit(data=CASTLE, formula="y ~ 1", fitting=None, **options):
    return fr.did(formula, data, **ROLES | options).fit(**fitting or {})


def case_name(case):
    keys = ("data", "covariates", "method", "controls", "weights", "groups")
    return "-".join(filter(None, map(case.get, keys)))


@pytest.mark.filterwarnings("ignore:Some cells have no controls,")
@pytest.mark.parametrize("case", ANSWERS["cases"], ids=case_name)
def test_cells_summaries_and_errors_are_those_of_r(case):
    data = panel(case["data"]).sample(frac=1, random_state=0)
    fitting = {"method": case["method"], "groups": case["groups"], "cov_type": "CR1"}
    options = {key: case[key] for key in ("controls", "weights")}
    found = fit(data, f"y ~ {case['covariates']}", fitting, **options)
    assert_allclose([found.params["ATT"], found.bse["ATT"]], case["att"], 1e-6)
    for name in ("cells", "event_study", "by_cohort", "by_time"):
        ours, theirs = getattr(found, name)().tidy(), pd.DataFrame(case[name]).astype(float)
        ours, theirs = (t[t["estimate"].fillna(0) != 0] for t in (ours, theirs))
        if name == "event_study":  # R averages a base period's zero with other cohorts' leads
            bases = found.cells().tidy().query("estimate == 0").eval("time - cohort")
            ours, theirs = (t[~t.iloc[:, 0].isin(bases)] for t in (ours, theirs))
        keys = theirs.shape[1] - 2
        assert_allclose(ours.iloc[:, : keys + 1], theirs.iloc[:, : keys + 1], 1e-7, 1e-7)
        given = ours["std_error"].notna().to_numpy()  # R gives an error to a single state too
        assert given.sum() > len(given) / 4
        assert_allclose(ours["std_error"][given], theirs["std_error"][given], 1e-6)


@pytest.mark.parametrize("name", ANSWERS["sunab"])
def test_the_event_study_is_sun_and_abrahams(name):
    ours = fit(panel(name), controls="never").event_study().tidy().set_index("event_time")
    theirs = {int(key.split("::")[1]): value for key, value in ANSWERS["sunab"][name].items()}
    assert ours["estimate"].drop(-1).to_dict() == pytest.approx(theirs, abs=1e-8)


@pytest.mark.parametrize("controls", ["not_yet", "never"])
def test_an_unbalanced_cell_uses_the_units_seen_in_both_periods(controls):
    lost = np.random.default_rng(0).random(len(CASTLE)) < 0.08
    lost &= CASTLE["first"].isna() | (CASTLE["first"] == 2007)
    data = CASTLE.assign(y=CASTLE["y"].mask(lost))
    with pytest.warns(fr.DataWarning, match="missing values|effects leave out"):
        found = fit(data, controls=controls, fitting={"cov_type": "CR1"})
    wide = data.pivot(index="state", columns="year", values="y")
    first = data.groupby("state")["first"].min().fillna(np.inf)
    cells = found.cells().tidy().query("time != cohort - 1")
    for cell in cells.itertuples():
        change = wide[cell.time] - wide[cell.cohort - 1]
        later = first > (max(cell.time, cell.cohort) if controls == "not_yet" else 9999)
        sides = [change[first == cell.cohort].dropna(), change[later].dropna()]
        error = np.sqrt(sum(side.var(ddof=0) / len(side) for side in sides))
        expected = [sides[0].mean() - sides[1].mean(), error if len(sides[0]) > 1 else np.nan]
        assert_allclose([cell.estimate, cell.std_error], expected, 1e-10)
    after = cells.query("time >= cohort")
    sizes = [wide[start - 1][first == start].count() for start in after["cohort"]]
    assert_allclose(found.params, np.average(after["estimate"], weights=sizes))
    absent = data[data["y"].notna() | (data["year"] == data["first"])]
    with pytest.warns(fr.DataWarning, match="missing values|effects leave out"):
        assert_allclose(fit(absent, controls=controls).params, found.params)


def test_with_few_treated_units_a_cell_has_the_error_of_welchs_test():
    data = CASTLE[CASTLE["first"].isna() | (CASTLE["first"] == 2008)]
    change = data.pivot(index="state", columns="year", values="y").diff(axis=1)[2008]
    treated = data.groupby("state")["law"].max() == 1
    cell = fit(data).cells().tidy().set_index("time").loc[2008]
    assert cell["statistic"] == pytest.approx(
        stats.ttest_ind(change[treated], change[~treated], equal_var=False).statistic
    )
    few, many = treated.sum(), (~treated).sum()
    df = (1 / few + 1 / many) ** 2 / sum(1 / (n**2 * (n - 1)) for n in (few, many))
    assert cell["df"] == pytest.approx(df)


def test_what_rests_on_one_unit_has_no_test_and_says_so():
    table = fit().by_cohort().tidy()
    assert table["cohort"][table["p_value"].isna()].tolist() == [2006, 2010]
    assert "rests on one treated" in str(fr.table(table))
    alone = fit(CASTLE[CASTLE["first"].isna() | (CASTLE["first"] == 2006)])
    assert np.isfinite(alone.params["ATT"])
    assert alone.tidy().iloc[0, 2:].isna().all()
    assert "not estimable" in str(alone.summary())
    with pytest.raises(fr.DataError, match="no leads to test"):
        alone.pretrend_test()


def one_cohort(units=600, periods=5):
    random = np.random.default_rng(1)
    state, year = np.divmod(np.arange(units * periods), periods)
    law = (state % 2 == 1) & (year >= periods - 2)
    return pd.DataFrame(
        {"state": state, "year": year, "law": law, "y": random.normal(size=len(law))}
    )


def test_the_test_of_the_leads_is_that_of_a_regression_with_one_cohort():
    data = one_cohort()
    terms = {f"lag{t}": (data["state"] % 2) * (data["year"] == t) for t in (0, 1, 3, 4)}
    model = smf.ols(f"y ~ C(year) + I(state % 2) + {' + '.join(terms)}", data.assign(**terms))
    clusters = {"groups": data["state"], "use_correction": False}
    theirs = model.fit(cov_type="cluster", cov_kwds=clusters).wald_test("lag0, lag1", scalar=True)
    ours = fit(data, fitting={"cov_type": "CR1"}).pretrend_test()
    assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue])


def test_the_band_holds_correlated_normals_at_once():
    table = fit(one_cohort(4000)).event_study().tidy(0.1).dropna()
    critical = ((table["simultaneous_high"] - table["estimate"]) / table["std_error"]).to_numpy()
    normals = stats.multivariate_normal(cov=(np.eye(4) + 1) / 2, seed=0)  # they share the base
    assert normals.cdf(critical, lower_limit=-critical) == pytest.approx(0.9, abs=0.007)


def test_a_band_allows_for_few_units_even_where_single_tests_need_not():
    data = one_cohort(50, 3)
    default, plain = (
        fit(data, fitting={"cov_type": kind}).by_cohort().tidy() for kind in (None, "CR1")
    )
    assert_frame_equal(default.loc[:, :"conf_high"], plain.loc[:, :"conf_high"])
    wide = data.pivot(index="state", columns="year", values="y")
    change = wide[[1, 2]].mean(axis=1) - wide[0]
    exact = stats.ttest_ind(change[1::2], change[::2]).confidence_interval()
    assert_allclose(default[["simultaneous_low", "simultaneous_high"]], [exact])


def test_more_leads_than_treated_units_have_no_joint_test():
    found = fit(CASTLE[CASTLE["first"].isna() | (CASTLE["first"] == 2008)])
    with pytest.warns(fr.DataWarning, match="Too few clusters"):
        assert np.isnan(found.pretrend_test().pvalue)


MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov"]
CLOCKS = {
    "dates": pd.to_datetime(CASTLE["year"].astype(str), format="%Y"),
    "periods": pd.to_datetime(CASTLE["year"].astype(str), format="%Y").dt.to_period("Y"),
    "ordered": pd.Categorical.from_codes(CASTLE["year"] - 2000, MONTHS, ordered=True),
    "tenths": CASTLE["year"] / 10,
}


@pytest.mark.parametrize("kind", CLOCKS)
def test_periods_of_any_kind_give_the_same_effects_in_the_same_order(kind, tmp_path):
    fit(CASTLE.assign(year=CLOCKS[kind])).save(tmp_path / "fit.json")
    found, plain = fr.load(tmp_path / "fit.json"), fit()
    for name in ("cells", "event_study", "by_cohort", "by_time"):
        ours, theirs = (getattr(own, name)().tidy().loc[:, "estimate":] for own in (found, plain))
        assert_frame_equal(ours, theirs)


def test_units_treated_from_the_start_are_dropped_and_counted():
    with pytest.warns(fr.DataWarning, match="Dropped 4 units in which law is 1 from the start"):
        found = fit(fr.datasets.load("guns"), "np.log(violent) ~ 1")
    assert_allclose(found.params, ANSWERS["cases"][0]["att"][0])
    counts = found.glance().loc[0, ["nobs", "units", "treated_from_the_start"]]
    assert counts.tolist() == [47 * 23, 47, 4]


def test_treated_units_with_no_base_period_are_counted():
    lost = CASTLE["state"] == CASTLE["state"][CASTLE["first"] == 2007].iloc[0]
    with pytest.warns(fr.DataWarning, match="leave out 1 treated unit with no complete row"):
        found = fit(CASTLE[~lost | (CASTLE["year"] != 2006)])
    assert_allclose(found.params, fit(CASTLE[~lost]).params)


def test_cells_with_no_controls_are_named_and_have_no_estimate():
    with pytest.warns(
        fr.DataWarning, match="no controls.*cohort 2006 in 2010; cohort 2007 in 2010"
    ):
        cells = fit(panel("all_treated")).cells().tidy()
    assert cells.query("time == 2010")["estimate"].isna().all()


@pytest.mark.parametrize("method", ["doubly_robust", "regression", "ipw"])
def test_a_cohort_unlike_any_control_is_named(method):
    data = CASTLE.assign(odd=CASTLE["first"] == 2008)
    with pytest.warns(fr.DataWarning, match="covariates are like those.*cohort 2008"):
        found = fit(data, "y ~ odd", {"method": method}, controls="never")
    assert_allclose(found.params, fit(data[~data["odd"]], controls="never").params, 1e-5)


def test_roles_may_be_values_and_the_frame_is_unchanged():
    data = CASTLE.copy()
    found = fit(data, **{role: data[name] for role, name in ROLES.items()})
    assert_frame_equal(found.tidy(), fit().tidy())
    assert_frame_equal(data, CASTLE)
    assert "<" not in str(found.summary())
    early = CASTLE[CASTLE["year"] < 2010]
    assert_frame_equal(fit(subset=CASTLE["year"] < 2010).tidy(), fit(early).tidy())


REFUSED = {
    "reverses, from 1 back to 0": {
        "data": CASTLE.assign(law=CASTLE["law"] * (CASTLE["year"] < 2010))
    },
    "law is missing": {"data": CASTLE.assign(law=CASTLE["law"].where(CASTLE["first"].notna()))},
    "must be 0 or 1": {"data": CASTLE.assign(law=CASTLE["first"].fillna(0))},
    "has a period twice": {"data": pd.concat([CASTLE, CASTLE[:1]])},
    "In no unit": {"data": CASTLE.assign(law=0)},
    "No unit is never treated": {"data": panel("all_treated"), "controls": "never"},
    "leave law out": {"formula": "y ~ law"},
    "needs the intercept": {"formula": "y ~ 0 + poverty"},
    "takes no smooths": {"formula": "y ~ s(poverty)"},
    "holds each unit whole": {"fitting": {"groups": "year"}},
    "takes no freq_weights": {"freq_weights": "region"},
    "controls must be": {"controls": "all"},
    "in memory": {"data": lambda: iter([CASTLE])},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_trap_names_its_cause(cause):
    with pytest.raises(fr.FormregError, match=cause):
        fit(**REFUSED[cause])
