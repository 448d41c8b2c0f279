"""What a pickle of optimizer state may build. The file alone never chooses what is imported or called.

Beside plain data, a name is understood only if it is a class that the program offers, a record class of the program's,
or something that the optimizer now in use is itself made of.
"""

from __future__ import annotations

import contextlib
import copyreg
import dataclasses
import enum
import importlib
import io
import pickle
import sys
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from mxnet.base import MXNetError

_FUNCTION_TYPES = (types.FunctionType, types.BuiltinFunctionType)
_LIBRARIES = {*sys.stdlib_module_names, "numpy"}
_HEAP_TYPE = 1 << 9
_KEY_PARTS = 256
_GENERAL = (getattr, *(vars(copyreg)[name] for name in ("__newobj__", "__newobj_ex__", "_reconstructor")))
"""Functions that make whatever their arguments say."""

_VALUE_CLASSES = {
    "builtins": "complex range slice",
    "collections": "OrderedDict Counter defaultdict deque",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "functools": "partial",
    "pathlib": "PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "argparse": "Namespace",
    "mxnet.context": "Context",
    "random": "Random",
    "types": "SimpleNamespace",
}
"""By module, the classes whose constructors only keep their arguments."""
_HARMLESS = (bool, int, float, str, list, tuple, dict, set, abs, max, min, pow, round)
_RENAMED_MODULES = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "numpy._core.multiarray": "numpy.core.multiarray",
    "pathlib._local": "pathlib",
    "mxnet.optimizer": "mxnet.optimizer.optimizer",
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A name in the file. Its object is made by `make(*arguments)`, and `value` is what it means when not called."""

    path: str
    make: Callable[..., object] | None = None
    value: object = None
    kind: type | None = None


def checked_key(key: Hashable) -> Hashable:
    """Hashing a tuple that is nested deeply could exhaust the stack."""
    parts = [key]
    for part in parts:
        if isinstance(part, tuple):
            parts += part
            if len(parts) > _KEY_PARTS:
                raise ValueError("a key is a large or deeply nested tuple")
    return key


def as_bytes(content: str | bytes = b"", _encoding: str = "latin-1") -> bytes:
    return content.encode("latin-1") if isinstance(content, str) else b"" + content


def _dtype(code: str, *_flags: object) -> np.dtype:
    if not (isinstance(code, str) and code[:1] in "biufcSU" and code[1:].isdigit()):
        raise MXNetError("it holds NumPy values that are not numbers or text")
    return np.dtype(code)


_CHECKED: dict[str, Callable[..., object]] = {
    "builtins.bytearray": lambda *arguments: bytearray(as_bytes(*arguments)),
    "builtins.set": lambda items: set(map(checked_key, items)),
    "builtins.frozenset": lambda items: frozenset(map(checked_key, items)),
    "_codecs.encode": as_bytes,
    "numpy.dtype": _dtype,
    "numpy.core.multiarray.scalar": lambda dtype, content: np.frombuffer(as_bytes(content), dtype)[0],
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
}
"""Stand-ins for functions that would believe any size or layout."""


def blank(kind: type, *fields: object) -> object:
    """An instance, made without running any of its class's code."""
    base = next(base for base in kind.__mro__ if not base.__flags__ & _HEAP_TYPE)
    return vars(base)["__new__"](kind, *([fields] if base is tuple else []))


def _path(module: str, name: str) -> str:
    return f"{_RENAMED_MODULES.get(module, module)}.{name}"


def _package(module: str) -> str:
    return module.partition(".")[0]


