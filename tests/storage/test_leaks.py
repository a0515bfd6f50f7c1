"""Pickles, model files and reports hold no column and no label that they do not need."""

import base64
import copy
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import timed_table
from every_model import quietly
from model_table import CASES, rows

import formreg as fr
from formreg.base.errors import DataWarning, Note

PRODUCTS = {
    "model": lambda fit: fit.model,
    "data": lambda fit: fit.model.data,
    "influence": lambda fit: fit.get_influence(),
    "prediction": lambda fit: fit.get_prediction(),
    "t_test": lambda fit: fit.t_test("x = 0"),
    "wald_test": lambda fit: fit.wald_test("x = 0"),
    "cross_validation": lambda fit: fit.cross_validate(2),
    "bootstrap": lambda fit: fit.bootstrap(reps=20),
    "means": lambda fit: fit.marginal_means("g"),
}


@pytest.fixture
def data():
    data = rows(240).assign(diary="private text", who=[f"person-{i % 60}" for i in range(240)])
    data.attrs["source"] = "private text"
    return data.set_axis([f"visit-{i}" for i in range(240)])


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


def page_text(fit, path, **options):
    """The report, with its pictures decoded."""
    fit.report(path, **options)
    page = path.read_text(encoding="utf-8")
    return page + "".join(base64.b64decode(x).decode() for x in re.findall('base64,([^"]+)', page))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_pickled_model_holds_only_its_columns_and_still_fits(case, data):
    model = case.build(data)
    assert b"private text" not in pickle.dumps(model)
    fit = quietly(model.fit, **case.fit_options)
    assert b"private text" not in pickle.dumps(fit.model)
    again = quietly(copied(fit.model).fit, **case.fit_options)
    np.testing.assert_allclose(again.params, fit.params)


@timed_table.for_each_timed()
def test_a_model_of_times_keeps_no_row_and_no_label_that_it_does_not_need(case, tmp_path):
    data = timed_table.rows(150).assign(diary="private text")
    data = data.assign(set="person-" + data["set"].astype(str)).rename(index="visit-{}".format)
    data["plant"] = pd.Categorical(data["plant"], [*sorted(set(data["plant"])), "private text"])
    before, fit = data.copy(), case.fit(data, "x + g")
    pd.testing.assert_frame_equal(data, before)
    fit.save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert not re.search("private text|person-|visit-", text + str(pickle.dumps(fit)))
    assert sum(repr(value) in text for value in data["x"].tolist()) <= 3  # two ends and a middle
    assert b"diary" not in pickle.dumps(fit.model)
    np.testing.assert_allclose(copied(fit.model).fit(**case.fit_options).params, fit.params)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("build, response", [(fr.ols, "amount"), (fr.logit, "answer")])
def test_what_a_fit_gives_holds_no_unused_column_or_cluster(build, response, name, data):
    fit = quietly(build(f"{response} ~ x + g", data).fit, cov_type="cluster", groups="who")
    stored = pickle.dumps(quietly(PRODUCTS[name], fit))
    assert b"private text" not in stored
    assert b"person-" not in stored


def test_a_fitted_estimator_holds_no_column(data):
    estimator = pytest.importorskip("formreg.sklearn").FormulaRegressor("x + g")
    assert b"private text" not in pickle.dumps(estimator.fit(data, data["amount"]))


@pytest.mark.parametrize("container", [lambda d: d, dict, lambda d: d.set_index("x")])
def test_a_pickled_influence_keeps_its_measures(data, container):
    fit = fr.ols("amount ~ x", container(data), weights=data["w"].to_numpy()).fit()
    influence = fit.get_influence()
    assert b"private text" not in pickle.dumps(influence)
    pd.testing.assert_frame_equal(copied(influence).summary_frame(), influence.summary_frame())


def test_a_copied_model_can_be_clustered(data):
    model = fr.ols("amount ~ x", data)
    expected = model.fit(cov_type="CR2", groups="who").bse
    np.testing.assert_allclose(copy.deepcopy(model).fit(cov_type="CR2", groups="who").bse, expected)
    np.testing.assert_allclose(copied(model).fit(cov_type="CR2", groups=data["who"]).bse, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "cluster", "groups": "who"},
        {"cov_type": "survey", "cov_kwds": {"strata": "who"}},
    ],
    ids=["clusters", "strata"],
)
def test_only_the_live_warning_names_clusters(data, options, tmp_path):
    data.loc[data.index[[1, 61]], "who"] = "Person-1"
    with pytest.warns(fr.DataWarning) as heard:
        fit = fr.ols("amount ~ x", data).fit(**options)
    assert any("'Person-1', 'person-1'" in str(each.message) for each in heard)
    fit.save(tmp_path / "fit.json")
    stored = [(tmp_path / "fit.json").read_text(), str(pickle.dumps(fit)), str(fit.tidy().attrs)]
    for text in [*stored, page_text(fit, tmp_path / "page.html")]:
        assert "differ only in case" in text
        assert "erson-1" not in text


@pytest.mark.parametrize(
    "build, formula",
    [
        (fr.mixedlm, "amount ~ x + (1 | who)"),
        (fr.mixedglm, "answer ~ x + (1 | who)"),
        (fr.feols, "amount ~ x | who"),
    ],
)
def test_a_report_names_no_subject_and_no_row(data, build, formula, tmp_path):
    data["who"] = [f"person-{i % 12}" for i in range(239)] + ["Person-1"]
    options = {"family": "binomial"} if build is fr.mixedglm else {}
    fit = quietly(build(formula, data, **options).fit)
    assert not re.search("erson-|visit-", page_text(fit, tmp_path / "page.html", cv=2))


def test_withholding_takes_whole_labels_and_leaves_counts():
    note = Note(DataWarning, "id has 3, '3', 3.5 and 3 more in 3 rows of 13.")
    stored = note.withholding([3, "3", 3.5])
    assert stored.text == "id has [withheld] and 3 more in 3 rows of 13."
    assert stored.live == note.text
