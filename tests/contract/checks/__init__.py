"""One check for each member of a result. Importing a module enters its checks."""

from checks import (  # noqa: F401
    classifiers,
    diagnostics,
    effects,
    errors,
    outputs,
    panels,
    rows,
    statistics,
    topics,
)
