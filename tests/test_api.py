"""The public surface: what is promised exists, is documented, and is in the reference."""

import inspect
import re
from pathlib import Path

import pytest

import formreg as fr

REFERENCE = (Path(__file__).parents[1] / "docs/reference/index.md").read_text(encoding="utf-8")
LISTED = set(re.findall(r"`\.?(\w+)", REFERENCE))
EXPORTED = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fr, fr.metrics, fr.datasets)
    for name in module.__all__
    if name != "__version__"
}
MEMBERS = {
    f"{owner}.{name}": getattr(kind, name)
    for owner, kind in EXPORTED.items()
    if inspect.isclass(kind) and not issubclass(kind, Exception)
    for name in dir(kind)
    if not name.startswith("_")
}


def test_every_public_name_has_a_docstring():
    assert [name for name, item in (EXPORTED | MEMBERS).items() if not inspect.getdoc(item)] == []


def test_every_public_name_is_in_the_reference():
    assert [name for name in EXPORTED | MEMBERS if name.rpartition(".")[2] not in LISTED] == []


def test_every_member_in_the_reference_exists():
    results = REFERENCE.partition("## Results")[2].partition("## Functions")[0]
    cells = [line.split("|")[-2] for line in results.splitlines() if line.startswith("| ")]
    kinds = [kind for kind in EXPORTED.values() if inspect.isclass(kind)]
    known = {name for kind in kinds for name in (*dir(kind), *inspect.get_annotations(kind))}
    named = set(re.findall(r"`([a-z]\w*)\b(?!=)", " ".join(cells)))  # an option is no member
    assert named - known - set(fr.__all__) == set()


@pytest.mark.parametrize(
    "model",
    [
        fr.ols,
        fr.logit,
        fr.mnlogit,
        fr.lasso,
        fr.ridge,
        fr.elastic_net,
        fr.lda,
        fr.linear_classifier,
    ],
)
def test_options_are_keyword_only_and_unknown_ones_are_refused(model, anes):
    built = model(formula="vote ~ age", data=anes)
    for call in (
        lambda: model("vote ~ age", anes, None),
        lambda: model("vote ~ age", anes, unknown=1),
        lambda: built.fit(None),
        lambda: built.fit(unknown=1),
    ):
        with pytest.raises(TypeError, match="argument"):
            call()
