"""What a case of the model table should answer, from patsy, its peer and plain arithmetic."""

import warnings
from copy import copy
from functools import cache

import numpy as np
import pandas as pd
import patsy
import peers
from model_table import CASES, rows
from scipy import special
from sklearn.metrics import mean_pinball_loss, roc_auc_score

import formreg as fr

DATA, NEW = rows(), rows(40, seed=1)


class Oracle:
    """The peer's fit to `data`. `offset` names a column, and `alpha` is for a penalised peer.

    Absorbed factors are dummies here. `columns` and `shown` are the places of the columns and the
    parameters that formreg reports.
    """

    def __init__(self, case, data=DATA, alpha=None, offset=None):
        self.case, self.data, self.offset = case, data, offset
        self.designs = {}
        self.extra = {} if alpha is None else {"alpha": alpha}
        if case.has("instrumented"):
            self.extra["instruments"] = data[["near", "far"]].to_numpy()
        if case.has("mixed"):
            self.extra["groups"] = data["ward"].to_numpy()
        if case.has("zero"):
            self.extra["z"] = data["flag"].to_numpy(float)
        design, self.columns = case.design(data)
        self.info, self.x, self.y = design.design_info, np.asarray(design), self.response(data)
        self.peer = self.refit()
        self.params = np.asarray(self.peer.params).ravel("F")
        self.names = case.names(list(design.columns[self.columns]))
        hidden = case.further.count("")
        self.shown = self.columns if case.has("absorbed") else np.arange(len(self.params) - hidden)
        self.effects = self.peer.effects["effect"] if case.has("mixed") else None

    @property
    def population(self):
        """The oracle for an average group, which has no random effect."""
        other = copy(self)
        other.effects = None
        return other

    def refit(self, columns=slice(None), peer=None, **options):
        with warnings.catch_warnings(action="ignore"):  # the peers' own notices are not under test
            offset, peer = self.offsets(self.data), peer or self.case.peer
            return peer(self.y, self.x[:, columns], offset, **self.extra, **options)

    def resampled(self, rows, alpha=None):
        """The peer's parameters on the rows at these places, under the design of all the rows."""
        extra = {key: alpha if key == "alpha" else value[rows] for key, value in self.extra.items()}
        with warnings.catch_warnings(action="ignore"):
            peer = self.case.peer(
                self.y[rows], self.x[rows], self.offsets(self.data)[rows], **extra
            )
        return np.asarray(peer.params).ravel("F")

    def submodel(self, columns):
        """The fit that a test of a term compares with, which holds any alpha fixed."""
        held = self.case.has("theta") and not self.case.has("written")
        return self.refit(columns, peers.glm(self.peer.family) if held else None)

    def coefficients(self, params):
        """A column for each output, and a row for each column of the design."""
        if self.case.has("cutpoints"):
            return np.r_[0, params[:-2]][:, None]
        further = self.case.has("alpha") + len(self.case.further)
        return params[: len(params) - further].reshape(-1, self.x.shape[1]).T

    def further(self, data, params=None):
        """The cutpoints, or a written-out density's parameters in each row."""
        params = self.params if params is None else params
        found = list(
            params[len(params) - (len(self.case.further) or 2 * self.case.has("cutpoints")) :]
        )
        if self.case.has("zero"):
            found[:2] = [found[0] + found[1] * data["flag"].to_numpy(float)]
        return found

    def response(self, data):
        values = data[self.case.response]
        return (
            np.searchsorted(self.case.classes, values) if self.case.classes else values.to_numpy()
        )

    def offsets(self, data):
        return data[self.offset].to_numpy() if self.offset else np.zeros(len(data))

    def design(self, data):
        key = id(data)
        if key not in self.designs:  # patsy is slow, and the delta method asks again and again
            self.designs[key] = data, np.asarray(patsy.build_design_matrices([self.info], data)[0])
        return self.designs[key][1]

    def matrix(self, data):
        """The columns that formreg reports, with those of any zero part."""
        zero = [np.ones(len(data)), data["flag"]] * self.case.has("zero")
        return np.column_stack([self.design(data)[:, self.columns], *zero])

    def linear(self, data, params=None):
        coefficients = self.coefficients(self.params if params is None else params)
        linear = self.design(data) @ coefficients + self.offsets(data)[:, None]
        if self.effects is not None:
            linear = linear + self.effects[data["ward"]].to_numpy()[:, None]
        return linear[:, 0] if linear.shape[1] == 1 else linear

    def mean(self, data, params=None):
        return self.case.mean(self.linear(data, params), *self.further(data, params))

    def observed(self, data):
        y = self.response(data)
        return np.eye(3)[y] if len(self.case.classes) > 2 else y

    def probabilities(self, data):
        mean = self.mean(data)
        return np.c_[1 - mean, mean] if mean.ndim == 1 else mean

    def log_density(self, data):
        """A new group's effect is unknown, so the density of a number is averaged over it."""
        case = self.case
        if self.effects is not None or not case.has("mixed") or case.classes or case.has("scaled"):
            return self.given_effects(data)
        nodes, weights = special.roots_hermitenorm(150)
        other, logs = copy(self), []
        for node in nodes:
            other.effects = pd.Series(node * np.sqrt(self.peer.variance), data["ward"].unique())
            logs.append(other.given_effects(data))
        return special.logsumexp(logs, axis=0, b=weights[:, None] / weights.sum())

    def given_effects(self, data):
        if self.case.has("written"):
            return self.case.density(self.response(data), self.linear(data), *self.further(data))
        if self.case.mean is special.expit:  # a probability may round to 1
            return special.log_expit((2 * self.response(data) - 1) * self.linear(data))
        scale = np.mean((self.observed(self.data) - self.mean(self.data)) ** 2)
        if self.case.has("glm") and self.case.name != "gaussian":
            scale = self.peer.scale
        if self.case.has("mixed"):  # the effects that a prediction leaves out add to its noise
            scale = self.peer.scale + self.peer.variance * (self.effects is None)
        if self.case.has("theta"):
            scale = self.peer.family.alpha
        return self.case.density(self.response(data), self.mean(data), scale)

    def metrics(self, data):
        actual, mean = (np.c_[values] for values in (self.observed(data), self.mean(data)))
        errors, pairs = actual - mean, list(zip(actual.T, mean.T, strict=True))
        found = {
            "rmse": np.sqrt(np.mean(errors**2)),
            "mae": np.abs(errors).mean(),
            "r2": 1 - (errors**2).sum() / ((actual - actual.mean(axis=0)) ** 2).sum(),
            "r2_corr": np.mean([np.corrcoef(*pair)[0, 1] ** 2 for pair in pairs]),
            "cross_entropy": -self.log_density(data).mean(),
        }
        if self.case.classes:
            accuracy = np.mean(self.probabilities(data).argmax(axis=1) == self.response(data))
            found |= {"accuracy": accuracy, "zero_one_loss": 1 - accuracy}
            found["brier"] = (errors**2).sum(axis=1).mean()
            found["auc"] = np.mean([roc_auc_score(*pair) for pair in pairs])
        if hasattr(self.peer, "family") and self.case.model is not fr.logit:
            deviance = self.peer.family.deviance(self.response(data), self.mean(data))
            found["mean_deviance"] = deviance / len(data)
        if self.case.has("quantile"):
            found["check_loss"] = mean_pinball_loss(actual, mean, alpha=peers.QUANTILE)
        return pd.Series(found)

    def residuals(self):
        """Pearson's residuals, the deviance residuals, and the design times the working roots."""
        family, mean = self.peer.family, self.mean(self.data)
        spread = np.sqrt(family.variance(mean))
        weighted = self.x / (family.link.deriv(mean) * spread)[:, None]
        return (self.y - mean) / spread, family.resid_dev(self.y, mean), weighted

    def delta(self, function):
        """The values of a function of the coefficients, and their delta-method errors."""
        if not self.case.has("errors"):
            values = np.ravel(function(self.params))
            return values, values * np.nan
        covariance = np.asarray(self.peer.cov_params())
        steps = 1e-4 * np.sqrt(np.diag(covariance))
        changes = [function(self.params + s) - function(self.params - s) for s in np.diag(steps)]
        gradient = np.reshape(changes, (len(steps), -1)).T / (2 * steps)
        return np.ravel(function(self.params)), np.sqrt(((gradient @ covariance) * gradient).sum(1))


@cache
def fit_and_oracle(name):
    """The fit of the case with this name to `DATA`, beside its oracle."""
    case = next(case for case in CASES if case.name == name)
    fit = case.fit(DATA)
    return fit, Oracle(case, alpha=getattr(fit, "alpha", None))
