"""Rubin's rules, for any estimates: coefficients, means, contrasts, effects and predictions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from formreg.base.errors import DataError
from formreg.covariance.covariance import Covariance
from formreg.covariance.pooled import Rubin, barnard_rubin, complete_df
from formreg.inference.estimates import Estimates, Joint, Separate
from formreg.numerics.arrays import Floats, ratio

NUMBER = re.compile(r"(?<![\w.'])(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)(?![\w'])")


def pooled(each: Sequence[Estimates], df_resid: float) -> Estimates:
    """The mean of the imputations' values, on the scale of their link.

    Its variance is the mean of theirs, plus 1 + 1/m times that between them.
    """
    first, count = each[0], len(each)
    if not all(
        own.labels.equals(first.labels) and own.values.shape == first.values.shape for own in each
    ):
        raise DataError(
            "The imputations do not give the same rows, so these cannot be pooled. Give the values "
            "of any imputed variable, as in {'age': [40, 60]}."
        )
    values = np.array([own.values for own in each])
    mean = values.mean(axis=0)
    between = np.nan_to_num(values - mean).T * np.sqrt((1 + 1 / count) / (count - 1))
    pool = _joint if isinstance(first.spread, Joint) else _separate
    warnings = tuple(dict.fromkeys(text for own in each for text in own.warnings))
    return replace(first, values=mean, spread=pool(each, between, df_resid), warnings=warnings)


def _separate(each: Sequence[Estimates], between: Floats, df_resid: float) -> Separate:
    added = (between**2).sum(axis=1)
    total = np.mean([own.spread.errors**2 for own in each], axis=0) + added
    complete = complete_df([own.spread.df for own in each], df_resid)
    return Separate(
        np.sqrt(total), barnard_rubin(np.nan_to_num(ratio(added, total)), len(each), complete)
    )


def _joint(each: Sequence[Estimates], between: Floats, df_resid: float) -> Joint:
    """The root of the total comes from the roots of its parts, so that no digits are lost."""
    joints = [own.joint for own in each]
    covariances = [joint.covariance for joint in joints if joint.covariance]
    halves = np.hstack([between, *(_half(joint) / np.sqrt(len(each)) for joint in joints)])
    sizes = np.linalg.norm(halves, axis=1, keepdims=True)
    sizes[sizes == 0] = 1
    left, lengths, right = np.linalg.svd(halves / sizes, full_matrices=False)
    kept = lengths > 1e-13 * lengths.max(initial=0)
    root = halves @ right[kept].T
    to_root = (left[:, kept] / lengths[kept] / sizes).T
    to_each = [
        to_root @ np.nan_to_num(j.roots[:, : c.root.shape[1]])
        for j, c in zip(joints, covariances, strict=True)
    ]
    degrees = Rubin(right[kept, : len(each)], covariances, to_each, df_resid)
    covariance = _covariance(root, degrees)
    blank = [np.isnan(joint.roots).sum(axis=1, keepdims=True) for joint in joints]
    return Joint(
        root,
        covariance,
        _beside([joint.aliased for joint in joints]),
        _beside([*(joint.unmeasured for joint in joints), *(own for own in blank if own.any())]),
        next(filter(None, (joint.cause for joint in joints)), ""),
        any(joint.separated for joint in joints),
    )


def _half(joint: Joint) -> Floats:
    """A root of the values' covariance."""
    assert joint.covariance is not None
    covariance, roots = joint.covariance, np.nan_to_num(joint.roots)
    own, others = np.split(roots, [covariance.root.shape[1]], axis=1)
    if covariance.meat is None:
        return np.hstack([own * np.sqrt(np.nan_to_num(covariance.scale)), others])
    variances, axes = np.linalg.eigh(covariance.meat)
    return np.hstack([own @ axes * np.sqrt(variances.clip(0)), others])


def _covariance(root: Floats, degrees: Rubin) -> Covariance:
    """What has no error in one imputation has none when pooled."""
    each, rank = degrees.each_covariance, root.shape[1]
    first, meat = each[0], np.eye(rank) if any(own.robust for own in each) else None
    pairs = zip(each, degrees.to_each, strict=True)
    withheld = _beside([None if own.withheld is None else to @ own.withheld for own, to in pairs])
    df = float(complete_df([own.df for own in each], degrees.df_resid).min())
    return Covariance(
        *(root, 1.0, np.zeros(len(root), bool), df),
        kind=" or ".join(sorted({own.kind for own in each})),
        meat=meat,
        clusters=first.clusters,
        lags=first.lags,
        strata=first.strata,
        satterthwaite=degrees,
        withheld=None if withheld is None else linalg.orth(withheld, 1e-6),
        cause=" ".join(said_once([own.cause for own in each], len(each))),
        method=" ".join(said_once([own.method for own in each], len(each))),
    )


def said_once(texts: Iterable[str], count: int) -> list[str]:
    """Each of the imputations' sentences once, with the range of any number that differs."""
    alike: dict[tuple[str, ...], list[list[str]]] = {}
    for parts in (NUMBER.split(text) for text in texts if text):
        alike.setdefault(tuple(parts[::2]), []).append(parts)
    return [
        f"In {len(same)} of {count} imputations: " * (len(same) < count)
        + "".join(map(_range_of, zip(*same, strict=True)))
        for same in alike.values()
    ]


def _range_of(texts: Sequence[str]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    low, *_, high = sorted(texts, key=lambda text: float(text.replace(",", "")))
    return f"{low} to {high}"


def _beside(parts: Sequence[Floats | None]) -> Floats | None:
    given = [part for part in parts if part is not None]
    return np.hstack(given) if given else None
