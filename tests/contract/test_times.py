"""The contract for the models of timed_table.py.

tests/models/survival compares their estimates with R's. Here each member must follow from those
estimates or say why it is lacking, and must not depend on how the rows were given.
"""

import pickle
import re
from functools import cache, partial

import numpy as np
import pandas as pd
import patsy
import pytest
from answers import (
    NOT_COMPARED,
    UNIT,
    answers,
    assert_same,
    assert_same_but_for_the_unit,
)
from checks.common import assert_members, close
from matplotlib.figure import Figure
from model_table import assert_identical
from scipy import special, stats
from sources import as_folder, as_function, cut
from timed_calls import calls_of
from timed_table import TIMED_CASES, TIMES, for_each_timed, rows

import formreg as fr

TERMS = "x + u + g"
DATA, NEW = rows(150, seed=2), rows(30, seed=3).assign(copies=1)

# The members that each trait calls for.
MEMBERS = {
    "all": """augment bootstrap check_data cross_validate design_matrix evaluate fittedvalues
        formula glance marginal_means metrics model nobs params plot_coefficients plot_effect
        predict report resid save summary tidy to_statsmodels""",
    "errors": """aic aliased anova bic bse conf_int converged cov_params cov_type df_model df_resid
        f_test get_prediction get_robustcov_results llf marginal_effects marginal_predictions
        plot_subgroups pvalues smooths subgroups t_test tvalues use_t vif wald_test""",
    "ungrouped": "validate",
    "likelihood": "history llnull llr llr_pvalue prsquared",
    "times": "concordance resid_martingale",
    "curves": "calibration plot_calibration plot_diagnostics plot_survival",
    "hazards": "resid_deviance resid_schoenfeld",
    "cox": "diagnostics",
    "groups": "ranef variance_components",
    "lifetimes": "family_params scale simulate",
    "mixed": "cov_re fe_params icc rsquared_conditional rsquared_marginal singular",
    "sets": "odds_ratios uninformative_sets",
    "penalty": "alpha cv_results path plot_cv plot_path selected_terms",
    "trials": """auc_interval calibration classes diagnostics family_params odds_ratios
        plot_calibration plot_decision_curve plot_diagnostics plot_lift plot_roc pred_table
        predict_class simulate threshold_table""",
}


def data_of(case):
    """Sites, and the folds that are made of them, keep sets and wards whole."""
    sites = DATA["ward"].map(ord) if case.has("groups") else DATA["set"] % 15
    return DATA.assign(site=sites, fold=sites % 2)


@cache
def _plain_fit(name):
    case = next(case for case in TIMED_CASES if case.name == name)
    return case.fit(data_of(case), TERMS)


@pytest.fixture
def fit(case):
    return _plain_fit(case.name)


# Which members there are


@for_each_timed()
def test_a_member_exists_or_says_why_not(case, fit):
    assert_members(case, fit, MEMBERS)
    with pytest.raises(fr.FormregError, match="has no to_statsmodels, which needs"):
        fit.to_statsmodels()


# What they give


def linear_of(case, fit, data):
    """patsy's columns times the coefficients, with the effect of any ward."""
    [design] = patsy.build_design_matrices(
        [patsy.dmatrix(TERMS, DATA).design_info], data, return_type="dataframe"
    )
    design = design.iloc[:, int(not (case.has("lifetimes") or case.has("trials"))) :]
    assert_same(fit.design_matrix(data), design)
    effects = data["ward"].map(fit.ranef()["ward"]["Intercept"]) if case.has("groups") else 0
    return design @ fit.params[design.columns] + effects


@for_each_timed()
def test_predictions_follow_from_the_coefficients(case, fit):
    linear = linear_of(case, fit, NEW)
    expected = special.expit(linear) if case.has("trials") else np.exp(linear)
    if case.has("sets"):
        expected /= expected.groupby(NEW["set"]).transform("sum")
    if case.has("lifetimes"):
        law = stats.weibull_min(1 / fit.scale, scale=expected.to_numpy()[:, None])
        close(fit.predict(NEW, times=TIMES), law.sf(TIMES))
        expected = law.median()
    close(fit.predict(NEW), expected)
    close(fit.augment(NEW)["fitted"], expected)
    assert_identical(fit.predict(), fit.predict(DATA))
    with pytest.raises(fr.DataError, match="'z'"):
        fit.predict(NEW.assign(g="z"))


