"""Where other terms span the main effects, an interaction of flags keeps the column for True."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sources import as_function, cut

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::formreg.CollinearityWarning")

UNIT, TIME = np.divmod(np.arange(240), 6)
RNG = np.random.default_rng(3)
PANEL = pd.DataFrame({"unit": UNIT, "time": TIME, "treated": UNIT < 20, "post": TIME > 2})
PANEL = PANEL.assign(
    both=1.0 * (PANEL["treated"] & PANEL["post"]),
    dose=1.0 * PANEL["treated"],
    arm=np.where(PANEL["treated"], "drug", "control"),
)
PANEL["y"] = RNG.poisson(np.exp(2 + 0.5 * PANEL["both"]))
PANEL["high"] = RNG.random(240) < 0.4 + 0.2 * PANEL["both"]
MODELS = {
    "feols": lambda term, data: fr.feols(f"y ~ {term} | unit + time", data),
    "feglm": lambda term, data: fr.feglm(f"y ~ {term} | unit + time", data, "poisson"),
    "ols": lambda term, data: fr.ols(f"y ~ {term} + C(unit) + C(time)", data),
    "logit": lambda term, data: fr.logit(f"high ~ {term} + C(unit // 5) + C(time)", data),
    "rlm": lambda term, data: fr.rlm(f"y ~ {term} + C(unit) + C(time)", data),
}


def effect(fit):
    return fit.tidy().set_index("term").dropna().filter(regex=":|both", axis=0).iloc[:, :2]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "term", ["treated:post", "post:treated", "dose:post", "C(dose):C(post)", "post:arm"]
)
def test_the_column_that_is_kept_is_the_product(model, term):
    found, expected = (MODELS[model](own, PANEL).fit() for own in (term, "both"))
    assert_allclose(effect(found), effect(expected), rtol=1e-6)


def test_it_holds_in_chunks_in_a_file_and_in_a_resample(tmp_path):
    fit, plain = (MODELS["feols"](term, PANEL).fit() for term in ("treated:post", "both"))
    [name] = effect(fit).index
    assert name == "treated[T.True]:post[True]"
    chunked = MODELS["feols"]("treated:post", as_function(cut(PANEL))).fit()
    fit.save(tmp_path / "model.json")
    for other in (chunked, fr.load(tmp_path / "model.json")):
        assert_allclose(effect(other), effect(plain))
        assert_allclose(other.predict(PANEL), plain.predict(PANEL))
    draws = [
        own.bootstrap(lambda f, key=key: f.params[key], reps=20, groups="unit").bse
        for own, key in ((fit, name), (plain, "both"))
    ]
    assert_allclose(*draws)


def test_each_period_has_the_sign_of_the_treated():
    found = MODELS["feols"]("C(time):treated", PANEL).fit().params.dropna()
    assert_allclose(found, MODELS["feols"]("i(time, dose, ref=0)", PANEL).fit().params)


def test_columns_that_are_all_estimable_keep_patsys_order():
    names = fr.ols("y ~ dose:post", PANEL).fit().params.index
    assert list(names) == ["Intercept", "dose:post[False]", "dose:post[True]"]
