"""Inference does not depend on units, on the source of the rows, or on saving."""

import pickle
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from inference_cases import birds, cached_fit, close, covariance_named, each_model, fit_of

import formreg as fr
from formreg.design.rows import DesignRows

pytestmark = pytest.mark.slow


def numbers(table):
    return table.select_dtypes("number")


@each_model
@pytest.mark.parametrize(
    ("origin", "unit", "terms"),
    [
        (2000, 1, "t + I(t**2) + I(t**3) + bill"),
        (1.7e9, 3600, "t * bill"),
        (1.7e12, 8.64e7, "t + I(t**2) + bill"),
        (0, 1e-12, "t + I(t**2) + bill"),
    ],
)
def test_units_do_not_matter(model, origin, unit, terms):
    friendly = birds().assign(t=lambda d: d["nest"] * 1.0)
    awkward = friendly.assign(t=origin + unit * friendly["t"])

    def answers(data, scale):
        fit = fit_of(model, "both", terms, data)
        robust = fit.get_robustcov_results("cluster", groups="week")
        effects = robust.marginal_effects().query("term == 't'")
        yield effects[["estimate", "std_error"]] * scale
        yield robust.get_prediction(data[:3]).summary_frame()
        yield from (fit.anova(1), robust.anova(1))
        yield fr.anova_lm(fit_of(model, "both", "t + bill", data), fit)
        if model == "ols":
            yield fit.get_influence().summary_frame().iloc[:, -6:]
            yield fit.get_robustcov_results("HC3").fvalue
            yield numbers(fit.diagnostics())[:4]

    for found, expected in zip(answers(awkward, unit), answers(friendly, 1), strict=True):
        close(found, expected)


@each_model
def test_chunks_give_the_same_answers_by_passes_that_hold_no_rows(model, monkeypatch):
    data, reduce = birds(), DesignRows.reduce

    def chunks():
        return (data.iloc[at : at + 120] for at in (0, 120, 240))

    def as_on_a_worker(self, summarise, *, shifted=False, tag=None):
        if not self.sample.in_memory:  # a local function cannot be pickled, nor what holds it
            summarise, tag = pickle.loads(pickle.dumps((summarise, tag)))
        return reduce(self, summarise, shifted=shifted, tag=tag)

    def answers(source):
        fit = fit_of(model, "both", "bill + np.log(depth) + C(year)", source)
        yield from (fit.anova(), fit.vif(), numbers(fit.marginal_effects()))
        yield fr.anova_lm(fit_of(model, "both", "bill", source), fit)
        for name in ("HC1", "two_way") if model == "mnlogit" else ("HC3", "two_way"):
            yield fit.get_robustcov_results(**covariance_named(name)).cov_params()
        if model == "ols":
            yield numbers(fit.diagnostics())

    monkeypatch.setattr(DesignRows, "reduce", as_on_a_worker)
    for found, expected in zip(answers(chunks), answers(data), strict=True):
        close(found, expected)


@each_model
def test_a_loaded_model_answers_what_needs_no_rows(model, tmp_path):
    fit = cached_fit(model, "both").get_robustcov_results(**covariance_named("one_way"))
    fit.save(tmp_path / "fit.json")
    new = birds().dropna()[:2]

    def answers(fit):
        yield from (fit.conf_int(), fit.anova(), fit.vif(), numbers(fit.marginal_effects(new)))
        yield fit.get_prediction(new).summary_frame()
        yield fit.f_test(np.eye(fit.params.size)[1:3]).pvalue

    for loaded in (fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        for found, expected in zip(answers(loaded), answers(fit), strict=True):
            close(found, expected, 1e-10)
        for method in ("marginal_effects", "get_robustcov_results", "get_prediction"):
            with pytest.raises(fr.DataError, match="rows"):
                getattr(loaded, method)()


TERMS = [
    "1",
    "x",
    "0 + x",
    "x * g",
    "0 + g",
    "g * h",
    "x + I(x**2) + z",
    "x + I(2 * x)",
    "g:x",
    "z",
]
QUESTIONS = [
    lambda fit: fit.summary().as_text(),
    lambda fit: [fit.anova(typ) for typ in (1, 2, 3)],
    lambda fit: fit.marginal_effects(),
    lambda fit: fit.get_prediction().summary_frame(),
    lambda fit: fit.vif(),
    lambda fit: fit.t_test(np.eye(fit.params.size)[-1]).summary_frame(),
    lambda fit: fit.wald_test(np.eye(fit.params.size)).fvalue,
    lambda fit: fr.anova_lm(fit, fit),
    lambda fit: fit.diagnostics() if isinstance(fit, fr.OLSResult) else fit.odds_ratios("profile"),
    lambda fit: isinstance(fit, fr.OLSResult) and fit.get_influence().summary_frame(),
]


def ask_everything(seed):
    """Put every question to a tiny random fit, and count the answers."""
    rng = np.random.default_rng(seed)
    size, model = rng.choice([2, 3, 5, 9, 25]), rng.choice(["ols", "ols", "logit", "mnlogit"])
    counts = {"y": 2 if model == "logit" else 3, "z": rng.integers(1, 3), "w": 4}
    data = pd.DataFrame({name: rng.integers(count, size=size) for name, count in counts.items()})
    data["g"], data["h"] = rng.choice(list("abc"), size), rng.choice(list("uv"), size)
    data["x"] = rng.normal(size=size).round(rng.choice([0, 6]))
    weighting = [{}, {"weights": "w"}, {"freq_weights": "w"}][rng.integers(3)]
    choices = [{}, {}, {"cov_type": "HC0"}, {"cov_type": "HC3"}]
    choices += [{"cov_type": "cluster", "groups": groups} for groups in ("g", ["g", "h"])]
    choices += [{"method": "firth"}] * 2 * (model == "logit")
    answered = 0
    with warnings.catch_warnings(), suppress(fr.FormregError):
        warnings.simplefilter("ignore", fr.FormregWarning)
        fit = getattr(fr, model)(f"y ~ {rng.choice(TERMS)}", data, **weighting).fit(
            **rng.choice(choices)
        )
        for question in QUESTIONS:
            with suppress(fr.FormregError):
                question(fit)
                answered += 1
    return answered


def test_tiny_problems_get_an_answer_or_a_clear_error():
    assert sum(map(ask_everything, range(50))) > 200
