"""Calls that cannot finish until other calls have begun, such as the parts of a batch that share its statistics.

Such a call is a job, which a worker thread runs until it is done or has to wait at a meeting. Its caller then goes on,
with results that are not written yet. Whatever uses those becomes a job too, in the order in which it was submitted.
Nothing here is reached while no job is `unfinished`.
"""

from __future__ import annotations

import contextvars
import functools
import operator
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

PATIENCE = 120.0
"""After so many seconds in which nothing happens, a missing part is taken not to be coming from another thread."""


class Resource:
    """Something that jobs read and write."""

    writer: _Job | None = None
    """The last job that writes it, until that is done. A failed one stays until the resource is next used."""
    readers: tuple[_Job, ...] = ()


class _Failure:
    """Each thread is told of it once, so that a program which has caught the error can go on."""

    def __init__(self, error: BaseException) -> None:
        self._error, self._told = error, set[threading.Thread]()

    def tell(self) -> None:
        if (thread := threading.current_thread()) not in self._told:
            self._told.add(thread)
            raise self._error


class _Job:
    def __init__(self, function: Callable[[], object], reads: Sequence[Resource], writes: Sequence[Resource]) -> None:
        self.function, self.reads, self.writes = function, reads, writes
        self.variables = contextvars.copy_context()
        self.awaited = _conflicts(reads, writes) & unfinished
        self.followers: list[_Job] = []
        self.failure: _Failure | None = None


class _Meeting:
    def __init__(self, if_missed: Exception) -> None:
        self.if_missed = if_missed
        self.parts: list[np.ndarray] = []
        self.sleepers = 0
        self.outcome: np.ndarray | BaseException | None = None


class _Worker(threading.Thread):
    def run(self) -> None:
        while job := _next_job():
            try:
                job.variables.run(job.function)
            except BaseException as error:
                with _changed:
                    if job in unfinished:
                        _abandon(error)
            else:
                _finish(job)


class _State:
    awake = 0
    """Workers that are not waiting at a meeting."""
    last_failure: _Failure | None = None


unfinished: set[_Job] = set()
_ready: deque[_Job] = deque()
_meetings: dict[Hashable, _Meeting] = {}
_changed = threading.Condition()


def _conflicts(reads: Iterable[Resource], writes: Sequence[Resource]) -> set[_Job]:
    writers = {resource.writer for resource in (*reads, *writes) if resource.writer}
    return writers.union(*[resource.readers for resource in writes])


def _is_worker() -> bool:
    return isinstance(threading.current_thread(), _Worker)


def must_defer(reads: Sequence[Resource], writes: Sequence[Resource], meets: bool = False) -> bool:
    """Whether work has to be submitted instead of done now. What a job does is part of that job."""
    return not _is_worker() and (meets or not unfinished.isdisjoint(_conflicts(reads, writes)))


def in_turn(
    function: Callable[[], object], reads: Sequence[Resource], writes: Sequence[Resource], meets: bool = False
) -> None:
    """Call `function` now if that is possible, or else as a job, and return when no job can get any further.

    If a job fails, all that are unfinished fail with it, since they may be waiting for it.
    """
    if not must_defer(reads, writes, meets):
        function()
        return
    with _changed:
        job, earlier = _Job(function, reads, writes), _State.last_failure
        unfinished.add(job)
        for awaited in job.awaited:
            awaited.followers.append(job)
        for resource in reads:
            resource.readers += (job,)
        for resource in writes:
            resource.writer = job
        if not job.awaited:
            _ready.append(job)
        _keep_working()
        _changed.wait_for(lambda: not _State.awake)
        if _State.last_failure and _State.last_failure is not earlier:
            _State.last_failure.tell()


def settle(resource: Resource, writing: bool = False) -> None:
    """Wait until the resource can be read, or written."""
    if _is_worker():
        return
    with _changed:
        _wait_until(lambda: unfinished.isdisjoint(_conflicts([resource], [resource] * writing)))
        failed, resource.writer = resource.writer, None
    if failed and failed.failure:
        failed.failure.tell()


def settle_all() -> None:
    if unfinished and not _is_worker():
        with _changed:
            _wait_until(lambda: not unfinished)


def sum_of_parts(key: Hashable, count: int, part: np.ndarray, if_missed: Exception) -> tuple[np.ndarray, Hashable]:
    """Wait until `count` callers have brought a part under this key. Gives the sum, and a key that only they have."""
    with _changed:
        meeting = _meetings.setdefault(key, _Meeting(if_missed))
        meeting.parts.append(part)
        if len(meeting.parts) == count:
            _end(key, _sum(meeting.parts))
        elif _is_worker():
            meeting.sleepers += 1
            _State.awake -= 1
            _keep_working()
            _changed.wait_for(lambda: meeting.outcome is not None)
        else:
            _wait_until(lambda: meeting.outcome is not None)
    if isinstance(meeting.outcome, BaseException):
        raise meeting.outcome
    assert meeting.outcome is not None
    return meeting.outcome, meeting


def _sum(parts: list[np.ndarray]) -> np.ndarray:
    """On the first device that has a part, if any has. Parts are sorted, so that the order of arrival cannot show."""
    terms = sorted((x for x in parts if not isinstance(x, np.ndarray)), key=operator.attrgetter("backend.name"))
    if on_host := [x for x in parts if isinstance(x, np.ndarray)]:
        terms.append(np.sort(on_host, axis=0).sum(axis=0))
    return functools.reduce(operator.add, terms)


# All that follows, but for the workers' two functions, is called with `_changed` held.


def _end(key: Hashable, outcome: np.ndarray | BaseException) -> None:
    meeting = _meetings.pop(key)
    meeting.outcome, meeting.parts = outcome, []
    _State.awake += meeting.sleepers
    _changed.notify_all()


def _keep_working() -> None:
    if _ready and not _State.awake:
        _Worker(name="regluon job", daemon=True).start()
        _State.awake += 1
    _changed.notify_all()


def _wait_until(holds: Callable[[], bool]) -> None:
    idle, pause = 0.0, 0.25
    while not holds():
        is_alone = sum(not isinstance(thread, _Worker) for thread in threading.enumerate()) == 1
        if _meetings and not _State.awake and (is_alone or idle >= PATIENCE):
            _abandon(next(iter(_meetings.values())).if_missed).tell()
        idle = 0 if _changed.wait(pause) else idle + pause


def _abandon(error: BaseException) -> _Failure:
    failure = _State.last_failure = _Failure(error)
    for job in list(unfinished):
        job.failure = failure
        _retire(job)
    _ready.clear()
    for key in list(_meetings):
        _end(key, error)
    _changed.notify_all()
    return failure


def _retire(job: _Job) -> None:
    unfinished.discard(job)
    for resource in job.reads:
        resource.readers = tuple(reader for reader in resource.readers if reader is not job)
    for resource in job.writes:
        if resource.writer is job and not job.failure:
            resource.writer = None
    job.reads = job.writes = ()


def _next_job() -> _Job | None:
    with _changed:
        if _ready:
            return _ready.popleft()
        _State.awake -= 1
        _changed.notify_all()
        return None


def _finish(job: _Job) -> None:
    with _changed:
        for follower in job.followers if job in unfinished else ():
            follower.awaited.discard(job)
            if not follower.awaited:
                _ready.append(follower)
        _retire(job)
        _changed.notify_all()
