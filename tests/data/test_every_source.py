"""Model × source × operation: each gives the in-memory answer, or refuses by name."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from model_table import CASES, for_each, rows
from sources import CHUNKED, IN_MEMORY

import formreg as fr

DATA = rows().reset_index(drop=True).assign(site=lambda frame: frame.index % 17)
TERMS = "x + g + flag"


def any_model(case):
    return True


def classifier(case):
    return bool(case.classes)


def inferential(case):
    return case.inferential


def robust(case):
    return case.inferential and case.name != "firth"


def linear(case):
    return case.name == "ols"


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
    "HC1": (robust, lambda fit, data: fit.get_robustcov_results("HC1").bse),
    "HC3": (linear, lambda fit, data: fit.get_robustcov_results("HC3").bse),
    "cluster": (
        robust,
        lambda fit, data: fit.get_robustcov_results("cluster", groups=["site", "u"]).bse,
    ),
    "anova": (robust, lambda fit, data: fit.anova()),
    "marginal_effects": (inferential, lambda fit, data: numbers(fit.marginal_effects())),
    "vif": (inferential, lambda fit, data: fit.vif()),
    "diagnostics": (linear, lambda fit, data: numbers(fit.diagnostics())),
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


@for_each()
@pytest.mark.parametrize("source", IN_MEMORY | CHUNKED)
def test_each_operation_gives_the_same_answer_or_refuses_by_name(case, source, tmp_path):
    data = (IN_MEMORY | CHUNKED)[source](DATA, tmp_path)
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


@for_each()
@pytest.mark.parametrize("source", ["function", "dask"])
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
