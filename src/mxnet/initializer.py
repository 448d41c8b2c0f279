"""Rules that give parameters their first values."""

from __future__ import annotations

import json
import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mxnet import ndarray as nd
from mxnet import registry
from mxnet._formats.files import PathLike
from mxnet._support.coerce import as_numpy
from mxnet._support.gates import FusedLayout, LayerLayout
from mxnet.ndarray import NDArray
from regluon.dtypes import is_float

Filler = Callable[[str, NDArray], None]
"""An `Initializer`, or another function of a name and an array, such as `Mixed`."""

_RULE_OF_SUFFIX = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "weight_quantize": "_init_quantized_weight",
    "bias_quantize": "_init_quantized_bias",
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


class InitDesc(str):
    """A parameter's name, with its variable's attributes and the initializer given for the whole model."""

    attrs: dict[str, Any]
    global_init: Filler | None

    def __new__(cls, name: str, attrs: dict[str, Any] | None = None, global_init: Filler | None = None) -> InitDesc:
        described = super().__new__(cls, name)
        described.attrs = attrs or {}
        described.global_init = global_init
        return described


class Initializer:
    """Fills arrays in place. A subclass defines `_init_weight`, and passes its settings to this constructor."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs
        self._verbose = False
        self._print_func: Callable[[NDArray], str] = _root_mean_square

    def set_verbosity(self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None) -> Initializer:
        """Log `print_func(array)` for each array that is filled. Returns this initializer."""
        self._verbose = verbose
        self._print_func = print_func or _root_mean_square
        return self

    def dumps(self) -> str:
        """JSON from which `create` builds an equal initializer."""
        return json.dumps([type(self).__name__.lower(), self._kwargs])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Initializer) and type(self) is type(other) and self._kwargs == other._kwargs

    def __hash__(self) -> int:
        return hash(type(self))

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill `arr` by the rule that its `__init__` attribute asks for, or else that the end of its name implies."""
        if not isinstance(desc, InitDesc):
            self._legacy_init(desc, arr)
            return
        if desc.global_init is None:
            desc.global_init = self
        requested, rule = desc.attrs.get("__init__"), _rule_for_name(desc)
        (create(requested)._init_weight if requested else getattr(self, rule))(desc, arr)
        self._verbose_print(desc, requested or rule.removeprefix("_init_"), arr)

    def _legacy_init(self, name: str, arr: NDArray) -> None:
        """Bare names come from programs that relied on two prefixes as well."""
        rule = _rule_for_name(name)
        if name.startswith("upsampling"):
            rule = "_init_bilinear"
        elif name.startswith("stn_loc") and name.endswith(("weight", "bias")):
            rule = "_init_loc_bias" if name.endswith("bias") else "_init_zero"
        getattr(self, rule)(name, arr)
        self._verbose_print(name, rule.removeprefix("_init_"), arr)

    def _verbose_print(self, desc: str, init: object, arr: NDArray) -> None:
        if getattr(self, "_verbose", False):
            logging.info("%s starts as %s", desc, self._print_func(arr))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        arr[:] = 0

    def _init_one(self, name: str, arr: NDArray) -> None:
        arr[:] = 1

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_quantized_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = nd.random.randint(-127, 127, shape=arr.shape).asnumpy()

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        height, width = arr.shape[-2:]
        scale = math.ceil(width / 2)
        centre = scale - (1 + scale % 2) / 2
        rows, columns = (1 - np.abs(np.arange(size) - centre) / scale for size in (height, width))
        arr[:] = np.broadcast_to(np.outer(rows, columns), arr.shape)

    def _init_loc_bias(self, name: str, arr: NDArray) -> None:
        arr[:] = np.eye(2, 3).ravel()  # The affine map that changes nothing.

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise ValueError(
            f"cannot tell from its name how to initialize {name!r}: end the name in weight, bias, gamma or beta, "
            "or give its variable an init=; an input belongs in a Module's data_names or label_names"
        )


def _rule_for_name(name: str) -> str:
    return next((rule for suffix, rule in _RULE_OF_SUFFIX.items() if name.endswith(suffix)), "_init_default")


