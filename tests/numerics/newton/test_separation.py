import warnings

import numpy as np
import patsy
import pytest
from numerics_cases import MODELS, assert_close, diverging_by_lp, table

import formreg as fr
from formreg.design import design
from formreg.numerics.newton import separation

METHODS = ["newton", "lbfgs", "gd"]
TERMS = ["x + z", "g + x", "g * h", "0 + x", "g * step", "C(many) + x", "C(g, Sum) + step"]


def separated(response, terms, data, method="newton", **options):
    with pytest.warns(fr.SeparationWarning) as caught:
        fit = MODELS[response](f"{response} ~ {terms}", data, **options).fit(method=method)
    [warning] = (each for each in caught if each.category is fr.SeparationWarning)
    assert not fit.converged
    return fit, str(warning.message)


def undefined(fit):
    return fit.pvalues.index[fit.pvalues.isna()].tolist()


@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    @pytest.mark.parametrize("response", ["event", "kind"])
    def test_complete_separation_names_only_the_term_that_causes_it(self, response, method):
        data = table(1500)
        data = data.assign(event=data["x"] > 0.2, kind=np.digitize(data["x"], [-0.5, 0.5]))
        fit, message = separated(response, "z + x + g", data, method)
        assert message.startswith("Separation: 'x' can predict")
        assert ("firth" in message) == (response == "event")
        assert np.isnan(np.asarray(fit.pvalues)).all()
        assert fit.metrics["accuracy"] == 1

    def test_a_pure_level_leaves_the_fit_of_the_other_rows(self, method):
        data = table()
        data.loc[data["many"] == 4, "event"] = 1
        fit, message = separated("event", "C(many) + income", data, method, weights="w")
        rest = fr.logit("event ~ C(many) + income", data[data["many"] != 4], weights="w").fit()
        assert message.startswith("Separation: 'C(many)' can predict")
        assert undefined(fit) == ["C(many)[T.4]"]
        assert_close(fit.params[rest.params.index], rest.params, 1e-8)
        found, expected = (f.get_robustcov_results("nonrobust").bse for f in (fit, rest))
        assert_close(found[rest.params.index], expected, 1e-8)

    def test_a_class_absent_from_a_level_loses_one_coefficient(self, method):
        data = table().query("g != 'c' or kind != 2")
        fit, _ = separated("kind", "g + x", data, method)
        assert fit.pvalues.isna().to_numpy().sum() == 1
        assert np.isnan(fit.pvalues.loc["g[T.c]", 2])

    @pytest.mark.parametrize("origin", [0, 1.7e12])
    def test_ties_on_the_boundary(self, method, origin):
        data = table()
        step = data["x"].round()
        data = data.assign(t=origin + step, event=np.where(step == 0, data["event"], step > 0))
        fit, _ = separated("event", "t + z", data, method)
        ties = fr.logit("event ~ z", data[step == 0]).fit()
        assert undefined(fit) == (["Intercept", "t"] if origin else ["t"])
        assert_close(fit.tvalues["z"], ties.tvalues["z"], 1e-7)

    def test_one_overlapping_pair_is_no_separation(self, method):
        x = np.r_[np.linspace(-1, 1, 200), -1e-4, 1e-4]
        data = {"x": x, "y": np.r_[x[:200] > 0, True, False]}
        fit = fr.logit("y ~ x", data).fit(method=method)
        assert fit.converged
        assert abs(fit.resid @ x) < 1e-12


def test_a_proportion_holds_both_classes():
    data = {"x": [0.0, 1, 2, 3], "event": [0, 0.5, 0.5, 1]}
    assert fr.logit("event ~ x", data, weights=[2] * 4).fit().converged
    fit, _ = separated("event", "x", data | {"event": [0, 0.5, 1, 1]}, weights=[2] * 4)
    assert_close(fit.predict(), [0, 0.5, 1, 1], 0, 1e-9)


def test_a_pure_level_is_found_however_little_it_weighs():
    data = table()
    data.loc[data["many"].isin([3, 4]), "event"] = 1
    weights = np.where(data["many"] == 4, 1e-12, 1)
    fit, _ = separated("event", "C(many) + x", data, weights=weights)
    assert undefined(fit) == ["C(many)[T.3]", "C(many)[T.4]"]


def test_two_causes_are_both_named():
    data = table().assign(dose=lambda d: np.maximum(d["x"] - 1, 0))
    data.loc[data["dose"] > 0, "event"] = 1
    data = data.assign(rare=(data["event"] == 0) & (data["z"] > 1.5))
    fit, message = separated("event", "rare + g + dose", data)
    assert message.startswith("Separation: 'rare', 'dose' can predict")
    assert undefined(fit) == ["rare[T.True]", "dose"]


@pytest.mark.parametrize("seed", range(63))
@pytest.mark.slow
def test_small_random_problems_agree_with_a_plain_programme(seed, monkeypatch):
    monkeypatch.setattr(separation, "MOST_MARGINS", 10)  # so that the programme has to grow
    monkeypatch.setattr(design, "BLOCK_ROWS", 25)
    rng, terms = np.random.default_rng(seed), TERMS[seed % 7]
    data = table(rng.choice([10, 20, 40]), seed).assign(step=lambda d: d["z"].round())
    slopes = rng.normal(size=(rng.integers(2, 5), 2)) * rng.choice([1, 5])
    scores = slopes @ data[["x", "step"]].T.to_numpy()
    codes = np.unique((scores + rng.gumbel(size=scores.shape)).argmax(0), return_inverse=True)[1]
    awkward = data.assign(y=codes, x=data["x"] * 10.0 ** rng.integers(-12, 13))
    model = fr.logit if codes.max() == 1 else fr.mnlogit
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fr.FormregWarning)
        fit = model(f"y ~ {terms}", awkward, weights=data["w"] ** 4).fit(
            method=METHODS[seed % 3], cov_type="nonrobust"
        )
    columns = patsy.dmatrix(terms, data, return_type="dataframe").drop(columns=fit.aliased)
    expected = diverging_by_lp(columns.to_numpy(), codes)
    found = fit.pvalues.drop(fit.aliased).isna().to_numpy().reshape(expected.shape)
    assert found.tolist() == expected.tolist()
    assert fit.converged != expected.any()
    assert any(w.category is fr.SeparationWarning for w in caught) == expected.any()
    # The likelihood equations hold in the limit too, so the finite coefficients are right.
    residuals = np.asarray(fit.resid).T * data["w"].to_numpy() ** 4
    assert np.abs(residuals @ columns.to_numpy()).max() < 1e-7
