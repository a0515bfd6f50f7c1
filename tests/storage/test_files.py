"""Damaged files are refused, and a failed save harms nothing."""

import contextlib
import hashlib
import json
import os
import pickle
import random
import warnings

import pytest
from model_table import CASES, assert_identical, for_each, rows

import formreg as fr

DATA = rows()
RICH = "poly(x, 2) + scale(w) + bs(u, df=3) + te(cr(copies, df=3), constraints='center')"
JUNK = [None, True, -1, 0, 3, 10**12, 0.5, "", "nan", "-inf", "x", [], [[]], [1], {}, {"a": 1}]


@pytest.fixture
def path(tmp_path):
    CASES[0].fit(DATA).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def read(path):
    document = json.loads(path.read_text(encoding="utf-8"))
    del document["checksum"]
    return document


def write_signed(document, path):
    """Write with the checksum that docs/reference/saving.md describes."""
    checksum = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
    path.write_text(json.dumps(document | {"checksum": checksum}))


def holder(document, place):
    for key in place[:-1]:
        document = document[key]
    return document


def places(node, place=()):
    """The way to each entry, but only to the first two of a list."""
    keys = node if isinstance(node, dict) else range(len(node))[:2] if type(node) is list else ()
    for key in keys:
        yield (*place, key)
        yield from places(node[key], (*place, key))


def test_layout_and_line_ends_do_not_matter(path):
    expected = fr.load(path).predict(DATA)
    text = json.dumps(json.loads(path.read_bytes()), indent=4, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_identical(fr.load(str(path)).predict(DATA), expected)


def test_a_truncated_file(path):
    content = path.read_bytes()
    for end in [*range(0, len(content), 97), len(content) - 2]:
        path.write_bytes(content[:end])
        with pytest.raises(fr.ModelFileError, match=r"model\.json"):
            fr.load(path)


@pytest.mark.parametrize(
    "content",
    [b"[]", b"{}", b"null", b"\xff\xfe\0", b"[" * 100_000, b"9" * 10_000, pickle.dumps({})],
    ids=lambda content: repr(content[:4]),
)
def test_a_file_of_another_kind(path, content):
    path.write_bytes(content)
    with pytest.raises(fr.ModelFileError, match="model file"):
        fr.load(path)


def test_an_edited_number(path):
    document = json.loads(path.read_bytes())
    document["coefficients"]["values"][0] += 1e-9
    path.write_text(json.dumps(document))
    with pytest.raises(fr.ModelFileError, match="checksum"):
        fr.load(path)


def test_a_newer_file(path):
    path.write_text(json.dumps(read(path) | {"format_version": 99}))
    with pytest.raises(fr.ModelFileError, match=r"version 99.*upgrade"):
        fr.load(path)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("format_version",), True),
        (("result",), "Result"),
        (("record", "model"), "glm"),
        (("record", "tally", "observations"), "nan"),
        (("covariance",), None),
        (("covariance", "scale"), -1.0),
        (("coefficients", "shape"), [1, 9]),
        (("coefficients", "values", 0), None),
        (("aliasing", "kept", "values", 0), False),
        (("design", "formula"), "amount ~ x"),
        (("design", "kinds", "x"), "other"),
        (("design", "response", "kind"), "event"),
        (("design", "factors", "flag", "levels"), [True, True]),
        (("design", "factors", "flag", "reduced", "reference"), 2),
        (("design", "factors", "C(g, Sum)", "levels"), ["a", "b"]),
        (("design", "transforms", "center(x)", "scale", "values"), [0.0]),
    ],
    ids=str,
)
def test_parts_that_disagree_under_a_right_checksum(path, place, value):
    document = read(path)
    holder(document, place)[place[-1]] = value
    write_signed(document, path)
    with pytest.raises(fr.ModelFileError, match="damaged"):
        fr.load(path)


def test_a_loaded_formula_is_checked_like_a_typed_one(path):
    marker = path.with_name("ran")
    for term in (f"open({str(marker)!r}, 'w')", "I(x.mean())", "I(x.__class__)"):
        with pytest.raises(fr.FormulaError) as typed:
            fr.ols(f"amount ~ {term}", DATA)
        document = read(path)
        document["design"]["formula"] = f"amount ~ {term}"
        write_signed(document, path)
        with pytest.raises(fr.ModelFileError) as loaded:
            fr.load(path)
        assert str(typed.value)[:20] in str(loaded.value)
    assert not marker.exists()


def use(fit):
    """An edit may leave a valid model, to which the rows are new. That is a FormregError."""
    assert fit.formula in str(fit.summary())
    for method in (fit.augment, fit.evaluate, fit.check_data):
        with contextlib.suppress(fr.FormregError):
            method(DATA[:5])
    with contextlib.suppress(fr.FormregError):
        fit.glance()


@for_each()
@pytest.mark.slow
def test_any_edit_under_a_right_checksum_is_refused_or_leaves_a_model(case, path):
    case.fit(DATA, f"{RICH} + g + C(flag, Sum)", weights="w").save(path)
    text, refused = json.dumps(read(path)), 0
    edits = [(place, junk) for place in places(read(path)) for junk in (*JUNK, ...)]
    edits = random.Random(case.name).sample(edits, 60)
    for place, junk in edits:
        document = json.loads(text)
        holder(document, place)[place[-1]] = junk
        if junk is ...:
            del holder(document, place)[place[-1]]
        write_signed(document, path)
        with warnings.catch_warnings(action="ignore"):  # edited numbers may overflow
            try:
                fit = fr.load(path)
            except fr.ModelFileError:
                refused += 1
            else:
                use(fit)
    assert len(edits) / 2 < refused < len(edits)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch, step, failure):
    def fail(*arguments):
        raise failure

    before, other = path.read_bytes(), fr.ols("amount ~ u", DATA).fit()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(failure):
        other.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_again_keeps_a_link_and_the_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("latest.json")).symlink_to(path)
    fr.ols("amount ~ u", DATA).fit().save(link)
    assert link.is_symlink()
    assert (fr.load(path).formula, path.stat().st_mode & 0o777) == ("amount ~ u", 0o600)


def test_a_wrong_path_is_named(path):
    fit = fr.load(path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        fit.save(path.parent / "nowhere" / "model.json")
    with pytest.raises(OSError, match="is a folder"):
        fit.save(path.parent)
    with pytest.raises(FileNotFoundError, match="nothing"):
        fr.load(path.with_name("nothing.json"))
