import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from model_table import rows
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_softmax, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import formreg as fr
from formreg.design.rows import DesignRows

DATA = rows(200).assign(year=1990.0 + np.arange(200) % 30)
BLUE = DATA["colour"] == "blue"


def log_joint(x, y, weights, covariance, priors):
    """ln p(x, k) for each class, by scipy.stats, with the means and covariance behind it."""
    classes, codes = np.unique(y, return_inverse=True)
    members = weights * (np.arange(len(classes))[:, None] == codes)
    means = members @ x / members.sum(axis=1, keepdims=True)
    shared = np.cov((x - means[codes]).T, aweights=weights, ddof=0) * len(x) / (len(x) - len(means))
    shared = shared if covariance == "pooled" else np.eye(x.shape[1])
    densities = [stats.multivariate_normal(mean, shared).logpdf(x) for mean in means]
    priors = members.sum(axis=1) / weights.sum() if priors is None else priors
    return np.transpose(densities) + np.log(priors), codes, means, shared


@pytest.mark.parametrize("response", ["answer", "colour"])
def test_posteriors_equal_scikit_learn_but_for_its_divisor(response):
    x, y = DATA[["x", "u", "w"]].to_numpy(), DATA[response].to_numpy()
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(x, y)
    fit = fr.lda(f"{response} ~ x + u + w", DATA).fit()
    shrink, log_priors = 1 - len(fit.classes) / len(x), np.log(theirs.priors_)
    expected = softmax((theirs.predict_log_proba(x) - log_priors) * shrink + log_priors, axis=1)
    assert_allclose(fit.predict(), expected if response == "colour" else expected[:, 1])
    assert_allclose(fit.covariance * shrink, theirs.covariance_)
    assert_allclose(fit.priors, theirs.priors_)


@pytest.mark.parametrize("terms", ["x + u", "x * C(g, Sum) + u:w + bs(u, df=3)"])
@pytest.mark.parametrize("covariance", ["pooled", "identity"])
@pytest.mark.parametrize(("weights", "priors"), [(None, None), ("w", None), ("w", [0.2, 0.1, 0.7])])
def test_bayes_rule_from_scipy(terms, covariance, weights, priors):
    options = {"covariance": covariance, "priors": priors, "weights": weights}
    fit = fr.lda(f"colour ~ {terms}", DATA, **options).fit()
    x, y = np.asarray(patsy.dmatrix(terms, DATA))[:, 1:], DATA["colour"].to_numpy()
    w = DATA["w"].to_numpy() if weights else np.ones(200)
    joint, codes, means, shared = log_joint(x, y, w, covariance, priors)
    posterior, own = softmax(joint, axis=1), (np.arange(200), codes)
    assert_allclose(fit.predict(), posterior, atol=1e-9)
    assert_allclose(fit.means, means, atol=1e-12)
    assert_allclose(fit.covariance, shared, atol=1e-10)
    assert_allclose(fit.joint_cross_entropy(), -np.average(joint[own], weights=w))
    assert_allclose(fit.joint_cross_entropy(DATA[:9]), -np.average(joint[own][:9], weights=w[:9]))
    conditional = -np.average(log_softmax(joint, axis=1)[own], weights=w)
    assert_allclose(fit.metrics["cross_entropy"], conditional)


def test_the_identity_has_the_closed_form():
    fit = fr.lda("colour ~ x + u", DATA, covariance="identity", base="green").fit()
    slopes = DATA.groupby("colour")[["x", "u"]].mean()
    intercepts = -(slopes**2).sum(axis=1) / 2 + np.log(DATA["colour"].value_counts(normalize=True))
    each = pd.concat([intercepts, slopes], axis=1)
    assert_allclose(fit.params.T, (each - each.loc["green"]).loc[["blue", "red"]])


@pytest.mark.parametrize(("classes", "logistic"), [(2, fr.logit), (3, fr.mnlogit)])
def test_logistic_regression_recovers_the_coefficients_on_gaussian_classes(classes, logistic):
    random = np.random.default_rng(0)
    y = random.choice(classes, 60_000, p=[0.3, 0.7] if classes == 2 else [0.3, 0.5, 0.2])
    x = random.multivariate_normal([0, 0], [[1, 0.5], [0.5, 2]], len(y))
    x += np.array([[0, 0], [1, -1], [-1, 0.5]])[y]
    data = {"y": y, "a": x[:, 0], "b": x[:, 1]}
    lda, other = (model("y ~ a + b", data).fit() for model in (fr.lda, logistic))
    assert type(lda.params) is type(other.params)
    assert ((lda.params - other.params).abs() < 2 * other.bse).to_numpy().all()
    assert other.bse.to_numpy().max() < 0.02


@pytest.mark.parametrize("covariance", ["pooled", "identity"])
def test_the_estimates_take_one_pass(covariance, monkeypatch):
    passes, reduce = [], DesignRows.reduce

    def counting(self, summarise, **options):
        passes.append(summarise)
        return reduce(self, summarise, **options)

    monkeypatch.setattr(DesignRows, "reduce", counting)
    fr.lda("colour ~ x + u + g", DATA, covariance=covariance).fit()
    assert len(passes) == 1


def test_the_event_turns_the_signs():
    default, *turned = (
        fr.lda("answer ~ x", DATA, **options).fit().params
        for options in ({}, {"event": "no"}, {"base": "yes"})
    )
    assert_allclose(turned, [-default, -default])


