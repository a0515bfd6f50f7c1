"""Every member of every pooled result is pooled, or says why not.

Two facts catch a member that is not. Copies of one frame must give that frame's answers, and the
order of the imputations must not matter, as it would to anything taken from the first.
"""

import pickle
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from timed_table import rows

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::formreg.FormregWarning")

DATA = rows(150).assign(subject=np.arange(150) // 3, visit=np.arange(150) % 3)
NEW, T = DATA.head(4), "x + g + flag"
VISITS, CLUSTERED = (
    {"groups": "subject", "time": "visit"},
    {"cov_type": "cluster", "groups": "ward"},
)
CAUSES = {"event": "relapse", "censored": "none"}
EXCHANGEABLE = VISITS | {"correlation": "exchangeable"}
MODELS = {
    "ols": (fr.ols, f"amount ~ {T}", {}, {}),
    "clustered": (fr.ols, f"amount ~ {T}", {}, CLUSTERED),
    "logit": (fr.logit, f"answer ~ {T}", {}, {}),
    "robust": (fr.poisson, f"count ~ {T}", {}, {"cov_type": "HC1"}),
    "negativebinomial": (fr.negativebinomial, f"claims ~ {T}", {}, {}),
    "parts": (fr.glm, f"caught ~ {T}", {"family": "poisson", "zero": "~ x"}, {}),
    "tobit": (fr.tobit, f"paid ~ {T}", {}, {}),
    "smooth": (fr.ols, f"amount ~ {T} + s(u, k=5)", {}, {}),
    "mixedlm": (fr.mixedlm, f"amount ~ {T} + (1 | ward)", {}, {}),
    "mixedglm": (fr.mixedglm, f"claims ~ {T} + (1 | ward)", {"family": "poisson"}, {}),
    "ordinal": (fr.ordinal, f"rating ~ {T}", {"levels": ["low", "mid", "top"]}, {}),
    "mnlogit": (fr.mnlogit, f"colour ~ {T}", {}, {}),
    "feols": (fr.feols, f"amount ~ {T} | plant", {}, {}),
    "instruments": (fr.feols, f"amount ~ {T} | dose ~ near + far", {}, {}),
    "feglm": (fr.feglm, f"count ~ {T} | plant", {"family": "poisson"}, {}),
    "quantreg": (fr.quantreg, f"amount ~ {T}", {}, {}),
    "rlm": (fr.rlm, f"amount ~ {T}", {}, {}),
    "coxph": (fr.coxph, f"Surv(days, ill) ~ {T}", {}, {}),
    "frailty": (fr.coxph, f"Surv(days, ill) ~ {T} + (1 | ward)", {}, {}),
    "phreg": (fr.phreg, f"days ~ {T}", {"status": "ill"}, {}),
    "finegray": (fr.finegray, f"Surv(days, cause) ~ {T}", CAUSES, {}),
    "survreg": (fr.survreg, f"Surv(days, ill) ~ {T}", {}, {}),
    "clogit": (fr.clogit, f"case ~ {T} + strata(set)", {}, {}),
    "gls": (fr.gls, f"amount ~ {T}", VISITS, {}),
    "gee": (fr.gee, f"answer ~ {T}", {"family": "binomial"} | EXCHANGEABLE, {}),
}  # fmt: skip
QUICK = ("ols", "logit", "mixedlm", "coxph")
every_model = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in MODELS]
)


def fitted(name, data):
    model, formula, options, fit_options = MODELS[name]
    return model(formula, data, **options).fit(**fit_options)


@cache
def imputed():
    columns = ["x", "g", "amount", "answer", "claims"]
    gaps = DATA[columns].mask(np.random.default_rng(0).random((len(DATA), 5)) < 0.1)
    return [DATA.assign(**frame) for frame in fr.impute(gaps, 3, iterations=2)]


@cache
def pooled(name):
    return fitted(name, fr.Imputations(imputed()))


def drawn(ax):
    """The heights of a plot's lines and bands."""
    paths = [path.vertices for own in ax.collections for path in own.get_paths()]
    plt.close("all")
    return np.concatenate([*(line.get_ydata() for line in ax.lines), *(p[:, 1] for p in paths)])


def when(fit):
    return {"times": [20]} if hasattr(fit, "plot_survival") else {}


