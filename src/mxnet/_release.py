"""Where MXNet 1.9.1 and 2.0 contradict each other. REGLUON_MXNET=2 takes 2.0's side in every row at once.

What only one of them offers is no conflict, and is there either way.
"""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., object])

_MAJOR = (os.environ.get("REGLUON_MXNET") or "1").partition(".")[0]
if _MAJOR not in ("1", "2"):
    raise ImportError(f"REGLUON_MXNET must be 1 or 2, not {os.environ['REGLUON_MXNET']!r}")


class Arguments(NamedTuple):
    """The arguments that a function takes by position, and the defaults that differ from those it is written with."""

    order: str
    defaults: dict[str, object] = {}


def _side(one: T, two: T) -> T:
    return two if _MAJOR == "2" else one


# The table. Each row is `_side(1.9.1's, 2.0's)`.

VERSION = _side("1.9.1", "2.0.0")

NUMPY_AT_IMPORT = _side(False, True)
"""NumPy's shapes and arrays are switched on from the start."""
ARRAY_KEEPS_NUMPY_DTYPE = _side(True, False)
"""`np.array` of one of NumPy's arrays has its dtype, instead of the default one."""
FULL_KEEPS_INTEGERS = _side(False, True)
"""`np.full` of an integer is int64, instead of having the default dtype."""
MULTINOMIAL_COUNTS = _side(False, True)
"""`nd.random.multinomial` counts the outcomes of n trials, instead of being `categorical`."""
ATTACH_GRAD_KEEPS_HISTORY = _side(False, True)
"""Gradients flow on through a recorded result after `attach_grad`, instead of stopping there."""

NAMES_ARE_PATHS = _side(False, True)
"""In every network, parameters go by attribute path, and `export` writes npz and returns the names of its files."""
CHILDREN_ARE_REFERENCES = _side(False, True)
"""Programs call the values of a block's `_children`, as they would weak references, to get the blocks."""
LAYERS_HOLD_NUMPY_ARRAYS = _side(False, True)
"""The built-in layers' parameters are arrays of `mx.np`, even while those are switched off."""
LAMBDA_TAKES_NAMESPACE = _side(True, False)
"""`HybridLambda` passes `F` to its function, and a name stands for a classic operator instead of one of `mx.np`."""
NEW_ATTRIBUTES_COME_LAST = _side(True, False)
"""An attribute that 2.0 added to an operator, such as a random flip's `p`, follows `out` and `name`."""
HOOK_NAMES_ARE_TEXT = _side(False, True)
"""An operator hook gets its two names as strings, instead of as bytes."""
RNN_HAS_ONE_PARAMETER = _side(False, True)
"""A fused recurrent layer holds the vector `rnn_param`, instead of each weight and bias."""
LOSSES_ARE_SAMPLE_MEANS = _side(False, True)
"""The Poisson, cosine, Kullback-Leibler and SDML losses give one mean for each sample, as the others do."""
LISTS_ARE_FIELDS = _side(False, True)
"""A loader batches an example that is a list member by member, as it does a tuple."""
QUANTIZE_GRAPH_NAMES_LAYERS = _side(False, True)
"""`quantize_graph` also returns the names of the values to calibrate."""

UPDATE_TAKES_LISTS = _side(False, True)
"""An optimizer's `update` is given lists, even of one weight."""
ALL_PARAMETERS_DECAY = _side(False, True)
"""Weight decay also applies to what `param_idx2name` names as something other than a weight."""
DECAY_JOINS_CLIPPED_GRADIENT = _side(False, True)
"""Adam, Adamax, Nadam, FTML, RMSProp, AdaGrad, AdaDelta and DCASGD clip, then add the decay, and then adapt."""
EPSILON_FOLLOWS_ROOT = _side(False, True)
"""AdaGrad and plain RMSProp divide by sqrt(x) + epsilon, instead of by sqrt(x + epsilon)."""
ADADELTA_HAS_RATE = _side(False, True)
"""AdaDelta's steps are scaled by the learning rate."""

_UNFUSED: dict[str, object] = {"use_fused_step": False}
_OUT_BEFORE_KEEPDIMS = Arguments("a axis out keepdims")
ARGUMENTS: dict[str, Arguments] = _side({}, {
    "SGD": Arguments(
        "learning_rate momentum lazy_update multi_precision", {"learning_rate": 0.1, "lazy_update": False}
    ),
    "NAG": Arguments("learning_rate momentum multi_precision", {"learning_rate": 0.1, "momentum": 0.9}),
    "DCASGD": Arguments("learning_rate momentum lamda", {"learning_rate": 0.1, **_UNFUSED}),
    "SGLD": Arguments("learning_rate", {"learning_rate": 0.1, **_UNFUSED}),
    "LARS": Arguments(
        "learning_rate momentum eta epsilon lazy_update",
        {"learning_rate": 0.1, "eps": 1e-8, "lazy_update": False, "momentum_correction": False},
    ),
    "Adam": Arguments("learning_rate beta1 beta2 epsilon lazy_update", {"lazy_update": False}),
    "Adamax": Arguments("learning_rate beta1 beta2 epsilon", {"epsilon": 1e-8, **_UNFUSED}),
    "Nadam": Arguments("learning_rate beta1 beta2 epsilon schedule_decay", _UNFUSED),
    "FTML": Arguments("learning_rate beta1 beta2 epsilon", {"learning_rate": 0.0025}),
    "Ftrl": Arguments("learning_rate lamda1 beta"),
    "AdaGrad": Arguments("learning_rate epsilon", {"eps": 1e-6}),
    "GroupAdaGrad": Arguments("learning_rate epsilon", {"eps": 1e-6}),
    "AdaDelta": Arguments("learning_rate rho epsilon", {"learning_rate": 1.0, "epsilon": 1e-6, **_UNFUSED}),
    "sum": Arguments("a axis dtype out keepdims initial"),
    **dict.fromkeys(("max", "min", "all", "any"), _OUT_BEFORE_KEEPDIMS),
    "indices": Arguments("dimensions dtype ctx", {"dtype": "int64"}),
    "sort": Arguments("a axis descending stable"),
    "argsort": Arguments("a axis descending stable"),
})  # fmt: skip
"""By the name of an optimizer, or of a function of `mx.np`."""


def arguments(function: Function) -> Function:
    """Make a function or a constructor, which is written with 1.9.1's arguments, follow its row of ARGUMENTS."""
    name, is_constructor, _ = function.__qualname__.partition(".")
    if name not in ARGUMENTS:
        return function
    order, defaults = ["self"] * bool(is_constructor) + ARGUMENTS[name].order.split(), ARGUMENTS[name].defaults

    @functools.wraps(function)
    def rearranged(*args: object, **kwargs: object) -> object:
        if len(args) > len(order):
            raise TypeError(f"{name}() takes at most {len(order)} arguments by position")
        return function(**defaults | dict(**dict(zip(order, args)), **kwargs))

    Parameter, written = inspect.Parameter, dict(inspect.signature(function).parameters)
    leading = [written.pop(key, Parameter(key, Parameter.KEYWORD_ONLY, default=None)) for key in order]
    parameters = [each.replace(kind=Parameter.POSITIONAL_OR_KEYWORD) for each in leading]
    named = [each for each in written.values() if each.kind is not Parameter.VAR_POSITIONAL]
    parameters += [each.replace(kind=max(each.kind, Parameter.KEYWORD_ONLY)) for each in named]
    shown = [each.replace(default=defaults.get(each.name, each.default)) for each in parameters]
    vars(rearranged)["__signature__"] = inspect.Signature(shown)
    return cast(Function, rearranged)