def test_with_no_predictor_the_posterior_is_the_prior():
    fit = fr.lda("colour ~ 1", DATA, priors={"red": 0.5, "blue": 0.2, "green": 0.3}).fit()
    assert_allclose(fit.predict().iloc[0], [0.2, 0.3, 0.5])
    assert_allclose(fit.joint_cross_entropy(), fit.metrics["cross_entropy"])
    assert fit.covariance.shape == (0, 0)


def test_frequency_weights_equal_repeated_rows():
    fit = fr.lda("colour ~ x + g", DATA, freq_weights="copies").fit()
    other = fr.lda("colour ~ x + g", DATA.loc[DATA.index.repeat(DATA["copies"])]).fit()
    assert_allclose(fit.params, other.params)
    assert_allclose(fit.joint_cross_entropy(), other.joint_cross_entropy())


def test_an_aliased_column_changes_nothing_else():
    with pytest.warns(fr.CollinearityWarning, match="x - u"):
        fit = fr.lda("colour ~ x + u + I(x - u) + w", DATA).fit()
    other = fr.lda("colour ~ x + u + w", DATA).fit()
    assert_allclose(fit.params, other.params.reindex(fit.params.index))
    assert_allclose(fit.covariance, other.covariance.reindex_like(fit.covariance))
    assert_allclose(fit.joint_cross_entropy(), other.joint_cross_entropy())


@pytest.mark.parametrize(
    ("awkward", "friendly", "stretch"),
    [
        ("I(x * 1e12) + I(u * 1e-12)", "x + u", 1),
        ("I(1.7e12 + x * 1e6) + u", "x + u", 1e6),
        ("year + I(year**2) + I(year**3)", "I(year-2e3) + I((year-2e3)**2) + I((year-2e3)**3)", 1),
    ],
)
def test_units_do_not_matter(awkward, friendly, stretch):
    fit, other = (fr.lda(f"colour ~ {terms}", DATA).fit() for terms in (awkward, friendly))
    assert_allclose(fit.predict(), other.predict(), atol=1e-8)
    assert_allclose(fit.joint_cross_entropy(), other.joint_cross_entropy() + np.log(stretch))
    x, y = fit.design_matrix().to_numpy()[:, 1:], DATA["colour"].to_numpy()
    within = x - pd.DataFrame(x).groupby(y).transform("mean").to_numpy()
    assert_allclose(fit.covariance, within.T @ within / 197)


def test_classes_that_are_far_apart_keep_their_digits():
    data = DATA.assign(far=DATA["u"] + 1e6 * BLUE)
    within = data["far"] - data.groupby("colour")["far"].transform("mean")
    assert_allclose(
        fr.lda("colour ~ x + far", data).fit().covariance.loc["far", "far"], within @ within / 197
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": DATA["w"], "b": 0.1 * BLUE}, "^'b' varies only between"),
        ({"a": DATA["w"], "b": DATA["colour"]}, r"^'b\[T.green\]', 'b\[T.red\]' have"),
        ({"a": DATA["w"], "b": DATA["w"] / 3 + BLUE}, "^'a', 'b' have a combination"),
        ({"a": 1e9 + DATA["w"] * 99, "b": (1e9 + DATA["w"] * 99) / 3 + BLUE}, "^'a', 'b' have"),
    ],
    ids=["column", "factor", "combination", "up to rounding"],
)
def test_what_varies_only_between_the_classes_is_named(columns, message):
    data = DATA.assign(**columns)
    with pytest.raises(fr.DataError, match=message):
        fr.lda("colour ~ x + a + u + b", data).fit()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("colour ~ 0 + x", {}, "needs the intercept"),
        ("colour ~ x", {"covariance": "full"}, "covariance must be"),
        ("colour ~ x", {"priors": [0.5, 0.5]}, "one number for each class"),
        ("answer ~ x", {"priors": {"no": 0.5, "Yes": 0.5}}, "one number for each class"),
        ("answer ~ x", {"priors": [0.5, 0.6]}, "sum to 1"),
        ("answer ~ x", {"priors": [0, 1]}, "positive"),
        ("answer ~ x", {"priors": ["a", "b"]}, "positive"),
        ("colour ~ x", {"event": "red"}, "3 classes"),
    ],
)
def test_bad_options_are_refused(formula, options, message):
    with pytest.raises(fr.FormregError, match=message):
        fr.lda(formula, DATA, **options).fit()


@pytest.mark.parametrize(("each", "message"), [(1, "more rows than"), (2, "at most 3 columns")])
def test_too_few_rows_are_refused(each, message):
    with pytest.raises(fr.DataError, match=message):
        fr.lda("colour ~ x + u + w + amount", DATA.groupby("colour").head(each)).fit()


@pytest.mark.parametrize("covariance", ["pooled", "identity"])
def test_a_saved_model_is_the_same(covariance, tmp_path):
    priors = pd.Series([0.1, 0.2, 0.3, 0.4], np.array([4, 3, 2, 1]))
    data = DATA.assign(y=np.arange(200) % 4 + 1)
    fit = fr.lda("y ~ x + g", data, covariance=covariance, priors=priors).fit()
    fit.save(tmp_path / "lda.json")
    for loaded in (fr.load(tmp_path / "lda.json"), pickle.loads(pickle.dumps(fit))):
        for name in ("params", "means", "priors", "covariance"):
            assert getattr(loaded, name).equals(getattr(fit, name))
        assert loaded.joint_cross_entropy(data) == fit.joint_cross_entropy()
        assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(fit.priors, priors.sort_index())
