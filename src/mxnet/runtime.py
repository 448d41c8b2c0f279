"""Which of MXNet's build options this installation has an equivalent of."""

from __future__ import annotations

import importlib.util
from typing import NamedTuple

_NAMES = """
    CUDA CUDNN NCCL CUDA_RTC TENSORRT CPU_SSE CPU_SSE2 CPU_SSE3 CPU_SSE4_1 CPU_SSE4_2 CPU_SSE4A CPU_AVX CPU_AVX2 OPENMP
    SSE F16C JEMALLOC BLAS_OPEN BLAS_ATLAS BLAS_MKL BLAS_APPLE LAPACK MKLDNN ONEDNN OPENCV CAFFE PROFILER DIST_KVSTORE
    CXX14 INT64_TENSOR_SIZE SIGNAL_HANDLER DEBUG TVM_OP
"""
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
}


class Feature(NamedTuple):
    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every feature. Kernels are compiled for this CPU, so the instruction sets are its own."""
    host = importlib.import_module("llvmlite.binding").get_host_cpu_features()
    enabled = {"LAPACK", "INT64_TENSOR_SIZE", *(name for name, flag in _INSTRUCTION_SETS.items() if host.get(flag))}
    if importlib.util.find_spec("cv2"):
        enabled.add("OPENCV")
    return [Feature(name, name in enabled) for name in _NAMES.split()]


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
