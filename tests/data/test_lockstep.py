"""Jobs that share passes each get their own answer or error, and none is left waiting."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from model_table import rows
from sources import Counting, cut

import formreg as fr
from formreg.data.lockstep import MOST_TOGETHER, in_lockstep
from formreg.data.sample import sample_of
from formreg.data.sources.opening import open_source

DATA = rows(30)


def run(jobs):
    source = Counting(cut(DATA))
    return list(in_lockstep(sample_of(open_source(source), ["x"]), jobs)), source.passes


def count_rows(passes, sample):
    return sum(sample.tally().rows for _ in range(passes))


def test_jobs_may_end_at_any_time():
    lengths = [3, 0, 1, 0] * (MOST_TOGETHER // 2)
    assert run([partial(count_rows, n) for n in lengths]) == ([30 * n for n in lengths], 6)


def test_jobs_may_share_passes_among_jobs_of_their_own():
    def outer(sample):
        return list(in_lockstep(sample, [partial(count_rows, n) for n in (1, 2)]))

    assert run([outer, partial(count_rows, 1), outer]) == ([[30, 60], 30, [30, 60]], 2)


def test_an_error_in_a_pass_goes_to_its_own_job():
    def refuse(piece):
        raise fr.DataError("refused")

    def recovering(sample):
        with pytest.raises(fr.DataError, match="refused"):
            sample.reduce(refuse)
        return count_rows(1, sample)

    assert run([recovering, partial(count_rows, 2)]) == ([30, 60], 2)


def test_jobs_are_released_if_a_later_one_cannot_start(monkeypatch):
    submit, started, before = ThreadPoolExecutor.submit, [], threading.active_count()

    def only_two(*arguments):
        if len(started) == 2:
            raise RuntimeError("can't start new thread")
        started.append(submit(*arguments))
        return started[-1]

    monkeypatch.setattr(ThreadPoolExecutor, "submit", only_two)
    with pytest.raises(RuntimeError, match="new thread"):
        run([partial(count_rows, 1)] * 3)
    assert threading.active_count() <= before