@for_each_timed(lambda case: case.has("times"))
def test_a_row_with_a_gap_has_no_chances_and_spoils_no_other(case, fit):
    gap = np.arange(len(NEW)) % 5 == 0
    whole = fit.predict(NEW, times=TIMES)
    holed = fit.predict(NEW.assign(x=NEW["x"].mask(gap)), times=TIMES)
    assert holed[gap].isna().all(axis=None)
    assert_same(holed[~gap], whole[~gap])
    assert_same(fit.predict(NEW.iloc[3].to_dict(), times=TIMES).to_numpy(), whole[3:4].to_numpy())
    assert fit.predict(NEW[:0], times=TIMES).shape == (0, len(TIMES))


@for_each_timed(lambda case: case.has("times") and case.name != "finegray")
def test_a_residual_is_the_event_less_the_hazard_that_was_borne(case, fit):
    times = np.arange(61)
    hazards = -np.log(fit.predict(DATA, times=times).to_numpy())
    at = partial(np.take_along_axis, hazards, axis=1)
    stop, start = (at(DATA[[name]].to_numpy(int))[:, 0] for name in ("days", "entry"))
    expected = DATA["ill"] - stop + start * ("entry" in case.response)
    # Efron's method gives a row with the event only part of the hazard at its own time.
    whole = ~DATA["ill"] if case.has("hazards") else DATA.index == DATA.index
    close(fit.resid[whole], expected[whole])
    assert_identical(fit.resid_martingale, fit.resid)


@for_each_timed(lambda case: case.has("times"))
def test_the_concordance_is_that_of_every_pair(case, fit):
    def of_pairs(data):
        risks = linear_of(case, fit, data).to_numpy() * (-1 if case.has("lifetimes") else 1)
        days, ill = data["days"].to_numpy(), data["ill"].to_numpy()
        competing = (data["cause"] == "death").to_numpy() & (case.name == "finegray")
        pairs = (days[:, None] < days) | ((days[:, None] == days) & ~ill) | competing
        if "entry" in case.response:
            pairs &= days[:, None] > data["entry"].to_numpy()
        if "strata" in case.added:
            pairs &= data[["plant"]].to_numpy() == data["plant"].to_numpy()
        return (risks[:, None] > risks)[pairs & ill[:, None]].mean()

    close([fit.concordance, fit.metrics["concordance"]], [of_pairs(DATA)] * 2)
    close(fit.evaluate(NEW)["concordance"], of_pairs(NEW))


@for_each_timed(lambda case: case.has("curves"))
def test_adjusted_chances_are_means_of_the_predictions(case, fit):
    typical = {"random": False} if case.has("groups") else {}
    a, b = (fit.predict(DATA.assign(g=level), times=TIMES, **typical) for level in "ab")
    found = fit.marginal_predictions("g", times=TIMES, random="zero").query("g == 'b'")
    close(found["estimate"], b.mean())
    found = fit.marginal_effects(times=TIMES, random="zero").query("term == 'g[T.b]'")
    close(found["estimate"], (b - a).mean())
    found = fit.get_prediction(NEW, times=TIMES, **typical if case.has("frailty") else {})
    assert_same(found.predicted_mean, fit.predict(NEW, times=TIMES, **typical))


@for_each_timed(lambda case: case.has("baseline") or case.has("sets"))
def test_a_ratio_to_an_unknown_baseline_is_not_averaged(case, fit):
    for call in (lambda: fit.marginal_effects(), lambda: fit.marginal_predictions("g")):
        with pytest.raises(fr.FormregError, match=r"mean nothing|needs an unpenalised"):
            call()
    if case.has("errors"):
        found = fit.marginal_effects(variables="g", scale="ratio")
        close(found["estimate"], np.exp(fit.params[["g[T.b]", "g[T.c]"]]))
    if case.has("sets"):
        with pytest.raises(fr.FormregError, match="within sets have no errors"):
            fit.get_prediction(NEW)
        close(fit.get_prediction(NEW, which="linear").predicted_mean, linear_of(case, fit, NEW))


