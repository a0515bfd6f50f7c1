"""Model × source × operation: each gives the in-memory answer, or refuses by name."""

import pickle
import re
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from model_table import CASES, for_each, in_turn, rows
from sources import CHUNKED, IN_MEMORY, QUERIED

import formreg as fr

pytestmark = pytest.mark.slow

DATA = rows().reset_index(drop=True).assign(site=lambda frame: frame.index % 17)
TERMS = "x + g + flag"


def any_model(case):
    return True


def classifier(case):
    return bool(case.classes)


def inferential(case):
    return case.inferential


def instrumented(case):
    return case.has("instrumented")


def robust(case):
    return case.inferential and case.name != "firth" and not case.has("wald")


def with_sandwich(case):
    return robust(case) and not case.has("mixed")


def linear(case):
    return case.name == "ols"


def diagnosed(case):
    return any(map(case.has, ("squares", "deviance", "cutpoints")))


def numbers(frame):
    return frame.select_dtypes("number")


def computed(values):
    return values.compute() if hasattr(values, "compute") else values


# What works on every source, with the models that have it.
EVERYWHERE = {
    "tidy": (any_model, lambda fit, data: numbers(fit.tidy())),
    "metrics": (any_model, lambda fit, data: fit.metrics),
    "evaluate": (any_model, lambda fit, data: fit.evaluate(data)),
    "predict": (any_model, lambda fit, data: computed(fit.predict(data))),
    "check_data": (any_model, lambda fit, data: numbers(fit.check_data(data))),
    "pickle": (any_model, lambda fit, data: pickle.loads(pickle.dumps(fit)).metrics),
    "cross_validate": (linear, lambda fit, data: fit.cross_validate(4, repeats=2).folds),
    "grouped folds": (linear, lambda fit, data: fit.cross_validate(3, groups="site").folds),
    "given folds": (linear, lambda fit, data: fit.cross_validate("copies").folds),
    "pred_table": (classifier, lambda fit, data: fit.pred_table()),
    "HC1": (with_sandwich, lambda fit, data: fit.get_robustcov_results("HC1").bse),
    "HC3": (linear, lambda fit, data: fit.get_robustcov_results("HC3").bse),
    "cluster": (
        with_sandwich,
        lambda fit, data: fit.get_robustcov_results("cluster", groups=["site", "u"]).bse,
    ),
    "anova": (robust, lambda fit, data: fit.anova()),
    "marginal_effects": (inferential, lambda fit, data: numbers(fit.marginal_effects())),
    "vif": (inferential, lambda fit, data: fit.vif()),
    "profile": (
        lambda case: case.name == "logit",
        lambda fit, data: fit.get_robustcov_results("nonrobust").odds_ratios(ci="profile"),
    ),
    "joint": (lambda case: case.model is fr.lda, lambda fit, data: fit.joint_cross_entropy()),
    "fixef": (lambda case: case.has("absorbed"), lambda fit, data: fit.fixef()["plant"]),
    "anderson_rubin": (instrumented, lambda fit, data: fit.anderson_rubin()),
    "first_stage": (instrumented, lambda fit, data: fit.first_stage["dose"].tvalues),
    "diagnostics": (diagnosed, lambda fit, data: numbers(fit.diagnostics())),
}
# The plots that read rows, or that draw what a search over the rows found.
PLOTS = {
    "effect": (any_model, lambda fit: fit.plot_effect("x", by="g")),
    "roc": (classifier, lambda fit: fit.plot_roc()),
    "calibration": (classifier, lambda fit: fit.plot_calibration()),
    "diagnostics": (linear, lambda fit: fit.plot_diagnostics()),
    "cv": (lambda case: case.name == "lasso_cv", lambda fit: fit.plot_cv()),
}
# What needs all rows in memory, under the name that its refusal gives.
MEMORY_ONLY = {
    "predict": (any_model, lambda fit, data: fit.predict()),
    "fittedvalues": (any_model, lambda fit, data: fit.fittedvalues),
    "resid": (any_model, lambda fit, data: fit.resid),
    "design_matrix": (any_model, lambda fit, data: fit.design_matrix()),
    "augment": (any_model, lambda fit, data: numbers(fit.augment())),
    "exog": (any_model, lambda fit, data: fit.model.exog),
    "endog": (any_model, lambda fit, data: fit.model.endog),
    "predict_class": (classifier, lambda fit, data: fit.predict_class() == fit.classes[0]),
    "get_prediction": (inferential, lambda fit, data: fit.get_prediction(data).summary_frame()),
    "get_influence": (linear, lambda fit, data: fit.get_influence().summary_frame()),
    "loo": (linear, lambda fit, data: fit.cross_validate("loo").metrics),
    "predictions": (linear, lambda fit, data: fit.cross_validate(2).predictions),
}


@cache
def expected(name):
    case = next(case for case in CASES if case.name == name)
    fit = case.fit(DATA, TERMS, weights="w")
    return [
        {key: run(fit, DATA) for key, (has, run) in table.items() if has(case)}
        for table in (EVERYWHERE, MEMORY_ONLY)
    ]


def assert_same(found, wanted, name):
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-11, err_msg=name)


