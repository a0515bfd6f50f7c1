"""ordinal against R's clm, whose answers glm_answers.R stores, and on awkward input."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
import pytest
from inference_cases import close, hie

import formreg as fr

R = json.loads((Path(__file__).parents[1] / "glm" / "glm_answers.json").read_text())["ordinal"]
TERMS = "health + diseases + deductible"
LEVELS = ["none", "few", "some", "many", "most"]
CUTPOINTS = ["none|few", "few|some", "some|many", "many|most"]

each_link = pytest.mark.parametrize("link", R)


def labelled():
    return hie().assign(use=lambda d: pd.Categorical.from_codes(d["use"], LEVELS, ordered=True))


def assert_in_order(data, **options):
    fit = fr.ordinal("use ~ diseases", data, **options).fit()
    assert list(fit.params.index) == ["diseases", *CUTPOINTS]
    close(fit.params, fr.ordinal("use ~ diseases", hie()).fit().params, 1e-9)
    return fit


@each_link
@pytest.mark.parametrize(("variant", "weights"), [("plain", None), ("weights", "w")])
def test_the_numbers_are_those_of_clm(link, variant, weights):
    expected, data = R[link][variant], hie()
    fit = fr.ordinal(f"use ~ {TERMS}", data, link=link, offset="shift", weights=weights).fit(
        cov_type="nonrobust"
    )
    for member in ("params", "bse", "llf", "aic"):
        close(getattr(fit, member), expected[member])
    close(fit.anova()["chi2"].loc[TERMS.split(" + ")], expected["anova"])
    prediction = fit.get_prediction(data.iloc[[2, 49, 399]])
    close(prediction.predicted_mean, expected["predicted"])
    close(prediction.se_mean, expected["se"])
    if link == "logit":
        close(np.log(fit.odds_ratios("profile").loc["diseases"].iloc[1:]), expected["profile"])


def test_brants_test_of_five_classes():
    fit = fr.ordinal("use ~ diseases + deductible + C(w)", hie()).fit()
    y, x, table = fit.model.endog, fit.model.exog, fit.parallel_test()
    spans = {"Overall": slice(1, 5), "C(w)": slice(1, 3), "diseases": slice(3, 4)}
    close(table["chi2"][list(spans)], [peers.brant(y, x, span) for span in spans.values()])
    close(table["df"][list(spans)], [12, 6, 3])


def test_text_needs_levels():
    data = labelled().astype({"use": str})
    for unordered in (data, data.astype({"use": "category"})):
        with pytest.raises(fr.DataError, match=r"have no order.*levels="):
            fr.ordinal("use ~ diseases", unordered).fit()
    with pytest.raises(fr.DataError, match="levels lacks 'most'"):
        fr.ordinal("use ~ diseases", data, levels=LEVELS[:-1]).fit()
    assert_in_order(data, levels=LEVELS)


def test_parquet_keeps_the_order(tmp_path):
    pytest.importorskip("pyarrow")
    labelled().to_parquet(tmp_path / "rows.parquet", row_group_size=50)
    assert_in_order(tmp_path / "rows.parquet")


def test_a_polars_enum_is_ordered():
    pl = pytest.importorskip("polars")
    pytest.importorskip("pyarrow")
    data = labelled()
    use = pl.Series(list(data["use"]), dtype=pl.Enum(LEVELS))
    assert_in_order(pl.DataFrame({"use": use, "diseases": data["diseases"].to_numpy()}))


def test_chunks_with_their_own_categories_must_settle_the_order():
    data = labelled()

    def split(first):
        parts = (data[first], data[~first])
        return lambda: (
            part.assign(use=part["use"].cat.remove_unused_categories()) for part in parts
        )

    assert_in_order(split(data["visits"] + data["site"] % 2 < 3))  # both have the class "some"
    with pytest.raises(fr.DataError, match="the same in every chunk"):
        fr.ordinal("use ~ diseases", split(data["seen"] == 0)).fit()


def test_bins_name_their_cutpoints():
    fit = fr.ordinal("pd.cut(visits, [-1, 0, 3, 100]) ~ 1", hie()).fit()
    assert list(fit.params.index) == ["(-1, 0]|(0, 3]", "(0, 3]|(3, 100]"]


def test_a_class_with_no_rows_is_left_out():
    fit = assert_in_order(labelled(), levels=[*LEVELS[:2], "several", *LEVELS[2:]])
    assert fit.classes == LEVELS
    assert "no rows are left out: 'several'" in str(fit.summary())


def test_a_fold_that_lacks_a_class_scores_the_other_rows():
    data = hie().assign(use=lambda d: np.r_[1.5, d["use"][1:]])
    folds = np.arange(len(data)) % 2
    with pytest.warns(fr.DataWarning, match="Left 1 held-out row out"):
        found = fr.ordinal("use ~ diseases", data).fit().cross_validate(folds).predictions
    expected = fr.ordinal("use ~ diseases", data[1::2]).fit().predict(data[2::2])
    close(found[2::2][expected.columns], expected)


@each_link
def test_a_level_in_the_lowest_class_alone_is_separated(link):
    data = hie().assign(use=lambda d: d["use"].where(d["health"] != "poor", 0))
    with pytest.warns(fr.SeparationWarning, match=r"'health\[T.poor\]'"):
        fit = fr.ordinal(f"use ~ {TERMS}", data, link=link).fit()
    others = fr.ordinal(f"use ~ {TERMS}", data[data["health"] != "poor"], link=link).fit()
    assert not fit.converged and np.isnan(fit.bse["health[T.poor]"])
    close(fit.tidy().drop(2)[["estimate", "std_error"]], others.tidy()[["estimate", "std_error"]])


@each_link
def test_a_predictor_of_the_top_class_takes_only_the_last_cutpoint_with_it(link):
    data = hie().assign(top=lambda d: 1 * (d["use"] == 4))
    with pytest.warns(fr.SeparationWarning, match="'top'"):
        fit = fr.ordinal("use ~ top + diseases", data, link=link).fit()
    others = fr.ordinal("use ~ diseases", data[data["top"] == 0], link=link).fit()
    close(fit.bse, [np.nan, *others.bse, np.nan])


def test_a_year_cubed_gives_the_fit_in_friendly_units():
    data = hie().assign(year=lambda d: 2000 + d["site"])
    terms = ("year + I(year**2) + I(year**3)", "poly(site, 3)")
    awkward, friendly = (fr.ordinal(f"use ~ diseases + {each}", data).fit() for each in terms)
    close(awkward.predict(), friendly.predict())
    close(awkward.bse["diseases"], friendly.bse["diseases"])


def test_the_diagnostic_plots_leave_no_empty_panel():
    figure = fr.ordinal("use ~ diseases", hie()).fit().plot_diagnostics()
    plt.close(figure)
    assert [ax.has_data() for ax in figure.axes if ax.axison] == [True] * 3


def test_the_intercept_cannot_be_removed():
    with pytest.raises(fr.FormulaError, match="cutpoints take the place of the intercept"):
        fr.ordinal("use ~ 0 + diseases", hie())


def test_ratios_leave_the_cutpoints_alone():
    fit = assert_in_order(labelled())
    expected = [np.exp(fit.params.iloc[0]), *fit.params.iloc[1:]]
    close(fit.tidy(exponentiate=True)["estimate"], expected)
    table = str(fr.summary_col([fit], exponentiate=True))
    assert all(f"{value:.4f}" in table for value in expected)