ESTIMATES = {
    "tidy": lambda fit: fit.tidy(),
    "effects": lambda fit: fit.marginal_effects(**when(fit)),
    "predictions": lambda fit: fit.marginal_predictions("g", **when(fit)),
    "means": lambda fit: fit.marginal_means("g").tidy(),
    "contrasts": lambda fit: fit.marginal_means("g").pairwise(),
}
VALUES = {
    "predict": lambda fit: fit.predict(NEW, **when(fit)),
    "own": lambda fit: fit.predict(),
    "linear": lambda fit: fit.predict(NEW, which="linear"),
    "se": lambda fit: fit.get_prediction(NEW, **when(fit)).se,
    "evaluate": lambda fit: fit.evaluate(DATA),
    "calibration": lambda fit: fit.calibration(DATA, **when(fit))["estimate"],
    "edf": lambda fit: fit.smooths["edf"],
    "vif": lambda fit: fit.vif(),
}
ANSWERS = {
    "t_test": lambda fit: fit.t_test(np.eye(fit.params.size)[1]).summary_frame(),
    "anova": lambda fit: fit.anova(),
    "glance": lambda fit: fit.glance(),
    "summary": lambda fit: str(fit.summary()),
    "table": lambda fit: str(fr.summary_col([fit])),
    "journal": lambda fit: str(fr.summary_col([fit], style="journal")),
    "odds": lambda fit: fit.odds_ratios(),
    "effect": lambda fit: drawn(fit.plot_effect("x", **when(fit))),
    "against": lambda fit: drawn(fit.plot_effect("x", reference=50)),
    "curves": lambda fit: drawn(fit.plot_survival("flag", times=[10, 30])),
}


def answer(ask, fit):
    """What a member gives, or the kind of its refusal."""
    try:
        return ask(fit)
    except fr.FormregError as error:
        return type(error)


def assert_same(found, expected, what):
    if isinstance(expected, dict):
        found, expected = pd.Series(found), pd.Series(expected)
    if isinstance(expected, pd.DataFrame | pd.Series):
        frames = pd.DataFrame(found), pd.DataFrame(expected)
        pd.testing.assert_frame_equal(*frames, check_dtype=False, rtol=1e-6, obj=what)
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12, err_msg=what)
    else:
        assert found == expected, what


@every_model
def test_copies_of_one_frame_give_its_estimates_and_errors(name):
    single, copies = fitted(name, DATA), fitted(name, fr.Imputations([DATA, DATA]))
    for what, ask in ESTIMATES.items():
        found, expected = answer(ask, copies), answer(ask, single)
        if isinstance(expected, pd.DataFrame):
            assert list(found)[-2:] == ["df", "fmi"] or what != "tidy"
            found, expected = (own[["estimate", "std_error"]] for own in (found, expected))
        assert_same(found, expected, what)
    for what, ask in VALUES.items():
        if (name, what) != ("gee", "calibration"):  # its interval needs the fitted subjects
            assert_same(answer(ask, copies), answer(ask, single), what)


@every_model
def test_no_answer_is_that_of_the_first_imputation(name):
    fit, turned = pooled(name), fitted(name, fr.Imputations(imputed()[::-1]))
    for what, ask in (ESTIMATES | VALUES | ANSWERS).items():
        assert_same(answer(ask, turned), answer(ask, fit), what)
    for member in {*dir(fit), *dir(fit.fits[0])} - {"fits"}:
        if member[0] != "_" and not callable(found := getattr(fit, member, print)):
            assert_same(getattr(turned, member), found, member)


@pytest.mark.parametrize("name", [*QUICK, "gls"])
def test_nor_is_a_table_of_unadjusted_fits(name):
    fits = pooled(name), fitted(name, fr.Imputations(imputed()[::-1]))
    one, other = (str(fr.summary_col([fit], style="journal", unadjusted=True)) for fit in fits)
    assert one == other


@every_model
def test_a_member_that_is_not_pooled_says_so(name):
    fit = pooled(name)
    for member in dir(fit.fits[0]):
        if member[0] != "_" and hasattr(fit.fits[0], member) and not hasattr(fit, member):
            with pytest.raises(fr.FormregError, match="Ask each of `fits`"):
                getattr(fit, member)
    for ask in (fit.design_matrix, fit.augment):
        with pytest.raises(fr.DataError, match="single data set"):
            ask()


@every_model
def test_a_file_and_a_pickle_give_the_fit_back(name, tmp_path):
    fit = pooled(name)
    fit.save(tmp_path / "fit.json")
    for other in fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert_same(other.tidy(), fit.tidy(), "tidy")
        assert_same(other.predict(NEW), fit.predict(NEW), "predict")
        assert str(other.summary()) == str(fit.summary())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logit", "mixedlm", "coxph", "smooth"])
def test_the_report_says_what_is_pooled_and_what_is_left_out(name, tmp_path):
    pooled(name).report(tmp_path / "fit.html", focus="g")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "pooled over 3 imputations" in page
    assert "single data set" in page
    assert "Means by g" in page
