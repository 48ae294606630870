"""The limit on BLAS's threads while worker threads run."""

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skcolor._utils import run_tasks


def get_blas_thread_counts():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


@pytest.fixture(autouse=True)
def use_two_blas_threads():
    with threadpool_limits(2, "blas"):
        if get_blas_thread_counts() != {2}:
            pytest.skip("This BLAS has no adjustable thread count.")
        yield


@pytest.mark.parametrize(("n_jobs", "expected_count"), [(1, 2), (2, 1)])
def test_blas_has_one_thread_only_beside_workers(n_jobs, expected_count):
    assert list(run_tasks(get_blas_thread_counts, [()] * 3, n_jobs)) == [{expected_count}] * 3
    assert get_blas_thread_counts() == {2}


def test_overlapping_calls_restore_blas_threads():
    first, second = (run_tasks(abs, [(-1,)] * 3, 2) for _ in range(2))
    assert next(first) == next(second) == 1
    assert list(first) == list(second) == [1, 1]
    assert get_blas_thread_counts() == {2}


def test_failing_task_restores_blas_threads():
    with pytest.raises(ZeroDivisionError):
        list(run_tasks(divmod, [(1, 0)] * 3, 2))
    assert get_blas_thread_counts() == {2}
