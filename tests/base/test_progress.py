import io
import sys
from types import ModuleType

import pytest
from model_table import CASES, for_each, rows

from formreg.base import progress

DATA = rows()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def drawn(monkeypatch):
    """Fit with a given stream as stderr, and return what was drawn on it."""

    def fit(stream, patience, case=CASES[0], **options):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            patch.setattr(progress, "PATIENCE_SECONDS", patience)
            case.build(DATA).fit(**case.fit_options, **options)
        return stream.getvalue()

    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    return fit


@for_each()
@pytest.mark.parametrize("option", ["progress", "disp"])
def test_a_bar_can_be_forced_or_forbidden(drawn, case, option):
    assert "rows" in drawn(io.StringIO(), 1e9, case, **{option: True})
    assert drawn(Terminal(), 0, case, **{option: False}) == ""


def test_by_default_only_someone_kept_waiting_sees_a_bar(drawn, monkeypatch):
    assert "ols" in drawn(Terminal(), 0)
    assert drawn(Terminal(), 1e9) == ""
    assert drawn(io.StringIO(), 0) == ""
    monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    assert "ols" in drawn(io.StringIO(), 0)


def test_the_outermost_work_owns_the_bar(capsys):
    with progress.showing("outer", True), progress.showing("inner", True):
        progress.begin_stage("fold 1")
    shown = capsys.readouterr()
    assert "outer, fold 1" in shown.err
    assert "inner" not in shown.err
    assert shown.out == ""


def test_an_error_ends_the_bar(capsys):
    with pytest.raises(KeyError), progress.showing("first", True):
        raise KeyError
    progress.begin_pass()
    assert capsys.readouterr().err == ""
