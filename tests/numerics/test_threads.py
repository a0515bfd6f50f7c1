import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
from numerics_cases import MODELS, assert_same, table
from threadpoolctl import threadpool_info, threadpool_limits

from formreg.design import design
from formreg.numerics.threads import alone, blas_held, check_wanted, in_threads


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("This BLAS has no thread setting.")
        yield


def test_work_runs_in_order_on_other_threads_with_blas_held():
    seen = list(in_threads(lambda at: (at, threading.get_ident(), blas_threads()), range(9)))
    items, threads, settings = zip(*seen, strict=True)
    assert items == tuple(range(9))
    assert threading.get_ident() not in threads
    assert set.union(*settings) == {1}
    assert blas_threads() == {2}


def test_an_error_restores_the_setting():
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda at: 1 / at, range(-3, 9)))
    assert blas_threads() == {2}


def test_work_that_is_wanted_goes_on():
    assert list(in_threads(lambda at: check_wanted() or at, range(9))) == list(range(9))


def test_running_work_stops_once_its_caller_is_interrupted():
    both_running, stopped = threading.Barrier(2, timeout=30), []

    def work(at):
        both_running.wait()
        if at == 0:
            raise KeyboardInterrupt
        try:
            for _ in range(30_000):  # bounded, so that a fault fails and does not hang
                check_wanted()
                time.sleep(0.001)
        except CancelledError:
            stopped.append(at)

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(work, range(2)))
    assert stopped == [1]
    assert list(in_threads(lambda at: check_wanted() or at, range(2))) == [0, 1]


@pytest.mark.parametrize("limit", [alone, lambda: threadpool_limits(1, "blas")])
def test_a_limit_starts_no_threads(limit):
    with limit():
        assert set(in_threads(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}


def test_fits_in_several_threads_equal_those_in_one(monkeypatch):
    monkeypatch.setattr(design, "BLOCK_ROWS", 100)
    data, responses = table(), list(MODELS) * 2

    def fitted(response):
        return MODELS[response](f"{response} ~ x + C(many)", data).fit()

    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(fitted, responses))
    assert blas_threads() == {2}
    with threadpool_limits(1, "blas"):
        for fit, response in zip(fits, responses, strict=True):
            assert_same(fit, fitted(response), "params bse llf", 1e-13)


def test_the_first_holder_may_leave_first():
    first, second = blas_held(), blas_held()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.__enter__).result()
        assert second.__enter__() == 2
        pool.submit(first.__exit__, None, None, None).result()
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_a_setting_that_the_caller_changed_meanwhile_is_kept():
    with blas_held():
        threadpool_limits(3, "blas")
    assert blas_threads() == {3}


def test_a_setting_of_each_thread_is_restored_by_that_thread(monkeypatch):
    class Library(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    library, first = Library(), blas_held()
    monkeypatch.setattr("formreg.numerics.threads._libraries", lambda: [library])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.__enter__).result()
        with blas_held() as count:
            assert (count, library.num_threads) == (4, 1)
            pool.submit(first.__exit__, None, None, None).result()
        assert (library.num_threads, pool.submit(lambda: library.num_threads).result()) == (4, 4)
