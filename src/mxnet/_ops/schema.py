"""What an operator is: an attribute schema, a rule for its parameters' shapes, and a lowering to primitives."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from mxnet._ops.attributes import REQUIRED, Attribute
from mxnet._ops.attributes import attr as attr
from mxnet._support import lazy
from mxnet._support.absent import why_absent
from mxnet.base import MXNetError, as_dtype
from regluon.ir import GraphError, Scope, Shape, Value, hint

PartialShape = tuple[int | None, ...] | None
"""None stands for an unknown dimension, or an unknown rank."""

Dtypes = Sequence[np.dtype | None]
"""None stands for an unknown dtype. Test for it with `is`, since NumPy considers float64 equal to None."""

BOOL, INT64, FLOAT32 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float32)

REFUSALS = (GraphError, ValueError, IndexError, ZeroDivisionError, OverflowError)
"""What a lowering or a shape rule may raise, besides MXNetError, for inputs that it cannot take."""

MOST_ELEMENTS = 1 << 59
"""The bytes of a larger array could not be counted in 64 bits."""

_USUAL_FAMILIES = """activation dense convolution pooling normalization binary reshaping slicing loss_layers creation
    unary reductions sampling casts products indexing updates multi_updates sequence recurrent ordering quantized"""
"""Those that most programs stop at, the most used first."""


class _Table(Mapping[str, "type[Operator]"]):
    """It imports one family after another until it has the name that it is asked for."""

    def __init__(self) -> None:
        self.entered: dict[str, type[Operator]] = {}

    def __getitem__(self, name: str) -> type[Operator]:
        if name not in self.entered:
            for family in _USUAL_FAMILIES.split():
                lazy.load(f"{__package__}.{family}")
                if name in self.entered:
                    break
            else:
                self._complete()
        return self.entered[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._complete())

    def __len__(self) -> int:
        return len(self._complete())

    def _complete(self) -> dict[str, type[Operator]]:
        lazy.load(f"{__package__}.every_family")
        return self.entered


OPERATORS = _Table()
"""Every operator, under its name and each of its aliases."""


class Operator:
    """An operator together with its attribute values. Instances are immutable and hashable.

    Annotated class attributes are the schema, in the order of MXNet's positional arguments. They are read on first
    use, since building hundreds of dataclasses would dominate the time to import.
    """

    name: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]] = ("data",)
    """Every input that the operator can take. Override `input_names` where attributes decide which it does take."""
    outputs: ClassVar[tuple[str, ...]] = ("output",)
    """Override `output_names` where attributes decide them."""
    variadic: ClassVar[str | None] = None
    """For an operator of any number of inputs, the attribute that counts them."""
    auxiliary: ClassVar[tuple[str, ...]] = ()
    """Inputs that a symbol lists as auxiliary states."""
    added_later: ClassVar[tuple[str, ...]] = ()
    """Attributes that MXNet 2.0 added, where 1.9.1 took `out` by position."""
    hidden_outputs: ClassVar[int] = 0
    """Outputs that MXNet counts in symbol files but does not show, such as Dropout's mask. They are not lowered."""
    variable_attributes: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    """Default attributes, such as `__init__`, of the variables given to each input."""
    data_dependent: ClassVar[bool] = False
    """Whether output shapes depend on input values. Such an operator defines `specialize`."""

    mixes_dtypes: ClassVar[bool] = True
    """Whether its inputs may differ in dtype."""
    default_dtype: ClassVar[np.dtype] = FLOAT32
    """What inputs are taken to be when only their shapes are known."""
    fixed_dtype: ClassVar[np.dtype | None] = None
    """The dtype of the outputs, if that is always the same."""
    prescribes_gradient: ClassVar[bool] = False
    """Whether it can give its inputs a gradient although none reaches its outputs, as a loss layer does."""

    lower: Callable[..., Any]
    """Takes a Value for each input, and `*, scope: Scope` if it needs one. Returns a Value, or a sequence of them."""

    _key: tuple[object, ...]
    _hash: int

    @property
    def meets(self) -> bool:
        """Whether in training it waits for calls on other contexts."""
        return False

    def __init__(self, **given: object) -> None:
        """Takes attributes as Python values, or as the strings that symbol files hold."""
        state, schema = vars(self), self.schema()
        for key in given.keys() - schema.keys() if schema else ():  # With no schema, MXNet ignores keywords.
            raise MXNetError(f"{self.name} has no attribute {key!r}; it takes: {', '.join(schema)}")
        for key, attribute in schema.items():
            if key in given:
                try:
                    state[key] = attribute.parse(given[key])
                except (ValueError, TypeError, OverflowError) as error:
                    raise MXNetError(f"{self.name}: attribute {key}={given[key]!r:.80} is invalid: {error}") from None
            elif attribute.default is REQUIRED:
                raise MXNetError(f"{self.name}: required attribute {key} is missing")
            else:
                state[key] = attribute.default
        state["_key"] = key_ = (type(self), *state.values())
        state["_hash"] = hash(key_)

    @classmethod
    @functools.cache
    def schema(cls) -> dict[str, Attribute]:
        """The attributes, a base class's first."""
        found = {}
        for base in reversed(cls.__mro__):
            if base is not Operator and issubclass(base, Operator):
                for key, annotation in inspect.get_annotations(base, eval_str=True).items():
                    if getattr(annotation, "__origin__", None) is not ClassVar:
                        found[key] = annotation
        return {key: Attribute.declared(kind, getattr(cls, key, REQUIRED)) for key, kind in found.items()}

    def attributes(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.schema()}

    def input_names(self) -> tuple[str, ...]:
        if self.variadic:
            return tuple(f"arg{i}" for i in range(getattr(self, self.variadic)))
        return self.inputs

    def output_names(self) -> tuple[str, ...]:
        return self.outputs

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        """The shapes that the first input's shape implies for weights and labels, by input name."""
        return {}

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        """Fill in, in place, what partly known shapes imply in either direction. Whole shapes need no rule."""

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        """Fill in unknown input dtypes. By default they follow the first that is known."""
        first = next((dtype for dtype in known if dtype is not None), None)
        return [first if dtype is None else dtype for dtype in known]

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        """The dtypes that lowering would give, as far as those of the inputs are known.

        By default that is `fixed_dtype`, or the attribute `dtype`, or else what `natural_dtype` says.
        """
        known = [dtype for dtype in inputs if dtype is not None]
        if not self.mixes_dtypes and len(set(known)) > 1:
            raise MXNetError(f"{self.name} needs inputs of one dtype, not {', '.join(map(str, known))}")
        stated = self.fixed_dtype or vars(self).get("dtype")
        return [as_dtype(stated) if stated else self.natural_dtype(inputs)] * len(self.output_names())

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return inputs[0] if inputs else FLOAT32

    def specialize(self, *arrays: np.ndarray) -> Operator:
        """An operator with static output shapes that gives this one's result on these very inputs."""
        return self

    def apply(self, inputs: Sequence[Value], scope: Scope) -> tuple[Value, ...]:
        """Lower the operator, with errors that name it and what it was given."""
        kind: type = type(self)
        names = self.input_names()
        try:
            if len(inputs) != len(names):
                raise GraphError(f"expected {len(names)} inputs ({', '.join(names)}), got {len(inputs)}")
            result = self.lower(*inputs, scope=scope) if takes_scope(kind) else self.lower(*inputs)
            results = (result,) if isinstance(result, Value) else tuple(result)
            for value in results:
                if math.prod(hint(dim) or 1 for dim in value.shape) > MOST_ELEMENTS:
                    raise GraphError(f"cannot allocate a result of {value.type}")
        except REFUSALS as error:
            given = ", ".join(f"{name}: {value.type}" for name, value in zip(names[:8], inputs))
            raise MXNetError(f"{self.name}({given}): {error}") from error
        return results

    def __setattr__(self, key: str, value: object) -> None:
        raise AttributeError(f"{self.name} is immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operator) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.attributes().items())})"


@functools.cache
def takes_scope(kind: type[Operator]) -> bool:
    return "scope" in inspect.signature(kind.lower).parameters


OperatorClass = TypeVar("OperatorClass", bound=type[Operator])


def operator(name: str, *aliases: str) -> Callable[[OperatorClass], OperatorClass]:
    """Enter a class in the table. `name` is the one that symbol files are written with."""

    def register(kind: OperatorClass) -> OperatorClass:
        kind.name = name
        for key in (name, *aliases):
            if OPERATORS.entered.setdefault(key, kind) is not kind:
                raise ValueError(f"operator {key} is defined twice")
        return kind

    return register


def lookup(name: str) -> type[Operator]:
    if kind := OPERATORS.entered.get(name) or OPERATORS.get(name):
        return kind
    reason = why_absent(name)
    raise MXNetError(f"operator {name!r} is not supported" + (f": {reason}" if reason else ""))