@for_each_timed(lambda case: case.has("trials"))
def test_the_likelihood_of_trials_is_scipys_at_its_maximum(case, fit):
    def llf(params):
        mean, phi = special.expit(fit.model.exog @ params[:-1]), np.exp(-params[-1])
        law = stats.betabinom(DATA["wins"] + DATA["losses"], mean * phi, (1 - mean) * phi)
        return law.logpmf(DATA["wins"]).sum()

    # Along each axis of the covariance, a step of h errors costs h² / 2.
    at, steps = fit.params.to_numpy(), 1e-3 * np.linalg.cholesky(fit.cov_params()).T
    ups, downs = (np.array([llf(at + sign * step) for step in steps]) for sign in (1, -1))
    close(fit.llf, llf(at))
    close(ups, downs, 0, 1e-8)
    close(2 * llf(at) - ups - downs, np.full(len(at), 1e-6), 1e-4, 0)


@for_each_timed(lambda case: case.has("errors"))
def test_inference_follows_from_the_covariance(case, fit):
    errors = np.sqrt(np.diag(fit.cov_params()))
    law = stats.t(np.ravel(fit.tidy().get("df", np.inf)))
    ratios, margins = fit.params / errors, (errors * law.ppf([[0.05], [0.95]])).T
    close(np.c_[fit.bse, fit.tvalues], np.c_[errors, ratios])
    close(fit.pvalues, 2 * law.sf(abs(ratios)))
    close(fit.conf_int(0.1), fit.params.to_numpy()[:, None] + margins)
    close(fit.tidy()[["estimate", "std_error"]], np.c_[fit.params, errors])
    close(fit.t_test("x = 0").statistic, ratios["x"])
    close(fit.wald_test("x = 0").statistic, ratios["x"] ** 2)


@for_each_timed()
@pytest.mark.slow
def test_folds_and_resamples_are_fits_to_their_rows(case, fit):
    data, refits = data_of(case), []
    held = data["fold"] == 0
    other = case.fit(data[~held], TERMS)
    expected = other.predict(data[held], **{"random": False} if case.has("groups") else {})
    close(fit.cross_validate("fold").predictions[held], expected)

    found = fit.bootstrap(lambda refit: refits.append(refit) or refit.params, reps=2)
    drawn = data.loc[refits[-1].resid.index]
    copies = drawn.groupby(level=0).cumcount().astype(str).to_numpy()
    drawn = drawn.assign(
        **{name: drawn[name].astype(str) + "-" + copies for name in ("set", "ward")}
    )
    close(found.draws.iloc[-1], case.fit(drawn, TERMS).params)


def test_with_no_coefficients_the_bootstrap_asks_for_a_statistic():
    fit = fr.coxph("Surv(days, ill) ~ 1", DATA).fit()
    with pytest.raises(fr.DataError, match="no coefficients to bootstrap"):
        fit.bootstrap()
    found = fit.bootstrap(lambda refit: refit.predict(NEW[:1], times=10).iloc[0], reps=40)
    close(found.bse, fit.get_prediction(NEW[:1], times=10).se_mean, rtol=0.3)


@for_each_timed()
def test_the_tables_show_each_coefficient(case, fit):
    body = [row for row in fit.summary().tables[1].data[1:] if row[1]]
    close([row[1] for row in body], fit.params, 5e-4)
    table = str(fr.summary_col([fit, fit]))
    assert table.count(f"{fit.params['g[T.b]']:.4f}") == 2


