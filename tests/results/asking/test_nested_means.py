"""Means of nested factors, against emmeans. nested_answers.R made the rows and the answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:Aliased")
STORED = json.loads(Path(__file__).with_name("nested_answers.json").read_text(encoding="utf-8"))
ROWS = pd.DataFrame(STORED["rows"])


def name(case):
    return "{formula}: {variables} by {by}, {weights}".format(**case)


@pytest.mark.parametrize("case", STORED["cases"], ids=name)
def test_as_emmeans(case):
    fit = fr.glm(case["formula"], ROWS, case["family"]).fit(cov_type="nonrobust")
    means = fit.marginal_means(case["variables"], by=case["by"], weights=case["weights"])
    expected = pd.DataFrame(case["means"]).rename(columns={"rate": "emmean"})
    labels = [column for column in expected if column in ROWS]
    found = means.tidy().merge(expected, "outer", labels, validate="1:1")
    np.testing.assert_allclose(found[["estimate", "std_error"]], found[["emmean", "SE"]], 1e-6)
    expected = pd.DataFrame(
        {key: np.ravel(values) for key, values in case["pairs"].items()}
    ).rename(columns={"ratio": "estimate"})
    found, expected = (table.sort_values("estimate") for table in (means.pairwise(), expected))
    assert found["contrast"].tolist() == expected["contrast"].tolist()
    np.testing.assert_allclose(found[["estimate", "std_error"]], expected[["estimate", "SE"]], 1e-6)
    np.testing.assert_allclose(found["p_value"], expected["p.value"], atol=1e-6)


def test_a_note_names_the_nesting_and_the_plot_has_gaps():
    means = fr.ols("y ~ a / b", ROWS).fit().marginal_means("b")
    assert "b is nested in a." in means.notes
    assert len(means.tidy()) == 9
    means.plot(ax=Figure().subplots())


def test_at_chooses_among_the_nested_levels():
    fit = fr.ols("y ~ a + u", ROWS).fit()
    with pytest.warns(fr.CollinearityWarning, match="mean of 'r' not estimable"):
        means = fit.marginal_means("a", at={"u": ["u1", "u3", "u4"]}).tidy()["estimate"]
    each = ROWS.groupby("u")["y"].mean()
    np.testing.assert_allclose(means, [each["u1"], each[["u3", "u4"]].mean(), np.nan])
    assert fit.marginal_means("u", at={"a": "p"}).tidy()["u"].tolist() == ["u1", "u2"]
    with pytest.raises(fr.DataError, match="nested levels"):
        fit.marginal_means("u", at={"a": "p", "u": "u9"})


def test_a_nest_of_one_level_has_no_contrast():
    pairs = fr.ols("y ~ u + v", ROWS).fit().marginal_means("v", by="u").pairwise()
    assert pairs["u"].tolist() == ["u1", "u2", "u4", "u5", "u7", "u8"]


def test_crossed_factors_with_an_empty_cell_are_not_nested():
    with pytest.warns(fr.CollinearityWarning, match="not estimable"):
        means = fr.ols("y ~ a * b", ROWS).fit().marginal_means("a").tidy()
    assert means["estimate"].isna().tolist() == [True, True, False]


def test_a_loaded_model_does_not_know_the_empty_cells(tmp_path):
    fr.ols("y ~ a / b", ROWS).fit().save(tmp_path / "fit.json")
    with pytest.warns(fr.CollinearityWarning, match="not estimable"):
        means = fr.load(tmp_path / "fit.json").marginal_means("a").tidy()
    assert means["estimate"].isna().tolist() == [True, True, False]
