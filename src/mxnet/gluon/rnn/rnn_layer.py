"""Multi-layer recurrent networks that run a whole sequence as one `RNN` operator."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet import ndarray
from mxnet._recurrent import sequences
from mxnet._recurrent.equations import BY_MODE
from mxnet._recurrent.sequences import States, Steps, Tensor
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.rnn._base import StateInfo
from mxnet.util import as_switched

if TYPE_CHECKING:
    from mxnet.gluon._types import DTypeLike, Init, ModuleType, Naming, Parameter, Unpack

__all__ = ["GRU", "LSTM", "RNN"]


class _RNNLayer(HybridBlock):
    """Called as `layer(x)` it returns the outputs; as `layer(x, states)`, the outputs and the last states.

    With `use_sequence_length=True`, a third argument gives the length of each sample.
    """

    l0_i2h_weight: Parameter

    def __init__(
        self,
        mode: str,
        sizes: tuple[int, int, int],
        layout: str,
        dropout: float,
        bidirectional: bool,
        inits: tuple[Init, ...],
        dtype: DTypeLike,
        projection_size: int | None = None,
        state_clip: tuple[float | None, float | None, bool] = (None, None, False),
        use_sequence_length: bool = False,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        if layout not in ("TNC", "NTC"):
            raise AssertionError(f"layout must be 'TNC' or 'NTC', got {layout!r}")
        if mode not in BY_MODE:
            raise ValueError(f"unknown kind of recurrent layer {mode!r}; choose from {', '.join(BY_MODE)}")
        self._input_size, self._hidden_size, self._num_layers = sizes
        self._mode, self._layout, self._dropout, self._dtype = mode, layout, dropout, dtype
        self._projection_size, self._state_clip = projection_size or None, state_clip
        self._use_sequence_length = use_sequence_length
        self._dir = 2 if bidirectional else 1
        self._declare_parameters(inits)

    def _declare_parameters(self, inits: tuple[Init, ...]) -> None:
        width = self._hidden_size * len(BY_MODE[self._mode].gates)
        emitted = self._projection_size or self._hidden_size
        for layer in range(self._num_layers):
            shapes = {
                "i2h_weight": (width, emitted * self._dir if layer else self._input_size),
                "h2h_weight": (width, emitted),
                "i2h_bias": (width,),
                "h2h_bias": (width,),
            }
            if self._projection_size:
                shapes["h2r_weight"] = (emitted, self._hidden_size)
            for side in "lr"[: self._dir]:
                for (role, shape), init in zip(shapes.items(), inits):
                    name = f"{side}{layer}_{role}"
                    parameter = self.params.get(
                        name, shape=shape, init=init, dtype=self._dtype, allow_deferred_init=True
                    )
                    setattr(self, name, parameter)

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        # Parameter files name these after the stack of cells that the layer once contained.
        found = {}
        for name, parameter in self._reg_params.items():
            place, role = name.split("_", 1)
            cell = f"{place[0]}_cell" if self._dir == 2 else ""
            found[".".join(filter(None, (prefix, "_unfused", place[1:], cell, role)))] = parameter
        return found

    def _weights_first(self) -> list[str]:
        """The parameters' attribute names, in their order within the RNN operator's flat vector."""
        return sorted(self._reg_params, key=lambda name: name.endswith("bias"))

    def _rearrange_saved(self, path: str, saved: dict[str, ndarray.NDArray]) -> None:
        """MXNet 2.0 saved the flat vector. Its length tells the size of the input, if that is not known yet."""
        if f"{path}rnn_param" not in saved:
            return
        flat = saved.pop(f"{path}rnn_param").asnumpy().ravel()
        keys = {parameter: key for key, parameter in self._collect_params_with_prefix(path.rstrip(".")).items()}
        parameters = [self._reg_params[name] for name in self._weights_first()]
        spare = flat.size - sum(math.prod(each.shape) for each in parameters if each._has_whole_shape)
        columns = spare // (self._dir * self.l0_i2h_weight.shape[0])
        shapes = [each.shape if each._has_whole_shape else (each.shape[0], columns) for each in parameters]
        ends = list(itertools.accumulate(map(math.prod, shapes)))
        if ends[-1] != flat.size or min(map(min, shapes)) < 1:
            raise AssertionError(f"the {flat.size} saved values of {path}rnn_param do not fit {self!r}")
        for parameter, shape, values in zip(parameters, shapes, np.split(flat, ends)):
            saved[keys[parameter]] = ndarray.array(values.reshape(shape), dtype=flat.dtype)

    def cast(self, dtype: DTypeLike) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The shape, layout and dtype of each state."""
        sizes = (self._projection_size or self._hidden_size, self._hidden_size)[: BY_MODE[self._mode].state_count]
        leading = (self._num_layers * self._dir, batch_size)
        return [{"shape": (*leading, size), "__layout__": "LNC", "dtype": self._dtype} for size in sizes]

    def begin_state(self, batch_size: int = 0, func: Callable[..., Tensor] = ndarray.zeros, **kwargs: object) -> States:
        """First states, each made by `func` from its name, its `state_info` and `kwargs`."""
        return [
            as_switched(func(name=f"h0_{i}", **info | kwargs)) for i, info in enumerate(self.state_info(batch_size))
        ]

    def __call__(self, inputs: Tensor, states: Steps | None = None, sequence_length: Tensor | None = None) -> Any:
        if self._use_sequence_length and sequence_length is None:
            raise ValueError(f"{self.name} was made with use_sequence_length=True, so it needs sequence_length")
        lengths = (sequence_length,) if self._use_sequence_length else ()
        if states is not None:
            return super().__call__(inputs, [states] if sequences.is_merged(states) else list(states), *lengths)
        return super().__call__(inputs, sequences.zero_states(self.begin_state, inputs, self._layout), *lengths)[0]

    def hybrid_forward(
        self, F: ModuleType, inputs: Tensor, states: States, sequence_length: Tensor | None = None, **parameters: Tensor
    ) -> tuple[Tensor, States]:
        if isinstance(inputs, ndarray.NDArray):
            expected = [info["shape"] for info in self.state_info(inputs.shape[self._layout.index("N")])]
            if (given := [state.shape for state in states if isinstance(state, ndarray.NDArray)]) != expected:
                raise ValueError(f"{self.name} expects states of shapes {expected}, got {given}")

        def swapped(x: Tensor) -> Tensor:
            return F.swapaxes(x, dim1=0, dim2=1) if self._layout == "NTC" else x

        weights_first = self._weights_first()
        flat = F._internal._rnn_param_concat(
            *(F.reshape(parameters[name], shape=(-1,)) for name in weights_first), dim=0
        )
        low, high, clip_nan = self._state_clip
        outputs, *last = F.RNN(
            swapped(inputs),
            flat,
            *states,
            **({"sequence_length": sequence_length} if self._use_sequence_length else {}),
            mode=self._mode,
            state_size=self._hidden_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            projection_size=self._projection_size,
            p=self._dropout,
            state_outputs=True,
            use_sequence_length=self._use_sequence_length,
            lstm_state_clip_min=low,
            lstm_state_clip_max=high,
            lstm_state_clip_nan=clip_nan,
        )
        return swapped(outputs), last

    def __repr__(self) -> str:
        details = [f"{self.l0_i2h_weight.shape[1] or None} -> {self._hidden_size}", self._layout]
        details += [f"num_layers={self._num_layers}"] * (self._num_layers != 1)
        details += [f"dropout={self._dropout}"] * bool(self._dropout) + ["bidirectional"] * (self._dir == 2)
        return f"{type(self).__name__}({', '.join(details)})"


