"""Cells that project their input and their state with one weight and one bias each."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from mxnet._recurrent import equations
from mxnet._recurrent.equations import Activation
from mxnet._recurrent.sequences import States, Step, Tensor
from mxnet.gluon.rnn._base import HybridRecurrentCell, StateInfo
from mxnet.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet.gluon._types import Init, ModuleType, Parameter, ParameterDict


class ProjectingCell(HybridRecurrentCell):
    """Subclasses declare the parameters, and say how they project and which equations follow."""

    _equations: ClassVar[equations.Equations]

    def _declare(self, **parameters: tuple[tuple[int, ...], Init]) -> None:
        """Create parameters from their shapes and initializers."""
        for name, (shape, init) in parameters.items():
            setattr(self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True))

    def _project(self, F: ModuleType, side: str, x: Tensor, weight: Tensor, bias: Tensor, name: str) -> Tensor:
        raise NotImplementedError

    def _options(self, F: ModuleType) -> dict[str, object]:
        """What the equations need to know, their activations above all."""
        return {"activation": "tanh"}

    def _activating(self, F: ModuleType, activation: Activation) -> Activation:
        return lambda x, **kwargs: self._get_activation(F, x, activation, **kwargs)

    def _alias(self) -> str:
        return self._equations.alias

    def hybrid_forward(
        self,
        F: ModuleType,
        inputs: Tensor,
        states: States,
        i2h_weight: Tensor,
        h2h_weight: Tensor,
        i2h_bias: Tensor,
        h2h_bias: Tensor,
    ) -> Step:
        name = f"t{self._counter}_"
        i2h = self._project(F, "i2h", inputs, i2h_weight, i2h_bias, f"{name}i2h")
        h2h = self._project(F, "h2h", states[0], h2h_weight, h2h_bias, f"{name}h2h")
        return self._equations.step(F, i2h, h2h, states, name, **self._options(F))


class DenseCell(ProjectingCell):
    i2h_weight: Parameter

    def _set_up(self, input_size: int, hidden_size: int, inits: tuple[Init, ...]) -> None:
        self._input_size, self._hidden_size = input_size, hidden_size
        self._width = width = hidden_size * len(self._equations.gates)
        shapes = (width, input_size), (width, self._output_width), (width,), (width,)
        self._declare(**dict(zip(("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias"), zip(shapes, inits))))

    def _project(self, F: ModuleType, side: str, x: Tensor, weight: Tensor, bias: Tensor, name: str) -> Tensor:
        return F.FullyConnected(x, weight, bias, num_hidden=self._width, name=name)

    @property
    def _output_width(self) -> int:
        return self.state_info()[0]["shape"][1]

    def _size_inputs(self, i: int, x: NDArray, is_bidirect: bool = False) -> None:
        """The layers below are taken to be as wide as this one."""
        self.i2h_weight.shape = (self._width, self._output_width * (1 + is_bidirect) if i else x.shape[-1])

    def state_info(self, batch_size: int = 0) -> StateInfo:
        shape = (batch_size, self._hidden_size)
        return [{"shape": shape, "__layout__": "NC"} for _ in range(self._equations.state_count)]

    def _details(self) -> str:
        return ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.i2h_weight.shape[1] or None} -> {self._width}{self._details()})"


class RNNCell(DenseCell):
    """Elman's cell: `h' = activation(W x + b + U h + c)`."""

    _equations = equations.ELMAN

    def __init__(
        self,
        hidden_size: int,
        activation: Activation = "tanh",
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._set_up(input_size, hidden_size, inits)

    def _options(self, F: ModuleType) -> dict[str, object]:
        return {"activation": self._activating(F, self._activation)}

    def _details(self) -> str:
        return f", {self._activation}"


class GatedCell(DenseCell):
    _activation: Activation = "tanh"
    _recurrent_activation: Activation = "sigmoid"

    def _options(self, F: ModuleType) -> dict[str, object]:
        gate_activation = self._activating(F, self._recurrent_activation)
        return {"activation": self._activating(F, self._activation), "gate_activation": gate_activation}


class LSTMCell(GatedCell):
    """Long short-term memory. The states are the output and the memory; the gates are input, forget, new, output."""

    _equations = equations.LSTM

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Activation = "tanh",
        recurrent_activation: Activation = "sigmoid",
    ) -> None:
        super().__init__(prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._set_up(input_size, hidden_size, inits)


class GRUCell(GatedCell):
    """Gated recurrent unit. The reset gate scales the state's projection, bias included."""

    _equations = equations.GRU

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Activation = "tanh",
        recurrent_activation: Activation = "sigmoid",
    ) -> None:
        super().__init__(prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._set_up(input_size, hidden_size, inits)
