"""Seeded problems for penalised fits, and their optimality conditions written out plainly."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from formreg.models.penalized import alpha_search

FAMILIES = ("gaussian", "binomial", "multinomial")
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}  # of the families with a log link
ROUTES = ("tall", "wide")


def family_options(family):
    return {"family": family} | ({"power": POWERS[family]} if family == "tweedie" else {})


def take_route(monkeypatch, route):
    """Send every fit through the blocks, or through a matrix in memory."""
    monkeypatch.setattr(
        alpha_search, "MOST_DENSE_CELLS" if route == "tall" else "MANY_COEFFICIENTS", 0
    )


def problem(family, rows=80, columns=5, seed=0, classes=3):
    """Correlated x0, x1, ..., a factor g, weights w, counts n, and a y that depends on a few."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + 0.6 * random.normal(size=(rows, 1))
    g = random.permutation(rows) % 4
    signal = x[:, 0] - 0.7 * x[:, 1 % columns] + 0.8 * (g == 1)
    if family == "gaussian":
        y = 3 + signal + random.normal(size=rows)
    elif family in POWERS:
        mean = np.exp(0.5 + signal / 2)
        counts, amounts = random.poisson(mean), random.gamma(3, 1 / 3, rows)
        y = {"poisson": counts, "tweedie": counts * amounts, "gamma": mean * amounts}[family]
    else:
        slopes = np.linspace(-1, 1, 2 if family == "binomial" else classes)
        y = (np.outer(signal, slopes) + random.gumbel(size=(rows, len(slopes)))).argmax(axis=1)
    frame = pd.DataFrame(x * random.uniform(0.5, 3, columns) + random.normal(size=columns))
    weights, counts = random.uniform(0.3, 3, rows), random.integers(1, 4, rows)
    return frame.add_prefix("x").assign(g=np.array(list("abcd"))[g], w=weights, n=counts, y=y)


def formula(frame, more="g"):
    return "y ~ " + " + ".join([*frame.filter(regex=r"^x\d"), *filter(None, [more])])


def path_of(fit):
    """Coefficients shaped (alphas, columns, outputs)."""
    return fit.path.to_numpy().reshape(len(fit.path), -1, len(fit.params)).swapaxes(1, 2)


def spread(x, weights=None):
    centred = x - np.average(x, axis=0, weights=weights)
    return np.sqrt(np.average(centred**2, axis=0, weights=weights)) * (np.ptp(x, axis=0) > 0)


def violation(
    fit,
    frame,
    *,
    family="gaussian",
    power=None,
    l1_ratio=1.0,
    standardize=True,
    unpenalized=(),
    group_terms=False,
    weights=None,
    freq_weights=None,
):
    """How far the path's worst alpha is from the objective's minimum, per unit of column and y."""
    design = fit.design_matrix(frame)
    x, y = design.to_numpy(), frame["y"].to_numpy()
    shares = frame[[name for name in (weights, freq_weights) if name]].prod(axis=1).to_numpy()
    shares = shares / shares.sum()
    terms = design.columns.str.replace(r"\[.*?\]", "", regex=True)
    held = ~terms.isin(["Intercept", *unpenalized])
    scales = (spread(x, shares) if standardize else 1.0) * held
    centred = x - (shares @ x) * (terms != "Intercept") * ("Intercept" in terms)
    sizes = np.sqrt(shares @ centred**2)
    sizes = np.where((np.ptp(x, axis=0) == 0) & ("Intercept" in terms), np.inf, sizes)
    sizes[(terms == "Intercept") | (sizes == 0)] = 1.0
    groups = [terms == term for term in terms[held].unique()] if group_terms else []
    worst = 0.0
    for alpha, w in zip(fit.path.index, path_of(fit), strict=True):
        slope = centred.T @ (shares[:, None] * _misses(family, power, x @ w, y))
        slope += alpha * (1 - l1_ratio) * scales[:, None] ** 2 * w
        bound = alpha * l1_ratio * scales[:, None]
        gaps = np.where(w == 0, np.abs(slope) - bound, np.abs(slope + bound * np.sign(w)))
        gaps /= sizes[:, None]
        for at in groups:
            z = np.sqrt(shares)[:, None] * centred[:, at] / sizes[at]
            units = np.where(np.isfinite(sizes[at]), sizes[at], 1.0)[:, None]
            gaps[at] = _group_gap(z, w[at] * units, slope[at] / sizes[at, None], alpha * l1_ratio)
        worst = max(worst, gaps.max())
    return worst / (y.std() if family == "gaussian" else 1.0)


def _misses(family, power, scores, y):
    if family in POWERS:
        return (np.exp(scores) - y[:, None]) * np.exp(scores * (1 - (power or POWERS[family])))
    if family == "multinomial":
        return softmax(scores, axis=1) - (y[:, None] == np.unique(y))
    return (expit(scores) if family == "binomial" else scores) - y[:, None]


def _group_gap(z, w, slope, strength):
    """The same for the penalty strength · √rank · ‖z w‖."""
    bound = strength * np.sqrt(np.linalg.matrix_rank(z, tol=1e-7))
    if not w.any():
        return np.linalg.norm(np.linalg.pinv(z, 1e-7).T @ slope) - bound
    return np.abs(slope + bound * z.T @ (z @ w) / np.linalg.norm(z @ w)).max()
