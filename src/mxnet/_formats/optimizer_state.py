"""Optimizer-state files, which MXNet writes as pickles.

They are read by a small interpreter instead of `pickle`, so that a file builds only what a `Vocabulary` allows.
"""

from __future__ import annotations

import collections
import enum
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from mxnet._formats.files import diagnose
from mxnet._formats.pickled_objects import Recipe, Vocabulary, as_bytes, blank, checked_key
from mxnet.base import MXNetError

_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)\d?")
_FRESH: dict[str, type] = {"EMPTY_TUPLE": tuple, "EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_OPERAND_COUNTS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
"""Other instructions that gather take everything since the last mark."""
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, MXNetError)


def encode(content: object) -> bytes:
    return pickle.dumps(content, protocol=4)


def decode(data: bytes, vocabulary: Vocabulary, source: str) -> object:
    """What a pickle holds. `source` names it in errors."""
    if not data.startswith((b"\x80", b"(")):
        raise MXNetError(f"{source} is not optimizer state: {diagnose(data) or 'it does not start as a pickle does'}")
    reader = _Reader(vocabulary)
    try:
        for instruction, argument, _ in pickletools.genops(bytes(data)):
            reader.execute(instruction.name, argument)
        return _value(reader.stack.pop())
    except _DAMAGE as error:
        cause = error if isinstance(error, MXNetError) else f"it is truncated or damaged ({error})"
        raise MXNetError(f"cannot load {source}: {cause}") from error


def _refusal(recipe: Recipe) -> MXNetError:
    return MXNetError(
        f"it refers to {recipe.path:.200}, which is not plain data, an optimizer, a schedule or a part of the optimizer"
        " in use; if it is yours, make the optimizer and its schedule as they were made for saving, and then load"
    )


def _value(item: Any) -> Any:
    """What an item means where it is stored, and not called."""
    if isinstance(item, Recipe):
        if item.value is None:
            raise _refusal(item)
        return item.value
    return tuple(map(_value, item)) if type(item) is _Arguments else item


class _Arguments(tuple):
    """A tuple with names in it, which may yet turn out to be the arguments of a call."""


class _Reader:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, object] = {}
        self.unfilled: dict[int, object] = {}
        """The objects that the file has made, by identity. Shared ones, such as loggers, are not its to change."""

    def execute(self, name: str, argument: Any) -> None:
        stack = self.stack
        match name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self.marks.append(len(stack))
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                self.memo[len(self.memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self.memo[argument])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                items = self.operands(name)
                has_names = any(isinstance(item, Recipe) for item in items)
                parts = (item if isinstance(item, Recipe) else _value(item) for item in items)
                stack.append(_Arguments(parts) if has_names else tuple(parts))
            case "LIST":
                stack.append(self.values(name))
            case "FROZENSET":
                stack.append(frozenset(map(checked_key, self.values(name))))
            case "APPEND" | "APPENDS":
                items = self.values(name)
                (collections.deque if isinstance(stack[-1], collections.deque) else list).extend(stack[-1], items)
            case "ADDITEMS":
                items = self.values(name)
                set.update(stack[-1], map(checked_key, items))
            case "DICT" | "SETITEM" | "SETITEMS":
                items = self.values(name)
                if name == "DICT":
                    stack.append({})
                kind = collections.OrderedDict if isinstance(stack[-1], collections.OrderedDict) else dict
                for key, value in zip(items[::2], items[1::2], strict=True):
                    kind.__setitem__(stack[-1], checked_key(key), value)
            case "GLOBAL":
                stack.append(self.vocabulary.look_up(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack[-2:] = [self.vocabulary.look_up(*map(str.__str__, stack[-2:]))]
            case "REDUCE" | "NEWOBJ":
                stack[-2:] = [self.create(stack[-2], stack[-1], name == "REDUCE")]
            case "BUILD":
                self.fill(stack[-2], _value(stack.pop()))
            case _ if _LITERAL.fullmatch(name) or name in _CONSTANTS:
                stack.append(_CONSTANTS.get(name, argument))
            case _ if name in _FRESH:
                stack.append(_FRESH[name]())
            case _:
                raise MXNetError(f"it uses the pickle instruction {name}, which optimizer state has no need of")

    def operands(self, name: str) -> list[Any]:
        start = len(self.stack) - _OPERAND_COUNTS[name] if name in _OPERAND_COUNTS else self.marks.pop()
        items, self.stack[start:] = self.stack[start:], []
        return items

    def values(self, name: str) -> list[Any]:
        return list(map(_value, self.operands(name)))

    def create(self, recipe: Recipe, arguments: tuple[Any, ...], is_call: bool) -> object:
        if not (isinstance(recipe, Recipe) and isinstance(arguments, tuple)):
            raise ValueError("a call has no function or no arguments")
        if recipe.path == "copyreg._reconstructor":  # How the oldest protocols make an instance.
            return self.create(arguments[0], (), is_call=False)
        if is_call and recipe.make:
            if any(isinstance(argument, range) for argument in arguments):
                raise ValueError("a container is to be filled from a range")
            takes_names = recipe.path in ("builtins.getattr", "numpy.core.multiarray._reconstruct")
            made = recipe.make(*(arguments if takes_names else _value(arguments)))
        elif recipe.kind and not (is_call and any(argument is not None for argument in arguments)):
            made = blank(recipe.kind, *_value(arguments))
        else:
            raise _refusal(recipe)
        is_new = recipe.kind and not isinstance(made, enum.Enum)
        if is_new or hasattr(type(made), "__setstate__"):
            self.unfilled[id(made)] = made
        return made

    def fill(self, target: Any, state: Any) -> None:
        if id(target) not in self.unfilled:
            raise ValueError("a state has no object")
        if isinstance(target, np.dtype):
            if np.dtype(target.str).newbyteorder(state[1]) != target:
                raise MXNetError("it holds NumPy values in another byte order")
        elif type(target) is np.ndarray:
            _, shape, dtype, fortran, content = state
            values = np.frombuffer(as_bytes(content), dtype).reshape(shape)
            checked: Any = 1, values.shape, values.dtype, bool(fortran), values.tobytes()
            target.__setstate__(checked)
        elif isinstance(target, np.generic):
            raise ValueError("a number has a state")
        elif hasattr(type(target), "__setstate__"):
            target.__setstate__(state)
        else:
            attributes, slots = state if isinstance(state, tuple) else (state, {})
            if attributes:
                vars(target).update(dict.items(attributes))
            for name, value in dict.items(slots):
                object.__setattr__(target, name, value)