class RNN(_RNNLayer):
    """Layers of Elman cells, with `relu` or `tanh`. `dropout` acts between layers."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        dtype: DTypeLike = "float32",
        **kwargs: Unpack[Naming],
    ) -> None:
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        sizes = input_size, hidden_size, num_layers
        super().__init__(f"rnn_{activation}", sizes, layout, dropout, bidirectional, inits, dtype, **kwargs)


class LSTM(_RNNLayer):
    """Layers of LSTM cells. `projection_size` narrows each output; `state_clip_*` bound the memory at every step."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Init = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: DTypeLike = "float32",
        **kwargs: Unpack[Naming],
    ) -> None:
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        super().__init__(
            "lstm",
            (input_size, hidden_size, num_layers),
            layout,
            dropout,
            bidirectional,
            (*inits, h2r_weight_initializer),
            dtype,
            projection_size,
            (state_clip_min, state_clip_max, state_clip_nan),
            **kwargs,
        )


class GRU(_RNNLayer):
    """Layers of gated recurrent units. `dropout` acts between layers."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        dtype: DTypeLike = "float32",
        **kwargs: Unpack[Naming],
    ) -> None:
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        sizes = input_size, hidden_size, num_layers
        super().__init__("gru", sizes, layout, dropout, bidirectional, inits, dtype, **kwargs)
