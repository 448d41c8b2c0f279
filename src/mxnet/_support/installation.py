"""Importing this checks that Apache MXNet is not installed too. Both distributions own the folder `mxnet`."""

import os
import sys
import warnings

_REMEDY = (
    "Run `pip uninstall mxnet regluon` (with your build's name, such as mxnet-cu112, for mxnet), "
    "then install regluon again."
)


def _holds_native_library(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, f"libmxnet.{suffix}")) for suffix in ("so", "dylib", "dll"))


def _check() -> None:
    here = os.path.dirname(os.path.dirname(__file__))
    if _holds_native_library(here):
        raise ImportError(f"Apache MXNet and regluon have overwritten each other's files in {here}. {_REMEDY}")
    for entry in sys.path:
        if isinstance(entry, str) and _holds_native_library(other := os.path.join(entry, "mxnet")):
            warnings.warn(f"using regluon, which hides the Apache MXNet in {other}. {_REMEDY}", stacklevel=1)
            return


_check()
