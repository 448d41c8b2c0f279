"""The operators behind `mx.np`. They are named as in MXNet 1.9's symbol files; 2.0's names are aliases."""

# ruff: noqa: F401
from mxnet._ops.numpy import creation, editing, elementwise, linalg, products, reductions, sampling, searching, shapes