def _root_mean_square(array: NDArray) -> str:
    return str(np.sqrt(np.mean(np.square(array.asnumpy(), dtype=np.float64))))


def _draw(sampler: Callable[..., NDArray], first: float, second: float, arr: NDArray) -> None:
    if is_float(np.dtype(arr.dtype)):
        sampler(first, second, shape=arr.shape, dtype=arr.dtype, out=arr)
    else:
        arr[:] = sampler(first, second, shape=arr.shape).asnumpy()


register = registry.get_register_func(Initializer, "initializer")
alias = registry.get_alias_func(Initializer, "initializer")
create = registry.get_create_func(Initializer, "initializer")


@register
@alias("zeros")
class Zero(Initializer):
    """All zeros."""

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    """All ones."""

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """A number, or an array that broadcasts to the parameter's shape."""

    def __init__(self, value: ArrayLike | NDArray) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and np.array_equal(as_numpy(self.value), as_numpy(other.value))

    __hash__ = Initializer.__hash__

    def dumps(self) -> str:
        self._kwargs["value"] = as_numpy(self.value).tolist()
        return super().dumps()


@register
class Uniform(Initializer):
    """Uniform draws between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw(nd.random.uniform, -self.scale, self.scale, arr)


@register
class Normal(Initializer):
    """Gaussian draws around zero, with standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw(nd.random.normal, 0, self.sigma, arr)


