"""The interface that came before CustomOp, built on it."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from mxnet import symbol
from mxnet.ndarray import NDArray
from mxnet.operator._custom import CustomOp, CustomOpProp, Dtypes, Shapes, Tensors, register

Arrays = Sequence[NDArray | np.ndarray]
_serial = itertools.count()


class PythonOp:
    """An operator as one object. By default it is the identity, with a gradient of ones."""

    def __init__(self, need_top_grad: bool = True) -> None:
        warnings.warn(f"{type(self).__name__} is built on a deprecated interface: use CustomOp", stacklevel=2)
        self.need_top_grad_ = need_top_grad

    def get_symbol(self, *args: symbol.Symbol, **kwargs: object) -> symbol.Symbol:
        """Apply the operator to symbols. The result can be run only by this process."""
        op_type = f"{type(self).__name__}_{next(_serial)}"
        register(op_type)(lambda: _Signature(self))
        return symbol.Custom(*args, op_type=op_type, **kwargs)

    __call__ = get_symbol

    def forward(self, in_data: Arrays, out_data: Arrays) -> None:
        out_data[0][:] = in_data[0]

    def backward(self, out_grad: Arrays, in_data: Arrays, out_data: Arrays, in_grad: Arrays) -> None:
        in_grad[0][:] = 1

    def infer_shape(self, in_shape: Shapes) -> Sequence[Shapes]:
        """The shapes of the arguments and of the outputs."""
        return in_shape, in_shape[:1]

    def list_arguments(self) -> Sequence[str]:
        return ["data"]

    def list_outputs(self) -> Sequence[str]:
        return ["output"]

    def need_top_grad(self) -> bool:
        return self.need_top_grad_

    def _present(self, array: NDArray) -> contextlib.AbstractContextManager[NDArray | np.ndarray]:
        return contextlib.nullcontext(array)

    def _call(self, method: Callable[..., None], *groups: Tensors) -> None:
        with contextlib.ExitStack() as stack:
            method(*[[stack.enter_context(self._present(array)) for array in arrays] for arrays in groups])


class NDArrayOp(PythonOp):
    """A PythonOp whose methods are given NDArrays."""

    declare_backward_dependency = CustomOpProp.declare_backward_dependency


class NumpyOp(PythonOp):
    """A PythonOp whose methods are given NumPy arrays."""

    def _present(self, array: NDArray) -> contextlib.AbstractContextManager[np.ndarray]:
        return array.editing()


class _Signature(CustomOpProp):
    def __init__(self, legacy: PythonOp) -> None:
        super().__init__(legacy.need_top_grad())
        self._legacy = legacy
        for method in ("list_arguments", "list_outputs", "infer_shape"):
            setattr(self, method, getattr(legacy, method))

    def create_operator(self, ctx: object, in_shapes: Shapes, in_dtypes: Dtypes) -> CustomOp:
        return _Computation(self._legacy)


class _Computation(CustomOp):
    def __init__(self, legacy: PythonOp) -> None:
        self._legacy = legacy

    def forward(self, is_train: bool, req: list[str], in_data: Tensors, out_data: Tensors, aux: Tensors) -> None:
        self._legacy._call(self._legacy.forward, in_data, out_data)

    def backward(
        self, req: list[str], out_grad: Tensors, in_data: Tensors, out_data: Tensors, in_grad: Tensors, aux: Tensors
    ) -> None:
        self._legacy._call(self._legacy.backward, out_grad, in_data, out_data, in_grad)
