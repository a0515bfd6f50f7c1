"""Peers for the models that statsmodels lacks, from R's stored answers.

contract/r_answers.R makes them, and says how to add those of a new problem.
"""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

STORE = Path(__file__).parents[1] / "contract" / "r_answers.json"
ANSWERS = json.loads(STORE.read_text())


def answer(model, y, x, offset, groups=None):
    """R's answer to a problem, which is known by its size and its sums."""
    key = f"{model} {x.shape} {y.sum():.3f} {x.sum():.3f} {offset.sum():.3f}"
    if key not in ANSWERS:
        assert "RSCRIPT" in os.environ, f"{key} is not stored. See {STORE.with_suffix('.R')}."
        arrays = {"y": y, "x": x, "offset": offset, "groups": groups}
        problem = {name: values.tolist() for name, values in arrays.items() if values is not None}
        command = [os.environ["RSCRIPT"], STORE.with_suffix(".R")]
        given = json.dumps(problem | {"model": model}) + "\n"
        ANSWERS[key] = json.loads(subprocess.check_output(command, input=given, text=True))
        lines = (f"{json.dumps(name)}: {json.dumps(ANSWERS[name])}" for name in sorted(ANSWERS))
        STORE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return SimpleNamespace(**{name: np.array(value) for name, value in ANSWERS[key].items()})


def with_tests(found, rows, constants=1, df=lambda row: np.inf):
    """The answer under statsmodels' names. `df` gives the degrees of freedom of a contrast."""
    size = len(found.params)
    found.bse = np.sqrt(np.diag(found.covariance))
    found.tvalues = found.params / found.bse
    own = np.array([df(row) for row in np.eye(size)])
    found.pvalues, found.use_t = 2 * stats.t.sf(np.abs(found.tvalues), own), bool(own[0] < np.inf)
    found.df, found.df_model, found.df_resid = df, size - constants, rows - size
    found.cov_params = lambda: found.covariance
    return found


def mixed(model, y, x, offset, groups):
    found = answer(model, y, x, offset, groups)
    effects = {"effect": found.effects, "error": found.errors}
    found.effects = pd.DataFrame(effects, np.unique(groups))
    return found


def mixedlm(y, x, offset, groups):
    found = mixed("mixedlm", y, x, offset, groups)

    def satterthwaite(row):
        slope = row @ found.changes @ row
        return 2 * (row @ found.covariance @ row) ** 2 / (slope @ found.uncertainty @ slope)

    return with_tests(found, len(y), df=satterthwaite)


def mixedglm(y, x, offset, groups):
    found = mixed("mixedglm", y, x, offset, groups)
    found.family = sm.families.Poisson()
    return with_tests(found, len(y))


def ordinal(y, x, offset, cov_type=None):
    found = answer("ordinal", y, x, offset)
    found.covariance = found.robust if cov_type else found.covariance
    return with_tests(found, len(y), constants=2)


def firth(y, x, offset):
    """statsmodels' logit, held at logistf's estimates."""
    found, model = answer("firth", y, x, offset), sm.Logit(y, x, offset=offset)
    fit = model.fit(found.params, method="bfgs", maxiter=0, disp=0, warn_convergence=False)
    fit.family, fit.penalised_chi2 = sm.families.Binomial(), found.chi2
    return fit
