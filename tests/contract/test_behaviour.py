"""How every model behaves. contract/test_members.py checks each answer against a peer."""

import copy
import io
import pickle

import joblib
import numpy as np
import pandas as pd
import patsy
import pytest
from model_table import CASES, assert_identical, for_each, in_turn, rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from timed_table import TIMED_CASES
from visit_table import VISIT_CASES

import formreg as fr

DATA, NEW = rows(), rows(40, seed=1)
METRICS = ["rmse", "mae", "r2", "r2_corr", "cross_entropy"]
CLASS_METRICS = ["accuracy", "zero_one_loss", "brier", "auc"]
TIDY = ["term", "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


def stacked(shaped):
    return shaped.to_numpy().ravel(order="F")


def test_every_exported_model_is_in_the_table():
    exported = [getattr(fr, name) for name in fr.__all__]
    arguments = {f: getattr(f, "__annotations__", {}) for f in exported if callable(f)}
    models = {f for f, names in arguments.items() if {"formula", "data"} <= set(names)}
    others = {fr.survfit, fr.phreg}  # curves with no coefficients, and another call for coxph
    others |= {fr.did}  # an effect with no coefficients, whose members tests/causal checks
    assert models - others == {case.model for case in (*CASES, *TIMED_CASES, *VISIT_CASES)}


@for_each()
def test_the_design_is_patsys(case):
    fit, (whole, shown) = case.fit(DATA), case.design(DATA)
    expected = whole.iloc[:, shown]
    assert isinstance(fit, fr.Result)
    assert (fit.nobs, fit.formula) == (len(DATA), case.formula())
    assert list(fit.params.index) == case.names(list(expected.columns))
    if case.has("zero"):  # its own part's columns follow the mean's
        expected = expected.join(
            patsy.dmatrix("flag", DATA, return_type="dataframe").add_prefix("zero.")
        )
    assert fit.model.exog_names == list(expected.columns)
    assert fit.model.endog_names == case.response
    assert_allclose(fit.model.exog, expected, atol=1e-12)
    pd.testing.assert_frame_equal(fit.design_matrix(), expected, rtol=0, atol=1e-12)
    (new,) = patsy.build_design_matrices([whole.design_info], NEW)
    assert_allclose(fit.design_matrix(NEW).iloc[:, : len(shown)], new[:, shown], atol=1e-12)


@for_each()
def test_predict_gives_a_row_for_each_row(case):
    fit = case.fit(DATA)
    new = NEW.drop(columns=case.response).set_axis([7] * len(NEW))
    gap = np.arange(len(new)) % 5 == 0
    whole, holed = fit.predict(new), fit.predict(new.assign(x=new["x"].mask(gap).to_numpy()))
    assert holed.index.equals(new.index)
    assert np.isnan(holed.to_numpy()[gap]).all()
    assert_allclose(holed[~gap], whole[~gap], rtol=1e-12)
    for one in (new.iloc[3], new.iloc[3].to_dict(), new.iloc[[3]]):
        assert_allclose(fit.predict(one), whole.iloc[[3]], rtol=1e-12)
    assert fit.predict(new.iloc[:0]).shape == (0, *whole.shape[1:])
    assert_identical(fit.predict(), fit.predict(DATA))


@for_each()
def test_an_unseen_level_is_refused_or_nan(case):
    fit, new = case.fit(DATA), NEW.iloc[:2].assign(g=["a", "z"])
    with pytest.raises(fr.DataError, match="'z'"):
        fit.predict(new)
    assert pd.DataFrame(fit.predict(new, unseen="nan")).isna().all(axis=1).tolist() == [False, True]


@for_each()
def test_only_the_fitted_rows_are_covered(case):
    data = DATA.assign(x=DATA["x"].mask(DATA.index % 10 == 0))
    with pytest.warns(fr.DataWarning, match="30"):
        fit = case.fit(data)
    kept = data.dropna()
    for output in (fit.predict(), fit.resid, fit.fittedvalues, fit.augment(), fit.design_matrix()):
        assert output.index.equals(kept.index)
    assert_allclose(fit.metrics, fit.evaluate(kept), rtol=1e-12)
    assert "x: 30" in str(fit.summary())


@for_each()
def test_residuals_are_the_response_less_the_prediction(case):
    fit, actual = case.fit(DATA), DATA[case.response]
    if case.classes:
        actual = pd.get_dummies(actual, dtype=float)
        actual = actual if fit.resid.ndim == 2 else actual[case.classes[-1]]
    assert_allclose(fit.resid, actual - fit.predict(), atol=1e-12)


@for_each()
def test_tidy_glance_and_augment(case):
    fit = case.fit(DATA)
    tidy, glance, augmented = fit.tidy(), fit.glance(), fit.augment()
    own_df = ["df"] * (case.name == "mixedlm") + ["part"] * ("dispersion.Intercept" in case.further)
    assert list(tidy.columns) == ["class"] * (fit.params.ndim == 2) + TIDY + own_df
    assert_array_equal(tidy["estimate"], stacked(fit.params))
    by_glm = case.has("deviance") or case.name == "mixedglm"
    deviance = ["mean_deviance"] * (by_glm and case.model is not fr.logit)
    own = deviance + ["check_loss"] * case.has("quantile")
    assert list(fit.metrics.index) == METRICS + CLASS_METRICS * bool(case.classes) + own
    assert len(glance) == 1
    assert_array_equal(glance.loc[0, fit.metrics.index].astype(float), fit.metrics)
    named = [name for name in glance if hasattr(fit, name)]
    assert "nobs" in named
    np.testing.assert_equal(glance.loc[0, named].tolist(), [getattr(fit, name) for name in named])
    assert_identical(augmented[DATA.columns], DATA)
    assert_array_equal(augmented.filter(regex="^fitted"), pd.DataFrame(fit.predict()))
    assert_array_equal(augmented.filter(regex="^resid"), pd.DataFrame(fit.resid))


@for_each(lambda case: case.inferential)
def test_inference_follows_from_the_covariance(case):
    fit = case.fit(DATA)
    errors, tidy = np.sqrt(np.diag(fit.cov_params())), fit.tidy(alpha=0.1)
    law = stats.t(np.ravel(tidy.get("df", fit.df_resid))) if fit.use_t else stats.norm
    ratios = stacked(fit.params) / errors
    assert_allclose(stacked(fit.bse), errors, rtol=1e-12)
    assert_allclose(stacked(fit.tvalues), ratios, rtol=1e-12)
    assert_allclose(stacked(fit.pvalues), 2 * law.sf(abs(ratios)), rtol=1e-9)
    limits = stacked(fit.params)[:, None] + (errors * law.ppf([[0.05], [0.95]])).T
    assert_allclose(fit.conf_int(0.1), limits, rtol=1e-9)
    assert_allclose(tidy[TIDY[2:]], np.c_[errors, ratios, stacked(fit.pvalues), limits], rtol=1e-9)


@for_each()
def test_the_summary_shows_each_coefficient(case):
    fit = case.fit(DATA)
    header, *body = fit.summary().tables[1].data
    assert header[1] == "coef"
    body = [row for row in body if row[1]]  # the others are the headings of parts
    terms = fit.tidy()["term"].str.replace(r"^(zero|dispersion)\.", "", regex=True)
    assert all(row[0].endswith(term) for row, term in zip(body, terms, strict=True))
    assert_allclose([float(row[1]) for row in body], stacked(fit.params), rtol=5e-4)
    assert fit.formula in fit.summary().as_text()


@for_each(lambda case: case.classes)
def test_classes_and_their_table(case):
    fit = case.fit(DATA)
    chances = fit.predict(NEW)
    if chances.ndim == 1:
        chances = pd.DataFrame(dict(zip(case.classes, [1 - chances, chances], strict=True)))
    assert fit.classes == list(chances.columns) == list(case.classes)
    assert list(fit.predict_class(NEW)) == list(chances.idxmax(axis=1))
    assert_array_equal(fit.pred_table(), pd.crosstab(DATA[case.response], fit.predict_class()))


@for_each()
def test_frequency_weights_repeat_rows(case):
    fit = case.fit(DATA, freq_weights="copies")
    repeated = case.fit(DATA.loc[DATA.index.repeat(DATA["copies"])])
    assert fit.nobs == repeated.nobs
    pd.testing.assert_frame_equal(fit.tidy(), repeated.tidy(), rtol=1e-6)
    assert_allclose(fit.metrics, repeated.metrics, rtol=1e-6)


@for_each()
def test_a_result_cannot_be_changed(case):
    data = DATA.copy()
    fit = case.fit(data)
    with pytest.raises(AttributeError, match="cannot be changed"):
        fit.params = 0
    with pytest.raises(AttributeError, match="cannot be changed"):
        del fit.params

    def outputs():
        tables = [fit.params, fit.resid, fit.fittedvalues, fit.metrics, fit.predict()]
        return [*tables, fit.design_matrix(), fit.augment()[["x", "u"]], fit.model.exog]

    before = copy.deepcopy(outputs())
    for output in outputs():
        output[:] = 0.0
    augmented = fit.augment(data)
    augmented.iloc[:, 0] = 0.0
    fit.model.endog[:] = 0
    for now, then in zip(outputs(), before, strict=True):
        assert_identical(now, then)
    assert_identical(data, DATA)


@for_each()
def test_unknown_and_positional_options_are_refused(case):
    with pytest.raises(TypeError, match="wieghts"):
        case.build(DATA, wieghts="w")
    with pytest.raises(TypeError, match="max_steps"):
        case.build(DATA).fit(max_steps=3)
    with pytest.raises(TypeError, match="positional"):
        case.model(f"{case.response} ~ x", DATA, "gaussian", "w")


def through_a_file(fit, folder):
    fit.save(folder / "model.json")
    return fr.load(folder / "model.json")


def through_pickle(fit, folder):
    return pickle.loads(pickle.dumps(fit))


def through_joblib(fit, folder):
    joblib.dump(fit, buffer := io.BytesIO())
    return joblib.load(io.BytesIO(buffer.getvalue()))


@in_turn("route", [through_a_file], [through_pickle, through_joblib])
@pytest.mark.slow
def test_a_saved_result_does_all_that_needs_no_rows(case, route, tmp_path):
    fit = case.fit(DATA, weights="w")
    loaded = route(route(fit, tmp_path), tmp_path)
    assert type(loaded) is type(fit)
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.model.exog_names == fit.model.exog_names
    assert_identical(loaded.tidy(), fit.tidy())
    assert_identical(loaded.glance(), fit.glance())
    for method in ("predict", "evaluate", "augment", "design_matrix", "check_data"):
        assert_identical(getattr(loaded, method)(NEW), getattr(fit, method)(NEW))
    for member in ("resid", "fittedvalues", "predict", "augment", "design_matrix"):
        with pytest.raises(fr.DataError, match="holds no rows"):
            getattr(loaded, member)()
    with pytest.raises(fr.DataError, match="holds no rows"):
        _ = loaded.model.exog


@for_each()
def test_a_deep_copy_keeps_the_rows(case):
    fit = case.fit(DATA)
    assert_identical(copy.deepcopy(fit).resid, fit.resid)
