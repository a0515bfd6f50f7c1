"""Kenward and Roger's tests against pbkrtest's, which kenward_roger_answers.R stores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from scipy import stats
from sources import as_function, cut

import formreg as fr
from formreg.models.mixed.latent import kenward_roger

R, MIXED = (
    json.loads((Path(__file__).parent / f"{name}_answers.json").read_text())
    for name in ("kenward_roger", "mixed")
)
SLOPES = "Reaction ~ Days + (Days | Subject)"

pytestmark = pytest.mark.filterwarnings("ignore:The fit is singular")


def uneven(name):
    data = pd.DataFrame(MIXED["data"][name])
    return data[(data.index + 1) ** 2 % 11 != 3].sample(frac=1, random_state=0)


def widened(formula, data, **options):
    return fr.mixedlm(formula, data, **options).fit(df="kenward-roger")


@pytest.mark.parametrize("case", R, ids=lambda case: case["formula"])
def test_the_errors_and_the_tests_are_pbkrtests(case):
    if "sqrt(w)" in case["formula"]:
        fit = widened(SLOPES, uneven(case["data"]), weights="w")
    else:
        fit = widened(case["formula"], uneven(case["data"]))
    close(fit.bse, case["errors"], 1e-5)
    close(fit.tidy()["df"], case["df"], 1e-4)
    joint = fit.f_test(np.eye(len(fit.params))[-2:])
    close([joint.df_denom, joint.statistic], case["joint"][:2], 1e-4)


def test_two_rows_for_each_subject_give_the_paired_t_test():
    data = fr.datasets.load("sleepstudy").query("days in (2, 3)")
    row = widened("reaction ~ days + (1 | subject)", data).tidy().iloc[1]
    paired = stats.ttest_rel(data["reaction"][1::2], data["reaction"][::2])
    close(row[["statistic", "df", "p_value"]].astype(float), [paired.statistic, 17, paired.pvalue])


def test_units_origins_counts_chunks_and_the_columns_held_at_once_change_nothing(monkeypatch):
    data = uneven("sleepstudy")
    columns = ["statistic", "df"]
    expected = widened(SLOPES, data.loc[data.index.repeat(data["w"])]).tidy()[columns].iloc[1]
    monkeypatch.setattr(kenward_roger, "AT_ONCE", 1)
    moved = data.assign(Days=1e6 * (data["Days"] + 2000), Reaction=data["Reaction"] / 1e8)
    found = widened(SLOPES, as_function(cut(moved, 3)), freq_weights="w")
    close(found.tidy()[columns].iloc[1], expected, 1e-5)


def test_groups_that_vary_far_more_than_their_rows_keep_the_exact_tests():
    data = fr.datasets.load("sleepstudy")
    data["reaction"] += 3e4 * (data["subject"] % 7)
    close(widened("reaction ~ center(days) + (days | subject)", data).tidy()["df"], [17, 17], 1e-4)


def test_a_saved_fit_keeps_the_tests_and_a_sandwich_replaces_them(tmp_path):
    data = uneven("sleepstudy")
    fit, plain = widened(SLOPES, data), fr.mixedlm(SLOPES, data).fit()
    fit.save(tmp_path / "model.json")
    loaded = fr.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.anova(), fit.anova())
    assert "Kenward and Roger's" in str(loaded.summary())
    robust = [own.get_robustcov_results("CR2").tidy() for own in (fit, plain)]
    pd.testing.assert_frame_equal(*robust)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reml": False}, "needs a fit by REML"),
        ({"method": "ML"}, "needs a fit by REML"),
        ({"cov_type": "CR2"}, "df= or cov_type=, and not both"),
        ({"df": "kr"}, "'satterthwaite', 'kenward-roger'"),
    ],
)
def test_other_kinds_of_fit_are_refused(options, cause):
    with pytest.raises(fr.FormregError, match=cause):
        fr.mixedlm(SLOPES, uneven("sleepstudy")).fit(**{"df": "kenward-roger"} | options)


def test_smooths_and_too_many_tied_effects_are_refused(monkeypatch):
    with pytest.raises(fr.FormregError, match="takes no smooths"):
        widened("Reaction ~ s(Days, k=5) + (1 | Subject)", uneven("sleepstudy"))
    monkeypatch.setattr(kenward_roger, "MOST_ENTRIES", 500)
    widened("strength ~ 1 + (1 | batch/cask)", uneven("Pastes"))
    with pytest.raises(fr.DataError, match="tie 30 of the 30 random effects"):
        widened("diameter ~ 1 + (1 | plate) + (1 | sample)", uneven("Penicillin"))
