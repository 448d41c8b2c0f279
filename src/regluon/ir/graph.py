"""Types, values and graphs. A value is a primitive applied to other values, and never changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from regluon.ir.dims import Dim, Shape
from regluon.ir.origin import Origin, current
from regluon.ir.records import record, unique_record


class GraphError(Exception):
    """A graph is ill-typed, or a check in it has failed."""


class TensorType(NamedTuple):
    shape: Shape
    dtype: np.dtype

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


Built: TypeAlias = "Value | Sequence[Value]"
"""A primitive's result, or its results if it has several."""
Operand: TypeAlias = "Value | Dim | float"
"""What an elementwise primitive takes. A number gets the dtype of the values beside it."""
Pullback = Callable[[Any], Sequence["Value | None"]]


class Primitive:
    """An operation with its static attributes: a type rule, a NumPy evaluation and a VJP.

    Subclasses are frozen dataclasses, so that equal operations on equal operands can be merged. A primitive with
    several results gives a list of types from `infer` and a sequence from `evaluate`, and its `vjp` gets sequences for
    `grad` and `out`, with None for each gradient that is zero.
    """

    infer: Callable[..., Any]
    """(*operand types) -> the result's type. Raises GraphError for operands that the primitive does not take."""
    evaluate: Callable[..., Any]
    """(*arrays) -> the result, which may be a view. This defines the primitive's meaning."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def pure(self) -> bool:
        """False if running it twice, or at another time, could be told from running it once."""
        return True

    def __call__(self, *operands: Value) -> Any:
        """Build a Value, or a tuple of them if there are several results."""
        return unpack(Value(self, operands, self.infer(*[operand.type for operand in operands])))

    def linearize(self, operands: Sequence[Value], wanted: Sequence[bool]) -> tuple[Built, Pullback] | None:
        """Override to compute the result differently when it will be differentiated: return it with its pullback."""
        return None

    def vjp(self, grad: Any, out: Any, *operands: Any) -> Sequence[Value | None]:
        """Build the gradient of each operand; None means zero."""
        raise GraphError(f"{self.name} has no gradient")

    def expand(self, *operands: Any) -> Built | None:
        """Override to give the same result from simpler primitives. Used after autodiff, on the way to kernels."""
        return None


def _forward(name: str, reflected: bool = False) -> Callable[..., Value]:
    if reflected:
        return lambda self, other: Value.operators[name](other, self)
    return lambda *operands: Value.operators[name](*operands)


class Value:
    """A node and its result. `==` is identity; compare elements with the `equal` primitive.

    It never changes, so graphs may share it, and passes may key their tables by it. Every Value is true, which lets
    `gradient or zeros_like(x)` test for an absent one.
    """

    __slots__ = ("inputs", "op", "origin", "type")
    __match_args__ = ("op", "inputs")
    __array_ufunc__ = None
    operators: ClassVar[dict[str, Callable[..., Value]]] = {}
    """What Python's operators build, and the few builders that gradients need from modules that import theirs.

    The primitives package fills this in.
    """

    def __init__(
        self, op: Primitive, inputs: tuple[Value, ...], result_type: Any, origin: Origin | None = None
    ) -> None:
        self.op, self.inputs, self.type = op, inputs, result_type
        self.origin = origin or current.origin

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.type.shape)

    @property
    def is_tuple(self) -> bool:
        return type(self.type) is list

    def with_inputs(self, inputs: tuple[Value, ...]) -> Value:
        """The same operation on other operands of the same types."""
        return self if inputs == self.inputs else Value(self.op, inputs, self.type, self.origin)

    __add__, __radd__ = _forward("add"), _forward("add", True)
    __sub__, __rsub__ = _forward("subtract"), _forward("subtract", True)
    __mul__, __rmul__ = _forward("multiply"), _forward("multiply", True)
    __truediv__, __rtruediv__ = _forward("divide"), _forward("divide", True)
    __mod__, __rmod__ = _forward("mod"), _forward("mod", True)
    __pow__, __rpow__ = _forward("power"), _forward("power", True)
    __lt__, __gt__ = _forward("less"), _forward("less", True)
    __le__, __ge__ = _forward("less_equal"), _forward("less_equal", True)
    __and__, __or__, __xor__ = _forward("bitwise_and"), _forward("bitwise_or"), _forward("bitwise_xor")
    __neg__, __invert__, __getitem__ = _forward("negative"), _forward("invert"), _forward("index")
    __iter__ = None

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.type}>"


@unique_record
class Input(Primitive):
    """What a graph is given."""

    type: TensorType

    def infer(self) -> TensorType:
        return self.type


@record
class Output(Primitive):
    """One result of a primitive that has several."""

    index: int

    def infer(self, results: list[TensorType]) -> TensorType:
        return results[self.index]

    def evaluate(self, results: Sequence[np.ndarray]) -> np.ndarray:
        return results[self.index]


def placeholder(shape: Sequence[Dim], dtype: DTypeLike | None) -> Value:
    """A new input, to build a graph from."""
    tensor_type = TensorType(tuple(shape), np.dtype(dtype))
    return Value(Input(tensor_type), (), tensor_type)


def unpack(value: Value) -> Any:
    """The value itself, or a tuple of its results if it has several."""
    if type(value.type) is list:
        return tuple(Value(Output(index), (value,), result) for index, result in enumerate(value.type))
    return value


Node = TypeVar("Node")


def postorder(
    roots: Iterable[Node],
    known: Container[Node] = (),
    operands: Callable[[Node], Iterable[Node]] = attrgetter("inputs"),
) -> list[Node]:
    """`roots` and all that they depend on, depth first, each after its `operands`, without those that are `known`."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen and node not in known:
                seen.add(node)
                stack.append((node, iter(operands(node))))
                break
        else:
            if finished := stack.pop()[0]:
                order.append(finished)
    return order


Result = TypeVar("Result")


class _Lazy(Generic[Result]):
    """A cached property. Before Python 3.12, the standard one takes a lock that a fork can leave held for ever."""

    def __init__(self, compute: Callable[[Graph], Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Graph | None, owner: type) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


class Graph:
    """A function from inputs to outputs. What the outputs do not depend on is not part of it."""

    def __init__(self, inputs: Iterable[Value], outputs: Iterable[Value]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)

    @_Lazy
    def nodes(self) -> list[Value]:
        """Every value but the inputs, each after its operands."""
        return postorder(self.outputs, set(self.inputs))

    @_Lazy
    def thrifty_order(self) -> list[Value]:
        """The nodes in an order that keeps few values alive: shallow outputs first, and side inputs just in time."""
        depth = dict.fromkeys(self.inputs, 0)
        for node in self.nodes:
            depth[node] = 1 + max([depth[operand] for operand in node.inputs], default=0)

        def deepest_first(node: Value) -> Sequence[Value]:
            return sorted(node.inputs, key=depth.__getitem__, reverse=True) if len(node.inputs) > 1 else node.inputs

        return postorder(sorted(self.outputs, key=depth.__getitem__), set(self.inputs), deepest_first)

    @_Lazy
    def users(self) -> dict[Value, list[Value]]:
        users: dict[Value, list[Value]] = {value: [] for value in (*self.inputs, *self.nodes)}
        for node in self.nodes:
            for operand in node.inputs:
                users[operand].append(node)
        return users

    @_Lazy
    def pure(self) -> bool:
        return all(node.op.pure for node in self.nodes)
