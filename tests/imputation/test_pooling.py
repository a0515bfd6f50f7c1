"""Pooled answers agree with mice on frames that it completed, and with Rubin's rules."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formreg as fr

HERE = Path(__file__).parent
R = json.loads((HERE / "mice_answers.json").read_text())
IMPUTED = fr.Imputations(map(pd.DataFrame, R["frames"].values()))
RESPONSES = {"ols": "weight_loss", "logit": "I(days > 300)", "coxph": "Surv(days, died)"}


def fit(model="ols", terms="ecog + sex + age", data=IMPUTED, **options):
    return getattr(fr, model)(f"{RESPONSES[model]} ~ {terms}", data, **options).fit()


def assert_rubin(table, each):
    estimates, errors = (
        np.array([own[name] for own in each]) for name in ("estimate", "std_error")
    )
    total = (errors**2).mean(axis=0) + (1 + 1 / len(each)) * estimates.var(axis=0, ddof=1)
    assert_allclose(table["estimate"], estimates.mean(axis=0), rtol=1e-9)
    assert_allclose(table["std_error"], np.sqrt(total), rtol=1e-7)


@pytest.mark.parametrize("model", RESPONSES)
def test_coefficients_are_those_of_pool(model):
    table = fit(model).tidy()
    for name in ("estimate", "std_error", "df", "fmi"):
        assert_allclose(table[name], R[model][name], rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("model", RESPONSES)
def test_joint_tests_are_d1(model):
    larger, expected = fit(model), R[model]["D1"]
    test = larger.f_test(["ecog[T.good]", "ecog[T.poor]"])
    assert_allclose([test.statistic, test.df_num, test.df_denom, test.pvalue], expected, rtol=1e-6)
    step = fr.anova_lm(fit(model, "sex + age"), larger).loc[1]
    assert_allclose(step[["F", "df_diff", "df_denom", "Pr(>F)"]], expected, rtol=1e-6)
    assert larger.anova().loc["ecog", "PR(>F)"] == pytest.approx(expected[3], rel=1e-6)


@pytest.mark.parametrize("model", ["ols", "coxph"])
def test_a_line_is_tested_within_a_curve_of_other_columns(model):
    line, square = fit(model, "sex + age"), fit(model, "sex + age + I(age**2)")
    found = fr.anova_lm(line, fit(model, "sex + poly(age, 2)"))
    assert_allclose(found.loc[1], fr.anova_lm(line, square).loc[1], rtol=1e-6)


def test_anova_lm_refuses_what_d1_cannot_test():
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova_lm(fit(terms="age"), fit(terms="ecog"))
    with pytest.raises(fr.DataError, match="same imputations"):
        fr.anova_lm(fit(terms="age", data=IMPUTED[0]), fit())
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova_lm(fit("logit", "age", IMPUTED[::-1]), fit("logit"))
    with pytest.raises(fr.FormregError, match="only the terms"):
        fr.anova_lm(fr.probit("I(days > 300) ~ age", IMPUTED).fit(), fit("logit"))


def test_means_and_contrasts_are_those_of_emmeans():
    means = fit().marginal_means("ecog")
    for table, name in (means.tidy(), "means"), (means.pairwise(), "contrasts"):
        for column in ("estimate", "std_error"):
            assert_allclose(table[column], R[name][column], rtol=1e-8)


def test_r_squared_is_that_of_mice():
    assert fit().rsquared == pytest.approx(R["rsquared"], rel=1e-8)


@pytest.mark.parametrize(("model", "options"), [("logit", {}), ("coxph", {"times": [200, 400]})])
def test_effects_follow_rubins_rules(model, options):
    pooled = fit(model)
    each = [own.marginal_effects(**options) for own in pooled.fits]
    assert_rubin(pooled.marginal_effects(**options), each)


def test_odds_ratios_are_pooled_as_logs():
    table = fit("logit").odds_ratios()
    assert_allclose(table["odds_ratio"], np.exp(R["logit"]["estimate"]), rtol=1e-6)
    assert_allclose(table.iloc[:, 1:], np.exp(fit("logit").conf_int()))


def test_knots_are_learned_once():
    new = pd.DataFrame({"age": [50, 60, 70]})
    first, *others = (own.design_matrix(new) for own in fit(terms="ns(age, df=3)").fits)
    assert all(own.equals(first) for own in others)


def test_a_derived_column_is_pooled():
    derived = fr.Imputations([frame.assign(decades=frame["age"] / 10) for frame in IMPUTED])
    found = fit(terms="ecog + sex + decades", data=derived)
    assert found.bse["decades"] == pytest.approx(10 * R["ols"]["std_error"][-1])


def test_a_subset_may_depend_on_imputed_values():
    flagged = fr.Imputations([frame.assign(old=frame["age"] > 62) for frame in IMPUTED])
    pooled = fit(data=flagged, subset="old")
    assert pooled.nobs == round(np.mean([frame["old"].sum() for frame in flagged]))
    with pytest.raises(fr.DataError, match="different rows"):
        pooled.predict()


@pytest.mark.parametrize("style", ["stacked", "journal"])
def test_a_table_counts_the_imputations(style):
    text = str(fr.summary_col([fit("logit"), fit("logit", data=IMPUTED[0])], style=style))
    assert ["Imputations", "4"] in [line.split() for line in text.splitlines()]
    assert "Rubin's rules" in " ".join(text.split())


def test_variances_of_random_effects_are_averaged():
    data = fr.datasets.load("depression")
    imputed = fr.impute(data, 3, groups="patient", iterations=1)
    pooled = fr.mixedlm("bdi ~ arm + month + (1 | patient)", imputed).fit()
    expected = np.mean([own.variance_components["variance"] for own in pooled.fits], axis=0)
    assert_allclose(pooled.variance_components["variance"], expected)
    shown = [float(row[2]) for row in pooled.summary().tables[2].data[1:]]
    assert_allclose(shown, expected, rtol=1e-3)


def test_a_stored_file_opens():
    loaded = fr.load(HERE / "pooled_v3.json")
    for name in ("estimate", "std_error", "df", "fmi"):
        assert_allclose(loaded.tidy()[name], R["logit"][name], rtol=1e-6)


def test_a_file_with_one_fit_is_refused(tmp_path):
    document = json.loads((HERE / "pooled_v3.json").read_text())
    (tmp_path / "fit.json").write_text(json.dumps(document | {"fits": document["fits"][:1]}))
    with pytest.raises(fr.ModelFileError):
        fr.load(tmp_path / "fit.json")
