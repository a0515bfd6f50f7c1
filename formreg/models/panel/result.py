"""What the results with absorbed factors share."""

from __future__ import annotations

from typing import Any, cast

import pandas as pd

from formreg.base.errors import counted
from formreg.data.sample import Dropped
from formreg.design.design import Design
from formreg.prediction.predictor import GroupEffects, effects_by_group
from formreg.render import numbers
from formreg.results.labels import absorbed_name
from formreg.results.members import only_if
from formreg.results.view import Viewed
from formreg.storage.codec import (
    FLOAT,
    INTEGER,
    record,
)

ABSORBED = {"absorbed": INTEGER, "dropped": record(Dropped, singletons=FLOAT, separated=FLOAT)}


class Absorbing(Viewed[Any]):
    @only_if(lambda predictor: predictor.design.groups, "absorbed factors")
    def fixef(self) -> dict[str, pd.Series]:
        """Each level's effect, by absorbed factor. The slopes of `firm[t]` are under "firm[t]".

        As with dummies, the first factor holds the intercept, and each other has an effect of zero
        at its first level. Levels that no chain of rows links cannot be compared.
        """
        predictor, found = self._view.predictor, {}
        parts = effects_by_group(predictor.design, cast(GroupEffects, predictor.effects).values)
        for groups, part in zip(predictor.design.groups, parts, strict=True):
            for column, values in zip(groups.layout.names, part, strict=True):
                name = groups.term.name + ("" if column == "Intercept" else f"[{column}]")
                found[name] = pd.Series(values, groups.index, name=name, copy=True)
        return found


def absorbed_facts(design: Design, dropped: Dropped) -> dict[str, str]:
    """Each absorbed factor with its number of levels, and the counts of dropped rows."""
    facts = {
        f"Absorbed: {absorbed_name(groups)}": counted(groups.size, "level")
        for groups in design.groups
    }
    counts = {"Singletons dropped": dropped.singletons, "Perfect fits dropped": dropped.separated}
    return facts | {heading: numbers.count(count) for heading, count in counts.items() if count}