@for_each_timed()
@pytest.mark.slow
def test_the_report_leaves_out_nothing_and_names_no_row(case, tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # it paints, but skips the layout
    data = DATA[:80].rename(index="visit-{}".format)
    fit = case.fit(data.assign(**{n: "unit-" + data[n].astype(str) for n in ("set", "ward")}), "g")
    fit.report(tmp_path / "report.html", cv=None if case.has("mixed") or case.has("trials") else 2)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{fit.metrics['brier' if case.has('trials') else 'concordance']:.4f}" in page
    assert re.findall(r"<p><i>(.*?)</i>", page.partition("Left out")[2]) == []
    assert not re.search("visit-|unit-", page)


# How the rows are given


def answers_of(case, data, new=NEW, **options):
    """A model with groups takes no sampling weights, and is slow to refit."""
    fit = case.fit(data, TERMS, weights=None if case.has("groups") else "w", **options)
    left_out = NOT_COMPARED | ({"bootstrap", "cross_validate"} if case.has("groups") else set())
    return answers(fit, new, calls_of(case), left_out)


def laid_out_as(found, expected):
    """The answers by row, in the order of the others and as often."""
    by_row = isinstance(found, pd.Series | pd.DataFrame) and found.index.isin(DATA.index).all()
    return found.loc[expected.index] if by_row else found


@for_each_timed()
@pytest.mark.slow
def test_no_member_depends_on_row_order_on_a_unit_or_on_counting_repeated_rows(case):
    data = data_of(case)
    expected = answers_of(case, data.loc[data.index.repeat(data["copies"])])
    data, new = (own.assign(x=own["x"] * UNIT) for own in (data, NEW))
    shuffled = data.sample(frac=1, random_state=0)
    found = answers_of(case, shuffled, new, freq_weights="copies")
    assert found.keys() == expected.keys()
    found = {name: laid_out_as(value, expected[name]) for name, value in found.items()}
    assert_same_but_for_the_unit(found, expected)
    assert_identical(shuffled, data.sample(frac=1, random_state=0))


@for_each_timed()
def test_chunks_give_the_same_fit_or_are_refused_by_name(case, fit, tmp_path):
    chunks = cut(DATA, 2)  # a frailty takes hundreds of passes, which are slow over Parquet
    source = as_function(chunks) if case.has("frailty") else as_folder(chunks, tmp_path)
    if not case.has("chunks"):
        with pytest.raises(fr.DataError, match="needs all rows in memory"):
            case.fit(source, TERMS)
        return

    def numbers(fit):
        predictions = fit.predict(NEW, **{"times": TIMES} if case.has("times") else {})
        metrics = fit.metrics.drop(["concordance", "auc"], errors="ignore")  # ranks need every row
        return [fit.tidy(), fit.llf, fit.llnull, fit.nobs, metrics, predictions]

    assert_same(numbers(case.fit(source, TERMS)), numbers(fit))


@for_each_timed()
@pytest.mark.filterwarnings("ignore:.*A saved model holds no rows")  # for a baseline's errors
def test_a_saved_result_does_all_that_needs_no_rows(case, fit, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded = pickle.loads(pickle.dumps(fr.load(tmp_path / "model.json")))
    assert type(loaded) is type(fit)
    assert str(loaded.summary()) == str(fit.summary())
    assert str(fr.summary_col([loaded])) == str(fr.summary_col([fit]))
    assert_identical(loaded.tidy(), fit.tidy())
    assert_identical(loaded.glance(), fit.glance())
    for method in ("predict", "evaluate", "augment", "design_matrix", "check_data"):
        assert_identical(getattr(loaded, method)(NEW), getattr(fit, method)(NEW))
    if case.has("times"):
        assert_identical(loaded.predict(NEW, times=TIMES), fit.predict(NEW, times=TIMES))
    calls = calls_of(case)
    for name in (name for name in dir(fit) if name[0] != "_" and hasattr(fit, name)):
        if name not in ("report", "to_statsmodels"):
            try:
                member = calls[name](loaded, NEW) if name in calls else getattr(loaded, name)
                member() if callable(member) else None
            except fr.DataError as error:
                assert "holds no rows" in str(error), name
