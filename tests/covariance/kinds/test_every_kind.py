"""What the covariances for groups, times and surveys all do."""

import html
import pickle
import re

import pytest
from covariance_cases import GAPS, MODELS, close, repeated
from sources import CHUNKED

import formreg as fr
from formreg.design import design

DATA = GAPS.assign(region=GAPS["firm"] < "H")
KINDS = {
    "HAC (4 lags)": {},
    "HAC (2 lags)": {"maxlags": 2, "time": "year", "panel": "firm"},
    "driscoll-kraay (19 periods, 2 lags)": {"time": "year"},
    "CR2 (11 groups)": {"groups": "firm"},
    "CR3 (11 groups)": {"groups": "firm"},
    "survey (11 groups, 2 strata)": {"groups": "firm", "strata": "region"},
    "survey (2 strata)": {"strata": "region"},
}


def each_kind(but="none"):
    return pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.startswith(but)])


def fit_of(kind, name="poisson", data=DATA, **options):
    return MODELS[name](data, **options).fit(cov_type=kind.split()[0], cov_kwds=KINDS[kind])


def same_tests(fit, other):
    close(*(found.tidy().drop(columns="term") for found in (fit, other)), 1e-7)


@each_kind(but="CR2")
@pytest.mark.parametrize("source", CHUNKED)
def test_chunks_and_blocks_change_nothing(kind, source, tmp_path, monkeypatch):
    expected = fit_of(kind)
    monkeypatch.setattr(design, "BLOCK_ROWS", 13)
    same_tests(fit_of(kind, data=CHUNKED[source](DATA, tmp_path)), expected)


@each_kind(but="HAC")
@pytest.mark.parametrize("name", ["weighted", "poisson"])
def test_frequency_weights_are_repeated_rows(kind, name):
    same_tests(fit_of(kind, name, freq_weights="copies"), fit_of(kind, name, repeated(DATA)))


@each_kind()
def test_ill_conditioned_columns_give_the_same_errors(kind):
    options = {"cov_type": kind.split()[0], "cov_kwds": KINDS[kind]}
    far = fr.ols("invest ~ year + I(year**2) + value", DATA).fit(**options)
    near = fr.ols("invest ~ center(year) + I(center(year)**2) + value", DATA).fit(**options)
    close(far.pvalues.tail(2), near.pvalues.tail(2))


@each_kind()
def test_a_saved_fit_keeps_its_tests(kind, tmp_path):
    fit = fit_of(kind, "weighted")
    fit.save(tmp_path / "fit.json")
    for loaded in (fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(loaded.summary()) == str(fit.summary())
        assert loaded.f_test("value, capital") == fit.f_test("value, capital")
        close(loaded.get_prediction(DATA).conf_int(), fit.get_prediction(DATA).conf_int())


@each_kind()
def test_tables_name_the_covariance_and_another_replaces_it(kind):
    fit = fit_of(kind, "ols")
    assert kind in str(fit.summary())
    note = kind.replace(" (11 groups", ", clustered by firm (11 groups")
    assert f"standard errors: {note.lower()}." in str(fr.summary_col([fit])).lower()
    plain = fit.get_robustcov_results("HC1")
    assert str(plain.summary()) == str(MODELS["ols"](DATA).fit(cov_type="HC1").summary())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["HAC (2 lags)", "CR2 (11 groups)", "survey (2 strata)"])
def test_the_report_has_every_test_and_a_recipe_that_repeats_the_fit(kind, tmp_path):
    fit = fit_of(kind, "logit", DATA.assign(late=DATA["year"] > 1936), subset="late")
    fit.report(tmp_path / "report.html", cv=None)
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert kind in page and "Left out" not in page
    scope = {"data": DATA.assign(late=DATA["year"] > 1936)}
    exec(re.search(r"import formreg as fr.*?model\.fit\(.*?\)", page, re.DOTALL)[0], scope)
    same_tests(scope["fit"], fit)
