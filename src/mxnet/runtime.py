"""Which of MXNet's build options this installation has an equivalent of."""

from __future__ import annotations

import importlib.util
from typing import NamedTuple

_ALWAYS = ("INT64_TENSOR_SIZE", "LAPACK", "PROFILER")
_NEVER = """
    BLAS_APPLE BLAS_ATLAS BLAS_MKL BLAS_OPEN CAFFE CUDA_RTC CXX14 DEBUG JEMALLOC MKLDNN NCCL ONEDNN OPENMP
    SIGNAL_HANDLER TENSORRT TVM_OP
"""
_PACKAGES = {"CUDA": "jax_cuda12_plugin", "CUDNN": "jax_cuda12_plugin", "DIST_KVSTORE": "mpi4py", "OPENCV": "cv2"}
_INSTRUCTION_SETS = {
    "CPU_SSE": "sse",
    "CPU_SSE2": "sse2",
    "CPU_SSE3": "sse3",
    "CPU_SSE4_1": "sse4.1",
    "CPU_SSE4_2": "sse4.2",
    "CPU_SSE4A": "sse4a",
    "CPU_AVX": "avx",
    "CPU_AVX2": "avx2",
    "F16C": "f16c",
    "SSE": "sse",
}


class Feature(NamedTuple):
    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every feature. Kernels are compiled for this CPU, so the instruction sets are its own."""
    host = importlib.import_module("llvmlite.binding").get_host_cpu_features()
    enabled = dict.fromkeys(_ALWAYS, True) | dict.fromkeys(_NEVER.split(), False)
    enabled |= {name: bool(host.get(flag)) for name, flag in _INSTRUCTION_SETS.items()}
    enabled |= {name: importlib.util.find_spec(package) is not None for name, package in _PACKAGES.items()}
    return [Feature(*entry) for entry in sorted(enabled.items())]


class Features(dict[str, Feature]):
    """The features by name. There is one instance."""

    instance: Features | None = None

    def __new__(cls) -> Features:
        if cls.instance is None:
            cls.instance = super().__new__(cls)
        return cls.instance

    def __init__(self) -> None:
        if not self:
            self.update((feature.name, feature) for feature in feature_list())

    def __repr__(self) -> str:
        return repr(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """Whether a feature, named in either case, is present."""
        if feature_name.upper() not in self:
            raise RuntimeError(f"unknown feature {feature_name!r}; the features are {', '.join(self)}")
        return self[feature_name.upper()].enabled
