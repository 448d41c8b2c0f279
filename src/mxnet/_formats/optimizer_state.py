"""Optimizer-state files, which MXNet writes as pickles.

They are read by a small interpreter instead of `pickle`. It builds plain data and instances of the admitted classes,
whose constructors it never calls, and it imports nothing.
"""

from __future__ import annotations

import collections
import pickle
import pickletools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxnet._formats.files import diagnose
from mxnet.base import MXNetError

_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)\d?")
_FRESH: dict[str, Callable[[], Any]] = {"EMPTY_TUPLE": tuple, "EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_OPERAND_COUNTS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
"""Other instructions that gather take everything since the last mark."""


def encode(content: Any) -> bytes:
    return pickle.dumps(content, protocol=4)


def decode(data: bytes, admitted: Iterable[type], source: str) -> Any:
    """What a pickle holds. `source` names it in errors."""
    if not data.startswith((b"\x80", b"(")):
        raise MXNetError(f"{source} is not optimizer state: {diagnose(data) or 'it does not start as a pickle does'}")
    reader = _Reader(admitted)
    try:
        for instruction, argument, _ in pickletools.genops(bytes(data)):
            reader.execute(instruction.name, argument)
        return reader.stack.pop()
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, MXNetError) as error:
        cause = error if isinstance(error, MXNetError) else f"it is truncated or damaged ({error})"
        raise MXNetError(f"cannot load {source}: {cause}") from error


@dataclass(frozen=True)
class _Name:
    """A class or function that the file mentions."""

    path: str


class _DType:
    def __init__(self, code: str, *_flags: Any) -> None:
        if not (isinstance(code, str) and code[:1] in "biuf" and code[1:].isdigit()):
            raise MXNetError("it holds NumPy values that are not numbers")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _bytes(content: Any = b"", _encoding: str = "latin-1") -> bytes:
    return content.encode("latin-1") if isinstance(content, str) else b"" + content


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "builtins.bytearray": lambda *arguments: bytearray(_bytes(*arguments)),
    "_codecs.encode": _bytes,
    "collections.OrderedDict": lambda: collections.OrderedDict(),
    "numpy.dtype": _DType,
    "numpy.core.multiarray.scalar": lambda kind, content: np.frombuffer(_bytes(content), kind.dtype)[0],
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
}
_OTHER_NAMES = ("numpy.ndarray", "builtins.object", "copyreg._reconstructor")
_RENAMED_MODULES = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "numpy._core.multiarray": "numpy.core.multiarray",
    "mxnet.optimizer": "mxnet.optimizer.optimizer",
}


def _key(key: Any) -> Any:
    """Hashing a deeply nested tuple could exhaust the stack, so keys are at most flat tuples."""
    if isinstance(key, tuple) and any(isinstance(part, tuple) for part in key):
        raise ValueError("a key is a nested tuple")
    return key


class _Reader:
    def __init__(self, admitted: Iterable[type]) -> None:
        self.classes = {f"{kind.__module__}.{kind.__qualname__}": kind for kind in admitted}
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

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
                stack.append(tuple(self.operands(name)))
            case "LIST":
                stack.append(self.operands(name))
            case "APPEND" | "APPENDS":
                items = self.operands(name)
                list.extend(stack[-1], items)
            case "ADDITEMS":
                items = self.operands(name)
                set.update(stack[-1], map(_key, items))
            case "DICT" | "SETITEM" | "SETITEMS":
                items = self.operands(name)
                if name == "DICT":
                    stack.append({})
                if not isinstance(stack[-1], dict):
                    raise ValueError("items have no dictionary")
                stack[-1].update(zip(map(_key, items[::2]), items[1::2], strict=True))
            case "GLOBAL":
                stack.append(self.admit(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack[-2:] = [self.admit(*stack[-2:])]
            case "REDUCE" | "NEWOBJ":
                stack[-2:] = [self.create(*stack[-2:])]
            case "BUILD":
                self.fill(stack[-2], stack.pop())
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

    def admit(self, module: Any, name: Any) -> _Name:
        path = ".".join((_RENAMED_MODULES.get(_key(module), module), name))
        if path not in self.classes and path not in _FUNCTIONS and path not in _OTHER_NAMES:
            raise MXNetError(
                f"it refers to {path:.200}, which is not an array, an optimizer or a schedule;"
                " if it is an optimizer or a schedule of yours, define it before loading"
            )
        return _Name(path)

    def create(self, name: _Name, arguments: tuple[Any, ...]) -> Any:
        if name.path in _FUNCTIONS:
            return _FUNCTIONS[name.path](*arguments)
        return object.__new__(self.classes[arguments[0].path if name.path == "copyreg._reconstructor" else name.path])

    def fill(self, target: Any, state: Any) -> None:
        if type(target) is np.ndarray:
            _, shape, kind, fortran, content = state
            values = np.frombuffer(_bytes(content), kind.dtype).reshape(shape)
            checked: Any = 1, values.shape, values.dtype, bool(fortran), values.tobytes()
            target.__setstate__(checked)
        elif not isinstance(target, _DType) and type(target) not in self.classes.values():
            raise ValueError("a state has no object")
        elif hasattr(target, "__setstate__"):
            target.__setstate__(state)
        else:
            vars(target).update(dict.items(state))
