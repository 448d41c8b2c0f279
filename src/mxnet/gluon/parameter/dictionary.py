"""Parameters by name, and loading them from saved arrays."""

from __future__ import annotations

import re
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np

from mxnet import initializer
from mxnet import ndarray as nd
from mxnet._formats.files import PathLike
from mxnet.base import as_dtype
from mxnet.context import Context
from mxnet.device import takes_device
from mxnet.gluon.parameter.parameter import DEFAULT_INIT, Constant, Contexts, Init, Parameter
from mxnet.gluon.utils import _brief_print_list, _indent
from mxnet.ndarray import NDArray


class ParameterDict:
    """Parameters by full name. `get` adds `prefix` to a name, and looks in `shared` before it creates anything."""

    def __init__(self, prefix: str = "", shared: ParameterDict | None = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: dict[str, Parameter] = {}
        self._by_path: Mapping[str, Parameter] = {}
        """If a block made this dictionary, its parameters by attribute path."""

    def __repr__(self) -> str:
        lines = "\n".join(_indent(f"  {parameter}", 2) for parameter in self.values())
        return f"{self._prefix + ' ' if self._prefix else ''}(\n{lines}\n)"

    def __getitem__(self, key: str) -> Parameter:
        return self._params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __bool__(self) -> bool:
        return True  # Programs test `params` for None in this way, since MXNet's had no length.

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def keys(self) -> KeysView[str]:
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        return self._params.values()

    def items(self) -> ItemsView[str, Parameter]:
        return self._params.items()

    @property
    def prefix(self) -> str:
        return self._prefix

    def _keyed_by_path(self) -> dict[str, Parameter]:
        listed = set(self.values())
        by_path = {path: value for path, value in self._by_path.items() if value in listed or not value._is_named}
        return by_path or dict(self._params)

    def _get_impl(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """The parameter `prefix + name`. It is created from `kwargs`, or, if it exists, must agree with them."""
        name = self._prefix + name
        parameter = self._get_impl(name)
        if parameter is None:
            parameter = self._params[name] = Parameter(name, **kwargs)
            parameter._is_named = True
            return parameter
        for key, wanted in kwargs.items():
            held = getattr(parameter, key, None)
            if key == "shape" or held is None:
                setattr(parameter, key, wanted)
            elif wanted is not None and not _same_setting(key, held, wanted):
                raise AssertionError(f"parameter {name!r} exists with {key}={held!r}, but {wanted!r} was asked for")
        return parameter

    def get_constant(self, name: str, value: object = None) -> Constant:
        """The constant `prefix + name`. It is created from `value`, or, if it exists, must equal it."""
        name = self._prefix + name
        found = self._get_impl(name)
        if found is None:
            if value is None:
                raise KeyError(f"there is no constant {name!r}; give a value to create it")
            found = self._params[name] = Constant(name, value)
            found._is_named = True
        elif not isinstance(found, Constant):
            raise AssertionError(f"{name!r} exists, but is not a constant")
        elif value is not None:
            given = nd.array(value, dtype=found.value.dtype)
            if not np.array_equal(found.value.asnumpy(), given.asnumpy()):
                raise AssertionError(f"constant {name!r} exists with another value")
        return found

    def _swap(self, old: object, new: Parameter) -> None:
        """Hold `new` in the place of `old`, if that is here, so that trainers see the parameter that is in use."""
        pairs = [(new.name, new) if held is old else (name, held) for name, held in self._params.items()]
        self._params = dict(pairs)

    def update(self, other: ParameterDict | Mapping[str, Parameter]) -> None:
        """Add the parameters of `other`."""
        for name, parameter in other.items():
            if self._params.setdefault(name, parameter) is not parameter:
                raise AssertionError(
                    f"two different parameters are named {name!r}; give their blocks distinct prefixes"
                )

    @takes_device
    def initialize(
        self, init: Init = DEFAULT_INIT, ctx: Contexts = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Initialize every parameter, with `init` unless it has an initializer of its own."""
        if verbose:
            init = initializer.create(init).set_verbosity(True)
        for parameter in dict.fromkeys(self.values()):  # A shared one may have several keys.
            parameter.initialize(None, ctx, init, force_reinit)

    def zero_grad(self) -> None:
        """Clear every gradient."""
        for parameter in self.values():
            parameter.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move every parameter to other contexts."""
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """The contexts that hold any of the parameters."""
        return list(dict.fromkeys(ctx for parameter in self.values() for ctx in parameter.list_ctx()))

    def setattr(self, name: str, value: object) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, on every parameter."""
        for parameter in self.values():
            setattr(parameter, name, value)

    def save(self, filename: PathLike, strip_prefix: str = "") -> None:
        """Write the values, keyed by name less `strip_prefix`."""
        strays = [name for name in self if not name.startswith(strip_prefix)]
        if strays:
            raise ValueError(f"cannot strip {strip_prefix!r} from the names {_brief_print_list(strays)}")
        nd.save(filename, {name.removeprefix(strip_prefix): value._reduce() for name, value in self.items()})

    def load(
        self,
        filename: PathLike,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """`load_dict` on the arrays of a file."""
        saved = read_named_arrays(filename)
        self.load_dict(saved, ctx, allow_missing, ignore_extra, restore_prefix, filename, cast_dtype, dtype_source)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: PathLike | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Take values from arrays keyed by name, less `restore_prefix`, with or without `arg:` or `aux:`.

        With `cast_dtype`, dtypes may differ, and `dtype_source` says which wins: "current" or "saved".
        """
        saved = {restore_prefix + re.sub("^(arg|aux):", "", key): array for key, array in param_dict.items()}
        assign(self._params, saved, filename, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)


class ParametersByPath(dict[str, Parameter], ParameterDict):  # type: ignore[misc]
    """What MXNet 2.0's `collect_params` gives: a dict. It can also do all that does not depend on a prefix."""

    _prefix, _shared = "", None
    _params = _by_path = property(lambda self: self)  # type: ignore[assignment]

    def __bool__(self) -> bool:
        return len(self) > 0


def _same_setting(key: str, held: Any, wanted: Any) -> bool:
    return as_dtype(held) == as_dtype(wanted) if key == "dtype" else held == wanted


def read_named_arrays(filename: PathLike) -> dict[str, NDArray]:
    saved = nd.load(filename)
    if saved and not isinstance(saved, dict):
        raise AssertionError(f"the arrays in {filename!s} have no names, so they cannot be matched to parameters")
    return dict(saved)


def assign(
    parameters: Mapping[str, Parameter],
    saved: Mapping[str, NDArray],
    filename: PathLike | None,
    ctx: Contexts = None,
    allow_missing: bool = False,
    ignore_extra: bool = False,
    cast_dtype: bool = False,
    dtype_source: str = "current",
) -> None:
    """Give each parameter the saved array of its key. All is checked first, so a refused file changes nothing."""
    source = "the given dict" if filename is None else f"file '{filename!s}'"
    found = {key: parameter for key, parameter in parameters.items() if key in saved}
    covered = set(found.values())  # A shared parameter has several keys, of which one is enough.
    missing = [key for key, parameter in parameters.items() if parameter not in covered]
    if missing and not allow_missing:
        raise AssertionError(
            f"{_brief_print_list(missing)} missing in {source}, which has {_brief_print_list(saved)}; "
            "allow_missing=True loads the rest"
        )
    extra = [key for key in saved if key not in parameters]
    if extra and not ignore_extra:
        raise AssertionError(f"{source} has {_brief_print_list(extra)}, which the network lacks; see ignore_extra=True")
    for key, parameter in found.items():
        try:
            parameter._check_loadable(saved[key], ctx, cast_dtype, dtype_source)
        except AssertionError as error:
            raise AssertionError(f"cannot load {source}: {error}") from None
    for key, parameter in found.items():
        parameter._load_init(saved[key], ctx, cast_dtype, dtype_source)
