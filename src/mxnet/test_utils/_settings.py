"""The surroundings of a test: context, environment, retries and what the build offers."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mxnet.context import Context, current_context, num_gpus, set_default
from mxnet.util import setenv

_Test = Callable[..., object]


def default_context() -> Context:
    """The context that tests run on."""
    return current_context()


def set_default_context(ctx: Context) -> None:
    """Make `ctx` this thread's context from now on."""
    set_default(ctx)


default_device, set_default_device = default_context, set_default_context  # MXNet 2.0's names.


def default_dtype() -> type:
    """The dtype that tests use unless they say otherwise."""
    return np.float32


def list_gpus() -> range:
    """The ids of the usable GPUs."""
    return range(num_gpus())


def has_tvm_ops() -> bool:
    """False: no operator comes from TVM."""
    return False


def is_op_runnable() -> bool:
    """True: every operator runs on the CPU."""
    return True


def is_cd_run() -> bool:
    """Whether CD_JOB=1 marks this as a release pipeline's run."""
    return os.environ.get("CD_JOB") == "1"


def is_aarch64_run() -> bool:
    """Whether this is a 64-bit ARM machine."""
    return platform.machine() == "aarch64"


def get_im2rec_path(home_env: str = "MXNET_HOME") -> str:
    """MXNet's script `tools/im2rec.py`, in the copy of its repository that the variable `home_env` names."""
    script = os.path.join(os.environ.get(home_env, ""), "tools", "im2rec.py")
    if home_env not in os.environ or not os.path.isfile(script):
        raise FileNotFoundError(f"im2rec.py is not installed: set {home_env} to a folder that has tools/im2rec.py")
    return script


@contextlib.contextmanager
def environment(*args: Any) -> Iterator[None]:
    """Set environment variables inside a `with` block. Takes (name, value) or one dict; None unsets."""
    values = {args[0]: args[1]} if len(args) == 2 else args[0] if len(args) == 1 else None
    if not isinstance(values, dict):
        raise ValueError(f"environment takes a name and a value, or a dict of them, not {args}")
    before = {name: os.environ.get(name) for name in values}
    try:
        for name, value in values.items():
            setenv(name, value)
        yield
    finally:
        for name, value in before.items():
            setenv(name, value)


@contextlib.contextmanager
def discard_stderr() -> Iterator[None]:
    """Silence the process's standard error inside a `with` block."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


def retry(n: int) -> Callable[[_Test], _Test]:
    """Decorate a randomised test so that it has `n` tries to get past its assertions."""
    assert n > 0, "retry needs at least one try"

    def decorate(test: _Test) -> _Test:
        @functools.wraps(test)
        def patient(*args: object, **kwargs: object) -> object:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return patient

    return decorate
