"""Multi-layer recurrent networks that run a whole sequence as one `RNN` operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mxnet import _release as release
from mxnet import ndarray
from mxnet._recurrent import sequences
from mxnet._recurrent.equations import BY_MODE
from mxnet._recurrent.sequences import States, Steps, Tensor
from mxnet._support.gates import LayerLayout
from mxnet._support.types import Shape
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.rnn._base import StateInfo
from mxnet.initializer import RNNFused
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

    @property
    def _arrays(self) -> LayerLayout:
        return LayerLayout(self._mode, self._num_layers, self._hidden_size, self._dir == 2, self._projection_size)

    @property
    def _is_flat(self) -> bool:
        """Whether the one parameter is the RNN operator's vector, as in MXNet 2.0."""
        return "rnn_param" in self._reg_params

    def _declare_parameters(self, inits: tuple[Init, ...]) -> None:
        def declare(name: str, shape: Shape, init: Init) -> None:
            setattr(
                self, name, self.params.get(name, shape=shape, init=init, dtype=self._dtype, allow_deferred_init=True)
            )

        if release.RNN_HAS_ONE_PARAMETER:
            size = self._arrays.size(self._input_size) if self._input_size > 0 else 0
            declare("rnn_param", (size,), RNNFused(*self._arrays, *inits))  # type: ignore[arg-type]
            return
        by_role = dict(zip(("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight"), inits))
        for name, shape in self._arrays.shapes(self._input_size).items():
            declare(name, shape, by_role[name.partition("_")[2]])

    def _saved_name(self, prefix: str, name: str) -> str:
        """MXNet 1's files name each array after the stack of cells that the layer once contained."""
        place, role = name.split("_", 1)
        cell = f"{place[0]}_cell" if self._dir == 2 else ""
        return ".".join(filter(None, (prefix.rstrip("."), "_unfused", place[1:], cell, role)))

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        if self._is_flat:
            return super()._collect_params_with_prefix(prefix)
        return {self._saved_name(prefix, name): parameter for name, parameter in self._reg_params.items()}

    def _rearrange_saved(self, path: str, saved: dict[str, ndarray.NDArray]) -> None:
        """Convert between the one vector and the separate arrays, if the file has the form that this layer lacks."""
        keys, flat_key = [self._saved_name(path, name) for name in self._arrays.parts(0)], f"{path}rnn_param"
        if self._is_flat and all(key in saved for key in keys):
            saved[flat_key] = ndarray.concat(*(saved.pop(key).reshape(-1) for key in keys), dim=0)
        elif not self._is_flat and flat_key in saved:
            try:
                saved.update(zip(keys, self._arrays.split(saved.pop(flat_key).reshape(-1)).values()))
            except AssertionError:
                raise AssertionError(f"the saved values of {flat_key} do not fit {self!r}") from None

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

        if self._is_flat:
            flat = parameters["rnn_param"]
        else:
            pieces = (F.reshape(parameters[name], shape=(-1,)) for name in self._arrays.parts(0))
            flat = F._internal._rnn_param_concat(*pieces, dim=0)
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
        inputs = self._input_size if self._is_flat else self.l0_i2h_weight.shape[1]
        details = [f"{inputs or None} -> {self._hidden_size}", self._layout]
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
