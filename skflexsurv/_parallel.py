"""Spreading jobs over threads, or over whatever backend joblib has been given."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

Job = TypeVar("Job")
Result = TypeVar("Result")

# Work is in rows × draws.
_LEAST_JOB = 100_000  # threads would spend a smaller job waiting for the GIL
_LEAST_TOTAL = 8e6  # less is over before other workers have the rows


class Workers:
    """The workers that ``n_jobs`` stands for."""

    def __init__(self, n_jobs: int | None) -> None:
        backend, _ = get_active_backend(prefer="threads")
        # Inside a parallel search the cores are already taken.
        self.count = 1 if backend.nesting_level else effective_n_jobs(n_jobs)
        self._threads = getattr(backend, "uses_threads", False)

    def map(
        self,
        function: Callable[[Any], Result],
        jobs: Sequence[Job],
        work: float,
        load: Callable[[Job], Any] = lambda job: job,
        local: bool = False,
    ) -> Iterator[Result]:
        """Yield ``function(load(job))`` in order; ``work`` is the size of all jobs.

        Other processes are sent ``function`` with every job, so it must pickle and
        hold no rows. ``load`` stays here, and copies out the rows of one job.
        ``local`` jobs need all the rows, and so never leave this process.
        """
        if self.count > 1 and self._threads and work > _LEAST_JOB * len(jobs):
            # joblib's threads poll for results, which doubles a pass of 10 ms.
            with ThreadPoolExecutor(self.count) as pool:
                yield from pool.map(lambda job: function(load(job)), jobs)
        elif self.count > 1 and not (self._threads or local) and work > _LEAST_TOTAL:
            yield from Parallel(self.count)(map(delayed(function), map(load, jobs)))
        else:
            yield from map(function, map(load, jobs))
