"""Running cases in forked children, under caps on memory and processor time, so that a crash or a hang is a result."""

import faulthandler
import multiprocessing
import os
import resource
import signal
import traceback
import warnings
from pathlib import Path

MEMORY = 1 << 30
SECONDS = 20


def cap_memory(extra=MEMORY):
    """Let this process's address space grow by `extra` bytes."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + extra, resource.getrlimit(resource.RLIMIT_AS)[1]))


def _serve(function, pipe, memory, seconds):
    cap_memory(memory)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(2)
    faulthandler.register(signal.SIGPROF, 2, chain=True)  # Shows where a hang is, and then ends the process.
    while True:
        case = pipe.recv()
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            pipe.send((True, function(case)))
        except BaseException as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            pipe.send((False, f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {error!s:.300}"))


class Fault(Exception):
    """A case raised, crashed or ran out of time."""


class Capped:
    """`function`, as it runs in a child. A child that dies is replaced."""

    def __init__(self, function, memory=MEMORY, seconds=SECONDS):
        self.function, self.caps, self.child = function, (memory, seconds), None

    def __call__(self, case):
        if self.child is None:
            self._start()
        self.pipe.send(case)
        try:
            returned, result = self.pipe.recv()
        except EOFError:
            code = self._stop()
            raise Fault("out of time" if code == -signal.SIGPROF else f"ended with status {code}") from None
        if not returned:
            raise Fault(result)
        return result

    def _start(self):
        self.pipe, theirs = multiprocessing.Pipe()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            self.child = os.fork()
        if not self.child:
            try:
                self.pipe.close()
                _serve(self.function, theirs, *self.caps)
            finally:
                os._exit(0)
        theirs.close()

    def _stop(self):
        self.pipe.close()
        child, self.child = self.child, None
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.child:
            os.kill(self.child, signal.SIGKILL)
            self._stop()
