"""The back end for processors: kernels written as LLVM IR, and a native driver that runs a plan of them."""

from regluon.cpu.backend import CPU

__all__ = ["CPU"]