def _defined(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


class _Inventory(pickle.Pickler):
    """Goes through an object as `pickle` would, and notes the classes and functions that it is made of."""

    def __init__(self, model: object, opaque: type) -> None:
        super().__init__(io.BytesIO(), protocol=4)
        self._opaque = opaque
        self.kinds: set[type] = set()
        """The classes of its parts."""
        self.makers: set[object] = set()
        """What restores a part: its own class, or a function that the standard library or NumPy names for its own."""
        self.values: set[object] = set()
        """The classes and functions that it holds."""
        self._mentioned: set[object] = set()
        with contextlib.suppress(TypeError, pickle.PicklingError):  # What cannot be saved is in no file.
            self.dump(model)

    def persistent_id(self, part: object) -> int | None:
        if not isinstance(part, (type, *_FUNCTION_TYPES)):
            return 0 if isinstance(part, self._opaque) else None
        if part not in self._mentioned:
            self.values.add(part)
        return 0

    def reducer_override(self, part: object) -> Any:
        kind = type(part)
        own = copyreg.dispatch_table.get(kind)
        recipe = own(part) if own else part.__reduce_ex__(4)
        if not isinstance(recipe, str):
            self.kinds.add(kind)
            if recipe[0] is kind or (_package(kind.__module__) in _LIBRARIES and recipe[0] not in _GENERAL):
                self.makers.add(recipe[0])
            self._mentioned.add(recipe[0])
        return recipe


class Vocabulary:
    """The names that a file may use.

    The classes `offered` and their subclasses are built without their constructors. The first is the array class.
    """

    def __init__(self, offered: Iterable[type], model: object) -> None:
        kinds = list(offered)
        self._offered = tuple(kinds)
        for kind in kinds:
            kinds += type.__subclasses__(kind)
        self._classes = {_path(kind.__module__, kind.__qualname__): kind for kind in kinds}
        self._inventory = _Inventory(model, self._offered[0])
        homes = {"__main__", *(kind.__module__ for kind in (*kinds, *self._inventory.kinds))}
        self._program = {home for home in homes if _package(home) not in (*_LIBRARIES, "mxnet")}

    def look_up(self, module: str, name: str) -> Recipe:
        path = _path(module, name)
        found = self._classes.get(path) or _defined(module, name)
        found = found if isinstance(found, (type, np.ufunc, *_FUNCTION_TYPES)) else None
        value = found if self._may_hold(found) else None
        if path == "builtins.getattr":
            return Recipe(path, self._member)
        if path in _CHECKED:
            return Recipe(path, _CHECKED[path], value)
        module = _RENAMED_MODULES.get(module, module)
        if is_value_class := name in _VALUE_CLASSES.get(module, "").split():
            found = getattr(importlib.import_module(module), name)
        kind = found if isinstance(found, type) else None
        if callable(found) and (is_value_class or found in self._inventory.makers or isinstance(found, enum.EnumMeta)):
            return Recipe(path, found, value, kind)
        is_known = kind and (path in self._classes or kind in self._inventory.kinds or self._is_record(kind))
        return Recipe(path, None, value, kind if is_known else None)

    def _may_hold(self, found: object) -> bool:
        """Whether a class or function may be stored in an attribute, from where the program could call it."""
        is_arithmetic = isinstance(found, np.ufunc) or getattr(found, "__module__", None) == "math"
        is_dtype = isinstance(found, type) and issubclass(found, np.number | np.bool_)
        return is_arithmetic or is_dtype or found in _HARMLESS or found in self._inventory.values

    def _is_record(self, kind: type) -> bool:
        """Whether instances just hold data, so that making and dropping one runs no code."""
        is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
        is_the_programs = kind.__module__ in self._program or is_named_tuple or dataclasses.is_dataclass(kind)
        return is_the_programs and not hasattr(kind, "__del__") and not hasattr(kind, "__setstate__")

    def _member(self, owner: object, name: str) -> object:
        """A member of an enumeration, or a bound method."""
        if isinstance(owner, Recipe) and isinstance(owner.kind, enum.EnumMeta):
            return owner.kind.__members__[name]
        is_known = isinstance(owner, self._offered[1:]) or type(owner) in self._inventory.kinds
        if is_known and not name.startswith("__") and isinstance(getattr(type(owner), name), types.FunctionType):
            return getattr(owner, name)
        raise MXNetError(f"it refers to the attribute {name:.100} of a {type(owner).__name__}")
