"""Storage, the plan cache, frames, and the cached graph that ties them together."""

# ruff: noqa: F401
from regluon.backend import tracing
from regluon.cpu import CPU
from regluon.runtime.cached_graph import CachedGraph, FixedCall
from regluon.runtime.frame import Frame, tensor_given_for, tensors_of_call
from regluon.runtime.keys import KeyStream
from regluon.runtime.profiling import Profile, profile
from regluon.runtime.storage import Snapshot, Storage, Tensor, backend_of

allocate, copied = CPU.allocate, CPU.copy
