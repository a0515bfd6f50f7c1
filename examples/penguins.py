"""Fit a linear, a logistic and a multinomial model to the Palmer penguins."""

import tempfile
from pathlib import Path

import formreg as fr

penguins = fr.datasets.load("penguins").dropna()
earlier, latest = penguins[penguins["year"] < 2009], penguins[penguins["year"] == 2009]

mass = fr.ols("body_mass_g ~ flipper_length_mm + species * sex", earlier).fit()
sex = fr.logit("sex ~ body_mass_g + bill_depth_mm + species", earlier).fit()
species = fr.mnlogit("species ~ bill_length_mm + flipper_length_mm", earlier).fit()

for fit in (mass, sex, species):
    print(fit.summary(), end="\n\n")
    scores = fit.metrics.to_frame("fitted, 2007-08")
    scores["held out, 2009"] = fit.evaluate(latest)
    print(scores.round(3), end="\n\n\n")

print("Species in 2009:", species.pred_table(data=latest), sep="\n", end="\n\n")

with tempfile.TemporaryDirectory() as folder:
    mass.save(Path(folder) / "mass.json")
    loaded = fr.load(Path(folder) / "mass.json")

bird = {"flipper_length_mm": 215, "species": "Gentoo", "sex": "female"}
print(f"The saved model puts {bird} at {loaded.predict(bird).item():,.0f} g.")

try:
    mass.report("penguins.html")
    print("Wrote a report on the first model to penguins.html.")
except ImportError as missing_extra:
    print(f"No report was written. {missing_extra}")