@in_turn("source", IN_MEMORY, CHUNKED | QUERIED)
def test_each_operation_gives_the_same_answer_or_refuses_by_name(case, source, tmp_path):
    data = (IN_MEMORY | CHUNKED | QUERIED)[source](DATA, tmp_path)
    if source not in IN_MEMORY and not case.takes_chunks:
        with pytest.raises(fr.DataError, match="needs all rows in memory"):
            case.fit(data)
        return
    fit, (everywhere, memory_only) = case.fit(data, TERMS, weights="w"), expected(case.name)
    assert fit.nobs == len(DATA)
    for name, wanted in everywhere.items():
        assert_same(EVERYWHERE[name][1](fit, data), wanted, name)
    for name, wanted in memory_only.items():
        if source in IN_MEMORY:
            assert_same(MEMORY_ONLY[name][1](fit, data), wanted, name)
            continue
        with pytest.raises(fr.DataError, match=f"{name}.* needs all rows in memory"):
            MEMORY_ONLY[name][1](fit, data)


@in_turn("source", ["function", "dask"], wanted=lambda case: case.takes_chunks)
def test_cross_validation_draws_the_same_folds(case, source, tmp_path):
    found, wanted = (
        case.fit(data, "center(x) + g").cross_validate(3, seed=4).folds
        for data in (CHUNKED[source](DATA, tmp_path), DATA)
    )
    assert_same(found, wanted, "folds")


@pytest.mark.parametrize("source", CHUNKED)
def test_models_are_compared_and_saved(source, tmp_path):
    def analysis(data):
        small, large = (fr.logit(f"answer ~ {terms}", data).fit() for terms in ("x", "x + g"))
        return large, fr.compare({"small": small, "large": large}, 3), fr.anova_lm(small, large)

    (fit, *found), (_, *wanted) = analysis(CHUNKED[source](DATA, tmp_path)), analysis(DATA)
    for one, other in zip(found, wanted, strict=True):
        assert_same(one, other, "comparison")
    fit.save(tmp_path / "model.json")
    pd.testing.assert_series_equal(
        fr.load(tmp_path / "model.json").predict(DATA), fit.predict(DATA)
    )


def subfolder(folder, name):
    (folder / name).mkdir()
    return folder / name


def drawn(plot):
    """The points of each line and scatter in a plot, in an order that ignores the split."""
    figure = np.ravel(plot)[0].figure
    parts = [line.get_xydata() for axes in figure.axes for line in axes.lines]
    parts += [dots.get_offsets() for axes in figure.axes for dots in axes.collections]
    plt.close(figure)
    return np.concatenate([np.sort(np.asarray(part, float), axis=0) for part in parts])


@for_each(lambda case: case.name in ("ols", "mnlogit", "lasso_cv", "identity"))
def test_plots_draw_the_same_points(case, tmp_path):
    sources = [make(DATA, subfolder(tmp_path, name)) for name, make in CHUNKED.items()]
    whole, *streamed = (case.fit(data, TERMS, weights="w") for data in (DATA, *sources))
    for name, plot in ((name, plot) for name, (has, plot) in PLOTS.items() if has(case)):
        wanted = drawn(plot(whole))
        for fit in streamed:
            assert_same(drawn(plot(fit)), wanted, name)


def report_tables(fit, folder):
    fit.report(folder / "report.html")
    page = (folder / "report.html").read_text(encoding="utf-8")
    return re.findall("<table.*?</table>", page, re.DOTALL)


@pytest.mark.parametrize(
    "source, name", [("file", "logit"), ("folder", "lda"), ("function", "ols"), ("dask", "lasso")]
)
def test_reports_hold_the_same_tables(source, name, tmp_path):
    case = next(case for case in CASES if case.name == name)
    found, wanted = (
        report_tables(case.fit(data, "x"), tmp_path)
        for data in (CHUNKED[source](DATA, subfolder(tmp_path, source)), DATA)
    )
    assert found == wanted and wanted


@for_each(lambda case: case.name in ("ols", "firth", "ridge", "lda"))
@pytest.mark.parametrize("source", ["folder", "dask"])
def test_frequency_weights_and_env_reach_the_chunks(case, source, tmp_path):
    terms, env = "squash(x) + center(u) + g", {"squash": lambda x: np.tanh(x / 50)}
    found = case.fit(CHUNKED[source](DATA, tmp_path), terms, env=env, freq_weights="copies")
    wanted = case.fit(DATA.loc[DATA.index.repeat(DATA["copies"])], terms, env=env)
    assert_same(found.params, wanted.params, "params")
    assert_same(found.metrics, wanted.metrics, "metrics")


@pytest.mark.parametrize("source", CHUNKED)
def test_missing_values_are_counted_over_all_chunks(source, tmp_path):
    data = CHUNKED[source](DATA.assign(x=DATA["x"].where(DATA.index % 100 > 0)), tmp_path)
    with pytest.raises(fr.DataError, match=r"3 rows \(x: 3\)"):
        fr.ols("amount ~ x", data, missing="raise").fit()


@pytest.mark.parametrize("family, response", [("binomial", "answer"), ("multinomial", "colour")])
def test_a_penalised_classifier_makes_the_same_search(family, response, tmp_path):
    found, wanted = (
        fr.lasso(f"{response} ~ x + g", data, family=family).fit(alphas=[0.1, 0.01], cv=3)
        for data in (CHUNKED["function"](DATA, tmp_path), DATA)
    )
    assert_same(found.cv_results, wanted.cv_results, "cv_results")
    assert_same(found.params, wanted.params, "params")
