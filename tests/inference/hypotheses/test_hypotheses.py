import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference_cases import (
    birds,
    cached_fit,
    close,
    each_weighting,
    fit_of,
    separated,
    written_out,
)

import formreg as fr

HYPOTHESES = [
    "bill = 2 * depth",
    "species[T.Gentoo] - species[T.Chinstrap] = 1, (bill + depth) / 2 = 0.5",
    ["bill = 0", "depth = 1"],
    np.eye(5)[1:3],
    (np.eye(5)[3:], [1.0, 2.0]),
]


def check_tests(fit, expected):
    for hypothesis in HYPOTHESES:
        ours, theirs = fit.t_test(hypothesis), expected.t_test(hypothesis)
        close(ours.summary_frame(0.1), theirs.summary_frame(alpha=0.1))
        assert list(ours.summary_frame()) == list(theirs.summary_frame())
        pairs = [
            (ours, theirs),
            (fit.f_test(hypothesis), expected.f_test(hypothesis)),
            (fit.wald_test(hypothesis), expected.wald_test(hypothesis, scalar=True)),
        ]
        for ours, theirs in pairs:
            close(ours.statistic, theirs.statistic)
            close(ours.pvalue, theirs.pvalue)


@each_weighting
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
def test_least_squares_equals_statsmodels(variant, cov_type):
    data, clustered = written_out(variant), cov_type == "cluster"
    expected = smf.wls("mass ~ species + bill + depth", data, weights=data["w"]).fit(
        cov_type=cov_type, cov_kwds={"groups": data["nest"]} if clustered else None, use_t=True
    )
    groups = "nest" if clustered else None
    check_tests(cached_fit("ols", variant).get_robustcov_results(cov_type, groups=groups), expected)


@pytest.mark.parametrize("variant", ["plain", "freq_weights"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_logit_equals_statsmodels(variant, cov_type):
    model = smf.logit("male ~ species + bill + depth", written_out(variant))
    check_tests(fit_of("logit", variant, cov_type=cov_type), model.fit(cov_type=cov_type, disp=0))


def test_a_multinomial_names_coefficients_by_class(anes):
    fit = fr.mnlogit("PID ~ age + educ", anes).fit()
    expected = smf.mnlogit("PID ~ age + educ", anes).fit(disp=0)
    row = np.eye(18)[1] - 2 * np.eye(18)[4]
    z = row @ expected.params.to_numpy().ravel("F") / np.sqrt(row @ expected.cov_params() @ row)
    labelled = pd.Series(row, fit.cov_params().index).iloc[::-1]
    for hypothesis in ("1:age = 2 * 2:age", "y1_age = 2 * y2_age", row, labelled):
        close(fit.t_test(hypothesis).statistic, z)


def test_a_labelled_matrix_goes_by_its_labels():
    fit = cached_fit("ols")
    gap = fit.params["depth"] - 2 * fit.params["bill"]
    row = pd.Series({"depth": 1, "bill": -2})
    whole = row.reindex(fit.params.index, fill_value=0)
    for given in (row, row.to_frame().T, whole.iloc[::-1], whole.reset_index(drop=True), (row, 1)):
        close(fit.t_test(given).effect, gap)


def test_a_repeated_part_counts_once():
    fit = cached_fit("ols")
    test = fit.f_test("bill = depth, 2 * bill = 2 * depth")
    assert test.df_num == 1
    close(test.statistic, fit.t_test("bill = depth").statistic ** 2)


@pytest.mark.parametrize("model", ["ols", "logit"])
def test_aliasing(model):
    fit, plain = cached_fit(model, "aliased"), cached_fit(model)
    close(fit.t_test("depth = 1").pvalue, plain.t_test("depth = 1").pvalue)
    close(fit.f_test("bill + 2 * twice = 1").statistic, plain.f_test("bill = 1").statistic)
    with pytest.raises(fr.DataError, match="not estimable: 'twice' is aliased"):
        fit.t_test("twice = 0")
    with pytest.warns(fr.CollinearityWarning, match="'bill' is not estimable apart from"):
        fit.t_test("bill = 0")


def test_separation_spares_the_finite_coefficients():
    fit, data = separated()
    expected = smf.logit("y ~ x + g", data[data["g"] != "c"]).fit(disp=0)
    close(fit.t_test("x = 0").pvalue, expected.pvalues["x"])
    with pytest.raises(fr.DataError, match="no finite estimate"):
        fit.wald_test("g[T.c] = 0")


def test_more_restrictions_than_clusters_are_refused():
    fit = fit_of("ols", cov_type="cluster", groups=birds()["f"])
    with pytest.raises(fr.DataError, match="too few clusters"):
        fit.f_test(np.eye(5)[1:])


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("beak = 0", "The coefficients are"),
        ("bill * depth = 0", "multiply"),
        ("", "cannot be read"),
        ([1, 2], "5 columns"),
        ("bill = 1 / 0", "not finite"),
        (np.zeros(5), "no coefficient"),
        ("bill = 0, bill = 1", "contradict"),
        (pd.Series({"beak": 1}), "names 'beak'"),
        (pd.Series({"bill": "one"}), "not finite"),
    ],
)
def test_refusals(hypothesis, message):
    with pytest.raises(fr.FormregError, match=message):
        cached_fit("ols").f_test(hypothesis)


def test_a_power_may_be_spaced_as_it_was_typed(crime):
    fit = fr.ols("murder ~ poverty + I(poverty**2)", crime).fit()
    assert fit.t_test("I(poverty**2) = 0").pvalue == pytest.approx(fit.pvalues.iloc[2], rel=1e-12)


@pytest.mark.parametrize(
    ("hypothesis", "label"),
    [
        ("poverty = single", "poverty - single = 0"),
        ("single = poverty", "single - poverty = 0"),
        ("single = 11 * poverty + 1", "single - 11 * poverty = 1"),
        ("0 = poverty + single / 2", "-poverty - 0.5 * single = 0"),
    ],
)
def test_a_label_starts_with_what_is_added(hypothesis, label):
    fit = fr.ols("murder ~ poverty + single", fr.datasets.load("statecrime")).fit()
    table = fit.t_test(hypothesis).summary_frame()
    assert list(table.index) == [label]
    pd.testing.assert_frame_equal(fit.t_test(label).summary_frame(), table)
