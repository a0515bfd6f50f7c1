"""The logs of a probability and of its complement, as functions of the linear predictor.

A probability near 1 rounds to 1, and one near 0 underflows. These logs keep their digits.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from formreg.families.links import CLOGLOG, LOG, LOGIT, PROBIT, Link
from formreg.numerics.arrays import Floats


class Tail(NamedTuple):
    """The log of a probability, with its first two derivatives in the linear predictor."""

    log: Floats
    gradient: Floats
    hessian: Floats


@np.errstate(all="ignore")
def lower_tail(link: Link, linear: Floats) -> Tail:
    """The probability that the link gives."""
    if link is LOGIT:
        odds = np.exp(-np.abs(linear))
        likely = 1 / (1 + odds)
        complement = np.where(linear < 0, likely, odds * likely)
        return Tail(np.minimum(linear, 0) - np.log1p(odds), complement, -odds * likely**2)
    if link is PROBIT:
        ratio = np.sqrt(2 / np.pi) / special.erfcx(-linear / np.sqrt(2))  # density over probability
        return Tail(special.log_ndtr(linear), ratio, -np.clip(ratio * (ratio + linear), 0, 1))
    if link is CLOGLOG:
        hazard = LOG.mean(linear)
        ratio = hazard / np.expm1(hazard)
        return Tail(log_complement(-hazard), ratio, ratio * (1 - hazard - ratio))
    if link is LOG:
        return Tail(linear, np.ones_like(linear), np.zeros_like(linear))
    return _tail(link.mean(linear), link.gradient(linear), link.hessian(linear))


@np.errstate(all="ignore")
def upper_tail(link: Link, linear: Floats) -> Tail:
    """One less that probability."""
    if link in (LOGIT, PROBIT):
        log, gradient, hessian = lower_tail(link, -linear)
        return Tail(log, -gradient, hessian)
    if link is CLOGLOG:
        return Tail(*[-LOG.mean(linear)] * 3)
    if link is LOG:
        odds = 1 / np.expm1(-linear)
        return Tail(log_complement(linear), -odds, -odds * (1 + odds))
    return _tail(1 - link.mean(linear), -link.gradient(linear), -link.hessian(linear))


@np.errstate(all="ignore")
def log_complement(log: Floats) -> Floats:
    """log(1 − p) from log(p)."""
    return np.where(log < -0.7, np.log1p(-np.exp(log)), np.log(-np.expm1(log)))


def _tail(probability: Floats, gradient: Floats, hessian: Floats) -> Tail:
    ratio = gradient / probability
    return Tail(np.log(probability), ratio, hessian / probability - ratio**2)
