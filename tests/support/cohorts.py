"""Real times to an event, with the columns that `regression_answers.R` derives."""

import numpy as np
import pandas as pd

import formreg as fr


def _lung():
    data = fr.datasets.load("lung").dropna().reset_index(drop=True)
    age, days, died = data["age"], data["days"], data["died"] == 1
    months, coarse = np.ceil(days / 30), died & (age % 2 == 1)
    low = days.mask(coarse, 100 * (days // 100))
    return data.assign(
        sex=data["sex"].astype(str),
        months=months,
        entry=np.floor(months * (age % 4) / 5),
        w=1 + age % 3 / 2,
        shift=age % 5 / 10,
        grade=np.array(list("abcc"))[data["ecog"].astype(int)],
        low=low.mask(low == 0),
        high=days.mask(coarse, low + 100).where(died),
    )


LUNG = _lung()
MGUS = fr.datasets.load("mgus").dropna().astype({"sex": str, "outcome": str})
INFERT = fr.datasets.load("infert").assign(
    pooled=lambda data: data["set"].where(data["set"] > 40, data["set"] // 4), all=1
)
NEW = pd.DataFrame(
    {
        "age": [55, 70],
        "sex": ["female", "male"],
        "grade": ["a", "c"],
        "weight_loss": [0, 10],
        "shift": [0.1, 0.3],
        "mspike": [0.5, 2],
    }
)


def shuffled(data):
    return data.sample(frac=1, random_state=0)
