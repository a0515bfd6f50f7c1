"""The contract for the models of visit_table.py.

tests/models/repeated compares their estimates with R's. Here each member must follow from those
estimates or say why it is lacking, and must not depend on how the rows were given.
"""

import pickle
import re

import numpy as np
import pandas as pd
import patsy
import pytest
from answers import CALLS, UNIT, answers, assert_same, assert_same_but_for_the_unit, held_out
from checks.common import assert_members, close
from matplotlib.figure import Figure
from model_table import assert_identical
from scipy import special
from sources import as_function, cut
from visit_table import VISIT_CASES, rows

import formreg as fr
from formreg.sklearn import FormulaClassifier, FormulaRegressor

pytestmark = pytest.mark.parametrize("case", VISIT_CASES, ids=lambda case: case.name)

TERMS = "x + u + g"
DATA, NEW = rows(200, seed=2), rows(30, seed=3).assign(copies=1)

# The members that each trait calls for.
MEMBERS = {
    "all": """aic aliased anova augment bic bootstrap bse check_data conf_int converged cov_params
        cov_type cross_validate design_matrix df_model df_resid evaluate f_test fittedvalues formula
        get_prediction get_robustcov_results glance llf marginal_effects marginal_means
        marginal_predictions metrics model nobs params plot_coefficients plot_effect
        predict pvalues report resid save scale smooths summary t_test tidy to_statsmodels tvalues
        plot_subgroups subgroups use_t validate vif wald_test""",
    "numbers": "plot_lift",
    "gls": "plot_diagnostics residual_covariance simulate",
    "gee": "qic working_correlation",
    "classes": """auc_interval calibration classes odds_ratios plot_calibration plot_decision_curve
        plot_roc pred_table predict_class threshold_table""",
}
OWN_CALLS = CALLS | {
    "t_test": lambda fit, new: fit.t_test("g[T.b] = g[T.c], u = 0").summary_frame(),
    "cross_validate": lambda fit, new: held_out(fit, "fold"),
    "get_robustcov_results": lambda fit, new: [
        fit.get_robustcov_results(kind, groups="site").pvalues for kind in ("CR1", "CR2", "CR3")
    ],
}


@pytest.fixture
def fit(case):
    return case.fit(DATA, TERMS)


def test_a_member_exists_or_says_why_not(case, fit):
    assert_members(case, fit, MEMBERS)


def test_predictions_and_effects_follow_from_the_coefficients(case, fit):
    inverse = {"binomial": special.expit, "poisson": np.exp}.get(
        case.options.get("family"), np.array
    )
    design = patsy.dmatrix(TERMS, DATA).design_info

    def means(data):
        return inverse(patsy.build_design_matrices([design], data)[0] @ fit.params.to_numpy())

    close(fit.predict(NEW.drop(columns=["subject", "visit"])), means(NEW))
    y = DATA[case.response] == "yes" if case.has("classes") else DATA[case.response]
    close(np.c_[fit.fittedvalues, fit.resid], np.c_[means(DATA), y - means(DATA)])
    change = means(DATA.assign(g="b")) - means(DATA.assign(g="a"))
    close(fit.marginal_effects().query("term == 'g[T.b]'")["estimate"], change.mean())
    terms = fit.anova()
    close(terms.filter(like="PR(").loc["x"], fit.pvalues["x"])
    assert "sum_sq" not in terms


def test_folds_and_resamples_are_fits_to_whole_subjects(case, fit):
    held, refits = DATA["fold"] == 0, []
    expected = case.fit(DATA[~held], TERMS).predict(DATA[held])
    close(fit.cross_validate("fold").predictions[held], expected)
    by_default = fit.cross_validate(2).predictions
    first = DATA["subject"].iloc[0]
    spoilt = DATA[case.response].mask(DATA["subject"] == first, DATA[case.response].max())
    if not case.has("classes"):  # whose folds depend on the response
        again = (
            case.fit(DATA.assign(**{case.response: spoilt}), TERMS).cross_validate(2).predictions
        )
        close(again[DATA["subject"] == first], by_default[DATA["subject"] == first])

    found = fit.bootstrap(lambda refit: refits.append(refit) or refit.params, reps=2)
    drawn = DATA.loc[refits[-1].resid.index]
    copies = drawn.groupby(level=0).cumcount().astype(str).to_numpy()
    drawn = drawn.assign(subject=drawn["subject"] + "-" + copies)
    assert drawn["subject"].nunique() == DATA["subject"].nunique()
    close(found.draws.iloc[-1], case.fit(drawn, TERMS).params)


@pytest.mark.slow
def test_no_member_depends_on_row_order_on_a_unit_or_on_counting_repeated_rows(case):
    data = DATA.assign(copies=1) if case.has("visits") else DATA
    repeated = data.loc[data.index.repeat(data["copies"])]
    expected = answers(case.fit(repeated, TERMS, weights="w"), NEW, OWN_CALLS)
    data, new = (own.assign(x=own["x"] * UNIT) for own in (data, NEW))
    shuffled = data.sample(frac=1, random_state=0)
    found = answers(case.fit(shuffled, TERMS, weights="w", freq_weights="copies"), new, OWN_CALLS)
    assert found.keys() == expected.keys()
    for name, value in found.items():
        if isinstance(value, pd.Series | pd.DataFrame) and value.index.equals(shuffled.index):
            found[name] = value.loc[repeated.index]
    if "df" in case.fit_options:  # the restricted likelihood has the units of the columns
        found["llf"] += np.log(UNIT)
        found["glance"]["llf"] += np.log(UNIT)
    assert_same_but_for_the_unit(found, expected)
    assert_identical(shuffled, data.sample(frac=1, random_state=0))


def test_chunks_are_refused_by_name(case):
    with pytest.raises(fr.DataError, match="needs all rows in memory"):
        case.fit(as_function(cut(DATA, 2)), TERMS)


def test_a_saved_result_names_no_subject_and_does_all_that_needs_no_rows(case, fit, tmp_path):
    fit.save(path := tmp_path / "model.json")
    assert b"unit-" not in path.read_bytes() + pickle.dumps(fit)
    loaded = pickle.loads(pickle.dumps(fr.load(path)))
    assert str(loaded.summary()) == str(fit.summary())
    assert str(fr.summary_col([loaded])) == str(fr.summary_col([fit]))
    for name in (name for name in dir(fit) if name[0] != "_" and hasattr(fit, name)):
        if name not in ("report", "to_statsmodels"):
            try:
                found = answers(loaded, NEW, OWN_CALLS, set(dir(fit)) - {name})
            except fr.DataError as error:
                assert "holds no rows" in str(error), name
            else:
                if "holds no rows" not in str(found):
                    assert_same(found, answers(fit, NEW, OWN_CALLS, set(dir(fit)) - {name}), name)


@pytest.mark.slow
def test_the_report_leaves_out_nothing_and_names_no_subject(case, fit, tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # it paints, but skips the layout
    fit.report(tmp_path / "report.html", cv=2)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<p><i>(.*?)</i>", page.partition("Left out")[2]) == []
    assert "unit-" not in page and ("Normal quantiles" in page) == case.has("gls")


def test_a_scikit_learn_estimator_predicts_new_subjects(case, fit):
    kind = FormulaClassifier if case.has("classes") else FormulaRegressor
    estimator = kind(TERMS, case.model.__name__, case.options, case.fit_options)
    estimator.fit(DATA.drop(columns=case.response), DATA[case.response])
    found = estimator.predict_proba(NEW)[:, 1] if case.has("classes") else estimator.predict(NEW)
    close(found, fit.predict(NEW))
