"""Tests, rankings and tables of several fits of times to an event."""

import json
import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formreg as fr
from tests.support.cohorts import INFERT, LUNG

ANSWERS = Path(__file__).parents[1] / "models/survival/showing/plot_answers.json"
R = json.loads(ANSWERS.read_text())


def cox(terms, event=None, **options):
    return fr.coxph(f"Surv(days, died) ~ {terms}", LUNG, event=event).fit(**options)


def parametric(terms, dist="weibull"):
    return fr.survreg(f"Surv(days, died) ~ {terms}", LUNG, dist).fit()


def row(table, heading):
    return re.split(r"\s{2,}", re.search(f"^{heading}  .*", str(table), re.MULTILINE)[0])[1:]


def test_likelihood_ratios_are_rs():
    table = fr.anova_lm(cox("age"), cox("bs(age, df=3) + sex"))
    assert_allclose(table.loc[1, ["df_diff", "chi2"]], [3, R["anova"]], 1e-6)
    table = fr.anova_lm(parametric("age + sex", "exponential"), parametric("age + sex"))
    assert_allclose(table.loc[1, "PR(>chi2)"], stats.chi2.sf(R["exponential"], 1), 1e-6)


def test_a_slope_for_each_stratum_is_tested():
    small, large = cox("age + strata(sex)"), cox("age * strata(sex)")
    table = fr.anova_lm(small, large)
    assert_allclose(table.loc[1, ["df_diff", "chi2"]], [1, 2 * (large.llf - small.llf)])


@pytest.mark.parametrize("fitted", [cox, parametric])
def test_a_frailty_is_tested_at_the_end_of_its_range(fitted):
    fits = [fitted(terms) for terms in ("age", "age + (1 | grade)", "age + sex + (1 | grade)")]
    gains = [2 * (fits[at + 1].llf - fits[at].llf) for at in (0, 1)]
    assert gains[0] > 1
    assert_allclose(fr.anova_lm(*fits)["PR(>chi2)"][1:], stats.chi2.sf(gains, 1) / [2, 1])


@pytest.mark.parametrize(
    ("terms", "options", "text"),
    [
        ("age + strata(sex)", {}, "differ in their strata"),
        ("age + sex", {"ties": "breslow"}, "same ties="),
        ("age + sex", {"event": 0}, "differ in their events"),
        ("sex + ecog", {}, "not nested"),
    ],
)
def test_likelihoods_of_other_things_are_refused(terms, options, text):
    with pytest.raises(fr.FormregError, match=text):
        fr.anova_lm(cox("age"), cox(terms, **options))


@pytest.mark.parametrize(
    ("worse", "better", "metric"),
    [
        (cox("age", ties="breslow"), cox("sex + ecog"), "partial_deviance"),
        (parametric("age", "lognormal"), parametric("sex + ecog"), "cross_entropy"),
        (cox("age"), parametric("sex + ecog"), "concordance"),
    ],
)
def test_compare_ranks_by_what_the_models_share(worse, better, metric):
    table = fr.compare({"worse": worse, "better": better})
    assert list(table.index) == ["better", "worse"]
    assert set(table) == {"nobs", metric, "concordance", "difference", "std_error"}
    scores = [fit.cross_validate().metrics[metric] for fit in (better, worse)]
    assert_allclose(table["difference"], [0, scores[1] - scores[0]])


def test_compare_refuses_other_strata_and_other_responses():
    with pytest.raises(fr.DataError, match="differ in their strata"):
        fr.compare({"a": cox("age"), "b": cox("age + strata(sex)")})
    with pytest.raises(fr.DataError, match="only be compared"):
        fr.compare({"a": cox("age"), "b": fr.ols("days ~ age", LUNG).fit()})


@pytest.mark.parametrize("terms", ["ecog + age + strata(sex)", "ecog + age * strata(sex)"])
def test_unadjusted_fits_keep_the_strata(terms):
    options = {"style": "journal", "float_format": "%.6f"}
    table = fr.summary_col([cox(terms)], unadjusted=True, **options)
    alone = fr.summary_col([cox("ecog + strata(sex)")], **options)
    assert row(table, "ecog")[:2] == row(alone, "ecog")


@pytest.mark.parametrize("style", ["stacked", "journal"])
def test_tables_count_events_and_subjects_without_their_weights(style):
    model = fr.coxph(
        "Surv(entry, months, died) ~ age", LUNG.assign(id=LUNG.index // 2), weights="w"
    )
    matched = fr.clogit("case ~ induced + strata(set)", INFERT).fit()
    table = fr.summary_col([model.fit(cov_type="cluster", groups="id"), matched], style=style)
    found = [row(table, heading) for heading in ("Events", "Subjects", "Cases")]
    assert found == [[str(LUNG["died"].sum())], [str(len(LUNG) // 2)], [str(INFERT["case"].sum())]]