@register
class Orthogonal(Initializer):
    """`scale` times a random matrix with orthonormal rows or columns. Axes after the first count as one."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if self.rand_type not in ("uniform", "normal"):
            raise ValueError(f"rand_type must be 'uniform' or 'normal', got {self.rand_type!r}")
        shape = (arr.shape[0], math.prod(arr.shape[1:]))
        noise = nd.random.normal(shape=shape) if self.rand_type == "normal" else nd.random.uniform(-1, 1, shape=shape)
        left, _, right = np.linalg.svd(noise.asnumpy().astype(np.float64), full_matrices=False)
        arr[:] = self.scale * (left @ right).reshape(arr.shape)


@register
class Xavier(Initializer):
    """Draws on a scale of `sqrt(magnitude / fan)`: the bound if uniform, the standard deviation if gaussian.

    `factor_type` picks the fan: "in", "out", or their mean, "avg".
    """

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if len(arr.shape) < 2:
            raise ValueError(f"Xavier needs two axes or more, but {name} has shape {arr.shape}")
        fan_out, fan_in = (size * math.prod(arr.shape[2:]) for size in arr.shape[:2])
        fans = {"in": fan_in, "out": fan_out, "avg": (fan_in + fan_out) / 2}
        if self.factor_type not in fans:
            raise ValueError(f"factor_type must be 'in', 'out' or 'avg', got {self.factor_type!r}")
        scale = math.sqrt(self.magnitude / fans[self.factor_type])
        if self.rnd_type not in ("uniform", "gaussian"):
            raise ValueError(f"rnd_type must be 'uniform' or 'gaussian', got {self.rnd_type!r}")
        sampler, first = (nd.random.uniform, -scale) if self.rnd_type == "uniform" else (nd.random.normal, 0)
        _draw(sampler, first, scale, arr)


@register
class MSRAPrelu(Xavier):
    """He initialization, for rectifiers whose negative side has the given `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, magnitude=2 / (1 + slope * slope))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Bilinear(Initializer):
    """Kernels with which a transposed convolution interpolates linearly."""

    _init_weight = Initializer._init_bilinear


@register
class LSTMBias(Initializer):
    """Zeros, but `forget_bias` in the second quarter, which feeds an LSTM's forget gate."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = np.repeat([0, self.forget_bias, 0, 0], arr.shape[0] // 4)


@register
class FusedRNN(Initializer):
    """Fills the flat vector of an `RNN` operator gate by gate, with `init` or else the model's initializer."""

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = create(init) if init is not None else None
        sizes = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode, "bidirectional": bidirectional}
        super().__init__(init=self._init and self._init.dumps(), **sizes, forget_bias=forget_bias)
        self._layout = FusedLayout(num_hidden, num_layers, mode, bidirectional)

    def _init_weight(self, desc: str, arr: NDArray) -> None:
        model_init = getattr(desc, "global_init", None)
        fill = self._init or (model_init if model_init not in (None, self) else Uniform())
        pieces = []
        for name, shape in self._layout.parts(self._layout.input_size(arr.size)).items():
            piece = nd.zeros(shape, dtype=arr.dtype)
            if name.endswith("_f_bias"):
                piece[:] = self._kwargs["forget_bias"]
            else:
                fill(InitDesc(name, global_init=model_init), piece)
            pieces.append(piece.asnumpy().ravel())
        arr[:] = np.concatenate(pieces)


@register
class RNNFused(Initializer):
    """Fills a Gluon layer's `rnn_param` array by array. By default, biases get zeros and weights the model's rule."""

    def __init__(
        self,
        mode: str,
        num_layers: int,
        state_size: int,
        bidirectional: bool = False,
        projection_size: int | None = None,
        i2h_weight_initializer: Initializer | str | None = None,
        h2h_weight_initializer: Initializer | str | None = None,
        i2h_bias_initializer: Initializer | str | None = None,
        h2h_bias_initializer: Initializer | str | None = None,
        h2r_weight_initializer: Initializer | str | None = None,
    ) -> None:
        self._layout = LayerLayout(mode, num_layers, state_size, bidirectional, projection_size)
        weights = {"i2h": i2h_weight_initializer, "h2h": h2h_weight_initializer, "h2r": h2r_weight_initializer}
        biases = {"i2h_bias": i2h_bias_initializer, "h2h_bias": h2h_bias_initializer}
        given = {f"{side}_weight": init for side, init in weights.items()} | biases
        self._by_role = {role: create(init) for role, init in given.items() if init is not None}
        sizes = dict(zip(("mode", "num_layers", "state_size", "bidirectional", "projection_size"), self._layout))
        super().__init__(**sizes, **{f"{role}_initializer": init.dumps() for role, init in self._by_role.items()})

    def _init_weight(self, desc: str, arr: NDArray) -> None:
        model_init = getattr(desc, "global_init", None)
        fill = model_init if model_init not in (None, self) else Uniform()
        pieces = self._layout.split(nd.zeros(arr.size, dtype=arr.dtype))
        for name, piece in pieces.items():
            fill(InitDesc(name, {"__init__": self._by_role.get(name.partition("_")[2])}), piece)
        arr[:] = np.concatenate([piece.asnumpy().ravel() for piece in pieces.values()])


class Load:
    """Takes values from a `.params` file or a dict, and leaves names that it lacks to `default_init`."""

    def __init__(
        self, param: PathLike | Mapping[str, NDArray], default_init: Filler | None = None, verbose: bool = False
    ) -> None:
        saved = param if isinstance(param, Mapping) else nd.load(param)
        if not isinstance(saved, Mapping):
            raise AssertionError(f"the arrays in {param!r} have no names")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in saved.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        saved = self.param.get(name)
        if saved is None:
            if self.default_init is None:
                raise AssertionError(f"{name} is not among the loaded arrays, and there is no default_init")
            self.default_init(name, arr)
        elif saved.shape != arr.shape:
            raise AssertionError(f"{name} has shape {arr.shape}, but the loaded array has {saved.shape}")
        else:
            arr[:] = saved
        if self.verbose:
            logging.info("%s starts from %s", name, "default_init" if saved is None else "the loaded array")


class Mixed:
    """Gives each parameter to the first initializer whose regular expression matches the start of its name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Filler]) -> None:
        if len(patterns) != len(initializers):
            raise AssertionError(f"{len(patterns)} patterns were given for {len(initializers)} initializers")
        self.map = [(re.compile(pattern), init) for pattern, init in zip(patterns, initializers)]

    def __call__(self, name: str, arr: NDArray) -> None:
        chosen = next((init for pattern, init in self.map if pattern.match(name)), None)
        if chosen is None:
            raise ValueError(f"no pattern matches {name!r}; a last pattern '.*' would catch the rest")
        chosen(name, arr)
