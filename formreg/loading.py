"""Read a saved model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Union

from formreg.models.classes.lda import LDAResult
from formreg.models.glm.logit import LogitResult
from formreg.models.glm.result import GLMResult
from formreg.models.linear.result import OLSResult
from formreg.models.penalized.result import PenalizedClassifierResult
from formreg.results.saving import restore
from formreg.storage.files import read_document

# Any says that the file decides. The others give an editor every member to complete,
# which Jedi does only for this spelling of a union.
Loaded = Union[OLSResult, LogitResult, GLMResult, PenalizedClassifierResult, LDAResult, Any]  # noqa: UP007


def load(path: str | os.PathLike[str], env: Mapping[str, Any] | None = None) -> Loaded:
    """Read a model that `save` wrote.

    Parameters
    ----------
    path : str or path
    env : dict, optional
        The functions that the formula was given through `env=`, under the same names.

    Returns
    -------
    Result
        It predicts, summarises and tests coefficients, but holds no rows. A file of
        `survfit` gives its curves back.

    Raises
    ------
    ModelFileError
        If the file is truncated, edited or from a newer release, or a function is missing.
    """
    return restore(read_document(path), env or {}, str(path))
